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
JSON_REPORT = """{"test_info": {
"test": "Send_Latency_Test",
"Connection_type": "RC", "Mtu": 4096, "Link_type": "IB", "Max_inline_data": 236},
"results": {"MsgSize": 16, "n_iterations": 1000, "t_min": 1.0, "t_typical": 1.25, "t_avg": 1.31}}
"""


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

    def test_reads_json_with_and_without_its_quotes(self):
        for text in JSON_REPORT, JSON_REPORT.replace('"', ""):
            self.assertEqual(self.measured(text), [("send_lat", 16, 1.25)])

    def test_refuses_what_it_cannot_use(self):
        for text, message in (("hello\n", "no perftest results"), (TERMINAL_LOG.replace("1024[B]", "999[B]"), "no MTU"),
                              (" #bytes #iterations t_avg[usec]\n 2 10 1.5\n", "log:2: results with no test")):
            self.assertIn(message, self.rnicsim("calibrate", self.write("log", text), status=2).stderr)

    def test_the_short_runs_predict_a_whole_one(self):
        rows = self.tables("calibrate", "--compare", self.write("log", TERMINAL_LOG))["results"]
        for row in rows[:2]:
            whole = self.tables("perf", "write_bw", "-s", row["bytes"], "-q", 2, "-m", 1024, "-Q", 100, "-n", 1000)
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


class Presets(ProgramTest):
    def test_match_the_published_measurements(self):
        report = self.execute(ROOT / "scripts" / "validate", env={**os.environ, "RNICSIM": RNICSIM}).stdout
        self.assertEqual(report.count("% |\n"), 101 + 2)
