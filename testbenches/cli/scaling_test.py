"""Threads, doorbell locks, the order of posts, and the caches that many QPs and deep queues overflow."""
from program import ROOT, ProgramTest

# A post takes 1 us of the processor, all of it in the store to the doorbell, and nothing else takes any to speak of.
SLOW_STORES = ("--set=cpu.mmio_write=1us", "--set=cpu.post_call=0ns", "--set=cpu.post_request=0ns", "-N",
               "--set=cpu.poll_call=1ns", "--set=cpu.poll_completion=0ns", "--interface=native")


class Scaling(ProgramTest):
    def perf(self, test, *arguments):
        return self.tables("perf", test, "-s", 8, *arguments)

    def rate(self, test, *arguments):
        return self.perf(test, *arguments)["results"][0]["msg_rate_mpps"]

    def statistic(self, tables, module, name):
        return sum(row["value"] for row in tables["statistics"] if (row["module"], row["statistic"]) == (module, name))

    def assert_near(self, value, expected, tolerance=0.02):
        self.assertAlmostEqual(value / expected, 1, delta=tolerance)

    def test_a_thread_that_outwaits_a_lost_datagram_ends_the_test(self):
        for transport in "UD", "UC":
            [row] = self.tables("perf", "send_bw", "-s", 64, "-n", 500, "-c", transport, "--threads", 2,
                                "--interface", "mlx5", "--fault", "drop send nth=3")["results"]
            self.assertGreater(row["msg_rate_mpps"], 10)

    def test_each_thread_adds_the_rate_of_a_core(self):
        for timing in "at", "lt":
            tables = self.perf("write_bw", "-n", 300, "-q", 2, "--threads", 6, "--timing", timing, *SLOW_STORES)
            self.assertEqual(tables["results"][0]["iterations"], 300)
            self.assert_near(tables["results"][0]["msg_rate_mpps"], 6)

    def test_only_the_threads_that_share_a_core_are_slower(self):
        cores = "--set=cpu.cores=3", "--set=cpu.smt_slowdown=1.25", "-t", 8, "-Q", 1, "-D", "400us", *SLOW_STORES
        for threads, expected in (3, 3), (4, 2 + 2 / 1.25), (6, 6 / 1.25):
            self.assert_near(self.rate("write_bw", "--threads", threads, *cores), expected, 0.03)

    def test_a_hand_over_takes_a_transfer_for_each_waiter_and_two_more(self):
        shared = "-n", 300, "--doorbells", 1, "--set=cpu.line_transfer=200ns", *SLOW_STORES
        for threads, microseconds in (1, 1), (2, 1 + 3 * 0.2), (8, 1 + 9 * 0.2):
            self.assert_near(self.rate("write_bw", "--threads", threads, *shared), 1 / microseconds)

    def test_the_first_qps_have_private_registers_and_the_rest_are_dealt_out(self):
        rate = self.rate("write_bw", "--threads", 7, "--private-doorbells", 2, "--doorbells", 3, "-t", 8, "-Q", 1,
                         "-D", "600us", "--set=cpu.line_transfer=200ns", *SLOW_STORES)
        self.assert_near(rate, 2 + 1 + 2 / (1 + 3 * 0.2), 0.03)

    def test_a_batch_waits_for_its_last_request(self):
        def cycle(depth):
            return depth / self.rate("read_bw", "-n", 400, "-t", depth, "-Q", 1, "--batch", *SLOW_STORES)
        self.assert_near(cycle(8) - cycle(1), 7)

    def test_the_order_of_posts_decides_how_often_a_context_misses(self):
        def share_of_misses(order):
            # The far end looks a context up once for each message, in the order posted.
            tables = self.perf("write_bw", "-c", "UC", "-q", 32, "-n", 64, "-t", 64, "--qp-order", order, "--stats",
                               "--set=host1.adapter.qp_cache.entries=8", *SLOW_STORES)
            return self.statistic(tables, "host1.adapter.qp_cache", "misses") / (32 * 64)
        self.assertEqual(share_of_misses("fill"), 1 / 64)
        self.assert_near(share_of_misses("turn"), 1)
        self.assert_near(share_of_misses("random"), 1 - 8 / 32, 0.08)

    def test_the_random_order_follows_the_seed(self):
        rates = [self.rate("write_bw", "-q", 8, "-t", 2, "-n", 30, "--threads", 3, "--qp-order=random", "--seed", seed)
                 for seed in (1, 1, 2)]
        self.assertEqual(rates[0], rates[1])
        self.assertNotEqual(rates[0], rates[2])

    def test_the_requests_beyond_the_wqe_cache_are_read_again(self):
        batches = "-n", 64, "-t", 16, "-Q", 1, "--batch", "--stats", "--set=link.delay=5us"
        for entries, misses in (16, 0), (10, 4 * 6):
            tables = self.perf("read_bw", *batches, f"--set=adapter.wqe_cache.entries={entries}")
            self.assertEqual(self.statistic(tables, "host0.adapter.wqe_cache", "misses"), misses)
            self.assertEqual(self.statistic(tables, "host0.adapter.wqe_cache", "hits"), 64 - misses)

    def test_a_wqe_miss_takes_a_dma_read(self):
        def cycle(entries, latency):
            return 2 / self.rate("read_bw", "-n", 200, "-t", 2, "--batch", f"--set=adapter.wqe_cache.entries={entries}",
                                 f"--set=memory.read_latency={latency}ns", *SLOW_STORES)
        near, far = (cycle(1, latency) - cycle(0, latency) for latency in (100, 400))
        self.assert_near(far - near, 0.3)

    def test_explain_names_the_lock_and_the_wqe_cache(self):
        def bottleneck(*arguments):
            return self.perf("read_bw", "-n", 200, "--threads", 8, "--explain", *arguments)["bottleneck"][0]
        self.assertEqual(bottleneck("--doorbells", 2)["bottleneck"], "host0.system.cpu.doorbell_lock")
        cache = bottleneck("-t", 16, "--set=adapter.wqe_cache.entries=8", "--set=adapter.wqe_cache.concurrent_misses=1")
        self.assertEqual((cache["change"], cache["parameter"]), ("raise", "adapter.wqe_cache.concurrent_misses"))

    def test_the_data_of_many_threads_arrives_intact(self):
        # More threads push descriptors of several lines at once than a doorbell page has buffers.
        runs = [("write_bw", "-s", 150, "-I", 150, "--threads", 24, "--interface=mlx5"), ("atomic_bw", "--threads", 3)]
        runs += [("send_bw", "-s", 64, "-b", "--threads", 3, "--interface", interface)
                 for interface in ("pvrdma", "native", "mlx5", "ionic", "ocrdma")]
        for run in runs + [("read_bw", "-s", 64, "-e", "--threads", 3)]:
            with self.subTest(run=run):
                self.assertEqual(self.tables("perf", *run, "-n", 30)["results"][0]["iterations"], 30)

    def test_a_failure_in_one_thread_ends_the_others(self):
        result = self.rnicsim("perf", "send_bw", "-b", "-s", 8, "-n", 30, "--threads", 3, "--retry_count", 0, "-u", 5,
                              "--fault=drop send nth=5", status=1)
        self.assertIn("RETRY_EXC_ERR", result.stderr)

    def test_a_sweep_takes_the_options_as_keys(self):
        rows = self.tables("sweep", ROOT / "examples" / "sweeps" / "shared-doorbells.toml")["results"]
        own, shared = ([row["msg_rate_mpps"] for row in half] for half in (rows[:3], rows[3:]))
        self.assertEqual(own, sorted(own))
        self.assertEqual(shared[0], own[0])
        self.assertLess(shared[2], shared[1])

    def test_options_that_do_not_go_together_are_refused(self):
        for words, cause in (("write_lat --threads 2", "for bandwidth tests"),
                             ("write_bw --private-doorbells 4", "needs --doorbells"),
                             ("write_bw --batch -t 8 -Q 3", "multiple of -Q"),
                             ("write_bw --threads 5 --set cpu.cores=2", "at most 4")):
            self.assertIn(cause, self.rnicsim("perf", *words.split(), status=2).stderr)
