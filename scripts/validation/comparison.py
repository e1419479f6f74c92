"""A published table beside the model's figures for it."""
import csv
import json
import os
import statistics
import subprocess
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
MEASUREMENTS = ROOT / "sc_main" / "scenario" / "measurements"
MICROBENCHMARKS = MEASUREMENTS / "microbenchmarks"
Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Point:
    setting: str
    measured: float
    model: float

    @property
    def error(self) -> float:
        return 100 * (self.model / self.measured - 1)


@dataclass(frozen=True)
class Comparison:
    title: str
    setting: str  # what differs between the points
    unit: str
    target: float  # in percent
    points: list[Point]
    known_misses: int = 0  # points beyond the target that the manual explains; more fail the run
    remark: str = ""

    def errors(self) -> list[float]:
        return [abs(point.error) for point in self.points]

    def misses(self) -> int:
        return sum(error > self.target for error in self.errors())

    def summary_row(self) -> str:
        return (f"| {self.title} | {self.target:g}% | {len(self.points) - self.misses()} of {len(self.points)} "
                f"| {statistics.median(self.errors()):.1f}% | {max(self.errors()):.1f}% | {self.remark} |\n")

    def table(self) -> str:
        rows = (f"| {point.setting} | {point.measured:.4g} | {point.model:.4g} | {point.error:+.1f}% |\n"
                for point in self.points)
        return f"| {self.setting} | Measured, {self.unit} | Model | Error |\n|--:|--:|--:|--:|\n" + "".join(rows)


def read_table(name: str) -> list[dict[str, str]]:
    """The rows of a file of microbenchmarks, without its credits."""
    lines = (MICROBENCHMARKS / name).read_text().splitlines()
    return list(csv.DictReader(line for line in lines if not line.startswith("#")))


def tables_of(program: str, *arguments: object) -> Any:
    return json.loads(subprocess.check_output([program, *map(str, arguments), "--format", "json"], cwd=ROOT))


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(work, items))
