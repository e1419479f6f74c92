"""The pieces of work that the benchmark measures, and how it runs each."""
import json
import os
import re
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PACKET = 4096
ENVIRONMENT = os.environ | {
    "SYSTEMC_DISABLE_COPYRIGHT_MESSAGE": "1",
    # Open MPI on this machine alone, over shared memory.
    "OMPI_MCA_plm": "isolated", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo", "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


class WorkFailed(Exception):
    pass


@dataclass(frozen=True)
class Cost:
    seconds: float  # for each unit of work
    bytes_before: int = 0
    bytes_after: int = 0


Work = Callable[[], Cost]


def output_of(command: Sequence[object], folder: Path | None = None) -> str:
    words = [str(word) for word in command]
    try:
        result = subprocess.run(words, env=ENVIRONMENT, cwd=folder, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise WorkFailed(f"cannot run {words[0]}: {error.strerror}") from error
    if result.returncode != 0:
        raise WorkFailed(f"{' '.join(words)} ended with status {result.returncode}\n{result.stderr[-2000:]}")
    return result.stdout


def peer_share(programs: Path, writes: int) -> float:
    """Of the processor time of the example testbench, by sampling."""
    sampler = programs / "libpeer_share.so"
    output = output_of(["env", f"LD_PRELOAD={sampler}", programs / "dpi_bench", f"+writes={writes}"])
    in_peer, samples = map(int, re.findall(r"(\d+) of (\d+) samples", output)[0])
    return in_peer / max(samples, 1)


def processor_seconds(action: Callable[[], object]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    action()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def self_timed(units: int, *command: object) -> Work:
    """A program that prints its own cost."""
    def work() -> Cost:
        figures = json.loads(output_of(command))
        return Cost(**(figures | {"seconds": figures["seconds"] / units}))
    return work


def start_up(runs: int, *command: object) -> Work:
    return lambda: Cost(min(processor_seconds(lambda: output_of(command)) for _ in range(runs)))


def htsim(program: Path, packets: int) -> Work:
    """One flow between two hosts of one switch, which is htsim's shortest path."""
    def seconds_for(count: int) -> float:
        with tempfile.TemporaryDirectory(prefix="rnicsim-bench-") as name:
            folder = Path(name)
            (folder / "flow.cm").write_text(f"Nodes 16\nConnections 1\n0->1 start 0 size {count * PACKET}\n")
            command = [program.resolve(), "-nodes", 16, "-tm", "flow.cm", "-strat", "ecmp_host", "-paths", 1,
                       "-mtu", PACKET, "-linkspeed", 100_000, "-end", count // 2 + 100, "-o", "log"]

            def run() -> None:
                if f"total bytes {count * PACKET}" not in output_of(command, folder):
                    raise WorkFailed(f"{program} did not finish its flow")
            return processor_seconds(run)
    return lambda: Cost((seconds_for(packets + 1) - seconds_for(1)) / packets)


def wall_time(outputs: set[str], command: Sequence[object], copies: int = 1) -> Work:
    """Runs copies of a command side by side. All commands that share `outputs` must print the same."""
    def work() -> Cost:
        start = time.monotonic()
        with ThreadPoolExecutor(copies) as pool:
            outputs.update(pool.map(output_of, [command] * copies))
        if len(outputs) > 1:
            raise WorkFailed("a split run gave other results than one process:\n" + "\n".join(outputs))
        return Cost((time.monotonic() - start) / copies)
    return work


def instructions(*command: object) -> int:
    with tempfile.TemporaryDirectory(prefix="rnicsim-bench-") as name:
        counts = Path(name) / "counts"
        output_of(["valgrind", "--tool=callgrind", f"--callgrind-out-file={counts}", *command])
        total = re.search(r"^(?:summary|totals): (\d+)", counts.read_text(), re.MULTILINE)
    if total is None:
        raise WorkFailed("callgrind wrote no total")
    return int(total[1])
