"""The presets beside the perftest results that they were fitted to, and beside those left out of a fit."""
import csv
import math
import statistics
from dataclasses import dataclass
from typing import Any

from .comparison import MEASUREMENTS, ROOT, Comparison, Point, in_parallel, tables_of

Row = dict[str, Any]
LARGEST_PREDICTED = 65536
# The columns in which calibrate gives a result's error in the fit that it was left out of.
LEFT_OUT = {"A band of sizes": "without_sizes_percent", "An operation": "without_operation_percent"}


def systems() -> list[str]:
    return sorted(path.stem for path in MEASUREMENTS.glob("*.csv"))


def compare_preset(program: str, name: str, plot: bool) -> list[Row]:
    options = ["--plot", ROOT / "docs/performance/accuracy" / f"{name}.svg", "--description", name] if plot else []
    tables = tables_of(program, "calibrate", "--compare", MEASUREMENTS / f"{name}.csv", "--preset", name, *options)
    rows: list[Row] = tables["results"]
    return rows


def fit_again(program: str, name: str) -> list[Row]:
    """From the assumptions alone, as the preset was made."""
    tables = tables_of(program, "calibrate", MEASUREMENTS / f"{name}.csv", "--preset", MEASUREMENTS / f"{name}.toml",
                       "--quiet")
    rows: list[Row] = tables["results"]
    return rows


@dataclass(frozen=True)
class Errors:
    """Of the results of up to 64 KiB, in percent."""
    values: list[float]

    @staticmethod
    def of(rows: list[Row], *columns: str) -> "Errors":
        return Errors(sorted(abs(row[column]) for row in rows for column in columns
                             if row["bytes"] <= LARGEST_PREDICTED and row.get(column) is not None))

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    @property
    def p90(self) -> float:
        return self.values[math.ceil(0.9 * len(self.values)) - 1]

    def cells(self) -> str:
        if not self.values:
            return "0 | | |"
        share = 100 * sum(value <= 6 for value in self.values) / len(self.values)
        return f"{len(self.values)} | {self.median:.1f}% | {self.p90:.1f}% | {share:.0f}%"


def results_table(rows: list[Row]) -> str:
    def percent(value: float | None) -> str:
        return "" if value is None else f"{value:+.1f}%"

    text = ("| Test | Bytes | Unit | Measured | Model | Error | Sizes left out | Operation left out |\n"
            "|---|--:|---|--:|--:|--:|--:|--:|\n")
    for row in rows:
        unit = "us" if row["metric"].startswith("lat_") else "Gb/s"
        errors = " | ".join(percent(row.get(column)) for column in ("error_percent", *LEFT_OUT.values()))
        text += f"| {row['test']} | {row['bytes']} | {unit} | {row['measured']:.4g} | {row['model']:.4g} | {errors} |\n"
    return text


def compare_tails(program: str) -> list[Comparison]:
    """The 99th percentiles that `perf` prints with the presets' noise."""
    def point_of(job: tuple[str, dict[str, str]]) -> Point:
        name, row = job
        tables = tables_of(program, "perf", row["test"], "-s", row["bytes"], "--preset", name, "--quiet",
                           "--set", "noise.enabled=true", "--set", "simulation.payload=false")
        return Point(row["bytes"], float(row["lat_p99_us"]), tables["results"][0]["lat_p99_us"])

    known_misses = {"bf3-100g-roce": 1, "cx7-400g-host-limited": 2, "hdr-200g-ib": 1}
    comparisons = []
    for name in systems():
        lines = (MEASUREMENTS / f"{name}.csv").read_text().splitlines()
        rows = [row for row in csv.DictReader(line for line in lines if line[0] != "#") if row.get("lat_p99_us")]
        if rows:
            points = in_parallel(point_of, [(name, row) for row in rows])
            comparisons.append(Comparison(f"99th percentile of {rows[0]['test']}, {name}", "Bytes", "us", 15, points,
                                          known_misses[name]))
    return comparisons
