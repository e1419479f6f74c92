"""What must hold of every result, whatever the options. Each seed draws one command."""
import functools
import json
import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

from program import RNICSIM, ProgramTest

PRESETS = [None, None, "lossy", "cx3-40g-ib", "cx4lx-25g-roce", "cx5-100g-roce", "cx6-200g-ib", "400g", "800g",
           "bf3-100g-roce", "hdr-200g-ib", "cx7-400g-host-limited"]
TRANSPORTS = {"pvrdma": ["UD"], "native": ["UC", "UD"], "mlx5": ["UC", "UD"], "ionic": ["UD"], "ocrdma": ["UD"]}
HOST_SETTINGS = {
    "adapter.mac.rate": ["1 Gb/s", "10 Gb/s", "25 Gb/s", "400 Gb/s"],
    "link.delay": ["0 ns", "500 ns", "3 us", "20 us"],
    "pcie.lanes": ["1", "4", "8"],
    "pcie.generation": ["1", "3", "5", "6"],
    "pcie.tags": ["2", "16"],
    "pcie.posted_header_credits": ["2", "32"],
    "pcie.posted_data_credits": ["512", "4096"],
    "pcie.non_posted_header_credits": ["1", "16"],
    "pcie.completion_header_credits": ["4", "128"],
    "pcie.completion_data_credits": ["512", "8192"],
    "pcie.relaxed_ordering": ["true"],
    "pcie.ordered_write_time": ["10 ns", "200 ns"],
    "adapter.dma.burst_time": ["5 ns", "100 ns"],
    "adapter.dma.request_time": ["100 ns"],
    "memory.cache.size": ["16 KiB", "4 MiB"],
    "memory.bandwidth": ["20 Gb/s"],
    "iommu.enabled": ["true"],
    "adapter.roce.mtu": ["256 B", "1 KiB", "4 KiB"],
    "adapter.roce.write_window": ["4 KiB"],
    "adapter.roce.prefetch_time": ["500 ns", "20 us"],
    "adapter.roce.congestion_control": ["dcqcn"],
    "adapter.roce.cut_through": ["true"],
    "adapter.roce.gather_packets": ["3", "40"],
    "adapter.roce.receive_time": ["300 ns"],
    "adapter.roce.read_gap": ["500 ns"],
    "adapter.work_queues.read_time": ["400 ns"],
    "adapter.work_queues.pushed": ["inline", "none"],
    "adapter.limits.reads": ["4", "64"],
    "adapter.qp_cache.entries": ["2"],
    "cpu.mmio_write": ["0 ns", "1 us"],
}
UNITS = {"ns": 1e-3, "us": 1, "Gb/s": 1, "B": 1, "KiB": 1024, "MiB": 2**20}


def output_of(*arguments):
    result = subprocess.run([RNICSIM, *map(str, arguments), "--format", "json"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-500:]
    return json.loads(result.stdout)


@functools.cache
def parameters_of(preset):
    return {row["path"]: row["value"] for row in output_of("params", *(["--preset", preset] * bool(preset)))["results"]}


class Platform:
    """Drawn settings, and the bounds that follow from them: in Gb/s and microseconds."""

    def __init__(self, draw, hosts):
        self.preset = draw.choice(PRESETS)
        self.interface = draw.choice(list(TRANSPORTS))
        self.settings = {"fabric.hosts": hosts, "simulation.timing": draw.choice(["at", "at", "at", "lt"]),
                         "simulation.seed": draw.randrange(1000), "simulation.payload": draw.random() < 0.2}
        if draw.random() < 0.25:
            self.settings |= {"fabric.topology": "leaf-spine", "fabric.hosts_per_leaf": draw.choice([1, 2, 4]),
                              "fabric.spines": draw.choice([1, 2]),
                              "fabric.uplink_rate": draw.choice(["10 Gb/s", "100 Gb/s", "400 Gb/s"])}
        for path in draw.choices(list(HOST_SETTINGS), k=draw.randrange(6)):
            self.settings[draw.choice(["", "host0.", "host1."]) + path] = draw.choice(HOST_SETTINGS[path])
        self.lossless = self.preset != "lossy"
        self.direct = hosts == 2 and "fabric.topology" not in self.settings

    def options(self):
        return ["--interface", self.interface, *(["--preset", self.preset] * bool(self.preset)),
                *(f"--set={path}={value}" for path, value in self.settings.items())]

    def value(self, host, path):
        text = self.settings.get(f"host{host}.{path}", self.settings.get(path, parameters_of(self.preset)[path]))
        number, *unit = text.split()
        return float(number) * (UNITS[unit[0]] if unit else 1)

    def host_rate(self, host):
        lane = [2, 4, 7.877, 15.754, 31.508, 59][int(self.value(host, "pcie.generation")) - 1]
        cache = self.value(host, "memory.cache.bandwidth") if self.value(host, "memory.cache.size") else 0
        return min(self.value(host, "adapter.mac.rate"), lane * self.value(host, "pcie.lanes"),
                   self.value(host, "memory.bandwidth") + cache)

    def crosses_spine(self, a, b):
        per_leaf = self.settings.get("fabric.hosts_per_leaf", 4096)
        return a // per_leaf != b // per_leaf

    def rate(self, a, b, paths=1):
        """Several QPs may go through different spines."""
        rate = min(self.host_rate(a), self.host_rate(b))
        if not self.crosses_spine(a, b):
            return rate
        return min(rate, self.value(a, "fabric.uplink_rate") * min(paths, self.settings["fabric.spines"]))

    def one_way(self, a, b, size):
        """On a direct link each direction has its sender's delay, so this is the mean of both."""
        delay = (self.value(a, "link.delay") + self.value(b, "link.delay")) / (2 if self.direct else 1)
        wire = min(self.value(host, "adapter.mac.rate") for host in (a, b))
        return delay + size * 8e-3 / wire


def draw_perf(draw, platform):
    verb = draw.choice(["send", "write", "read"] + ["atomic"] * (platform.interface != "ocrdma"))
    latency = draw.random() < 0.35
    options = {}
    mtu = min(platform.value(host, "adapter.roce.mtu") for host in (0, 1))
    if draw.random() < 0.2:
        mtu = options["-m"] = draw.choice([256, 1024, 4096])
    transport = draw.choice(["RC", "RC", *TRANSPORTS[platform.interface]])
    if platform.lossless and (verb == "send" or (verb, transport) == ("write", "UC")):
        options["-c"] = transport
    size = 8 if verb == "atomic" else draw.choice([1, 64, 200, 1000, 4096, 5000, 65536, 300000])
    options["-s"] = min(size, int(mtu)) if options.get("-c") == "UD" else size
    options["-t"] = draw.choice([1, 2, 16] if latency else [1, 2, 16, 128, 128])
    if verb in ("read", "atomic") and draw.random() < 0.3:
        options["-o"] = draw.choice([1, 4])
    if verb == "send":
        options["-r"] = 16 if latency else draw.choice([64, 512])
    if verb in ("send", "write") and draw.random() < 0.3:
        options["-I"] = draw.choice([0, 64, 200])
    if not latency:
        options["-q"] = draw.choice([1, 1, 2, 5])
        if options["-t"] >= 16 and draw.random() < 0.4:
            options[draw.choice(["-l", "-Q"])] = draw.choice([1, 4, 16])
    flags = ["-b"] * (not latency and draw.random() < 0.2)
    flags += ["-e"] * ((verb, latency) != ("write", True) and draw.random() < 0.15)
    return verb, latency, options, flags


def check_explanation(tables, lossless):
    for row in tables["utilisation"]:
        assert row["busy_percent"] <= 100, row
    for row in tables["statistics"]:
        assert row["unit"] != "%" or row["value"] <= 100, row
        if lossless:
            assert row["statistic"] not in ("retransmitted_packets", "local_ack_timeout_err", "buffer_drops",
                                            "rx_buffer_drops"), row


def check_perf(draw, commands):
    platform = Platform(draw, hosts=draw.choice([2, 2, 3]))
    verb, latency, options, flags = draw_perf(draw, platform)
    size, qps = options["-s"], options.get("-q", 1)
    rnr_naks = []

    def measure(*length):
        commands.append(["perf", f"{verb}_{'lat' if latency else 'bw'}", *(word for pair in options.items()
                                                                           for word in pair),
                         *flags, *length, *platform.options(), "--explain", "--stats"])
        tables = output_of(*commands[-1])
        check_explanation(tables, platform.lossless)
        rnr_naks.extend(row for row in tables["statistics"] if row["statistic"] == "rnr_nak_retry_err")
        row = tables["results"][0]
        if latency:
            least = platform.one_way(0, 1, size) + (platform.one_way(0, 1, 0) if verb in ("read", "atomic") else 0)
            assert min(row["lat_typical_us"], row["lat_avg_us"]) >= least, (row, least)
            return row["lat_avg_us"], row["iterations"]
        most = platform.rate(0, 1, qps) * (2 if "-b" in flags else 1)
        assert 0 < row["bw_avg_gbps"] <= most, (row, most)
        return row["msg_rate_mpps"], row["iterations"]

    measure("-n", draw.choice([16, 64] if latency or size > 5000 else [16, 64, 1024]))
    # Losses and congestion control have no steady state to agree on. With -n, the faster of two directions, or of
    # several QPs that share a processor, finishes early and leaves the rest a different task.
    steady = (platform.lossless and "dcqcn" not in platform.settings.values() and "-b" not in flags
              and (qps == 1 or (size >= 4096 and "-e" not in flags)))
    if steady and draw.random() < 0.6 and (latency or size * qps * options["-t"] < 16e6):
        timed, count = measure("-D", draw.choice(["10us", "200us", "1ms"]))
        # Above 20,000 perftest's loop leaves out the clock.
        count = min(48 * (count // 16 + 1) + (1600 if latency else 0), 20000)
        counted, _ = measure("-n", count)
        if rnr_naks:  # each pause is long, so the rate depends on how many fall into the run
            return
        # With -n, the receives that were posted beforehand cost a slow receiver nothing.
        assert abs(timed / counted - 1) <= 0.02 + options.get("-r", 0) / count * (size < 4096), (timed, counted)


def check_run(draw, commands):
    hosts = draw.choice([2, 3, 5, 9, 20])
    platform = Platform(draw, hosts)
    pattern = draw.choice(["incast", "incast", "permutation", "all-to-all", "ring-all-reduce", "demonstration"])
    traffic = {"pattern": pattern}
    if pattern != "demonstration":
        message = draw.choice([64, 4096, 65536, 65536, 2**20])
        flows = hosts * hosts if pattern == "all-to-all" else hosts
        traffic |= {"operation": draw.choice(["write", "send"] + ["read"] * (pattern != "ring-all-reduce")),
                    "size": min(draw.choice([1, 5000, 65536, 2**19, 2**21]), 2**25 // flows, 20000 // flows * message),
                    "message_size": message, "depth": draw.choice([1, 4, 16, 64])}
    commands.append(["run", *(f"--set=traffic.{name}={value}" for name, value in traffic.items()),
                     *platform.options(), "--explain", "--stats", *["--per-flow"] * (pattern != "demonstration")])
    tables = output_of(*commands[-1])
    check_explanation(tables, platform.lossless)
    if pattern == "demonstration":
        for row in tables["results"]:
            assert row["bandwidth_gbps"] <= platform.rate(0, 1), row
            assert row["round_trip_us"] >= 2 * platform.one_way(0, 1, 0), row
        return
    summary = tables["results"][0]
    assert summary["completed"] == summary["flows"], summary
    assert not platform.lossless or summary["drops"] == summary["timeouts"] == summary["retransmissions"] == 0, summary
    for flow in tables["flows"]:
        ends = flow["source"], flow["destination"]
        assert flow["goodput_gbps"] <= platform.rate(*ends), flow
        assert flow["fct_us"] >= platform.one_way(*ends, flow["bytes"]) + platform.one_way(*ends, 0), flow
    for end in "source", "destination":
        for host in range(hosts):
            moved = sum(flow["bytes"] for flow in tables["flows"] if flow[end] == host)
            assert moved * 8e-3 / summary["duration_us"] <= platform.host_rate(host), (end, host, summary)


def failure_of(seed):
    draw = random.Random(seed)
    commands = []
    try:
        (check_perf if draw.random() < 0.6 else check_run)(draw, commands)
    except AssertionError as error:
        if "lossy" in commands[-1] and "RETRY_EXC_ERR" in str(error):
            return None  # a flow may lose every race for a full queue, and the run says so
        return f"seed {seed}: {error}\n  rnicsim {subprocess.list2cmdline(map(str, commands[-1]))}"
    return None


def failures_of(seeds):
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return "\n".join(filter(None, pool.map(failure_of, seeds)))


class Physics(ProgramTest):
    def test_no_result_breaks_a_bound(self):
        failures = failures_of(range(100))
        self.assertFalse(failures, failures)


class FullPhysics(ProgramTest):
    def test_no_result_breaks_a_bound(self):
        failures = failures_of(range(2000))
        self.assertFalse(failures, failures)
