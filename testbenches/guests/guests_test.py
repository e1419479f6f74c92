#!/usr/bin/env python3
"""Boots Linux guests on the model. Arguments name the boots to run; without any, all run.

A boot takes far longer than a check, so each runs many, from one of the scripts beside this file.
"""
import atexit
import filecmp
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Callable

HERE = Path(__file__).resolve().parent
PROGRAMS = Path(os.environ.get("RNICSIM_BUILD", HERE.parents[1] / "build")).resolve() / "bin"
PATIENCE = 900  # seconds
OBJECTS = {"contexts", "pds", "mrs", "windows", "cqs", "srqs", "qps"}
WAITING_SERVER = """ibv_rc_pingpong -g 1 &
    until grep -q ':4853 0*:0000 0A' /proc/net/tcp /proc/net/tcp6; do sleep 0.1; done"""
RECORD = "--record run.rec --pcap run.pcap"
MISAIMED_WRITE = "verbs-check --transports rc --operations write,access-error --max-size 64"
tally: Counter[str] = Counter()


def check(name: str, holds: object, evidence: object = "") -> None:
    verdict = "passed" if holds else "FAILED"
    tally[verdict] += 1
    print(f"{verdict}  {name}" + ("" if holds else f"\n{str(evidence)[-4000:]}"), flush=True)


class Run:
    """One `rnicsim vm`, whose guests share `folder`."""

    def __init__(self, folder: Path, options: str, *command: str) -> None:
        self.folder = folder
        (folder / "tmp").mkdir()
        environment = dict(os.environ, PATH=f"{PROGRAMS}:{os.environ['PATH']}", TMPDIR=str(folder / "tmp"))
        with open(folder / "out", "w") as out, open(folder / "err", "w") as err:
            self.process = subprocess.Popen(
                [str(PROGRAMS / "rnicsim"), "vm", "--share", ".", "--stats", "--format", "json", *options.split(), "--",
                 *command], cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        atexit.register(self.process.kill)

    def wait_for(self, name: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while not (self.folder / name).exists() and self.process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.1)

    def finish(self) -> int:
        try:
            self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self.process.kill()
        self.output, brace, rest = (self.folder / "out").read_text(errors="replace").partition('{\n  "format"')
        self.errors = (self.folder / "err").read_text(errors="replace")
        self.statistics = json.loads(brace + rest).get("statistics", []) if brace else []
        return self.process.wait()

    def count(self, module: str, statistic: str) -> int:
        return sum(row["value"] for row in self.statistics
                   if re.search(module, row["module"]) and re.fullmatch(statistic, row["statistic"]))

    def holds_nothing(self) -> bool:
        return self.count("firmware", "commands") > 0 and self.count("firmware", "|".join(OBJECTS)) == 0

    def rules_broken(self) -> set[str]:
        return set(re.findall(r"error\[([a-z-]+)\]", self.errors))

    def check_replay(self, name: str, least: dict[str, int], *options: str) -> None:
        """For a run with RECORD among its options. `least` gives counts that the replay must reach."""
        words = "run --replay run.rec --pcap again.pcap --format json".split()
        replay = subprocess.run([str(PROGRAMS / "rnicsim"), *words, *options],
                                cwd=self.folder, capture_output=True, text=True, timeout=PATIENCE)
        counts = json.loads(replay.stdout)["results"][0]
        reports = [re.findall(r".*error\[.*", errors) for errors in (self.errors, replay.stderr)]
        check(name, "rnicsim:" not in replay.stderr and reports[0] == reports[1] and
              filecmp.cmp(self.folder / "run.pcap", self.folder / "again.pcap", shallow=False) and
              all(counts[key] >= least[key] for key in least), replay.stdout + replay.stderr)


def run_script(folder: Path, options: str, script: str) -> Run:
    run = Run(folder, options, "sh", str(HERE / script))
    status = run.finish()
    print(run.output, end="")
    verdicts = re.findall("^(passed|FAILED)  ", run.output, re.MULTILINE)
    tally.update(verdicts)
    expected = len(re.findall("^check ", (HERE / script).read_text(), re.MULTILINE))
    check(f"{script} runs to its end", status == 0 and len(verdicts) == expected, run.errors)
    return run


def adapter(folder: Path) -> None:
    run = run_script(folder, "--guests 2 --soft-roce 1 --no-driver", "adapter.sh")
    # An unload that leaves an object behind breaks reset-with-resources.
    check("no unload leaves a resource behind", run.holds_nothing() and "reset-with" not in run.errors, run.errors)
    check("only the write that verbs-check misaims is diagnosed", run.rules_broken() == {"rkey-range"}, run.errors)


def lossy(folder: Path) -> None:
    run = run_script(folder, f"--soft-roce 1 --set link.loss=0.01 {RECORD}", "lossy.sh")
    check("frames were lost each way", all(run.count(lane, "dropped") > 3 for lane in ("a_to_b", "b_to_a")),
          run.statistics)
    check("loss makes the driver break no rule", not run.rules_broken(), run.errors)
    run.check_replay("a replay without the guests sends the same frames", {"frames": 500, "peer_frames": 500})


def fatal(folder: Path) -> None:
    run = Run(folder, f"--fatal all {RECORD}", "sh", "-c", f"{MISAIMED_WRITE}; sleep 60; touch survived")
    check("a fatal rule ends the guest", run.finish() == 1 and "rkey-range is fatal" in run.errors and
          not (folder / "survived").exists() and not any((folder / "tmp").iterdir()), run.errors)
    check("its report shows the last accesses", re.search(r"after .* write doorbell page \d", run.errors), run.errors)
    run.check_replay("a replay gives the same diagnosis", {"diagnoses": 1, "interrupts": 10})


def stall(folder: Path) -> None:
    run = Run(folder, f"--silence rkey-* --timing lt {RECORD}", "sh", "-c",
              f"{MISAIMED_WRITE}; {WAITING_SERVER}; touch ready; wait")
    run.wait_for("ready")
    run.process.send_signal(signal.SIGINT)
    check("Ctrl-C says who waits for what", run.finish() == 128 + signal.SIGINT and
          re.search(r"(?s)interrupted .*QP \d+ in INIT: \d+ receive requests wait", run.errors), run.errors)
    check("a silenced rule is not reported", "passed" in run.output and not run.rules_broken(), run.errors)
    run.check_replay("a loosely timed run is replayed up to its Ctrl-C", {"diagnoses": 1}, "--silence=rkey-*")


def backend(folder: Path) -> None:
    run_script(folder, "--guests 0 --soft-roce 2", "backend.sh")


def debugger(folder: Path) -> None:
    run = Run(folder, "--gdb probe.gdb --vcd probe.vcd", "sh", "-c", 'printf "%s\\n" "$1"; echo aside >&2; exit 42',
              "sh", "it's $HOME, *")
    run.wait_for("probe.gdb")
    commands = ["break pvrdma_pci_probe", "continue", "print/x pdev->device", "delete", "detach"]
    gdb = subprocess.run(["gdb", "-nx", "-batch", "-x", "probe.gdb", *(f"-ex={line}" for line in commands)], cwd=folder,
                         stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=PATIENCE)
    check("gdb stops in the driver's probe function",
          re.search(r"(?s)Breakpoint 1, pvrdma_pci_probe .*pvrdma_main.c.*= 0x820", gdb.stdout), gdb.stdout)
    check("the command's words, output and status pass unchanged",
          run.finish() == 42 and run.output == "it's $HOME, *\n" and "aside\n" in run.errors, run.output + run.errors)
    waves = (folder / "probe.vcd").read_text()
    for probe in ("config_access", "mmio_access", "dma_request", "message"):
        codes = re.findall(rf"\$var \w+ 1 (\S+) {probe} ", waves)
        check(f"the waves show {probe}", any(f"\n1{code}\n" in waves for code in codes), codes)


def endings(folder: Path) -> None:
    script = WAITING_SERVER + """
        [ -e rebooted ] || { touch rebooted; busybox reboot -f; }
        rdma resource show qp >qps; touch ready; wait"""
    run = Run(folder, "", "sh", "-c", script)
    run.wait_for("ready")
    check("after a reboot with queues in use the driver works again",
          (folder / "ready").exists() and "type RC" in (folder / "qps").read_text())
    children = subprocess.run(["ps", "-o", "pid=", "--ppid", str(run.process.pid)], capture_output=True, text=True)
    for child in children.stdout.split():
        os.kill(int(child), signal.SIGKILL)
    check("killing QEMU ends the run and says so", run.finish() == 1 and "status 137" in run.errors, run.errors)
    check("that releases everything", run.holds_nothing() and not any((folder / "tmp").iterdir()), run.statistics)


def processors(folder: Path) -> None:
    run = run_script(folder, "--cpus 2 --accel tcg --no-driver", "processors.sh")
    check("with two processors the driver breaks no rule", not run.rules_broken(), run.errors)


def bad_option(folder: Path) -> None:
    (folder / "run.rec").write_text("old")
    run = Run(folder, f"--qemu=-device --qemu=no-such-device {RECORD}", "true")
    check("a QEMU that refuses its options leaves the last recording",
          run.finish() == 1 and (folder / "run.rec").read_text() == "old", run.errors)


def disk(folder: Path) -> None:
    # In 16-bit code: write "K" to port 0x3f8, the serial port; write 0x2000 to port 0x604, which powers off; halt.
    code = bytes.fromhex("baf803 b04b ee ba0406 b80020 ef f4")
    (folder / "a,b.img").write_bytes((code.ljust(510, b"\0") + b"\x55\xaa").ljust(1 << 20, b"\0"))
    run = Run(folder, "--disk a,b.img")
    check("a disk image boots, and its firmware finds the adapter",
          run.finish() == 0 and "K" in run.output and run.count("endpoint", "config_reads") > 0, run.errors)


def main() -> int:
    boots: dict[str, Callable[[Path], None]] = {
        boot.__name__: boot
        for boot in (adapter, lossy, fatal, stall, backend, debugger, endings, processors, bad_option, disk)}
    if not set(sys.argv[1:]) <= set(boots):
        print(f"the boots are: {', '.join(boots)}", file=sys.stderr)
        return 2
    os.environ["XDG_CACHE_HOME"] = str(PROGRAMS.parent / "cache")
    for name in sys.argv[1:] or boots:
        start = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="rnicsim-") as folder:
            try:
                boots[name](Path(folder))
            except (OSError, ValueError, subprocess.SubprocessError) as error:
                check(name, False, error)
        print(f"({name}: {time.monotonic() - start:.0f} s)", flush=True)
    print(f"{tally['passed']} passed, {tally['FAILED']} failed")
    return 1 if tally["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
