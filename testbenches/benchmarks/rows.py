"""The benchmark's rows: which two pieces of work each compares, and its target."""
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from measure import GIB, KIB, MIB, Cost
from works import LINK_DELAYS, SPLIT_HOSTS, Scale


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


def rows(scale: Scale) -> Iterator[Row]:
    qps, hosts, threads = scale.qps, scale.hosts, scale.threads
    yield Row("at, 64 KiB WRITEs: packet rate / ns-3's", rate_ratio, "at_64KiB", "ns3", at_least=10)
    yield Row("the same without payload: packet rate / htsim's", rate_ratio, "no_payload", "htsim", at_least=1.2)
    yield Row("a permutation on a fat tree: speed / htsim's", rate_ratio, "fat_tree", "htsim_fat_tree", at_least=3)
    yield Row("the same with payload: cost / copy and CRC", cost_ratio, "at_64KiB", "copy_and_crc", at_most=4)
    yield Row("at, a whole 4 KiB WRITE: cost / copy and CRC", cost_ratio, "at_4KiB", "copy_and_crc")
    yield Row("at, a 64-byte WRITE: cost in bare activations", cost_ratio, "at_64B", "activation", at_most=40)
    yield Row("lt, 64-byte WRITEs: rate / that of at", rate_ratio, "lt_64B", "at_64B", at_least=3)
    yield Row("lt, 1 MiB WRITEs: rate / copy and CRC", rate_ratio, "lt_1MiB", "copy_and_crc", at_least=0.8)
    yield Row("VCD, 64 KiB WRITEs: cost / untraced", cost_ratio, "vcd_64KiB", "at_64KiB", at_most=3)
    yield Row("VCD, 64-byte WRITEs: cost / untraced", cost_ratio, "vcd_64B", "at_64B", at_most=3)
    yield Row("ten times the messages: cost of a packet", cost_ratio, "long_run", "short_run", at_most=1.5)
    for name, counts in (("QPs", qps), ("hosts", hosts)):
        for few, many in zip(counts, counts[1:]):
            yield Row(f"{few:,} to {many:,} {name}: cost of a packet", cost_ratio, f"{name}_{many}", f"{name}_{few}",
                      at_most=1.5)
    yield Row(f"{hosts[0]} to {hosts[-1]:,} hosts, with set-up: cost of a packet", cost_ratio,
              f"whole_run_{hosts[-1]}", f"whole_run_{hosts[0]}", at_most=2)
    yield Row("exec, ib_write_bw -s 64 on mlx5: cost / perf's", cost_ratio, "exec_write_bw", "perf_write_bw", at_most=5)
    yield Row("exec, ib_send_lat: cost / perf's", cost_ratio, "exec_send_lat", "perf_send_lat", at_most=15)
    yield Row(f"exec, {threads[0]} to {threads[1]} threads: cost of a message", cost_ratio,
              f"exec_threads_{threads[1]}", f"exec_threads_{threads[0]}", at_most=1.3)
    yield Row("ten times the messages: memory", lambda long, short: long.bytes_after / short.bytes_after,
              "long_run", "short_run", at_most=1.05)
    # Each of a test's QPs has a peer.
    yield Row("memory of an idle QP, KiB", idle_memory(2 * (qps[-1] - qps[-2]) * KIB),
              f"QPs_{qps[-1]}", f"QPs_{qps[-2]}", at_most=2)
    yield Row("memory of an idle host, MiB", idle_memory((hosts[-1] - hosts[-2]) * MIB),
              f"hosts_{hosts[-1]}", f"hosts_{hosts[-2]}", at_most=1)
    yield Row(f"a permutation on {scale.most_hosts:,} hosts: peak memory, GiB", lambda run, _: run.bytes_after / GIB,
              "peak_memory", "peak_memory", at_most=8)
    yield Row("start-up, two hosts: cost / an empty SystemC program", cost_ratio, "start_up", "empty", at_most=5)
    for delay in LINK_DELAYS:
        yield Row(f"two MPI ranks, links of {delay}: speed / one process", rate_ratio,
                  f"two_ranks_{delay}", f"one_process_{delay}", at_least=1.5)
    yield Row(f"two MPI ranks, {SPLIT_HOSTS} hosts: speed / one process", rate_ratio,
              f"two_ranks_{SPLIT_HOSTS}_hosts", f"one_process_{SPLIT_HOSTS}_hosts", at_least=1.7)
    yield Row("two whole runs side by side: speed / one (the limit)", rate_ratio,
              "side_by_side", f"one_process_{LINK_DELAYS[0]}")
