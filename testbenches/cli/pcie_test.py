"""PCI Express's credits, ordering and flits, the host's cache, and rnicsim dma."""
from program import ProgramTest

# From the defaults, in ns and Gb/s.
TLP_RATE = 227.40
TO_MEMORY = 30 + 130 + 70
READ_TRIP = TO_MEMORY + 110 + 130
WRITES = "perf", "write_bw", "-n", 100
CACHE = "memory.cache.size=64KiB"
RELAXED = "pcie.relaxed_ordering=true"
SLOW_ORDER = "pcie.ordered_write_time=100ns"


def settings(*pairs):
    return [f"--set={pair}" for pair in pairs]


def on_link(size):
    return size * 8 / TLP_RATE


def in_memory(size):
    return size * 8 / 800


class PcieTest(ProgramTest):
    def result(self, *arguments):
        return self.tables(*arguments)["results"][0]

    def latency(self, *options):
        return self.result("dma", "read_lat", "-n", 50, *options)["lat_typical_ns"]

    def bandwidth(self, test, size, *options):
        return self.result("dma", test, "-s", size, "-n", 1024, *options)["bw_avg_gbps"]

    def assert_close(self, value, expected, tolerance=0.002):
        self.assertAlmostEqual(value / expected, 1, delta=tolerance, msg=(value, expected))


class DmaCommand(PcieTest):
    def test_a_read_takes_its_delays_and_its_bytes(self):
        rows = self.tables("dma", "read_lat", "-s", 64, "-s", "1KiB")["results"]
        self.assertEqual([(row["bytes"], row["iterations"]) for row in rows], [(64, 1000), (1024, 1000)])
        self.assert_close(rows[0]["lat_typical_ns"], READ_TRIP + on_link(24 + 20 + 64) + in_memory(64))
        self.assert_close(rows[1]["lat_avg_ns"], READ_TRIP + on_link(2 * 24 + 4 * 20 + 1024) + in_memory(1024))

    def test_bandwidth_is_the_links_less_the_headers_or_the_depths(self):
        self.assert_close(self.bandwidth("write_bw", 256), TLP_RATE * 256 / 280)
        self.assert_close(self.bandwidth("read_bw", 256), TLP_RATE * 256 / 276)
        self.assert_close(self.bandwidth("read_bw", 64, "-t", 4), 4 * 64 * 8 / self.latency())

    def test_the_bus_moves_whole_bursts_and_only_the_way_out_has_requests(self):
        bus = settings("adapter.dma.burst_time=20ns", "adapter.dma.request_time=5ns")
        self.assert_close(self.bandwidth("write_bw", 129, *bus), 129 * 8 / 45)
        self.assert_close(self.bandwidth("read_bw", 129, *bus), 129 * 8 / 40)
        self.assert_close(self.latency("-s", 256, *bus) - self.latency("-s", 256), 45)

    def test_a_window_beyond_the_iommus_cache_costs_a_walk(self):
        within, beyond = (self.latency("-s", 4096, "--window", window, *settings("iommu.enabled=true"))
                          for window in ("512KiB", "1MiB"))
        self.assert_close(beyond - within, 280)

    def test_mistakes_are_named(self):
        for arguments, complaint in {
                "read_late": "did you mean 'read_lat'", "read_bw -s 0": "range 1 to 4096",
                "read_bw -s 4096 --window 1KiB": "smaller than a transfer", "read_lat -t 2": "no effect",
                "read_bw --window 1GiB --set memory.size=16MiB": "larger than memory.size",
                "read_bw -n 10 -t 20": "-n is 10", "write_bw --timing lt": "needs --timing at",
                "read_bw --set traffic.depth=1": "no effect", "read_bw --set memory.cache.size=8": "one line"}.items():
            self.assertIn(complaint, self.rnicsim("dma", *arguments.split(), status=2).stderr)
        self.assertIn("time_limit", self.rnicsim("dma", "read_lat", "--set=simulation.time_limit=1us", status=1).stderr)


class ReadCredits(PcieTest):
    def test_a_request_credit_is_back_before_the_completions_are(self):
        trip = READ_TRIP + on_link(24) + in_memory(512)
        self.assert_close(self.bandwidth("read_bw", 512, *settings("pcie.non_posted_header_credits=2")), 8192 / trip)
        self.assert_close(self.bandwidth("read_bw", 512, *settings("pcie.tags=2")), 8192 / (trip + on_link(552)))

    def test_the_completion_buffer_bounds_the_reads_in_flight(self):
        trip = self.latency("-s", 256)
        # A read of 256 bytes may be answered in four completions.
        for limit, reads in (("header_credits=8", 2), ("header_credits=11", 2), ("data_credits=1KiB", 4)):
            self.assert_close(self.bandwidth("read_bw", 256, f"--set=pcie.completion_{limit}"), reads * 2048 / trip)

    def test_a_read_beyond_the_buffer_goes_in_pieces_and_arrives_whole(self):
        self.assert_close(self.latency("-s", 1024, "--set=pcie.completion_data_credits=256"),
                          4 * self.latency("-s", 256))
        least = "non_posted_header_credits=1", "completion_header_credits=1", "completion_data_credits=70"
        for test in "send_bw", "read_bw":  # perf compares the bytes
            row = self.result("perf", test, "-s", 5001, "-n", 5, *(f"--set=pcie.{limit}" for limit in least))
            self.assertLess(row["bw_avg_gbps"], 64 * 8 / READ_TRIP)


class RelaxedOrdering(PcieTest):
    def test_only_the_last_tlp_of_a_message_waits_its_turn(self):
        self.assert_close(self.result(*WRITES, *settings(SLOW_ORDER))["bw_avg_gbps"], 256 * 8 / 100, 0.02)
        self.assert_close(self.result(*WRITES, *settings(SLOW_ORDER, RELAXED))["bw_avg_gbps"], 98, 0.02)
        small = self.result("perf", "write_bw", "-s", 1024, "-n", 1000, "-l", 8,
                            *settings("pcie.ordered_write_time=1us", RELAXED))
        self.assert_close(small["msg_rate_mpps"], 1, 0.02)

    def test_payload_passes_slow_reads(self):
        slow = "memory.read_latency=3us", "adapter.roce.prefetch_time=10us", "pcie.posted_data_credits=16KiB"
        strict, relaxed = (self.result(*WRITES, "-b", *settings(*slow, *more))["bw_avg_gbps"]
                           for more in ((), (RELAXED,)))
        self.assertGreater(relaxed, 1.3 * strict)

    def test_a_lone_message_is_seen_no_sooner(self):
        uneven = settings("memory.cache.size=8KiB", "memory.write_latency=20us")
        for test in "write_lat", "send_lat", "read_lat":
            strict, relaxed = (self.result("perf", test, "-s", 16400, "-n", 10, *uneven, *more)["lat_typical_us"]
                               for more in ((), settings(RELAXED)))
            self.assertGreater(relaxed, 20)
            self.assert_close(relaxed, strict)


class HostCache(PcieTest):
    def test_a_working_set_within_it_has_its_latency_and_bandwidth(self):
        self.assert_close(self.latency() - self.latency(*settings(CACHE)), 110 - 70 + in_memory(64) * 3 / 4)
        slow = settings(CACHE, "memory.bandwidth=20G", "memory.cache.bandwidth=100G")
        for test in "read_bw", "write_bw":
            self.assert_close(self.bandwidth(test, 1024, "--window", "64KiB", *slow), 100)
            self.assert_close(self.bandwidth(test, 1024, "--window", "128KiB", *slow), 20)

    def test_random_reads_hit_by_its_share_of_the_window(self):
        hit, miss = self.latency(*settings(CACHE)), self.latency()
        row = self.result("dma", "read_lat", "-n", 4000, "--random", "--window", "256KiB", *settings(CACHE))
        self.assertAlmostEqual((miss - row["lat_avg_ns"]) / (miss - hit), 0.25, delta=0.03)

    def test_noise_still_stalls_it(self):
        row = self.result("dma", "read_lat", *settings(CACHE, "noise.enabled=true", "noise.memory_stall=1us"))
        self.assertGreater(row["lat_p99_ns"], row["lat_typical_ns"] + 500)


class Flits(PcieTest):
    RATE = 64 * 236 / 256 * (1 - 4 / 1538)  # of a lane

    def test_a_flit_has_236_bytes_of_tlps_without_framing(self):
        link = settings("pcie.generation=6", "pcie.lanes=4")
        self.assert_close(self.bandwidth("write_bw", 256, *link), 4 * self.RATE * 256 / (256 + 16))
        self.assert_close(self.bandwidth("read_bw", 256, *link), 4 * self.RATE * 256 / (256 + 12))

    def test_each_way_waits_for_a_flit_and_its_correction(self):
        latency = self.latency(*settings("pcie.generation=6", "pcie.lanes=1", "pcie.fec_latency=5ns"))
        self.assert_close(latency, READ_TRIP + 2 * (32 + 5) + (16 + 12 + 64) * 8 / self.RATE + in_memory(64))

    def test_tags_go_beyond_ten_bits(self):
        far = settings("pcie.generation=6", "pcie.latency=10us", "pcie.tags=4096")
        row = self.result("dma", "read_bw", "-t", 8192, "-n", 8192, *far)
        self.assert_close(row["bw_avg_gbps"], 4096 * 64 * 8 / self.latency(*far))

    def test_the_assumed_presets_fill_their_ports(self):
        for test in "write_bw", "read_bw", "send_bw":
            row = self.result("perf", test, "-n", 1000, "--preset=800g", "--set=simulation.payload=false")
            self.assertTrue(760 <= row["bw_avg_gbps"] <= 800 * 4096 / (4096 + 82), (test, row))
        # Two published figures of ConnectX-7 at 400 Gb/s.
        self.assert_close(self.result("perf", "write_bw", "-n", 300, "--preset=400g")["bw_avg_gbps"], 392, 0.02)
        self.assert_close(self.result("perf", "write_lat", "-s", 8, "-n", 20, "--preset=400g")["lat_typical_us"],
                          1.33, 0.1)


class PcieLimits(PcieTest):
    # A parameter, a value that makes it the limit, one that relieves it, and what else is set.
    LIMITS = [
        ("pcie.non_posted_header_credits", 8, 16, ()),
        ("pcie.completion_header_credits", 64, 128, ()),
        ("pcie.completion_data_credits", "2KiB", "4KiB", ()),
        ("pcie.relaxed_ordering", "false", "true", (SLOW_ORDER,)),
        ("pcie.ordered_write_time", "10us", "5us", (RELAXED,)),
        ("adapter.dma.burst_time", "40ns", "20ns", ()),
        ("adapter.dma.request_time", "1us", "500ns", ()),
        ("memory.cache.bandwidth", "30G", "60G", ("memory.cache.size=1MiB",)),
    ]

    def test_explain_names_the_limit_and_relieving_it_helps(self):
        for parameter, tight, wider, others in self.LIMITS:
            with self.subTest(parameter):
                command = *WRITES, *settings("simulation.payload=false", *others)
                limited = self.tables(*command, f"--set={parameter}={tight}", "--explain")
                self.assertEqual(limited["bottleneck"][0]["parameter"], parameter, limited["utilisation"][:5])
                self.assertGreater(self.result(*command, f"--set={parameter}={wider}")["bw_avg_gbps"],
                                   1.5 * limited["results"][0]["bw_avg_gbps"])

    def test_a_lone_flows_ideal_time_knows_the_limit(self):
        systems = [("pcie.non_posted_header_credits=2",), ("pcie.completion_header_credits=16",),
                   ("pcie.completion_data_credits=2KiB",), (SLOW_ORDER,), (SLOW_ORDER, RELAXED),
                   ("adapter.dma.burst_time=40ns",), ("adapter.dma.request_time=100ns",),
                   ("pcie.generation=6", "pcie.lanes=1"), ("memory.cache.size=1MiB", "memory.bandwidth=20G")]
        for system in systems:
            for size in 1, 1500000:
                with self.subTest(system=system, size=size):
                    row = self.result("run", *settings("traffic.pattern=incast", f"traffic.size={size}",
                                                       "simulation.payload=false", *system))
                    self.assertTrue(0.99 < row["slowdown_p99"] < 1.03, row["slowdown_p99"])
