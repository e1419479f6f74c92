"""How the benchmark runs a piece of work and takes its cost."""
import json
import math
import os
import re
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PACKET = 4096
KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB
LEAST_DIFFERENCE = 1e-6  # seconds; noise can make a long run seem shorter than a short one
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


def whole_process(units: int, *command: object) -> Work:
    """Processor time, with setting up and clearing up."""
    return lambda: Cost(processor_seconds(lambda: output_of(command)) / units)


def cost_of_only_child(command: Sequence[object]) -> Cost:
    seconds = processor_seconds(lambda: output_of(command))
    return Cost(seconds, bytes_after=resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * KIB)


def peak_memory(*command: object) -> Work:
    """The most that a whole process has had resident, as `bytes_after`."""
    def work() -> Cost:
        # The kernel keeps only the greatest peak of all a process's children, so this one gets a parent of its own.
        with ProcessPoolExecutor(1) as parent:
            return parent.submit(cost_of_only_child, command).result()
    return work


class AddedRealTime:
    """What further steps add to a command's real time. A step is `units` units of work.

    The long run starts with twice the `few` steps of the short one, and grows until it takes `enough` seconds longer.
    """

    def __init__(self, command_for: Callable[[int], Sequence[object]], few: int, enough: float, units: int = 1) -> None:
        self.command_for = command_for
        self.few = few
        self.enough = enough
        self.units = units
        self.more = few
        self.short_run = math.inf

    def seconds_for(self, steps: int) -> float:
        command = self.command_for(steps)
        start = time.monotonic()
        output_of(command)
        return time.monotonic() - start

    def __call__(self) -> Cost:
        # Taking a slow short run away would flatter the long one.
        self.short_run = min(self.short_run, self.seconds_for(self.few))
        while True:
            added = max(self.seconds_for(self.few + self.more) - self.short_run, LEAST_DIFFERENCE)
            if added >= self.enough:
                return Cost(added / (self.more * self.units))
            self.more = math.ceil(self.more * min(10, 1.5 * self.enough / added))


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
