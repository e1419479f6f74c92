"""The verdict of --explain. It is right if the change that it names improves the figure."""
import json
import re

from program import SCENARIOS, ProgramTest

WRITES = ["perf", "write_bw", "-n", 200]
SMALL = ["perf", "write_bw", "-s", 64, "-n", 3200]
BATCHED = [*SMALL, "-l", 16]
INCAST = ["run", "--set=fabric.hosts=8", "--set=traffic.pattern=incast"]

# A command, and the parameter that the given value makes its limit.
LIMITS = [
    (WRITES, "adapter.mac.rate", "25G"),
    (WRITES, "host1.adapter.mac.rate", "25G"),
    ([*WRITES, "--set=fabric.hosts=3"], "host1.adapter.mac.rate", "25G"),
    ([*WRITES, "--preset=cx6-200g-ib"], "adapter.mac.rate", "50G"),
    (WRITES, "host1.pcie.lanes", "2"),
    ([*WRITES, "--timing=lt"], "host1.pcie.lanes", "2"),
    (WRITES, "pcie.posted_header_credits", "2"),
    (WRITES, "pcie.posted_header_credits", "16"),
    (WRITES, "pcie.posted_data_credits", "1KiB"),
    (WRITES, "pcie.tags", "2"),
    (WRITES, "host0.pcie.tags", "8"),
    (WRITES, "memory.bandwidth", "30G"),
    (WRITES, "adapter.roce.write_window", "4KiB"),
    (WRITES, "adapter.roce.prefetch_time", "700ns"),
    (WRITES, "adapter.roce.buffer_rate", "30G"),
    (WRITES, "--tx-depth", "1"),
    (["perf", "read_bw", "-n", 200], "--outs", "1"),
    (["perf", "read_bw", "-n", 1000, "-s", 512], "adapter.limits.reads", "4"),
    (["perf", "read_bw", "-n", 200], "pcie.tags", "4"),
    (["perf", "send_bw", "-n", 1000, "-s", 64], "--rx-depth", "2"),
    (SMALL, "--tx-depth", "8"),
    (SMALL, "cpu.mmio_write", "400ns"),
    (SMALL, "cpu.post_request", "400ns"),
    (["perf", "write_bw", "-s", 64, "-q", 8, "-l", 64, "-n", 1600], "cpu.post_request", "30ns"),
    (["perf", "read_bw", "-n", 1000, "-s", 512], "host1.adapter.limits.reads", "4"),
    ([*WRITES, "-b", "--timing=lt"], "memory.bandwidth", "60G"),
    (BATCHED, "adapter.work_queues.prefetch_depth", "2"),
    (BATCHED, "adapter.work_queues.request_time", "200ns"),
    (BATCHED, "adapter.roce.packet_time", "200ns"),
    (BATCHED, "adapter.roce.message_gap", "200ns"),
    (["perf", "write_bw", "-s", 64, "-n", 20, "-t", 1, "-q", 256, "--set=adapter.qp_cache.entries=16"],
     "adapter.qp_cache.concurrent_misses", "1"),
    ([*WRITES, "--set=iommu.enabled=on", "--set=iommu.cache_entries=1", "--set=iommu.walk_latency=1us"],
     "iommu.walkers", "1"),
    (["perf", "atomic_bw"], "adapter.roce.atomic_time", "2us"),
    (["perf", "write_lat", "-n", 20], "link.delay", "5us"),
    (["perf", "read_lat", "-n", 20], "pcie.latency", "1us"),
    (["perf", "send_lat", "-n", 20, "-e"], "cpu.interrupt_latency", "10us"),
    (["perf", "send_lat", "-n", 20], "adapter.completions.latency", "50us"),
    (["perf", "read_lat", "-n", 20], "adapter.completions.latency", "5us"),
    (["perf", "send_lat", "-n", 20, "-e"], "adapter.msix.latency", "5us"),
    (["perf", "send_lat", "-n", 20, "-e"], "adapter.notification_ring.latency", "5us"),
    (["perf", "write_bw", "-n", 1000, "-s", 64, "-Q", 1], "adapter.completions.entry_time", "1us"),
    (["perf", "write_lat", "-n", 10, "-s", "1MiB"], "adapter.mac.rate", "25G"),
    ([*INCAST, "--set=traffic.size=64KiB"], "host0.adapter.mac.rate", "25G"),
    (INCAST, "pcie.posted_header_credits", "16"),
    (INCAST, "host0.pcie.lanes", "2"),
    (["run", "--set=traffic.pattern=incast", "--set=traffic.message_size=4KiB"], "traffic.depth", "2"),
    (["run", "--preset=cx3-40g-ib", "--interface=pvrdma", "--set=fabric.hosts=5", "--set=traffic.pattern=all-to-all",
      "--set=traffic.message_size=512", "--set=traffic.size=128KiB"], "traffic.depth", "4"),
    (["run", "--set=traffic.pattern=incast", "--set=traffic.message_size=64", "--set=traffic.size=128KiB"],
     "cpu.poll_completion", "600ns"),
    (["run", "--set=traffic.pattern=incast", "--fault=drop write nth=256"], "traffic.ack_timeout", "10"),
    (["run", SCENARIOS / "permutation.toml", "--set=traffic.size=256KiB"], "fabric.uplink_rate", "25G"),
]


def scaled(value, factor):
    number, unit = re.fullmatch(r"(\d+)(.*)", value).groups()
    return f"{int(number) * factor:g}{unit}"


def merit(tables):
    row = tables["results"][0]
    return row.get("msg_rate_mpps") or row.get("goodput_gbps") or 1 / row["lat_avg_us"]


class Bottleneck(ProgramTest):
    def test_it_names_the_limit_and_relieving_that_improves_the_figure(self):
        for command, parameter, value in LIMITS:
            def run(value, *more):
                setting = f"{parameter}={value}"
                return self.tables(*command, setting if parameter.startswith("--") else f"--set={setting}", *more)

            with self.subTest(command=command, parameter=parameter):
                limited = run(value, "--explain")
                verdict = limited["bottleneck"][0]
                self.assertEqual(verdict["parameter"], parameter, (verdict, limited["utilisation"][:5]))
                relieved = run(scaled(value, {"raise": 2, "lower": 0.5}[verdict["change"]]))
                self.assertGreater(merit(relieved), 1.15 * merit(limited))

    def test_set_up_and_pauses_do_not_count(self):
        late = self.write("late.csv", "source,destination,size,start\n1,0,1MiB,0\n1,0,1MiB,5ms\n")
        for command, resource in (([*INCAST, "--set=traffic.size=64KiB"], "fabric.switch.port0.transmitter"),
                                  (["run", f"--set=traffic.flows={late}"], "host1.adapter.mac.transmitter")):
            tables = self.tables(*command, "--explain", "--report", "r.html")
            self.assertEqual(tables["bottleneck"][0]["bottleneck"], resource)
            self.assertGreater(tables["utilisation"][0]["busy_percent"], 85)
            self.assertEqual([row for row in tables["utilisation"] if "firmware" in row["resource"]], [])
            self.assertIn(f"the bottleneck is <b>{resource}</b>", (self.folder / "r.html").read_text())

    def test_it_sees_the_software_of_outside_programs(self):
        for test, setting, parameter in (("ib_write_bw -s 64 -n 2000", "cpu.mmio_write=40ns", "cpu.mmio_write"),
                                         ("ib_send_lat -e -n 50", "cpu.interrupt_latency=20us",
                                          "cpu.interrupt_latency")):
            pair = f"{test} -d rnic1 -p 19741 & until {test} -d rnic0 -p 19741 localhost; do sleep 0.2; done; wait"
            result = self.rnicsim("exec", "--explain", "--set", setting, "--format=json", "--", "sh", "-c",
                                  f"({pair}) >/dev/null 2>&1", timeout=120)
            self.assertEqual(json.loads(result.stdout)["bottleneck"][0]["parameter"], parameter)

    def test_the_verdict_comes_first_and_alike_hosts_share_a_row(self):
        tables = self.tables("run", "--set=fabric.hosts=128", "--set=traffic.pattern=incast",
                             "--set=traffic.size=64KiB", "--per-flow", "--explain")
        self.assertEqual(list(tables), ["format", "results", "bottleneck", "stages", "utilisation", "flows"])
        self.assertLess(len(tables["utilisation"]), 30)
        ports = [row for row in tables["utilisation"] if row["resource"] == "host[0-127].adapter.mac.transmitter"]
        self.assertEqual([row["count"] for row in ports], [128])
