"""Runs the same flows in htsim_roce and in the model."""
import json
import random
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from measure import PACKET, Cost, Work, WorkFailed, output_of, processor_seconds

PAUSE_PACKETS = 64


def matrix(kind: str, hosts: int, size: int, seed: int) -> str:
    order = random.Random(seed).sample(range(hosts), hosts)
    pairs = [(host, order[0] if kind == "incast" else order[place - 1]) for place, host in enumerate(order)]
    lines = [f"{source}->{target} start 0 size {size}\n" for source, target in pairs if source != target]
    return f"Nodes {hosts}\nConnections {len(lines)}\n" + "".join(lines)


def theirs(program: Path, folder: Path, hosts: int, seed: int) -> list[float]:
    text = output_of([program.resolve(), "-nodes", hosts, "-tm", "flows.cm", "-strat", "ecmp_host", "-paths", 1,
                      "-mtu", PACKET, "-linkspeed", 100_000, "-hop_latency", 1, "-switch_latency", 0, "-q", 10_000,
                      "-pfc_thresholds", PAUSE_PACKETS * 3 // 4, PAUSE_PACKETS, "-end", 1_000_000, "-seed", seed,
                      "-o", "log"], folder)
    return [float(time) for time in re.findall(r"finished at (\S+)", text)]


def ours(program: Path, folder: Path, hosts: int, seed: int) -> list[float]:
    settings = ["traffic.flows=flows.cm", "fabric.topology=fat-tree", f"fabric.hosts={hosts}", "link.delay=1us",
                "switch.latency=0", f"switch.pause_above={PAUSE_PACKETS * PACKET}", "simulation.payload=false",
                "traffic.depth=256"]
    text = output_of([program.resolve(), "run", "--per-flow", "--format=json", f"--seed={seed}",
                      *(f"--set={setting}" for setting in settings)], folder)
    return [flow["fct_us"] for flow in json.loads(text)["flows"]]


def fat_tree(simulate: Callable[[Path, Path, int, int], list[float]], program: Path, flows: str) -> Work:
    """A whole run of `theirs` or `ours` on a connection matrix."""
    def work() -> Cost:
        stated = {word: int(number) for word, number in re.findall(r"^(Nodes|Connections) +(\d+)", flows, re.MULTILINE)}
        if len(stated) != 2:
            raise WorkFailed("a connection matrix starts with the lines 'Nodes N' and 'Connections N'")
        times: list[float] = []
        with tempfile.TemporaryDirectory(prefix="rnicsim-bench-") as name:
            (Path(name) / "flows.cm").write_text(flows)
            seconds = processor_seconds(lambda: times.extend(simulate(program, Path(name), stated["Nodes"], 1)))
        if len(times) != stated["Connections"]:
            raise WorkFailed(f"{program} finished {len(times)} of {stated['Connections']} flows")
        return Cost(seconds)
    return work


def one_flow(program: Path, packets: int) -> Work:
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
