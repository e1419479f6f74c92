"""Holds perftest under `exec` against `rnicsim perf`. Each class is one CTest test."""
import itertools
import json
import os
import random
import statistics

from exec_test import OPERATIONS, result_rows
from harness import main, needs
from interfaces_test import InterfaceCase

TOLERANCE = 0.03
PRESETS = (None, "cx3-40g-ib", "cx4lx-25g-roce", "cx5-100g-roce", "cx6-200g-ib")
INTERFACES = ("mlx5", "pvrdma", "ocrdma", "ionic")


@needs("ib_send_bw")
class Agreement(InterfaceCase):
    def points(self):
        return [("cx6-200g-ib", "mlx5", "write_bw -s 200 -I 220"), ("cx3-40g-ib", "mlx5", "send_lat -s 128 -c UD"),
                (None, "mlx5", "write_lat -s 2"), ("cx4lx-25g-roce", "pvrdma", "read_lat -s 8"),
                ("cx4lx-25g-roce", "pvrdma", "send_lat -s 8"), ("cx6-200g-ib", "ocrdma", "send_lat -s 200 -c UD"),
                ("cx5-100g-roce", "ionic", "send_bw -s 200 -I 220"), (None, "mlx5", "write_bw -s 1024 -c UC")]

    def difference(self, preset, interface, test):
        self.interface = interface
        options = ["--preset", preset] if preset else []
        if interface == "ionic":
            # Debian's perftest sends nothing inline on a device that it does not know.
            options += ["--set", "adapter.pci_device_id=0x720"]
        test += " -n 100" if "_lat" in test else " -n 500"
        theirs = result_rows(self.tcp_pair(f"ib_{test} -F", *options))[0][4]
        output = self.rnicsim("perf", *test.split(), *options, "--interface", interface, "--format", "json")
        ours = json.loads(output)["results"][0]["lat_typical_us" if "_lat" in test else "msg_rate_mpps"]
        print(f"{preset or 'default':15} {interface:7} {test:44} {theirs:9.4f} {ours:9.4f} {theirs / ours - 1:+7.2%}",
              flush=True)
        return abs(theirs / ours - 1)

    def test_the_figures_agree(self):
        differences = []
        for point in self.points():
            with self.subTest(point):
                differences.append(self.difference(*point))
                self.assertLessEqual(differences[-1], TOLERANCE)
        print(f"{len(differences)} points: median {statistics.median(differences):.2%}, worst {max(differences):.2%}")


def plain_tests(interface):
    """Every operation, transport, size and inline size that the interface has."""
    for operation, kind, transport in itertools.product(OPERATIONS, ("lat", "bw"), ("RC", "UC", "UD")):
        if operation not in {"RC": OPERATIONS, "UC": ("send", "write"), "UD": ("send",)}[transport]:
            continue
        if (transport == "UC" and interface != "mlx5") or (operation, interface) == ("atomic", "ocrdma"):
            continue
        test = f"{operation}_{kind} -c {transport}"
        if operation == "atomic":
            yield test
            continue
        for size in (2, 32, 64, 200, 1024) + (() if transport == "UD" else (4096, 65536)):
            yield f"{test} -s {size}"
            if operation != "read" and size <= 200:
                yield f"{test} -s {size} -I {0 if kind == 'lat' else 220}"


class AgreementFull(Agreement):
    """A seeded share of the grid. With RNICSIM_POINTS=1000 it is all of it."""

    options = ("send_lat -e", "read_lat -e", "send_bw -s 64 -b", "write_bw -s 4096 -b", "write_bw -s 64 -q 4",
               "write_bw -s 64 -l 10", "write_bw -s 64 -Q 1", "write_bw -s 64 -t 1", "send_bw -s 64 -t 4",
               "read_bw -s 64 -o 1", "write_bw -s 4096 -m 256")

    def points(self):
        choice = random.Random(1)
        for preset, interface in itertools.product(PRESETS, INTERFACES):
            tests = list(plain_tests(interface))
            count = min(int(os.environ.get("RNICSIM_POINTS", 20)), len(tests))
            for test in choice.sample(tests, count) + choice.sample(self.options, min(count // 5, len(self.options))):
                # The ionic provider arms a CQ only at its next poll, which perftest does not make.
                if interface != "ionic" or " -e" not in test:
                    yield preset, interface, test


if __name__ == "__main__":
    main()
