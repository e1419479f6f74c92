"""Measures the model, its peers and this machine's limits in one run, and prints their ratios."""
import argparse
import os
import re
import sys
import tempfile
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from measure import (PACKET, ROOT, Cost, Work, WorkFailed, htsim, instructions, peer_share, self_timed, start_up,
                     wall_time)

KIB = 1024
MIB = 1024 * KIB
LT = "simulation.timing=lt"
NO_PAYLOAD = "simulation.payload=false"
QP_COUNTS = (10, 100, 1000, 10_000, 100_000)
# pvrdma stops at 65,535 QPs.
MANY_QPS = ("adapter.interface=native", "adapter.limits.qps=131072", "adapter.limits.cq_entries=262144")
HOST_COUNTS = (10, 102, 1024)
SHORT_PASSES = 5  # in each round, so that each short piece of work meets a quiet moment
LINK_DELAYS = ("10ns", "1us")


@dataclass(frozen=True)
class Row:
    text: str
    figure: Callable[[Cost, Cost], float]
    first: str
    second: str
    at_least: float | None = None
    at_most: float | None = None

    def judged(self, value: float) -> str:
        if self.at_least is not None:
            return f">= {self.at_least:<5g} {'met' if value >= self.at_least else 'MISSED'}"
        if self.at_most is not None:
            return f"<= {self.at_most:<5g} {'met' if value <= self.at_most else 'MISSED'}"
        return ""


def cost_ratio(first: Cost, second: Cost) -> float:
    return first.seconds / second.seconds


def rate_ratio(first: Cost, second: Cost) -> float:
    return second.seconds / first.seconds


def idle_memory(units: float) -> Callable[[Cost, Cost], float]:
    return lambda many, few: (many.bytes_before - few.bytes_before) / units


def rows(qps: tuple[int, ...], hosts: tuple[int, ...]) -> Iterator[Row]:
    yield Row("at, 64 KiB WRITEs: packet rate / ns-3's", rate_ratio, "at_64KiB", "ns3", at_least=5)
    yield Row("the same without payload: packet rate / htsim's", rate_ratio, "no_payload", "htsim", at_least=1)
    yield Row("the same with payload: cost / copy and CRC", cost_ratio, "at_64KiB", "copy_and_crc", at_most=4)
    yield Row("at, a whole 4 KiB WRITE: cost / copy and CRC", cost_ratio, "at_4KiB", "copy_and_crc")
    yield Row("at, a 64-byte WRITE: cost in bare activations", cost_ratio, "at_64B", "activation", at_most=40)
    yield Row("lt, 64-byte WRITEs: rate / that of at", rate_ratio, "lt_64B", "at_64B", at_least=3)
    yield Row("lt, 1 MiB WRITEs: rate / copy and CRC", rate_ratio, "lt_1MiB", "copy_and_crc", at_least=0.5)
    yield Row("VCD, 64 KiB WRITEs: cost / untraced", cost_ratio, "vcd_64KiB", "at_64KiB", at_most=3)
    yield Row("VCD, 64-byte WRITEs: cost / untraced", cost_ratio, "vcd_64B", "at_64B", at_most=3)
    yield Row("ten times the messages: cost of a packet", cost_ratio, "long_run", "short_run", at_most=1.5)
    for name, counts in (("QPs", qps), ("hosts", hosts)):
        for few, many in zip(counts, counts[1:]):
            yield Row(f"{few:,} to {many:,} {name}: cost of a packet", cost_ratio, f"{name}_{many}", f"{name}_{few}",
                      at_most=1.5)
    yield Row("ten times the messages: memory", lambda long, short: long.bytes_after / short.bytes_after,
              "long_run", "short_run", at_most=1.05)
    # Each of a test's QPs has a peer.
    yield Row("memory of an idle QP, KiB", idle_memory(2 * (qps[-1] - qps[-2]) * KIB),
              f"QPs_{qps[-1]}", f"QPs_{qps[-2]}", at_most=2)
    yield Row("memory of an idle host, MiB", idle_memory((hosts[-1] - hosts[-2]) * MIB),
              f"hosts_{hosts[-1]}", f"hosts_{hosts[-2]}", at_most=1)
    yield Row("start-up, two hosts: cost / an empty SystemC program", cost_ratio, "start_up", "empty", at_most=5)
    for delay in LINK_DELAYS:
        yield Row(f"two MPI ranks, links of {delay}: speed / one process", rate_ratio,
                  f"two_ranks_{delay}", f"one_process_{delay}", at_least=1.5)
    yield Row("two whole runs side by side: speed / one (the limit)", rate_ratio,
              "side_by_side", f"one_process_{LINK_DELAYS[0]}")


class Benchmark:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.folder = folder
        self.programs: Path = options.build / "bin"
        self.speed = self.programs / "rnicsim_speed"
        self.qps = QP_COUNTS[:3] if options.quick else QP_COUNTS
        self.hosts = HOST_COUNTS[:2] if options.quick else HOST_COUNTS

    def scaled(self, count: int) -> int:
        return count // 50 if self.options.quick else count

    def writes(self, size: int, packets: int, *settings: str, qps: int = 1) -> Work:
        per_message = -(-size // PACKET)
        messages = max(self.scaled(packets) // per_message // qps, 1) * qps
        return self_timed(messages * per_message, self.speed, "writes", size, messages, qps, *settings)

    def permutation(self, hosts: int) -> Work:
        size = max(self.scaled(1_000_000) // hosts // 16, 1) * 64 * KIB
        return self_timed(hosts * size // PACKET, self.speed, "traffic", "traffic.pattern=permutation",
                          f"fabric.hosts={hosts}", f"traffic.size={size}")

    def split_runs(self) -> Iterator[tuple[str, Work]]:
        for delay in LINK_DELAYS:
            run = [self.programs / "rnicsim", "run", ROOT / "examples/scenarios/permutation.toml", "--quiet",
                   "--set", f"traffic.size={self.scaled(64 * MIB)}", "--set", f"link.delay={delay}"]
            outputs: set[str] = set()
            yield f"one_process_{delay}", wall_time(outputs, run)
            yield f"two_ranks_{delay}", wall_time(outputs, ["mpirun", "-n", 2, *run])
            if delay == LINK_DELAYS[0]:
                yield "side_by_side", wall_time(outputs, run, copies=2)

    def short_works(self) -> Iterator[tuple[str, Work]]:
        """Those that a row compares stand close together, because a shared machine's speed drifts."""
        def counted(count: int, *command: object) -> Work:
            return self_timed(self.scaled(count), *command, self.scaled(count))

        waves = f"vcd={self.folder / 'waves.vcd'}"
        yield "ns3", counted(30_000, self.programs / "ns3_udp")
        yield "at_64KiB", self.writes(64 * KIB, 160_000)
        yield "copy_and_crc", counted(400_000, self.speed, "copy_and_crc")
        yield "lt_1MiB", self.writes(MIB, 200_000, LT)
        yield "at_4KiB", self.writes(4 * KIB, 100_000)
        yield "vcd_64KiB", self.writes(64 * KIB, 80_000, waves)
        yield "no_payload", self.writes(64 * KIB, 320_000, NO_PAYLOAD)
        if self.options.htsim:
            yield "htsim", htsim(self.options.htsim, self.scaled(320_000))
        yield "activation", counted(5_000_000, self.speed, "activations")
        yield "at_64B", self.writes(64, 150_000)
        yield "lt_64B", self.writes(64, 200_000, LT)
        yield "vcd_64B", self.writes(64, 50_000, waves)
        yield "empty", start_up(20, self.programs / "empty_systemc")
        yield "start_up", start_up(20, self.programs / "rnicsim", "perf", "write_lat", "-n", 5)

    def long_works(self) -> Iterator[tuple[str, Work]]:
        yield "short_run", self.writes(64 * KIB, 160_000)
        yield "long_run", self.writes(64 * KIB, 1_600_000)
        for qps in self.qps:
            yield f"QPs_{qps}", self.writes(64 * KIB, 320_000, *MANY_QPS, qps=qps)
        for hosts in self.hosts:
            yield f"hosts_{hosts}", self.permutation(hosts)
        yield from self.split_runs()

    def print_ratios(self) -> None:
        short, long = dict(self.short_works()), dict(self.long_works())
        works = short | long
        chosen = [row for row in rows(self.qps, self.hosts) if row.first in works and row.second in works
                  and self.options.only.search(f"{row.text} {row.first} {row.second}")]
        needed = {name for row in chosen for name in (row.first, row.second)}
        costs: dict[str, list[Cost]] = {name: [] for name in works if name in needed}
        for round_number in range(self.options.rounds if costs else 0):
            print(f"round {round_number + 1} of {self.options.rounds}", file=sys.stderr)
            for name in [*short] * SHORT_PASSES + [*long]:
                if name in costs:
                    costs[name].append(works[name]())
        least = {name: min(taken, key=lambda cost: cost.seconds) for name, taken in costs.items()}
        for name, cost in least.items():
            print(f"{name:<20}{cost.seconds * 1e6:>18,.3f} us")
        if chosen:
            print(f"\n{'':<56}{'figure':>7}  {'by pass':<15}target")
        for row in chosen:
            value = row.figure(least[row.first], least[row.second])
            each = [row.figure(*pair) for pair in zip(costs[row.first], costs[row.second])]
            spread = f"{min(each):.2f}-{max(each):.2f}"
            print(f"{row.text:<56}{value:>7.2f}  {spread:<15}{row.judged(value)}".rstrip())

    def print_peer_share(self) -> None:
        text = "the golden peer's share of the Verilated example's time"
        if not self.options.only.search(f"{text} peer_share") or not (self.programs / "dpi_bench").exists():
            return
        share = peer_share(self.programs, self.scaled(20_000))
        print(f"{text:<56}{share:>7.3f}  {'':<15}{Row(text, cost_ratio, '', '', at_most=0.1).judged(share)}")

    def instructions_within_budget(self) -> bool:
        budget = tomllib.loads(self.options.budget.read_text())
        within = True
        for name, size, settings in (("at_64B", 64, []), ("lt_64B", 64, [LT]), ("no_payload", 64 * KIB, [NO_PAYLOAD])):
            if not self.options.only.search(f"instructions {name}"):
                continue
            packets = 3200
            messages = packets // -(-size // PACKET)
            few, many = (instructions(self.speed, "writes", size, n * messages, 1, *settings) for n in (1, 2))
            count = (many - few) / packets
            over = count > budget[name] * (1 + budget["tolerance"])
            within = within and not over
            print(f"{'instructions for a packet, ' + name:<56}{count:>7.0f}  {count / budget[name] - 1:<+15.1%}"
                  f"{budget[name]:<9}{'SLOWER' if over else 'met'}")
        return within


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise ValueError from error


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--htsim", type=Path, metavar="PROGRAM", help="htsim_roce; without it that row is left out")
    parser.add_argument("--only", "--benchmark_filter", type=pattern, default="", metavar="REGEX",
                        help="the rows to measure")
    parser.add_argument("--rounds", type=positive, default=3, help="how often everything is measured (3)")
    parser.add_argument("--quick", action="store_true", help="small counts, to see that all works")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help=argparse.SUPPRESS)
    parser.add_argument("--budget", type=Path, default=Path(__file__).with_name("instructions.toml"), metavar="FILE",
                        help="the instruction counts to compare with")
    options = parser.parse_args()
    if os.getloadavg()[0] > 1:
        print("This machine is busy, so the times will be noisy.", file=sys.stderr)
    try:
        with tempfile.TemporaryDirectory(prefix="rnicsim-bench-") as folder:
            benchmark = Benchmark(options, Path(folder))
            benchmark.print_ratios()
            benchmark.print_peer_share()
            return 0 if benchmark.instructions_within_budget() else 1
    except (WorkFailed, OSError, tomllib.TOMLDecodeError) as error:
        print(f"scripts/bench: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
