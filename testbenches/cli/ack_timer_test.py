"""The ACK timer of a real adapter: its floor, its coarse clock, and how it counts retries."""
from program import ProgramTest
from split_test import settings

FLOOR = "adapter.roce.min_ack_timeout=12"
COARSE = "adapter.roce.ack_timer.coarse=true"
BACKOFF = "adapter.roce.ack_timer.floor_backoff=2"
COUNTS_FIRST = "adapter.roce.ack_timer.floor_counts_first_try=true"


def timeout_us(exponent):
    return 4.096 * 2**exponent


class AckTimer(ProgramTest):
    def dead_peer(self, *assignments, starts=(0,)):
        flows = self.write("flows.csv", "src,dst,size,start\n" + "".join(f"0,1,64,{start}us\n" for start in starts))
        tables = self.tables("run", "--per-flow", *settings(f"traffic.flows={flows}", "link.loss=1", *assignments),
                             status=1)
        self.assertEqual([row["status"] for row in tables["flow_errors"]], ["RETRY_EXC_ERR"] * len(starts))
        return tables["results"][0], [row["after_us"] for row in tables["flow_errors"]]

    def expect(self, assignments, exponent, length, waits):
        result, [time] = self.dead_peer("traffic.ack_timeout=10", *assignments)
        self.assertAlmostEqual(time, length * timeout_us(exponent), delta=30)
        self.assertAlmostEqual(result["ack_timeout_us"], timeout_us(exponent), delta=1)
        self.assertEqual((result["timeouts"], result["retransmissions"]), (waits, waits - 1))

    def test_by_default_a_qp_waits_once_more_than_it_retries(self):
        self.expect([], 10, 8, 8)
        self.expect(["traffic.retry_count=0"], 10, 1, 1)

    def test_the_floor_raises_only_a_shorter_time_out_and_only_on_its_own_adapter(self):
        self.expect([FLOOR], 12, 8, 8)
        self.expect([FLOOR, "adapter.roce.recovery=selective", "adapter.roce.selective.low_timeout=1s"], 12, 8, 8)
        self.expect([FLOOR, "traffic.ack_timeout=13"], 13, 8, 8)
        self.expect([f"host1.{FLOOR}"], 10, 8, 8)

    def test_backoff_and_counting_need_the_floor(self):
        self.expect([FLOOR, BACKOFF], 12, 1 + 7 * 2, 8)
        self.expect([FLOOR, COUNTS_FIRST], 12, 7, 7)
        self.expect([FLOOR, COUNTS_FIRST, "traffic.retry_count=0"], 12, 1, 1)
        self.expect([BACKOFF, COUNTS_FIRST], 10, 8, 8)

    def test_a_coarse_timer_runs_out_on_the_first_tick_after_a_whole_time_out(self):
        starts, tick = (0, 1000, 2000, 3000, 4000), timeout_us(10)
        result, times = self.dead_peer(COARSE, "traffic.ack_timeout=10", "traffic.retry_count=2", starts=starts)
        for start, time in zip(starts, times):
            sent = result["started_us"] + start
            self.assertAlmostEqual(sent + time, (sent // tick + 4) * tick, delta=30)

    def test_early_retries_come_at_doubling_intervals_and_do_not_hasten_the_error(self):
        early = "adapter.roce.ack_timer.early_retry=100us"
        result, [time] = self.dead_peer(early, "traffic.ack_timeout=10", "traffic.retry_count=2")
        self.assertAlmostEqual(time, 3 * timeout_us(10), delta=30)
        self.assertEqual(result["retransmissions"], 5 + 2)  # at 0.1, 0.3, 0.7, 1.5 and 3.1 ms
        tables = self.tables("run", "--fault", "drop write nth=1", *settings(
            early, FLOOR, "traffic.pattern=incast", "traffic.size=64", "traffic.retry_count=0"))
        self.assertAlmostEqual(tables["results"][0]["duration_us"], 100, delta=10)

    def test_a_run_says_when_the_floor_is_in_the_way(self):
        run = self.rnicsim("run", "--explain", "--fault", "drop write nth=1", *settings(
            FLOOR, "traffic.pattern=incast", "traffic.size=64", "traffic.ack_timeout=10"))
        self.assertIn("min_ack_timeout raises traffic.ack_timeout to 16.777", run.stderr)
        self.assertRegex(run.stdout, r"lower +adapter.roce.min_ack_timeout")
