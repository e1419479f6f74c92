"""The pieces of work that the benchmark measures, by name."""
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import htsim
from measure import (KIB, MIB, PACKET, ROOT, AddedRealTime, Work, peak_memory, self_timed, start_up, wall_time,
                     whole_process)

LT = "simulation.timing=lt"
NO_PAYLOAD = "simulation.payload=false"
# pvrdma stops at 65,535 QPs.
MANY_QPS = ("adapter.interface=native", "adapter.limits.qps=131072", "adapter.limits.cq_entries=262144")
LINK_DELAYS = ("10ns", "1us")
SPLIT_HOSTS = 128
FEW_MESSAGES = 500  # enough to fill a send queue


@dataclass(frozen=True)
class Scale:
    divisor: int  # of every amount of work
    qps: tuple[int, ...]
    hosts: tuple[int, ...]
    threads: tuple[int, int]
    fat_tree_hosts: int
    most_hosts: int
    added_seconds: float  # by which a long run must outlast a short one


FULL = Scale(1, (10, 100, 1000, 10_000, 100_000), (10, 102, 1024), (20, 200), fat_tree_hosts=1024, most_hosts=8192,
             added_seconds=3)
QUICK = Scale(50, (10, 100, 1000), (10, 102), (2, 20), fat_tree_hosts=128, most_hosts=128, added_seconds=0)


def server_and_client(perftest: str) -> str:
    """A shell script that runs it between the two hosts of `exec`."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    return (f"{perftest} -p {port} -d rnic0 >&2 & "
            f"until grep -qs ':{port:04X} 0*:0000 0A' /proc/net/tcp*; do kill -0 $! || exit; sleep 0.005; done; "
            f"{perftest} -p {port} -d rnic1 127.0.0.1 && wait $!")


class Works:
    def __init__(self, programs: Path, folder: Path, scale: Scale, htsim_roce: Path | None,
                 matrix: Path | None) -> None:
        self.programs = programs
        self.folder = folder
        self.scale = scale
        self.htsim = htsim_roce
        self.matrix = matrix
        self.speed = programs / "rnicsim_speed"
        self.rnicsim = programs / "rnicsim"
        self.exec = (self.rnicsim, "exec", "--interface", "mlx5", "--")

    def scaled(self, count: int) -> int:
        return count // self.scale.divisor

    def run(self, *settings: str) -> list[object]:
        return [self.rnicsim, "run", "--quiet", *(f"--set={setting}" for setting in settings)]

    def writes(self, size: int, packets: int, *settings: str, qps: int = 1) -> Work:
        per_message = -(-size // PACKET)
        messages = max(self.scaled(packets) // per_message // qps, 1) * qps
        return self_timed(messages * per_message, self.speed, "writes", size, messages, qps, *settings)

    def permutations(self) -> Iterator[tuple[str, Work]]:
        """Through one switch, with about as many packets among any number of hosts."""
        for hosts in self.scale.hosts:
            size = max(self.scaled(1_000_000) // hosts // 16, 1) * 64 * KIB
            packets = hosts * size // PACKET
            settings = ("traffic.pattern=permutation", f"fabric.hosts={hosts}", f"traffic.size={size}")
            yield f"hosts_{hosts}", self_timed(packets, self.speed, "traffic", *settings)
            yield f"whole_run_{hosts}", whole_process(packets, *self.run(*settings))

    def fat_trees(self) -> Iterator[tuple[str, Work]]:
        if not self.htsim:
            return
        flows = (self.matrix.read_text(errors="replace") if self.matrix else
                 htsim.matrix("permutation", self.scale.fat_tree_hosts, self.scaled(2_000_000), seed=1))
        yield "fat_tree", htsim.fat_tree(htsim.ours, self.rnicsim, flows)
        yield "htsim_fat_tree", htsim.fat_tree(htsim.theirs, self.htsim, flows)

    def perftest(self, test: str, options: str) -> Iterator[tuple[str, Work]]:
        def under_exec(count: int) -> list[object]:
            # Finding the peak takes perftest a time that grows with the square of the count.
            program = f"ib_{test} {options} -F -n {count} {'--noPeak' if test.endswith('_bw') else ''}"
            return [*self.exec, "sh", "-c", server_and_client(program)]

        def in_perf(count: int) -> list[object]:
            return [self.rnicsim, "perf", test, *options.split(), "-n", count, "--interface", "mlx5", "--quiet"]

        yield f"exec_{test}", AddedRealTime(under_exec, FEW_MESSAGES, self.scale.added_seconds)
        yield f"perf_{test}", AddedRealTime(in_perf, FEW_MESSAGES, self.scale.added_seconds)

    def threaded_writes(self, threads: int) -> Work:
        return AddedRealTime(lambda writes: [*self.exec, self.programs / "threaded_writes", threads, writes],
                             few=2, enough=self.scale.added_seconds, units=threads)

    def split_run(self, name: str, *settings: str, with_limit: bool = False) -> Iterator[tuple[str, Work]]:
        run = [*self.run(*settings), ROOT / "examples/scenarios/permutation.toml"]
        outputs: set[str] = set()
        yield f"one_process_{name}", wall_time(outputs, run)
        yield f"two_ranks_{name}", wall_time(outputs, ["mpirun", "-n", 2, *run])
        if with_limit:
            yield "side_by_side", wall_time(outputs, run, copies=2)

    def short(self) -> Iterator[tuple[str, Work]]:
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
        if self.htsim:
            yield "htsim", htsim.one_flow(self.htsim, self.scaled(320_000))
        yield "activation", counted(5_000_000, self.speed, "activations")
        yield "at_64B", self.writes(64, 150_000)
        yield "lt_64B", self.writes(64, 200_000, LT)
        yield "vcd_64B", self.writes(64, 50_000, waves)
        yield "empty", start_up(20, self.programs / "empty_systemc")
        yield "start_up", start_up(20, self.rnicsim, "perf", "write_lat", "-n", 5)

    def long(self) -> Iterator[tuple[str, Work]]:
        yield "short_run", self.writes(64 * KIB, 160_000)
        yield "long_run", self.writes(64 * KIB, 1_600_000)
        for qps in self.scale.qps:
            yield f"QPs_{qps}", self.writes(64 * KIB, 320_000, *MANY_QPS, qps=qps)
        yield from self.permutations()
        yield from self.fat_trees()
        yield from self.perftest("write_bw", "-s 64")
        yield from self.perftest("send_lat", "-s 2")
        for threads in self.scale.threads:
            yield f"exec_threads_{threads}", self.threaded_writes(threads)
        for delay in LINK_DELAYS:
            yield from self.split_run(delay, f"traffic.size={self.scaled(64 * MIB)}", f"link.delay={delay}",
                                      with_limit=delay == LINK_DELAYS[0])
        yield from self.split_run(f"{SPLIT_HOSTS}_hosts", f"traffic.size={self.scaled(32 * MIB)}",
                                  f"fabric.hosts={SPLIT_HOSTS}")

    def steady(self) -> Iterator[tuple[str, Work]]:
        """Those whose figure is no time, so that one pass is enough."""
        yield "peak_memory", peak_memory(*self.run("traffic.pattern=permutation", "fabric.topology=fat-tree",
                                                   f"fabric.hosts={self.scale.most_hosts}",
                                                   f"traffic.size={self.scaled(MIB)}"))
