"""What the adapter's costs for each operation, and the host's noise, do to a result."""
from program import ProgramTest

# What PCI Express 4.0 x16 takes to bring 4 KiB in 16 completions, in microseconds.
PCIE_PER_PACKET = (4096 + 16 * 20) * 8 / 227.4e3


class Measuring:
    def perf(self, test, size, *settings, options=()):
        return self.tables("perf", test, "-s", size, "--interface", "mlx5", *options,
                           *(f"--set={setting}" for setting in settings))

    def latency(self, test, size, *settings):
        return self.perf(test, size, *settings, options=["-n", 20])["results"][0]["lat_typical_us"]

    def added(self, test, size, *settings):
        return self.latency(test, size, *settings) - self.latency(test, size)

    def nanoseconds_each(self, test, size, *settings, options=()):
        return 1e3 / self.perf(test, size, *settings, options=["-n", 2000, *options])["results"][0]["msg_rate_mpps"]


class Operations(Measuring, ProgramTest):
    def test_a_descriptor_that_is_not_taken_from_the_push_is_fetched(self):
        fetch = self.added("read_lat", 2, "adapter.work_queues.pushed=none")
        self.assertAlmostEqual(fetch, 0.03 + 2 * 0.13 + 0.07 + 0.11, delta=0.01)
        for test, size, extra in (("write_lat", 2, 0), ("send_lat", 200, 0), ("read_lat", 512, 0),
                                  ("write_lat", 512, fetch), ("atomic_lat", 8, fetch)):
            self.assertAlmostEqual(self.added(test, size, "adapter.work_queues.pushed=inline"), extra, delta=0.002)

    def test_the_requesters_time_for_a_read_limits_the_rate_of_each_unit_and_delays_no_lone_read(self):
        slow = "adapter.work_queues.read_time=600ns"
        self.assertAlmostEqual(self.nanoseconds_each("read_bw", 64, slow), 600, delta=3)
        self.assertAlmostEqual(self.nanoseconds_each("read_bw", 64, slow, options=["-q", 2]), 300, delta=10)
        self.assertEqual(self.nanoseconds_each("write_bw", 64, slow), self.nanoseconds_each("write_bw", 64))
        self.assertEqual(self.added("read_lat", 64, slow), 0)

    def test_the_responders_gap_follows_reads_alone(self):
        gap = "host1.adapter.roce.read_gap=300ns"
        self.assertAlmostEqual(self.nanoseconds_each("read_bw", 8192, gap) - self.nanoseconds_each("read_bw", 8192),
                               300, delta=2)
        self.assertEqual(self.nanoseconds_each("write_bw", 8192, "adapter.roce.read_gap=300ns"),
                         self.nanoseconds_each("write_bw", 8192))

    def test_other_qps_can_fill_the_gap_of_one(self):
        gap, own = "adapter.roce.message_gap=500ns", "adapter.roce.gap_per_qp=true"
        alone = 500 + (64 + 98) * 8 / 100
        turns = ["--qp-order", "turn", "-q"]
        for settings, qps, each in ([gap], 4, alone), ([gap, own], 1, alone), ([gap, own], 4, alone / 4):
            self.assertAlmostEqual(self.nanoseconds_each("write_bw", 64, *settings, options=turns + [qps]), each,
                                   delta=0.03 * each)

    def test_a_receive_request_costs_once_for_each_message(self):
        slow = "adapter.roce.receive_time=400ns"
        self.assertAlmostEqual(self.nanoseconds_each("send_bw", 64, slow), 400, delta=15)
        self.assertAlmostEqual(self.added("send_lat", 4096, slow), 0.4, delta=0.03)
        self.assertLessEqual(self.added("send_lat", 16384, slow), 0.4)
        self.assertEqual(self.added("write_lat", 64, slow), 0)

    def test_a_burst_leaves_when_its_last_packet_is_on_chip(self):
        for packets, waited_for in (1, 0), (2, 1), (4, 3), (16, 3):
            self.assertAlmostEqual(self.added("write_lat", 4096 * packets, "adapter.roce.gather_packets=4"),
                                   waited_for * PCIE_PER_PACKET, delta=0.01)
        self.assertGreater(self.perf("write_bw", 2**20, "adapter.roce.gather_packets=1024",
                                     options=["-n", 8])["results"][0]["bw_avg_gbps"], 30)

    def test_cut_through_overlaps_the_fetch_and_both_copies_with_the_wire(self):
        saved = (4096 - 128) * 8 / 227.4e3 + 2 * (4170 * 8 / 1600e3 - 0.006)
        self.assertAlmostEqual(self.added("write_lat", 4096, "adapter.roce.cut_through=true"), -saved, delta=0.002)
        self.assertEqual(self.added("write_lat", 2, "adapter.roce.cut_through=true"), 0)
        # The wire cannot outrun a slower host.
        self.assertAlmostEqual(self.latency("write_lat", 4096, "adapter.roce.cut_through=true", "pcie.lanes=1")
                               - self.latency("write_lat", 4096, "pcie.lanes=1"), -(4096 - 128) * 8 / 100e3 - 0.03,
                               delta=0.005)

    def test_each_is_named_when_it_is_the_bottleneck(self):
        for test, path in (("read_bw", "adapter.work_queues.read_time"), ("read_bw", "adapter.roce.read_gap"),
                           ("send_bw", "adapter.roce.receive_time")):
            [row] = self.perf(test, 64, f"{path}=2us", options=["--explain"])["bottleneck"]
            self.assertEqual((row["change"], row["parameter"]), ("lower", path))

    def test_a_queue_that_is_full_for_want_of_receives_is_not_to_be_deepened(self):
        [row] = self.tables("perf", "send_bw", "-s", 64, "-b", "-n", 20001, "--explain")["bottleneck"]
        self.assertEqual((row["change"], row["parameter"]), ("raise", "--rx-depth"))

    def test_a_lone_flow_takes_its_ideal_time(self):
        settings = ["roce.gather_packets=5", "roce.cut_through=true", "roce.receive_time=300ns", "roce.read_gap=700ns",
                    "work_queues.pushed=inline", "work_queues.read_time=1us"]
        for operation in "write", "send", "read":
            for size in 100, 40000, 300000:
                flows = self.write("f.csv", f"source,destination,bytes,operation\n0,1,{size},{operation}\n")
                [flow] = self.tables("run", "--set", f"traffic.flows={flows}", "--interface", "mlx5", "--per-flow",
                                     *(f"--set=adapter.{setting}" for setting in settings))["flows"]
                self.assertAlmostEqual(flow["slowdown"], 1.01, delta=0.02, msg=flow)


class Noise(Measuring, ProgramTest):
    def noisy(self, *settings, test="read_lat", seed=1):
        return self.perf(test, 2, "noise.enabled=true", *settings, options=["-n", 5000, "--seed", seed])["results"][0]

    def test_is_off_by_default_and_follows_the_seed(self):
        [quiet] = self.perf("read_lat", 2, "noise.memory_stall=1us")["results"]
        self.assertEqual(quiet["lat_p99_us"], quiet["lat_typical_us"])
        self.assertEqual(self.noisy(), self.noisy())
        self.assertNotEqual(self.noisy(), self.noisy(seed=2))
        self.assertEqual(self.noisy()["lat_typical_us"], quiet["lat_typical_us"])

    def test_interruptions_take_their_share_of_a_busy_core(self):
        slow = "cpu.mmio_write=1us"
        stalls = "noise.enabled=true", "noise.memory_stall=0", "noise.cpu_interval=10us", "noise.cpu_stall=1us"
        self.assertAlmostEqual(self.nanoseconds_each("write_bw", 2, slow)
                               / self.nanoseconds_each("write_bw", 2, slow, *stalls), 0.9, delta=0.02)

    def test_an_access_waits_for_what_is_left_of_a_stall(self):
        row = self.noisy("noise.cpu_stall=0", "noise.memory_interval=20us", "noise.memory_stall=400ns",
                         "host0.noise.enabled=false")
        # One read in 50 meets a stall, and the rest of an exponential time is as long as a whole one.
        self.assertAlmostEqual(row["lat_avg_us"] - row["lat_typical_us"], 0.4 / 50, delta=0.003)

    def test_stalls_that_leave_too_little_time_are_refused(self):
        result = self.rnicsim("perf", "read_lat", "--set", "noise.enabled=true", "--set", "noise.cpu_stall=1ms",
                              status=2)
        self.assertIn("noise.cpu_stall is 1 ms, which is more than a quarter of noise.cpu_interval", result.stderr)
