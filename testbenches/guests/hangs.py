"""The boots in which hangs.sh plants bugs in Linux's stock drivers, for guests_test.py."""
import os
import re
import shutil
import signal
import subprocess
import time
from itertools import groupby
from pathlib import Path
from typing import Any, Callable, NamedTuple

HERE = Path(__file__).resolve().parent
STOP = 5  # seconds; a running guest's hang is named sooner


class Bug(NamedTuple):
    rule: str
    report: str  # a pattern for the diagnosis
    module: str
    function: str
    # Patterns for the function's instructions, one on a line, whose groups are skipped. With none, all is.
    gaps: tuple[str, ...] = ()


# In the order in which hangs.sh plants them. The last one ends the run.
BUGS = {
    "pvrdma": {
        "interrupt": Bug("interrupt-held", "the interrupt for its answer is held back by bit 0 of IMR", "vmw_pvrdma",
                         "pvrdma_pci_probe", (r"xor (%e\w+),\1\n(?:.*\n){0,2}?(?P<gap>mov \1,0x1c\(%r\w+\)\n)",)),
        "doorbell": Bug("doorbell-missing", "QP 1, send queue", "vmw_pvrdma", "pvrdma_post_send",
                        (r"or \$0x40000000,(%e\w+)\n(?:.*\n){0,2}?(?P<gap>mov \1,\(%r\w+\)\n)",)),
        "arm": Bug("cq-unpolled", r"CQ \d+, of QP 1\n", "vmw_pvrdma", "pvrdma_req_notify_cq"),
        # It never reads ERR, and waits for an interrupt even after the commands that have none.
        "answer": Bug("answer-uncollected", r"DESTROY_\w+\n.*ERR has not been read", "vmw_pvrdma", "pvrdma_cmd_post",
                      (r"mfence\n.*\n(?P<gap>mov 0x14\(%r\w+\),.*\n)", r"jne .*\n(?P<gap>test (%r\w+),\2\nje .*\n)")),
    },
    "mlx5": {
        "doorbell": Bug("doorbell-missing", r"QP \d+, send queue", "mlx5_ib", "mlx5r_ring_db",
                        (r"(?P<gap>mov %r\w+,\(%r\w+\)\n)",)),
        "arm": Bug("cq-unpolled", r"CQ \d+, of QP", "mlx5_ib", "mlx5_ib_arm_cq"),
        "interrupt": Bug("interrupt-held", ".*because it is not armed", "mlx5_core", "mlx5_eq_comp_int",
                         (r"bswap (%e\w+)\n(?P<gap>mov \1,\(%r\w+\)\n)mfence",)),
        "answer": Bug("answer-uncollected", r"\w+ has ended, and its event", "mlx5_core", "mlx5_eq_async_int"),
    },
}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def parameters_for(bug: Bug, modules: Path) -> str:
    listing = output_of("objdump", "--no-show-raw-insn", f"--disassemble={bug.function}",
                        next(modules.rglob(f"{bug.module}.ko")))
    rows = re.findall(r"^ *([0-9a-f]+):\t(.*)", listing, re.MULTILINE)
    code = "".join(" ".join(text.split()) + "\n" for _, text in rows)
    offsets = [int(address, 16) - int(rows[0][0], 16) for address, _ in rows]
    spans = []
    for pattern in bug.gaps:
        match = re.search(pattern, code)
        if not match:
            raise ValueError(f"{bug.function} has no instructions like {pattern}")
        spans.append([offsets[code.count("\n", 0, at)] for at in match.span("gap")])
    spans = spans or [[0, 0]]
    return (f"function={bug.module}:{bug.function} offsets={','.join(str(start) for start, _ in spans)} "
            f"lengths={','.join(str(end - start) for start, end in spans)}\n")


def prepare(folder: Path, bugs: dict[str, Bug]) -> None:
    release = output_of("dpkg-query", "--show", "--showformat=${Depends}", "linux-headers-amd64").split()[0]
    shutil.copy(HERE / "hangs_skip.c", folder)
    (folder / "Kbuild").write_text("obj-m := hangs_skip.o\n")
    subprocess.run(["make", "-s", "-C", f"/usr/src/{release}", f"M={folder}", "modules"], check=True,
                   capture_output=True)
    cache = Path(os.environ["XDG_CACHE_HOME"]) / "rnicsim"
    modules = max(cache.glob(f"guest*/lib/modules/{release.removeprefix('linux-headers-')}"), key=os.path.getmtime)
    for name, bug in bugs.items():
        (folder / f"{name}.bug").write_text(parameters_for(bug, modules))


def boot(folder: Path, interface: str, options: str, start: Callable[..., Any], check: Callable[..., None]) -> None:
    bugs = BUGS[interface]
    rules = [bug.rule for bug in bugs.values()]
    run = start(folder, f"--interface {interface} {options} --accel tcg --fatal {rules[-1]} "
                "--record run.rec --pcap run.pcap", "sh", str(HERE / "hangs.sh"), interface)
    try:
        # The guest's modules are in the cache only once a guest has been built.
        run.wait_for("booted")
        prepare(folder, bugs)
    finally:
        (folder / "prepared").touch()

    qemu = int(output_of("ps", "-o", "pid=", "--ppid", str(run.process.pid)))
    run.wait_for("knocked")
    os.kill(qemu, signal.SIGSTOP)
    time.sleep(0.2)
    before = (folder / "err").read_text()
    time.sleep(STOP)
    after = (folder / "err").read_text()
    os.kill(qemu, signal.SIGCONT)
    check(f"{interface}: nothing is held against a guest that is stopped", before == after, after)

    check(f"{interface}: a fatal hang ends the guest", run.finish() == 1 and f"{rules[-1]} is fatal" in run.errors,
          run.errors)
    for bug in bugs.values():
        check(f"{interface}: {bug.rule} is named",
              re.search(rf"error\[{bug.rule}\] +(.*\n +)?{bug.report}", run.errors), run.errors)
    # One bug may starve several queues.
    named = [rule for rule, _ in groupby(re.findall(r"error\[([a-z-]+)\]", run.errors))]
    check(f"{interface}: each in its turn, and not the program that is stopped with completions", named == rules,
          run.errors)
    run.check_replay(f"{interface}: a replay names the same hangs", {"diagnoses": len(rules)})
