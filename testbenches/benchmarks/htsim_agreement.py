"""Compares completion times with those of htsim_roce, on a fat tree with ECMP and priority flow control."""
import argparse
import math
import statistics
import tempfile
from pathlib import Path

from htsim import matrix, ours, theirs
from measure import ROOT

RNICSIM = ROOT / "build" / "bin" / "rnicsim"


def percentile(times: list[float], share: float) -> float:
    return sorted(times)[math.ceil(share * len(times)) - 1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="htsim_roce")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    print("matrix       hosts  percentile  htsim_us  rnicsim_us  difference")
    with tempfile.TemporaryDirectory(prefix="rnicsim-htsim-") as name:
        folder = Path(name)
        for kind, hosts in (("permutation", 16), ("permutation", 128), ("incast", 128)):
            runs = []
            for seed in range(1, options.seeds + 1):
                (folder / "flows.cm").write_text(matrix(kind, hosts, 2_000_000, seed))
                runs.append((theirs(options.program, folder, hosts, seed), ours(RNICSIM, folder, hosts, seed)))
                if len(runs[-1][0]) != len(runs[-1][1]):
                    raise SystemExit(f"{options.program} did not finish every flow")
            for share in (0.5, 0.99):
                other, own = (statistics.mean(percentile(run[side], share) for run in runs) for side in (0, 1))
                print(f"{kind:12} {hosts:5} {share:11.0%} {other:9.1f} {own:11.1f} {own / other - 1:+11.1%}")


if __name__ == "__main__":
    main()
