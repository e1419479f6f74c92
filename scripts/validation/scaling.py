"""Message rate by threads, depth and QP count, with `rnicsim perf` posting as each benchmark does."""
from collections.abc import Callable
from dataclasses import dataclass

from .comparison import MICROBENCHMARKS, Comparison, Point, in_parallel, read_table, tables_of

TARGET = 15
SMART = "cx6-200g-smart"
SCAL = "mlx5-roce-scal"
# Points beyond the target, which docs/performance/scaling.md explains.
KNOWN_MISSES = {
    "READs by threads, shared doorbells": 1,
    "WRITEs by threads, shared doorbells": 2,
    "WRITEs by threads, own doorbells": 4,
    "READs by depth, 48 threads": 1,
    "READs by depth, 60 threads": 1,
    "READs by depth, 84 threads": 1,
    "READs by depth, 96 threads": 2,
    "WRITEs by QPs": 1,
}
Row = dict[str, str]
Arguments = tuple[object, ...]


@dataclass(frozen=True)
class Curve:
    title: str
    setting: str
    rows: list[Row]
    label: Callable[[Row], str]
    arguments: Callable[[Row], Arguments]


def system(name: str) -> Arguments:
    return "--preset", MICROBENCHMARKS / f"{name}.toml", "--set", "simulation.payload=false", "--quiet"


def smart_arguments(row: Row) -> Arguments:
    """A thread posts its requests one by one, each signalled and none inline, and then waits for them all."""
    doorbells = ("--doorbells", 12, "--private-doorbells", 4) if row["doorbells"] == "shared" else ()
    return (f"{row['operation']}_bw", "-s", 8, "--threads", row["threads"], "-t", row["depth"], "-Q", 1, "--batch",
            *doorbells, "-D", "200us", *system(SMART))


def scal_arguments(row: Row) -> Arguments:
    """Every fourth request of a QP is signalled, and waits for the completion before it: so 7 can be outstanding.

    A process picks each QP by the remainder of a linear congruential generator, which for a power of two is a cycle.
    """
    processes = int(row["processes"])
    order = "turn" if processes.bit_count() == 1 else "random"
    # Long enough for each QP to be used many times, or filling and draining the queues would count.
    microseconds = max(300, 2 * int(row["qps"]))
    return ("write_bw", "-s", 32, "-I", 60 if row["payload"] == "inline" else 0, "--threads", processes,
            "-q", processes, "-t", 7, "-Q", 4, "--qp-order", order, "-D", f"{microseconds}us", *system(SCAL))


def where(rows: list[Row], **wanted: str) -> list[Row]:
    return [row for row in rows if wanted.items() <= row.items()]


def curves() -> list[Curve]:
    smart, scal = read_table(f"{SMART}.csv"), read_table(f"{SCAL}.csv")
    found = []
    for figure, operation in ("3a", "READ"), ("3b", "WRITE"):
        for doorbells in "shared", "own":
            found.append(Curve(f"{operation}s by threads, {doorbells} doorbells", "Threads",
                               where(smart, figure=figure, doorbells=doorbells), lambda row: row["threads"],
                               smart_arguments))
    by_depth = where(smart, figure="4a")
    for threads in sorted({row["threads"] for row in by_depth}, key=int):
        found.append(Curve(f"READs by depth, {threads} threads", "Depth", where(by_depth, threads=threads),
                           lambda row: row["depth"], smart_arguments))
    for payload, name in ("dma", "WRITEs"), ("inline", "Inline WRITEs"):
        found.append(Curve(f"{name} by QPs", "QPs", where(scal, payload=payload), lambda row: row["qps"],
                           scal_arguments))
    return found


def knee(rates: dict[str, float]) -> str:
    """The setting of the peak; on a plateau, the first that comes within 1% of it."""
    return next(setting for setting, rate in rates.items() if rate >= 0.99 * max(rates.values()))


def compare(program: str) -> list[Comparison]:
    def rate(arguments: Arguments) -> float:
        return float(tables_of(program, "perf", *arguments)["results"][0]["msg_rate_mpps"])

    all_curves = curves()
    runs = list(dict.fromkeys(curve.arguments(row) for curve in all_curves for row in curve.rows))
    rates = dict(zip(runs, in_parallel(rate, runs)))
    comparisons = []
    for curve in all_curves:
        points = [Point(curve.label(row), float(row["mops"]), rates[curve.arguments(row)]) for row in curve.rows]
        measured = knee({point.setting: point.measured for point in points})
        model = knee({point.setting: point.model for point in points})
        comparisons.append(Comparison(curve.title, curve.setting, "Mmsg/s", TARGET, points,
                                      KNOWN_MISSES.get(curve.title, 0),
                                      f"Peak at {measured}; the model's at {model}"))
    return comparisons
