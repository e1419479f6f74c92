"""Bare DMA beside pcie-bench's figures."""
from .comparison import MICROBENCHMARKS, Comparison, Point, read_table, tables_of

TARGET = 5
# Each test's title, unit and field, and the points that miss the target for the reasons in docs/performance/pcie.md.
TESTS = {
    "read_lat": ("DMA read latency", "ns", "lat_typical_ns", 0, ""),
    "write_bw": ("DMA write bandwidth", "Gb/s", "bw_avg_gbps", 2, "No mechanism explains 127 and 128 bytes"),
    "read_bw": ("DMA read bandwidth", "Gb/s", "bw_avg_gbps", 27,
                "The root complex joins completions at some sizes only; the model cuts all alike"),
}


def compare(program: str) -> list[Comparison]:
    published = read_table("pcie-bench.csv")
    comparisons = []
    for test, (title, unit, field, known_misses, remark) in TESTS.items():
        rows = [row for row in published if row["test"] == test]
        results = tables_of(program, "dma", test, "--preset", MICROBENCHMARKS / "pcie-bench.toml", "--window", "8KiB",
                            "-n", 2048, *(f"--size={row['bytes']}" for row in rows))["results"]
        points = [Point(row["bytes"], float(row["value"]), result[field])
                  for row, result in zip(rows, results, strict=True)]
        comparisons.append(Comparison(f"{title}, NFP-6000", "Bytes", unit, TARGET, points, known_misses, remark))
    return comparisons
