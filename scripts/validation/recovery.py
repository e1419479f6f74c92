"""How long a QP takes to give a dead peer up, and what random loss leaves of its goodput."""
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from .comparison import MICROBENCHMARKS, Comparison, Point, in_parallel, read_table

# The timer's clock runs freely, so a result depends on where in a tick the request leaves. An odd number of starts,
# evenly spread over the longest tick, is evenly spread over every shorter one too: each is half of the next.
STARTS = 15
LONGEST_TICK_NS = 4096 * 2**20
SEEDS = (1, 2, 3)


def run(program: str, system: str, status: int, *assignments: str) -> Any:
    """The tables of a run that ends with this status. Its notes about the floor and failed flows are not shown."""
    command = [program, "run", str(MICROBENCHMARKS / system), "--per-flow", "--format", "json"]
    command += [word for assignment in assignments for word in ("--set", assignment)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != status:
        raise RuntimeError(f"status {result.returncode} from {' '.join(command)}\n{result.stderr}")
    return json.loads(result.stdout)


def time_to_error(program: str, flows: Path, row: dict[str, str]) -> float:
    """The median over the flows, in milliseconds."""
    floor = ["adapter.roce.min_ack_timeout=0"] if row["floor"] == "off" else []
    errors = run(program, "cx6-roce-timeout.toml", 1, f"traffic.flows={flows}", "link.loss=1", *floor,
                 f"traffic.ack_timeout={row['timeout']}", f"traffic.retry_count={row['retry_cnt']}")["flow_errors"]
    if [error["status"] for error in errors] != ["RETRY_EXC_ERR"] * STARTS:
        raise RuntimeError(f"not every flow has ended in RETRY_EXC_ERR: {row}")
    return statistics.median(float(error["after_us"]) for error in errors) / 1000


def compare_timeouts(program: str) -> list[Comparison]:
    rows = read_table("cx6-roce-timeout.csv")
    with tempfile.TemporaryDirectory() as folder:
        flows = Path(folder) / "flows.csv"
        flows.write_text("source,destination,size,start\n" + "".join(
            f"0,1,64,{LONGEST_TICK_NS * number // STARTS}ns\n" for number in range(STARTS)))
        times = in_parallel(lambda row: time_to_error(program, flows, row), rows)

    def points(table: str, setting: str) -> list[Point]:
        return [Point(row[setting], float(row["median_ms"]), time)
                for row, time in zip(rows, times) if row["table"] == table]

    title = "ConnectX-6: time to RETRY_EXC_ERR"
    return [Comparison(f"{title}, by time-out", "timeout", "ms", 10, points("default", "timeout")),
            Comparison(f"{title}, by retry count", "retry_cnt", "ms", 10, points("default-retries", "retry_cnt"),
                       known_misses=1, remark="The adapter takes as long with a count of 0 as with 4"),
            Comparison(f"{title}, without the floor", "timeout", "ms", 10, points("floor-off", "timeout"))]


def compare_losses(program: str) -> Comparison:
    def point(row: dict[str, str]) -> Point:
        runs = (run(program, "cx6-100g-roce-loss.toml", 0, f"link.loss={row['loss_rate']}", f"simulation.seed={seed}")
                for seed in SEEDS)
        return Point(row["loss_rate"], float(row["goodput_gbps"]),
                     statistics.median(tables["results"][0]["goodput_gbps"] for tables in runs))

    return Comparison("ConnectX-6: goodput under random loss", "Loss rate", "Gb/s", 15,
                      in_parallel(point, read_table("cx6-100g-roce-loss.csv")))


def compare(program: str) -> list[Comparison]:
    return [*compare_timeouts(program), compare_losses(program)]
