"""Measures the model, its peers and this machine's limits in one run, and prints their ratios."""
import argparse
import os
import re
import sys
import tempfile
import tomllib
from pathlib import Path

from measure import KIB, PACKET, ROOT, Cost, WorkFailed, instructions, peer_share
from rows import Row, cost_ratio, rows
from works import FULL, LT, NO_PAYLOAD, QUICK, Works

SHORT_PASSES = 5  # in each round, so that each short piece of work meets a quiet moment
# The WRITEs whose instructions have a budget: its name, their size and their settings.
COUNTED: list[tuple[str, int, list[str]]] = [("at_64B", 64, []), ("lt_64B", 64, [LT]),
                                             ("no_payload", 64 * KIB, [NO_PAYLOAD])]


class Benchmark:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.programs: Path = options.build / "bin"
        self.works = Works(self.programs, folder, QUICK if options.quick else FULL, options.htsim, options.matrix)

    def print_ratios(self) -> None:
        short, long, steady = dict(self.works.short()), dict(self.works.long()), dict(self.works.steady())
        works = short | long | steady
        chosen = [row for row in rows(self.works.scale) if row.first in works and row.second in works
                  and self.options.only.search(f"{row.text} {row.first} {row.second}")]
        needed = {name for row in chosen for name in (row.first, row.second)}
        costs: dict[str, list[Cost]] = {name: [] for name in works if name in needed}
        for round_number in range(self.options.rounds if costs else 0):
            print(f"round {round_number + 1} of {self.options.rounds}", file=sys.stderr)
            for name in [*short] * SHORT_PASSES + [*long] + ([*steady] if round_number == 0 else []):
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
        share = peer_share(self.programs, self.works.scaled(20_000))
        print(f"{text:<56}{share:>7.3f}  {'':<15}{Row(text, cost_ratio, '', '', at_most=0.1).judged(share)}")

    def instructions_within_budget(self) -> bool:
        budget = tomllib.loads(self.options.budget.read_text())
        within = True
        for name, size, settings in COUNTED:
            if not self.options.only.search(f"instructions {name}"):
                continue
            packets = 3200
            messages = packets // -(-size // PACKET)
            few, many = (instructions(self.works.speed, "writes", size, n * messages, 1, *settings) for n in (1, 2))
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
    parser.add_argument("--htsim", type=Path, metavar="PROGRAM", help="htsim_roce; without it its rows are left out")
    parser.add_argument("--matrix", type=Path, metavar="FILE",
                        help="htsim's connection matrix for the fat tree (a permutation of 1,024 flows of 2 MB)")
    parser.add_argument("--only", "--benchmark_filter", type=pattern, default="", metavar="REGEX",
                        help="the rows to measure")
    parser.add_argument("--rounds", type=positive, default=3, help="how often everything is measured (3)")
    parser.add_argument("--quick", action="store_true", help="small counts, to see that all works")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help=argparse.SUPPRESS)
    parser.add_argument("--budget", type=Path, default=Path(__file__).with_name("instructions.toml"), metavar="FILE",
                        help="the instruction counts to compare with")
    options = parser.parse_args()
    if options.matrix and not options.htsim:
        parser.error("--matrix needs --htsim")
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
