"""rnicsim calibrate, and the shipped presets."""
import json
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
LATENCY_TITLES = (" #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]    "
                  "t_stdev[usec]   99% percentile[usec]   99.9% percentile[usec] \n")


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
        self.assertAlmostEqual(model(("write_bw", 65536, 40), "--preset", "cx6-200g-ib"), 190, delta=3)

    def test_the_short_runs_follow_what_perftest_does_by_the_count_of_iterations(self):
        for test, count, metric in (("send_lat", 200, "lat_typical_us"), ("send_lat", 1000, "lat_typical_us"),
                                    ("write_bw", 30000, "bw_avg_gbps")):
            results = self.write("m.csv", f"test,bytes,iterations,metric,value\n{test},64,{count},{metric},1\n")
            [row] = self.tables("calibrate", "--compare", results, "--preset", "400g")["results"]
            [whole] = self.tables("perf", test, "-s", 64, "-n", count, "--preset", "400g")["results"]
            self.assertAlmostEqual(row["model"] / whole[metric], 1, delta=0.005, msg=test)

    def test_reads_the_settings_of_old_versions(self):
        log = ("RDMA_Write BW Test\nEach Qp will post up to 2 messages each time\nMax inline data : 400B\n"
               " #bytes #iterations    BW peak[MB/sec]    BW average[MB/sec]\n 64 5000 70.00 70.00\n")
        [row] = self.tables("calibrate", "--compare", self.write("log", log))["results"]
        [same] = self.tables("perf", "write_bw", "-s", 64, "-t", 2, "-I", 400, "--interface", "mlx5")["results"]
        self.assertAlmostEqual(row["model"] / same["bw_avg_gbps"], 1, delta=0.02)


class Prediction(ProgramTest):
    SYSTEM = ["--interface", "mlx5", "--set", "adapter.mac.rate=25G", "--set", "cpu.mmio_write=200ns"]

    def results(self, runs, *settings):
        options = [*self.SYSTEM, *(f"--set={setting}" for setting in settings)]
        return [(test, size, self.tables("perf", test, "-s", size, "-n", 1000, "--set", "simulation.payload=false",
                                         *options)["results"][0]["lat_typical_us" if "lat" in test else "bw_avg_gbps"])
                for test, size in runs]

    def calibrate(self, rows, *options):
        return self.tables("calibrate", self.write("m.csv", table(*rows)), "--set", "adapter.mac.rate=25G", *options)

    def test_a_result_that_is_left_out_has_no_say_in_its_prediction(self):
        rows = self.results([(test, size) for test in ("write_lat", "read_lat") for size in (2, 512, 8192)])
        slower = [(test, size, value + 0.5 * (test == "read_lat")) for test, size, value in rows]
        tables = self.calibrate(slower)
        for row, (test, _, true) in zip(tables["results"], rows):
            self.assertLess(abs(row["error_percent"]), 3, row)
            if test == "read_lat":
                self.assertAlmostEqual(row["measured"] * (1 + row["without_operation_percent"] / 100) / true, 1,
                                       delta=0.04)
        errors = {row["left_out"]: row for row in tables["expected_error"] if row["kind"] == "both"}
        self.assertEqual({name: row["points"] for name, row in errors.items()},
                         {"WRITE": 3, "READ": 3, "up to 16 B": 2, "over 256 B, to 4 KiB": 2, "over 4 KiB, to 64 KiB": 2,
                          "any operation": 6, "any sizes": 6})
        by_operation = sorted(abs(row["without_operation_percent"]) for row in tables["results"])
        self.assertAlmostEqual(errors["any operation"]["median_error_percent"], sum(by_operation[2:4]) / 2, places=4)
        self.assertAlmostEqual(errors["any operation"]["p90_error_percent"], by_operation[-1], places=4)

    def test_no_latency_is_predicted_from_bandwidths_alone(self):
        tables = self.calibrate([("write_bw", 64, 2), ("read_bw", 64, 2), ("read_lat", 64, 2)])
        self.assertEqual([row["without_operation_percent"] is None for row in tables["results"]], [False, False, True])

    def test_a_fit_finds_the_costs_of_reads_and_the_gathering_of_packets(self):
        settings = {"adapter.work_queues.read_time": 900, "adapter.roce.read_gap": 400}
        runs = [("write_bw", 64), ("write_bw", 4096), ("read_bw", 64), ("read_bw", 128), ("read_bw", 2048),
                ("read_bw", 4096), *(("write_lat", size) for size in (512, 4096, 8192, 16384, 32768, 65536))]
        rows = self.results(runs, "adapter.roce.gather_packets=8", "pcie.lanes=4",
                            *(f"{path}={value}ns" for path, value in settings.items()))
        fitted = {row["path"]: float(row["value"].split()[0])
                  for row in self.calibrate(rows, "--set", "pcie.lanes=4")["parameters"]}
        self.assertEqual(fitted["adapter.roce.gather_packets"], 8)
        for path, value in settings.items():
            self.assertAlmostEqual(fitted[path] / value, 1, delta=0.06, msg=path)

    def test_the_limit_of_large_messages_is_named(self):
        host = "the host or PCIe, not the link"
        for gigabits, link, limit in (230, 400, host), (54, 100, host), (97, 100, "the link"):
            tables = self.tables("calibrate", self.write("m.csv", table(("write_bw", 2**20, gigabits))))
            self.assertEqual([(row["link_gbps"], row["limit"]) for row in tables["limit"]], [(link, limit)])
            self.assertLess(abs(tables["results"][0]["error_percent"]), 5)

    def test_the_noise_is_fitted_to_the_percentiles_of_a_log(self):
        noisy = ["--set", "noise.enabled=true", "--set", "noise.memory_stall=600ns", "--seed", 7]
        rows = [self.tables("perf", "read_lat", "-s", size, *self.SYSTEM, *noisy)["results"][0]
                for size in (2, 8, 32, 128, 512)]
        log = "RDMA_Read Latency Test\n" + LATENCY_TITLES + "".join(
            f" {row['bytes']} 1000 1.00 9.00 {row['lat_typical_us']:.2f} 2.00 0.10 {row['lat_p99_us']:.2f}\n"
            for row in rows)
        tables = self.tables("calibrate", self.write("log", log), "-o", "mine.toml")
        fitted = {row["path"]: row["value"] for row in tables["parameters"]}
        self.assertAlmostEqual(float(fitted["noise.memory_stall"].split()[0]), 600, delta=150)
        self.assertNotIn("noise.cpu_stall", fitted)
        self.assertEqual([row["measured"] for row in tables["tails"]], [round(row["lat_p99_us"], 2) for row in rows])
        [quiet] = self.tables("perf", "read_lat", "--preset", "mine.toml")["results"]
        self.assertEqual(quiet["lat_p99_us"], quiet["lat_typical_us"])

    def test_percentiles_are_read_from_every_form(self):
        report = {"test_info": {"test": "RDMA_Read_Latency_Test"},
                  "results": {"MsgSize": 2, "t_typical": 2.1, "percentile_99": 2.5, "percentile_99.9": 7.25}}
        for text in (f"RDMA_Read Latency Test\n{LATENCY_TITLES} 2 1000 2.00 7.25 2.10 2.15 0.20 2.50 7.25\n",
                     json.dumps(report, indent=1),
                     "test,bytes,metric,value,lat_p99_us,lat_p999_us\nread_lat,2,lat_typical_us,2.1,2.5,7250 ns\n"):
            tails = self.tables("calibrate", "--compare", self.write("log", text))["tails"]
            self.assertEqual([(row["metric"], row["measured"]) for row in tails],
                             [("lat_p99_us", 2.5), ("lat_p999_us", 7.25)], text)
        impossible = self.write("m.csv", "test,bytes,metric,value,lat_p99_us\nread_lat,2,lat_typical_us,2.1,1.5\n")
        self.assertIn(":2: the percentiles are left out", self.rnicsim("calibrate", "--compare", impossible).stderr)


class PresetRecords(ProgramTest):
    def note(self, preset, *command):
        return self.rnicsim("perf", *command, "-n", 20, "--preset", preset).stderr

    def test_perf_says_when_it_is_asked_beyond_the_measurements(self):
        rows = table(("write_lat", 2, 1.2), ("write_lat", 8, 1.2), ("write_lat", 512, 1.8), ("read_lat", 2, 2.2))
        tables = self.tables("calibrate", self.write("m.csv", rows), "-o", "mine.toml")
        error = {row["left_out"]: f"{row['median_error_percent']:.1f}%" for row in tables["expected_error"]
                 if row["kind"] == "latency"}
        for size in 2, 5, 512:
            self.assertEqual(self.note("mine.toml", "write_lat", "-s", size), "")
        self.assertIn(f"only at 2 B to 8 B, 512 B; for the latency of other sizes, expect {error['any sizes']}",
                      self.note("mine.toml", "ib_write_lat", "-s", 64))
        self.assertIn(f"to send_lat; for the latency of other operations, expect {error['any operation']}",
                      self.note("mine.toml", "send_lat"))
        self.assertIn("fitted to no bandwidth test", self.note("mine.toml", "write_bw"))
        self.assertIn("so far from those is unknown", self.note("mine.toml", "write_lat", "-s", "64KiB"))

    def test_a_deeper_queue_than_was_measured_is_beyond_them_too(self):
        self.assertEqual(self.note("bf3-100g-roce", "write_bw", "-t", 1), "")
        self.assertIn("up to 1 outstanding, and this one has 20", self.note("bf3-100g-roce", "write_bw"))

    def test_a_sweep_gives_each_points_warning(self):
        grid = self.write("s.toml", "preset = 'cx3-40g-ib'\nperf = {test = ['write_lat', 'send_lat'], iters = 20}")
        rows = self.tables("sweep", grid)["results"]
        self.assertEqual(["not fitted to send_lat" in (row["message"] or "") for row in rows], [False, True])

    def test_an_error_of_bandwidths_is_not_promised_for_a_latency(self):
        self.assertIn("the latency of other operations is unknown", self.note("cx7-400g-host-limited", "write_lat"))
        self.assertIn("the bandwidth of other operations, expect", self.note("cx7-400g-host-limited", "send_bw"))

    def test_a_preset_that_is_assumed_or_laid_over_another_says_so(self):
        self.assertIn("800g is assumed", self.note("lossy", "write_lat", "--preset", "800g"))
        self.assertIn("cx3-40g-ib is laid over 800g", self.note("cx3-40g-ib", "write_lat", "--preset", "800g"))
        self.assertEqual(self.note("lossy", "write_lat"), "")

    def test_a_wrong_record_is_refused(self):
        for line, message in (('measured.write = "2 B"', "write_lat"), ('measured.read_bw = "8 B to 2 B"', "below"),
                              ('measured.read_bw = ""', "p.toml:1"), ("expected_error.median = 2", "other_sizes"),
                              ("expected_error.other_sizes.latency.p90_percent = -1", "below 0")):
            self.assertIn(message, self.rnicsim("params", "--preset", self.write("p.toml", line), status=2).stderr)


def validation(case, *options):
    return case.execute(ROOT / "scripts" / "validate", *options, env={**os.environ, "RNICSIM": RNICSIM}).stdout


class Presets(ProgramTest):
    def test_match_the_published_measurements(self):
        self.assertEqual(validation(self, "--only", "presets").count("% |  |  |\n"), 284)


class FullValidation(ProgramTest):
    def test_the_manual_has_every_table(self):
        def titles(text):
            return [line.split("|")[1] for line in text.splitlines() if line.startswith("| ")]

        manual = (ROOT / "docs/performance/accuracy.md").read_text().split("writes the rest -->")[1]
        self.assertEqual(titles(validation(self).split("## Summary")[1]), titles(manual))
