#!/usr/bin/env python3
"""Boots Linux guests on the model. Arguments name the boots to run; without any, all run but the nested ones.

A boot takes far longer than a check, so each runs many, from one of the scripts beside this file.
"""
import atexit
import filecmp
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Callable

import hangs

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
sys.path.append(str(ROOT / "testbenches/cli"))
from manual import follow, steps_of, with_programs  # noqa: E402

PROGRAMS = Path(os.environ.get("RNICSIM_BUILD", ROOT / "build")).resolve() / "bin"
PATIENCE = 900  # seconds
OBJECTS = {"contexts", "pds", "mrs", "windows", "cqs", "srqs", "qps"}
WAITING_SERVER = """ibv_rc_pingpong -g 1 &
    until grep -q ':4853 0*:0000 0A' /proc/net/tcp /proc/net/tcp6; do sleep 0.1; done"""
CM_LISTENS = "until rdma resource show cm_id | grep -q LISTEN; do sleep 0.1; done"
RECORD = "--record run.rec --pcap run.pcap"
MISAIMED_WRITE = "verbs-check --transports rc --operations write,access-error --max-size 64"
MLX5 = "--interface mlx5 --fatal all"
MLX5_MIXED = f"{MLX5} --guests 3 --set host2.adapter.interface=pvrdma --soft-roce 1"
STAND_IN = "rnicsim exec --real-clocks --interface mlx5 --set fabric.hosts=1 --"  # for a real device
USER_NETWORK = ("--qemu=-netdev --qemu=user,id=tcp,net=192.168.76.0/24,restrict=on,"
                "guestfwd=tcp:192.168.76.100:9-unix:socket "
                "--qemu=-device --qemu=virtio-net-pci,netdev=tcp,romfile=,addr=10.0")
NO_KEY_CACHE = "--append mlx5_core.prof_sel=0"
BAR64 = "--set adapter.bar64=true"
MISAIMS = "--silence rkey-range"  # as verbs-check does on purpose
tally: Counter[str] = Counter()


def check(name: str, holds: object, evidence: object = "") -> None:
    verdict = "passed" if holds else "FAILED"
    tally[verdict] += 1
    print(f"{verdict}  {name}" + ("" if holds else f"\n{str(evidence)[-4000:]}"), flush=True)


def children_of(process: int) -> list[int]:
    listed = subprocess.run(["ps", "-o", "pid=", "--ppid", str(process)], capture_output=True, text=True)
    return [int(word) for word in listed.stdout.split()]


class Run:
    """One `rnicsim vm`, whose guests share `folder`."""

    def __init__(self, folder: Path, options: str, *command: str, under: str = "") -> None:
        """`under` is a command that runs it."""
        self.folder = folder
        (folder / "tmp").mkdir()
        environment = dict(os.environ, PATH=f"{PROGRAMS}:{os.environ['PATH']}", TMPDIR=str(folder / "tmp"))
        with open(folder / "out", "w") as out, open(folder / "err", "w") as err:
            self.process = subprocess.Popen(
                [*under.split(), str(PROGRAMS / "rnicsim"), "vm", "--share", ".", "--stats", "--format", "json",
                 *options.split(), "--", *command],
                cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        atexit.register(self.process.kill)

    def wait_for(self, name: str, seconds: float = PATIENCE) -> bool:
        deadline = time.monotonic() + seconds
        while not (self.folder / name).exists() and self.process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.1)
        return (self.folder / name).exists()

    def debug(self, *commands: str) -> str:
        """For a run with --gdb probe.gdb. Returns what gdb has printed."""
        self.wait_for("probe.gdb")
        words = [f"-ex={line}" for line in (*commands, "delete", "detach")]
        return subprocess.run(["gdb", "-nx", "-batch", "-x", "probe.gdb", *words], cwd=self.folder, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=PATIENCE).stdout

    def finish(self, seconds: float = PATIENCE) -> int:
        try:
            self.process.wait(seconds)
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


def start_scripts(folder: Path, options: str, *scripts: str) -> Run:
    return Run(folder, options, "sh", "-c", 'for script; do sh "$script" || exit; done', "sh",
               *(str(HERE / script) for script in scripts))


def finish_scripts(run: Run, *scripts: str, seconds: float = PATIENCE) -> Run:
    status = run.finish(seconds)
    print(run.output, end="")
    verdicts = re.findall("^(passed|FAILED)  ", run.output, re.MULTILINE)
    tally.update(verdicts)
    expected = sum(len(re.findall("^check ", (HERE / script).read_text(), re.MULTILINE)) for script in scripts)
    check(f"{scripts[-1]} runs to its end", status == 0 and len(verdicts) == expected, run.errors)
    return run


def run_script(folder: Path, options: str, *scripts: str) -> Run:
    return finish_scripts(start_scripts(folder, options, *scripts), *scripts)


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


def mlx5(folder: Path) -> None:
    fabric = "--set fabric.topology=leaf-spine --set fabric.hosts_per_leaf=2 --set fabric.spines=2"
    run = run_script(folder, f"{MLX5_MIXED} {fabric} --no-driver {MISAIMS}",
                     "mlx5_probe.sh", "mlx5_pair.sh", "mlx5_mixed.sh", "mlx5_reload.sh")
    check("mlx5: no unload leaves an object behind", run.holds_nothing(), run.statistics)
    floods = [run.count(switch, "flooded") for switch in ("leaf0$", "leaf1$", "spine0$", "spine1$")]
    check("each broadcast passes each leaf once, and one spine",
          floods[0] > 3 and floods == [floods[0]] * 3 + [0], floods)


def mlx5_processors(folder: Path) -> None:
    run_script(folder, f"{MLX5} --guests 2 --cpus 2 {NO_KEY_CACHE} {MISAIMS} {BAR64}", "mlx5_pair.sh")


def mlx5_netdev(folder: Path) -> None:
    run_script(folder, f"{MLX5} --guests 2 --cpus 2 {NO_KEY_CACHE}", "netdev.sh")


def mlx5_lossy(folder: Path) -> None:
    run = run_script(folder, f"{MLX5_MIXED} {NO_KEY_CACHE} --set link.loss=0.01 {RECORD}", "mlx5_lossy.sh")
    check("frames were lost on each link", all(run.count(f"link{host}", "dropped") > 0 for host in range(4)),
          run.statistics)
    run.check_replay("mlx5: a replay without the guests sends the same frames", {"frames": 2000, "peer_frames": 200})


def mlx5_recovery(folder: Path) -> None:
    # The error has a fixed time, which a slow machine may reach before the guests are ready.
    for seconds in (30, 90, 270):
        (folder / str(seconds)).mkdir()
        fault = f"--set host1.adapter.fault.fatal_error_at={seconds}s"
        run = start_scripts(folder / str(seconds), f"{MLX5} --guests 2 {NO_KEY_CACHE} {fault}", "mlx5_recovery.sh")
        if run.wait_for("ready", seconds):
            break
        run.process.terminate()
        run.finish()
    finish_scripts(run, "mlx5_recovery.sh")


def start_peer(folder: Path, script: str, options: str = "") -> Run:
    """Soft-RoCE for --peer unix:peer/socket."""
    (folder / "peer").mkdir()
    card = ("-netdev stream,id=peer,server=on,addr.type=unix,addr.path=socket "
            "-device virtio-net-pci,netdev=peer,romfile=,mac=52:54:00:12:34:56")
    peer = start_scripts(folder / "peer", f"{options} --guests 0 --soft-roce 1 --qemu=" + card.replace(" ", " --qemu="),
                         script)
    peer.wait_for("ready")
    return peer


def exec_peer(folder: Path) -> None:
    def run(interface: str, script: str) -> str:
        words = f"exec --interface {interface} --set fabric.hosts=1 --peer unix:peer/socket --pcap run.pcap".split()
        return subprocess.run([str(PROGRAMS / "rnicsim"), *words, "--", "sh", "-c", script], cwd=folder, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=PATIENCE).stdout

    def on_peer(command: str) -> str:
        """A command line that runs it there, and passes on its output and status."""
        return (f"(echo '{command}' >peer/next; mv peer/next peer/command;"
                " until [ -e peer/status ]; do sleep 0.1; done;"
                " cat peer/output; status=$(cat peer/status); rm peer/status; exit $status)")

    def to_peer(server: str, client: str) -> str:
        started = on_peer(f"{server} >/dev/null & {CM_LISTENS}")
        return f"{started} && {client} 10.0.0.2 && {on_peer('wait')} && echo both"

    def from_peer(server: str, client: str) -> str:
        return f"{server} & {CM_LISTENS}; {on_peer(f'{client} 10.0.0.1')} && wait $! && echo both"

    peer = start_peer(folder, "obedient_peer.sh", "--accel tcg")
    for interface in ("pvrdma", "mlx5", "ocrdma"):
        for role, script in (("client", to_peer), ("server", from_peer)):
            output = run(interface, script("rping -s -V -C 10", "rping -c -V -v -C 10 -a"))
            check(f"exec on {interface}: rping -V as the {role} of Soft-RoCE",
                  "rdma-ping-9" in output and "both" in output, output)
            judged = subprocess.run([str(PROGRAMS / "rnicsim"), "check", "run.pcap"], cwd=folder, text=True,
                                    capture_output=True)
            check("its capture has the messages, and no error",
                  judged.returncode == 0 and re.search("(?s) REQ .* REP .* RTU .* DREQ ", judged.stdout), judged.stdout)
    for role, script in (("client", to_peer), ("server", from_peer)):
        output = run("pvrdma", script("udaddy", "udaddy -s"))
        check(f"exec: udaddy as the {role} of Soft-RoCE", "return status 0" in output and "both" in output, output)
    output = run("pvrdma", "rping -c -a 10.0.0.2; " + on_peer("rping -c -a 10.0.0.1"))
    check("each rejects the other for a port without a listener", output.count("REJECTED, error 8") == 2, output)
    peer.process.terminate()
    peer.finish()


def mlx5_options(folder: Path) -> None:
    peer = start_peer(folder, "peer.sh")
    for name in ("mlx5_core", "mlx5_ib"):
        stock = max((PROGRAMS.parent / "cache/rnicsim").rglob(f"{name}.ko"), key=os.path.getmtime)
        (folder / f"own_{name}.ko").write_bytes(stock.read_bytes().removesuffix(b"~Module signature appended~\n"))
    run = start_scripts(folder, f"{MLX5} {NO_KEY_CACHE} --driver own_mlx5_ib.ko --driver own_mlx5_core.ko "
                        "--set adapter.roce.mtu=2048 --set adapter.mac.rate=200Gb/s "
                        "--gdb probe.gdb --peer unix:peer/socket", "mlx5_options.sh")
    gdb = run.debug("break mlx5_init_one", "break mlx5r_probe", "continue", "continue")
    check("mlx5: gdb stops in the probe of each module",
          re.search(r"(?s)Breakpoint 1, .*mlx5_init_one.*Breakpoint 2, .*mlx5r_probe", gdb), gdb)
    finish_scripts(run, "mlx5_options.sh")
    peer.process.terminate()
    peer.finish()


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


def conformance(folder: Path) -> None:
    run = Run(folder, "--guests 0 --soft-roce 1", "sh", str(HERE.parents[1] / "examples/peer_verbs/soft_roce.sh"))
    run.finish()
    verdicts = re.findall(r"^ *(\d+)  (pass|FAIL) ", run.output, re.MULTILINE)
    failed = {int(case) for case, verdict in verdicts if verdict == "FAIL"}
    check("Soft-RoCE fails only the conformance cases that the manual names",
          len(verdicts) == 79 and failed <= {27, 53}, run.output + run.errors)


def shared_port(folder: Path) -> None:
    run = Run(folder, "--guests 2 --backend verbs --set host1.adapter.interface=mlx5 --fatal all",
              "sh", str(HERE / "shared_port.sh"), under=STAND_IN)
    finish_scripts(run, "shared_port.sh")
    check("each guest's datagrams have reached the other",
          run.count("host0", "datagrams_received") == run.count("host1", "datagrams_sent") > 0, run.statistics)


def backend_peer(folder: Path) -> None:
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "socket"))
        listener.listen()
        listener.settimeout(PATIENCE)
        run = Run(folder, "--backend verbs --peer unix:socket", "sh", "-c",
                  "until [ -e heard ]; do busybox ping -c 1 -W 1 10.0.9.9; done; ip neighbour show 10.0.9.9",
                  under=STAND_IN)
        with listener.accept()[0] as peer:
            peer.settimeout(PATIENCE)
            frames = b""
            while more := peer.recv(1 << 16):
                frames += more
                if bytes([10, 0, 9, 9]) in frames:
                    (folder / "heard").touch()
    check("with --peer and the verbs backend, it is the peer that hears ARP",
          run.finish() == 0 and bytes([10, 0, 9, 9]) in frames and "lladdr" not in run.output, run.output + run.errors)


def backend_user_network(folder: Path) -> None:
    def hears(seconds: float) -> bool:
        peer.settimeout(seconds)
        try:
            return b"ready" in peer.recv(1 << 16)
        except TimeoutError:
            return False

    script = """modprobe virtio_net; ip address add 192.168.76.15/24 dev eth1; ip link set eth1 up
        timeout 200 sh -c 'until [ -e enough ]; do echo ready; sleep 0.05; done' >/dev/tcp/192.168.76.100/9"""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "socket"))
        listener.listen()
        listener.settimeout(PATIENCE)
        run = Run(folder, f"--interface mlx5 --backend verbs {USER_NETWORK}", "bash", "-c", script, under=STAND_IN)
        peer = listener.accept()[0]
    with peer:
        check("with the verbs backend, QEMU's user network works", hears(PATIENCE), (folder / "err").read_text())
        keeper = children_of(run.process.pid)[0]
        simulator = children_of(keeper)[0]
        os.kill(simulator, signal.SIGSTOP)
        heard_meanwhile = sum(1 for _ in itertools.takewhile(hears, [2] * 5))
        os.kill(simulator, signal.SIGCONT)
        check("its frames wait for the simulator, which fetches the receives first",
              heard_meanwhile < 5 and hears(PATIENCE))
        (folder / "enough").touch()
        check("the guest then ends in order", run.finish() == 0, run.errors)


def nest(folder: Path, interface: str, tcp_by: str) -> None:
    run = Run(folder, "--guests 0 --soft-roce 2 --memory 2GiB", "env", f"INTERFACE={interface}", f"TCP_BY={tcp_by}",
              f"XDG_CACHE_HOME={os.environ['XDG_CACHE_HOME']}", "sh", str(HERE / "nested.sh"))
    finish_scripts(run, "nested_guest.sh", "nested.sh", seconds=4 * PATIENCE)


def nested_pvrdma(folder: Path) -> None:
    nest(folder, "pvrdma", "user")


def nested_mlx5(folder: Path) -> None:
    nest(folder, "mlx5", "user")


def nested_tap(folder: Path) -> None:
    nest(folder, "mlx5", "tap")


def debugger(folder: Path) -> None:
    run = Run(folder, "--gdb probe.gdb --vcd probe.vcd", "sh", "-c", 'printf "%s\\n" "$1"; echo aside >&2; exit 42',
              "sh", "it's $HOME, *")
    gdb = run.debug("break pvrdma_pci_probe", "continue", "print/x pdev->device")
    check("gdb stops in the driver's probe function",
          re.search(r"(?s)Breakpoint 1, pvrdma_pci_probe .*pvrdma_main.c.*= 0x820", gdb), gdb)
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
    run = Run(folder, BAR64, "sh", "-c", script)
    run.wait_for("ready")
    check("after a reboot with queues in use the driver works again",
          (folder / "ready").exists() and "type RC" in (folder / "qps").read_text())
    for child in children_of(run.process.pid):
        os.kill(child, signal.SIGKILL)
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


def pvrdma_hangs(folder: Path) -> None:
    hangs.boot(folder, "pvrdma", "--no-driver --append iomem=relaxed", Run, check)


def mlx5_hangs(folder: Path) -> None:
    hangs.boot(folder, "mlx5", NO_KEY_CACHE, Run, check)


def manual(folder: Path) -> None:
    (folder / ".cache").symlink_to(PROGRAMS.parent / "cache")
    (PROGRAMS.parent / "cache").mkdir(exist_ok=True)
    environment = {**with_programs(PROGRAMS), "HOME": str(folder)}
    del environment["XDG_CACHE_HOME"]
    readme = [step for step in steps_of(ROOT / "README.md") if step.command.startswith("rnicsim vm ")]
    for name, steps in ("the README", readme), ("the walk-through", steps_of(ROOT / "docs/drivers/walkthrough.md")):
        faults = follow(steps, folder, environment)
        check(f"the commands of {name} do what it says", steps and not faults, "\n".join(faults))


def main() -> int:
    boots: dict[str, Callable[[Path], None]] = {
        boot.__name__: boot
        for boot in (adapter, lossy, fatal, stall, backend, conformance, shared_port, backend_peer,
                     backend_user_network, exec_peer, debugger, endings, processors, bad_option, disk, mlx5,
                     mlx5_processors, mlx5_netdev, mlx5_lossy, mlx5_recovery, mlx5_options, pvrdma_hangs, mlx5_hangs,
                     manual, nested_pvrdma, nested_mlx5, nested_tap)}
    if not set(sys.argv[1:]) <= set(boots):
        print(f"the boots are: {', '.join(boots)}", file=sys.stderr)
        return 2
    os.environ["XDG_CACHE_HOME"] = str(PROGRAMS.parent / "cache")
    for name in sys.argv[1:] or [each for each in boots if not each.startswith("nested")]:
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
