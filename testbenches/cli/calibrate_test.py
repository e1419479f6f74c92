"""rnicsim calibrate, and the shipped presets."""
import os

from program import RNICSIM, ROOT, ProgramTest

RULE = "-" * 87
TERMINAL_LOG = f"""\x1b[01;32muser@node\x1b[0m:~$ ib_write_bw -a -F peer
{RULE}
                    RDMA_Write BW Test
 Dual-port       : OFF\t\tDevice         : mlx5_0
 Number of qps   : 2\t\tTransport type : IB
 Connection type : RC\t\tUsing SRQ      : OFF
 TX depth        : 128
 CQ Moderation   : 100
 Mtu             : 1024[B]
 Link type       : Ethernet
 Max inline data : 0[B]
{RULE}
 local address: LID 0000 QPN 0x0107 PSN 0x9ab2 RKey 0x1 VAddr 0x7f
 GID: 00:00:00:00:00:00:00:00:00:00:255:255:10:00:00:01
{RULE}
 #bytes     #iterations    BW peak[MB/sec]    BW average[MB/sec]   MsgRate[Mpps]
 2          10000           9.99               9.54   \t\t   5.000000
Conflicting CPU frequency values detected: 1200.000000 != 2400.000000. CPU Frequency is not max.
 65536      10000           2761.00            2750.00\t\t   0.044000
{RULE}
user@node:~$ ib_read_lat peer
                    RDMA_Read Latency Test
 Outstand reads  : 16
 #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]
 2       1000          1.90           9.10         2.10
                    Send BW Test
 Connection type : DC
 #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]
 64         1000           1.00               1.00      1.953125
"""
POST_LIST_LOG = """RDMA_Write Post List BW Test
 TX depth        : 64
 Post List       : 32
 #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]
 16         6400000        0.00               0.77                 6.000000
"""


def table(*rows):
    metrics = {"lat": "lat_typical_us", "bw": "bw_avg_gbps"}
    return "test,bytes,metric,value\n" + "".join(f"{test},{size},{metrics[test.split('_')[1]]},{value}\n"
                                                 for test, size, value in rows)


class Calibrate(ProgramTest):
    def measured(self, text):
        rows = self.tables("calibrate", "--compare", self.write("log", text))["results"]
        return [(row["test"], row["bytes"], round(row["measured"], 2)) for row in rows]

    def test_reads_a_terminal_log_of_several_tests(self):
        expected = [("write_bw", 2, 0.08), ("write_bw", 65536, 23.07), ("read_lat", 2, 2.1)]
        self.assertEqual(self.measured(TERMINAL_LOG), expected)
        self.assertEqual(self.measured(TERMINAL_LOG.replace("\n", "\r\n")), expected)
        self.assertEqual(self.measured(TERMINAL_LOG.replace("\n", "\n[12:00:01] pod-7 ")), expected)
        self.assertIn("skipped, because of the transport 'dc'", self.rnicsim("calibrate", "--compare", "log").stderr)

    def test_refuses_what_it_cannot_use(self):
        for text, message in (("hello\n", "no perftest results"), (TERMINAL_LOG.replace("1024[B]", "999[B]"), "no MTU"),
                              (" #bytes #iterations t_avg[usec]\n 2 10 1.5\n", "log:2: results with no test")):
            self.assertIn(message, self.rnicsim("calibrate", self.write("log", text), status=2).stderr)

    def test_the_short_runs_predict_a_whole_one(self):
        rows = self.tables("calibrate", "--compare", self.write("log", TERMINAL_LOG))["results"]
        for row in rows[:2]:
            whole = self.tables("perf", "write_bw", "-s", row["bytes"], "-q", 2, "-m", 1024, "-Q", 100, "-n", 1000,
                                "--interface", "mlx5", "--set", "adapter.mac.rate=25G")
            self.assertAlmostEqual(row["model"] / whole["results"][0]["bw_avg_gbps"], 1, delta=0.02)

    def test_a_fit_finds_a_known_system_and_predicts_tests_it_did_not_see(self):
        system = ["--interface", "mlx5", "--set", "adapter.mac.rate=25G", "--set", "cpu.mmio_write=200ns",
                  "--set", "pcie.latency=220ns"]
        lines = ["test,bytes,metric,value"]
        for test, size in (("write_lat", 2), ("write_lat", 512), ("atomic_lat", 8), ("atomic_bw", 8), ("write_bw", 64),
                           ("write_bw", 65536)):
            metric = "lat_typical_us" if "lat" in test else "bw_avg_gbps"
            value = self.tables("perf", test, "-s", size, "-n", 1000, *system)["results"][0][metric]
            lines.append(f"{test},{size},{metric},{value}")
        tables = self.tables("calibrate", self.write("m.csv", "\n".join(lines)), "-o", "mine.toml")

        verdicts = {row["path"]: row["verdict"] for row in tables["parameters"]}
        self.assertEqual((verdicts["pcie.latency"], verdicts["cpu.combined_line"]), ("settled", "not settled"))
        for test, metric in ("send_lat", "lat_typical_us"), ("read_lat", "lat_typical_us"), ("read_bw", "bw_avg_gbps"):
            fitted, true = (self.tables("perf", test, "-s", 128, *options)["results"][0][metric]
                            for options in (["--preset", "mine.toml"], system))
            self.assertAlmostEqual(fitted / true, 1, delta=0.03, msg=test)

    def test_a_fit_finds_a_limit_that_does_not_bind_at_its_start(self):
        log = self.write("log", POST_LIST_LOG)
        for start in ([], ["--preset", "cx3-40g-ib"], ["--set", "adapter.roce.message_gap=900ns"],
                      ["--set", "cpu.mmio_write=2us", "--set", "pcie.latency=600ns"]):
            self.assertLess(abs(self.tables("calibrate", log, *start)["results"][0]["error_percent"]), 3, start)

    def test_a_presets_link_is_only_a_start(self):
        results = self.write("m.csv", table(("write_bw", 65536, 24.3), ("write_lat", 2, 1.4)))
        for preset in "cx3-40g-ib", "cx6-200g-ib":
            tables = self.tables("calibrate", results, "--preset", preset, "--set", "adapter.mac.framing=ethernet")
            self.assertLess(max(abs(row["error_percent"]) for row in tables["results"]), 3, preset)
        self.assertIn("the results reach 24.3 Gb/s",
                      self.rnicsim("calibrate", results, "--set", "adapter.mac.rate=10G", status=2).stderr)

    def test_a_fit_that_stays_far_off_fails_and_keeps_the_old_preset(self):
        self.write("old.toml", "link.delay = '1 us'")
        for rows in [("write_lat", 2, 90)], [("read_lat", 2, 2), ("read_lat", 4, 5)]:
            result = self.rnicsim("calibrate", self.write("m.csv", table(*rows)), "-o", "old.toml", status=1)
            self.assertIn("the fit failed, so old.toml was not written", result.stderr)
            self.assertIn("error_percent", result.stdout)
        self.assertEqual((self.folder / "old.toml").read_text(), "link.delay = '1 us'")

    def test_no_output_may_replace_an_input_or_the_other_output(self):
        log, start = self.write("s.log", POST_LIST_LOG), self.write("start.toml", "link.delay = '1 us'")
        (self.folder / "soft").symlink_to(log)
        (self.folder / "hard").hardlink_to(self.folder / log)
        for outputs in (["-o", log], ["-o", "./soft"], ["-o", "hard"], ["--plot", self.folder / log], ["-o", start],
                        ["-o", "new", "--plot", "./new"], ["-o", "no/folder.toml"]):
            self.assertEqual(self.rnicsim("calibrate", log, "--preset", start, *outputs, status=2).stdout, "")
        self.assertEqual((self.folder / log).read_text(), POST_LIST_LOG)
        self.assertEqual(sorted(os.listdir(self.folder)), ["hard", log, "soft", start])

    def test_a_comparison_infers_the_link_unless_it_is_given(self):
        def model(row, *options):
            results = self.write("m.csv", table(row))
            return self.tables("calibrate", "--compare", results, *options)["results"][0]["model"]

        pcie3_x8 = ("write_bw", 65536, 54)
        for row in ("write_bw", 65536, 24.3), ("write_bw", 65536, 385), ("write_lat", 2**20, 345), pcie3_x8:
            self.assertAlmostEqual(model(row) / row[2], 1, delta=0.06, msg=row)
        self.assertAlmostEqual(model(("write_bw", 65536, 24.3), "--preset", "lossy"), 24.3, delta=0.5)
        self.assertAlmostEqual(model(("write_bw", 65536, 97), "--set", "adapter.mac.rate=25G"), 24.3, delta=0.5)
        self.assertAlmostEqual(model(("write_bw", 65536, 97), "--preset", "cx3-40g-ib"), 30.6, delta=0.5)


class Presets(ProgramTest):
    def test_match_the_published_measurements(self):
        report = self.execute(ROOT / "scripts" / "validate", env={**os.environ, "RNICSIM": RNICSIM}).stdout
        self.assertEqual(report.count("% |\n"), 101 + 2)
