"""Defaults that follow the scenario, and figures at the edges of the options."""
import resource
from pathlib import Path

from program import RNICSIM, ProgramTest

MEASURED_PRESETS = ["cx3-40g-ib", "cx4lx-25g-roce", "cx5-100g-roce", "cx6-200g-ib", "bf3-100g-roce", "hdr-200g-ib",
                    "cx7-400g-host-limited"]


def settings(*pairs):
    return [f"--set={pair}" for pair in pairs]


class Figures(ProgramTest):
    def result(self, *arguments, **options):
        return self.tables(*arguments, **options)["results"][0]

    def test_a_duration_of_few_or_no_whole_messages_gives_the_line_rate(self):
        for options in (("-D", "2ms", "-s", "8M", "-t", 4), ("-D", "1ms", "-s", "1MiB", "-q", 16, "-t", 4),
                        ("-D", "1ns")):
            row = self.result("perf", "write_bw", *options, "--set=simulation.payload=off")
            self.assertAlmostEqual(row["bw_avg_gbps"], 100 * 4096 / (4096 + 82), delta=0.5, msg=options)

    def test_neither_a_deep_queue_nor_a_short_duration_changes_a_latency(self):
        for test in "read_lat", "atomic_lat", "write_lat", "send_lat":
            plain = self.result("perf", test, "-n", 2000)["lat_typical_us"]
            for options in ("-t", 2, "-n", 2000), ("-t", 128, "-n", 2000), ("-D", "1us"):
                measured = self.result("perf", test, *options)["lat_typical_us"]
                self.assertAlmostEqual(measured / plain, 1, delta=0.02, msg=(test, options))

    def test_a_direct_link_runs_at_the_rate_of_its_slower_end(self):
        for host in "host0", "host1":
            row = self.result("perf", "write_bw", "-n", 100, f"--set={host}.adapter.mac.rate=25G")
            self.assertAlmostEqual(row["bw_avg_gbps"], 25 * 4096 / (4096 + 82), delta=0.1)

    def test_buffers_do_not_hide_a_slow_receiver(self):
        slow_port = settings("fabric.hosts=3", "host1.adapter.mac.rate=1G", "adapter.interface=native")
        slow_pcie = settings("host1.pcie.generation=1", "host1.pcie.lanes=1")
        for options, most in ((("write_bw", "-c", "UC", *slow_port), 1), (("send_bw", "-c", "UD", *slow_port), 1),
                              (("write_bw", *slow_pcie), 2), (("send_bw", *slow_pcie), 2),
                              (("write_bw", "--timing=lt", *slow_pcie), 2)):
            self.assertTrue(0.7 * most < self.result("perf", *options, "-s", 4096, "-n", 10)["bw_avg_gbps"] < most)
        flow = self.result("run", *settings("traffic.pattern=incast", "traffic.target=1", "traffic.size=32KiB"),
                           *slow_pcie)
        self.assertLess(flow["goodput_gbps"], 2)

    def test_lost_datagrams_are_no_bandwidth(self):
        whole, halved = (self.result("perf", "send_bw", "-c", "UD", f"--set=link.loss={loss}")["bw_avg_gbps"]
                         for loss in (0, 0.5))
        self.assertAlmostEqual(halved / whole, 0.5, delta=0.05)

    def test_two_header_credits_carry_two_tlps_in_a_round_trip(self):
        row = self.result("perf", "write_bw", "-n", 20, "--set=pcie.posted_header_credits=2")
        self.assertAlmostEqual(row["bw_avg_gbps"], 2 * 256 * 8 / (30 + 2 * 130 + 70 + 40 + 25), delta=0.2)

    def test_fairness_is_seen_within_a_message(self):
        incast = "run", *settings("fabric.hosts=8", "traffic.pattern=incast", "traffic.message_size=1MiB")
        for size in "4KiB", "64KiB", "1MiB":
            self.assertGreater(self.result(*incast, f"--set=traffic.size={size}")["jain_concurrent"], 0.95)
        flows = self.write("two.csv", "source,destination,size,priority\n1,0,1MiB,3\n2,0,1MiB,0\n")
        self.assertAlmostEqual(self.result(*incast, f"--set=traffic.flows={flows}")["jain_concurrent"], 0.5, delta=0.02)

    def test_a_priority_goes_first_at_its_host_and_is_not_stopped_by_a_paused_one(self):
        def rates(rows, *options):
            flows = self.write("f.csv", "source,destination,size,priority\n" + rows)
            tables = self.tables("run", *settings("fabric.hosts=3", f"traffic.flows={flows}"), "--per-flow", *options)
            return [flow["goodput_gbps"] for flow in tables["flows"]]

        for preset in (), ("--preset", "cx5-100g-roce"):
            self.assertGreater(rates("1,0,8MiB,0\n1,0,8MiB,7\n", *preset)[1], 85)
        for paused, other in (0, 7), (7, 0):
            slow, fast = rates(f"1,0,8MiB,{paused}\n1,2,32MiB,{other}\n", "--set=host0.adapter.mac.rate=10G")
            self.assertTrue(slow > 7 and fast > 75, (slow, fast))

    def test_receives_posted_beforehand_are_no_steady_rate(self):
        row = self.result("perf", "send_bw", "-s", 64, "-r", 4096, "-D", "1ms", "--set=host1.cpu.poll_completion=1us")
        self.assertAlmostEqual(row["msg_rate_mpps"], 1 / 1.08, delta=0.02)

    def test_loose_timing_shares_memory_between_the_directions(self):
        for rate in 20, 100:
            row = self.result("perf", "write_bw", "-n", 200, "-b", "--timing=lt", f"--set=memory.bandwidth={rate}G")
            self.assertAlmostEqual(row["bw_avg_gbps"] / rate, 0.98, delta=0.02)

    def test_a_test_that_cannot_start_keeps_the_last_outputs(self):
        self.write("old.pcap", "old")
        self.rnicsim("perf", "write_bw", "-c", "UC", "--pcap", "old.pcap", status=1)
        self.assertEqual((self.folder / "old.pcap").read_text(), "old")

    def test_a_run_with_a_failed_flow_has_counts_and_no_statistics(self):
        row = self.result("run", *settings("fabric.hosts=4", "traffic.pattern=incast"), "--fault=drop from=host3",
                          status=1)
        self.assertEqual((row["flows"], row["completed"], row["timeouts"]), (3, 2, 8))
        self.assertGreater(row["retransmissions"], 0)
        for field in "duration_us", "goodput_gbps", "fct_p50_us", "fct_max_us", "jain", "jain_concurrent":
            self.assertIsNone(row[field])

    def test_options_that_contradict_each_other_are_refused(self):
        for options, cause in ((("write_bw", "-a", "-s", 8), "-a and -s"),
                               (("write_bw", "-n", 9, "-D", 1), "-n and -D"),
                               (("write_bw", "-o", 4), "-o has no effect"), (("read_bw", "-r", 8), "-r has no effect"),
                               (("write_bw", "-Q", 64, "-t", 16), "-t is 16"), (("read_lat", "-Q", 2, "-t", 2), "-Q")):
            self.assertIn(cause, self.rnicsim("perf", *options, status=2).stderr)
        no_pattern = self.write("s.toml", "traffic.size = '1GiB'\n")
        self.assertIn("choose a traffic.pattern", self.rnicsim("run", no_pattern, status=2).stderr)


class Defaults(ProgramTest):
    def lossless(self, *options):
        row = self.tables("run", *settings("traffic.pattern=incast", "simulation.payload=off", *options))["results"][0]
        self.assertEqual((row["drops"], row["timeouts"], row["retransmissions"]), (0, 0, 0), options)
        return row

    def test_the_path_mtu_is_that_of_the_smaller_port(self):
        for preset in MEASURED_PRESETS:
            self.rnicsim("run", "--preset", preset, "--set=traffic.pattern=incast")
        narrow = "host1.adapter.roce.mtu=512"
        self.assertAlmostEqual(self.lossless(narrow, "traffic.size=16MiB")["goodput_gbps"], 100 * 512 / 594, delta=1)
        for command, field in (("perf", "write_bw", "-n", 200), "bw_avg_gbps"), (("run",), "bandwidth_gbps"):
            self.assertAlmostEqual(self.tables(*command, *settings(narrow))["results"][0][field], 100 * 512 / 594,
                                   delta=2)
        self.assertIn("host1 is only 512", self.rnicsim("run", *settings(narrow, "traffic.mtu=4096"), status=2).stderr)

    def test_reads_keep_to_the_lower_of_two_limits(self):
        for command in (("run",), ("perf", "read_bw", "-s", 4096),
                        ("run", *settings("traffic.pattern=permutation", "traffic.operation=read"))):
            self.rnicsim(*command, *settings("link.delay=10us", "host1.adapter.limits.reads=4"))

    def test_perf_raises_the_mtu_of_a_single_host(self):
        row = self.tables("perf", "write_bw", "-n", 100, "-m", 4096, "--set=host1.adapter.roce.mtu=512")["results"][0]
        self.assertGreater(row["bw_avg_gbps"], 96)

    def test_the_ack_time_out_outlasts_the_queues(self):
        slow = "adapter.mac.rate=10G", "traffic.size=512KiB"
        self.assertGreater(self.lossless("fabric.hosts=145", *slow)["goodput_gbps"], 9.7)
        self.lossless("fabric.hosts=64", "fabric.topology=leaf-spine", "fabric.uplink_rate=1G", "fabric.spines=1",
                      *slow)
        self.lossless("fabric.hosts=33", "host0.pcie.generation=1", "host0.pcie.lanes=1", "traffic.operation=read")
        self.lossless("link.delay=10ms")
        starved = self.write("two.csv", "source,destination,size,priority\n1,0,64MiB,3\n2,0,1MiB,0\n")
        self.lossless("fabric.hosts=3", "adapter.mac.rate=10G", f"traffic.flows={starved}")

    def test_so_does_that_of_perf_and_of_the_demonstration(self):
        for command in ("run",), ("perf", "write_lat", "-n", 5):
            rows = self.tables(*command, "--set=link.delay=50ms", "--stats")["statistics"]
            self.assertNotIn("local_ack_timeout_err", [row["statistic"] for row in rows])

    def test_a_time_out_that_is_set_is_obeyed_and_counted(self):
        row = self.tables("run", *settings("traffic.pattern=incast", "link.delay=30us",
                                           "traffic.ack_timeout=3"))["results"][0]
        self.assertGreater(min(row["timeouts"], row["retransmissions"]), 0)

    def test_the_headroom_follows_rate_and_delay(self):
        fast = "adapter.mac.rate=400G", "pcie.generation=5", "traffic.size=4MiB", "traffic.depth=64"
        for options in (("fabric.hosts=9", "link.delay=3us"), ("fabric.hosts=9", "host4.link.delay=50us"),
                        ("link.delay=10us", "host0.pcie.lanes=2"),
                        ("fabric.hosts=3", "link.delay=10us", "host0.pcie.lanes=2"),
                        ("fabric.hosts=9", "link.delay=10us", "fabric.topology=leaf-spine", "fabric.hosts_per_leaf=3")):
            self.assertGreater(self.lossless(*fast, *options)["pause_frames"], 0)
        short = settings(*fast, "traffic.pattern=incast", "fabric.hosts=9", "link.delay=3us", "switch.headroom=64KiB")
        self.assertGreater(self.tables("run", *short)["results"][0]["drops"], 0)


class AddressSpace(ProgramTest):
    def setUp(self):
        super().setUp()
        if b"__asan_init" in Path(RNICSIM).read_bytes():
            self.skipTest("AddressSanitizer reserves terabytes")

    def within(self, kibibytes, *arguments, **options):
        return self.rnicsim(*arguments, **options,
                            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (kibibytes * 1024,) * 2))

    def test_hosts_reserve_only_what_they_use(self):
        for command in (("run",), ("perf", "write_bw", "-a", "-n", 5), ("exec", "--", "ibv_devinfo"),
                        ("run", *settings("fabric.hosts=512", "traffic.pattern=permutation", "traffic.size=4KiB"))):
            self.within(4194304, *command)

    def test_running_out_names_the_limit(self):
        self.assertIn("ulimit -v", self.within(500000, "perf", "write_bw", "-s", "400MiB", status=1).stderr)
