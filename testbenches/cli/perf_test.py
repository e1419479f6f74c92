"""rnicsim perf, and what explains its results."""
import json
import os
import shutil

from program import ProgramTest

TESTS = [f"{verb}_{kind}" for verb in ("send", "write", "read", "atomic") for kind in ("lat", "bw")]


class Perf(ProgramTest):
    def result(self, *arguments):
        return self.tables("perf", *arguments)["results"][0]

    def test_every_test_runs_every_size_in_both_timing_modes(self):
        for test in TESTS:
            for timing in "lt", "at":
                with self.subTest(test=test, timing=timing):
                    rows = self.tables("perf", test, "-a", "-n", 5, "--timing", timing)["results"]
                    sizes = [8] if "atomic" in test else [2 ** power for power in range(1, 24)]
                    self.assertEqual([row["bytes"] for row in rows], sizes)

    def test_a_read_takes_a_whole_round_trip_and_a_write_half(self):
        for test, crossings in ("write_lat", 1), ("send_lat", 1), ("read_lat", 2), ("atomic_lat", 2):
            near, far = (self.result(test, "-n", 10, "--set", f"link.delay={delay}us")["lat_typical_us"]
                         for delay in (1, 2))
            self.assertAlmostEqual(far - near, crossings, delta=0.02, msg=test)

    def test_bandwidth_is_the_line_rate_less_framing(self):
        for options, mtu, directions in ((), 4096, 1), (("-m", 1024), 1024, 1), (("-b", "-q", 4), 4096, 2):
            measured = self.result("write_bw", "-s", "256KiB", "-n", 40, *options)["bw_avg_gbps"]
            self.assertAlmostEqual(measured / (directions * 100 * mtu / (mtu + 82)), 1, delta=0.01)

    def test_the_other_options_run(self):
        for options in (("send_bw", "-c", "UD"), ("send_lat", "-c", "UD"), ("write_bw", "-c", "UC"),
                        ("send_bw", "-l", 4, "-Q", 2, "-I", 64, "-s", 64), ("send_bw", "-e", "-b"), ("read_bw", "-e"),
                        ("send_lat", "-e"), ("read_lat", "-e"), ("write_bw", "-s", 0), ("atomic_bw", "-b", "-q", 2)):
            with self.subTest(options=options):
                self.assertEqual(self.result(*options, "-n", 40, "--interface", "native")["iterations"], 40)

    def test_ocrdma_and_ionic_run_what_they_have_and_refuse_the_rest(self):
        for interface in "ocrdma", "ionic":
            for options in (("send_bw", "-c", "UD", "-s", 64), ("send_bw", "-l", 4, "-Q", 2, "-I", 64, "-s", 64),
                            ("send_lat", "-e"), ("write_lat",), ("read_bw", "-s", 64, "-b", "-q", 2)):
                with self.subTest(interface=interface, options=options):
                    self.assertEqual(self.result(*options, "-n", 600, "--interface", interface)["iterations"], 600)
        for version in 1, 2:
            self.result("atomic_lat", "-n", 40, "--interface", "ionic", "--set", f"adapter.ionic.version={version}")
        self.rnicsim("perf", "atomic_lat", "--interface", "ocrdma", status=1)

    def test_a_duration_gives_what_a_count_does(self):
        for test, field in ("write_lat", "lat_avg_us"), ("send_lat", "lat_typical_us"), ("send_bw", "bw_avg_gbps"):
            timed, counted = self.result(test, "-D", "2ms"), self.result(test, "-n", 2000)
            self.assertAlmostEqual(timed[field] / counted[field], 1, delta=0.02, msg=test)

    def test_the_latency_statistics_are_perftests(self):
        quiet = self.result("read_lat", "-n", 103)
        self.assertEqual(list(quiet)[2:], [f"lat_{name}_us" for name in "typical avg p99 min max stdev p999".split()])
        self.assertEqual((quiet["lat_max_us"], quiet["lat_stdev_us"]), (quiet["lat_min_us"], 0))

        # A lost READ waits for one time-out. The two longest count only for the greatest, which is the shorter of them.
        def with_losses(*places):
            return self.result("read_lat", "-n", 103, "-u", 5, *(f"--fault=drop read nth={nth}" for nth in places))
        one, two, three = with_losses(10), with_losses(10, 20), with_losses(10, 20, 30)
        self.assertLess(one["lat_max_us"], 2 * quiet["lat_max_us"])  # the first, with its cold caches
        delay = two["lat_max_us"] - two["lat_min_us"]
        self.assertAlmostEqual(delay, 4.096 * 2 ** 5, delta=2)
        self.assertEqual(two["lat_p999_us"], two["lat_max_us"])
        self.assertAlmostEqual(two["lat_avg_us"], quiet["lat_avg_us"], delta=0.05)
        # Of 100 samples one is late.
        self.assertAlmostEqual(three["lat_stdev_us"], delay * (0.01 * 0.99) ** 0.5, delta=0.05)

    def test_a_perftest_command_line_can_be_pasted(self):
        plain = self.result("write_bw", "-s", 64, "-n", 50)
        for words in ("-d mlx5_0 -x 3 -F --report_gbits 10.0.0.2", "node2 --ib-dev=mlx5_1 -i 1 -p 18515 -R", "fe80::1",
                      "peer"):
            self.assertEqual(self.result("ib_write_bw", "--size=64", "--iters=50", *words.split()), plain)

    def test_perftests_flags_that_matter_are_obeyed(self):
        bulk = "write_bw", "-s", "256KiB", "-n", 40, "-m", 256, "--set=adapter.mac.rate=10Gb/s"
        ipv4, ipv6 = (self.result(*bulk, "-x", index)["bw_avg_gbps"] for index in (3, 0))
        self.assertAlmostEqual(ipv4 / ipv6, (256 + 102) / (256 + 82), delta=0.002)
        small = "write_bw", "-s", 2, "-n", 2000, "--set=cpu.clock_read=100ns", "--set=cpu.post_call=500ns"
        with_peak, without = (1000 / self.result(*small, *flag)["msg_rate_mpps"] for flag in ((), ("-N",)))
        self.assertAlmostEqual(with_peak - without, 101, delta=2)
        timed = self.result(*small[:3], *small[5:], "-D", "1ms", "-N")
        self.assertAlmostEqual(1000 / timed["msg_rate_mpps"], without, delta=2)
        failed = self.rnicsim("perf", "read_lat", "--retry_count", 0, "--fault=drop read nth=1", status=1)
        self.assertIn("RETRY_EXC_ERR", failed.stderr)
        self.rnicsim("perf", "write_lat", "-n", 5, "--tclass", 104, "--pcap", "frames.pcap")
        first_ip_header = (self.folder / "frames.pcap").read_bytes()[24 + 16 + 14:]
        self.assertEqual(first_ip_header[1] >> 2, 104 >> 2)

    def test_what_cannot_be_repeated_and_stray_arguments_are_refused_by_name(self):
        for words in "--use_cuda=0", "--run_infinitely", "-A CMP_AND_SWAP", "64", "read_bw", "UD", "a.toml", "h1 h2":
            named = "--atomic_type" if words.startswith("-A") else words.split()[-1].split("=")[0]
            self.assertIn(named, self.rnicsim("perf", "atomic_bw", *words.split(), status=2).stderr)

    def test_options_that_do_not_go_together_are_refused(self):
        self.assertIn("UD can only send", self.rnicsim("perf", "read_bw", "-c", "UD", status=2).stderr)
        self.assertIn("pvrdma interface does not", self.rnicsim("perf", "send_bw", "-c", "UC", status=1).stderr)
        self.assertIn("write_bw", self.rnicsim("perf", "wirte_bw", status=2).stderr)

    def test_the_mtu_and_the_port_follow_each_other(self):
        small_port = "--set", "adapter.roce.mtu=1024"
        datagrams = self.tables("perf", "send_lat", "-c", "UD", "-a", "-n", 5, *small_port)["results"]
        self.assertEqual(datagrams[-1]["bytes"], 1024)
        self.assertGreater(self.result("write_bw", "-n", 100, "-m", 4096, *small_port)["bw_avg_gbps"], 96)

    def test_lspci_reads_the_dump(self):
        dump = self.write("dump", self.rnicsim("lspci").stdout)
        text = self.execute("lspci", "-F", dump, "-vvnn").stdout
        for part in "[15ad:0820]", "[0280]", "Region 2: Memory", "Power Management", "FLReset+", "Enable+ Count=3":
            self.assertIn(part, text)


class FullPerf(ProgramTest):
    def test_every_size_at_perftests_own_counts(self):
        for test in TESTS[:6]:
            for timing in "lt", "at":
                self.assertEqual(len(self.tables("perf", test, "-a", "--timing", timing)["results"]), 23)


class Explain(ProgramTest):
    def test_the_stages_add_up_to_the_latency(self):
        for test in "write_lat", "send_lat", "read_lat", "atomic_lat":
            for size in (8, 20000)[:1 if "atomic" in test else 2]:
                tables = self.tables("perf", test, "-s", size, "-n", 20, "--explain")
                *stages, total = (row["time_ns"] for row in tables["stages"])
                self.assertAlmostEqual(sum(stages), total, places=3)
                self.assertAlmostEqual(total, 1000 * tables["results"][0]["lat_avg_us"], places=2)

    def test_a_longer_cable_shows_in_its_stage_alone(self):
        near, far = ({row["stage"]: row["time_ns"] for row in
                      self.tables("perf", "write_lat", "-n", 10, "--explain", "--set", f"link.delay={delay}")["stages"]}
                     for delay in ("10ns", "1010ns"))
        self.assertEqual({stage for stage in near if abs(far[stage] - near[stage]) > 1},
                         {"port, wire and switches", "total"})

    def test_a_lost_request_shows_as_loss_recovery_and_a_lost_ack_as_a_wait_for_it(self):
        def stages(test, *faults):
            rows = self.tables("perf", test, "-s", 16384, "-n", 5, "-u", 11, "--explain", *faults)["stages"]
            return {row["stage"]: row["time_ns"] for row in rows}
        for test, fault, stage, least in (("write_bw", "drop write nth=2", "loss recovery", 1000),
                                          ("read_bw", "drop read count=5", "loss recovery", 1e6),
                                          ("write_bw", "drop ack count=5", "answer or ACK: receive", 1e6)):
            with self.subTest(fault):
                clean, lossy = stages(test), stages(test, "--fault", fault)
                self.assertNotIn("loss recovery", clean)
                self.assertEqual("loss recovery" in lossy, stage == "loss recovery")
                self.assertGreaterEqual(lossy[stage], least)

    def test_names_the_resource_that_limits(self):
        for options, resource in (((), "host0.adapter.mac.transmitter"),
                                  (("-s", 64, "-n", 2000), "host0.system.cpu.computing"),
                                  (("--set", "host1.pcie.lanes=4"), "host1.pcie.upstream")):
            tables = self.tables("perf", "write_bw", "-n", 200, *options, "--explain")
            self.assertEqual(tables["bottleneck"][0]["bottleneck"], resource)

    def test_watching_changes_no_result(self):
        watched = self.tables("run", "--explain", "--trace", "t.json", "--report", "r.html")
        self.assertEqual(watched["results"], self.tables("run")["results"])

    def test_the_timeline_follows_each_request_through_both_hosts(self):
        self.rnicsim("perf", "read_bw", "-n", 10, "--trace", "t.json")
        slices = [event for event in json.loads((self.folder / "t.json").read_text())["traceEvents"]
                  if event["ph"] == "X"]
        requests = [event for event in slices if event["name"] == "RDMA_READ 65536 B"]
        self.assertEqual(len({event["args"]["id"] for event in requests}), 10)
        for request in requests:
            stages = [event for event in slices if event["tid"] == request["tid"] and "module" in event["args"]]
            self.assertAlmostEqual(sum(stage["dur"] for stage in stages), request["dur"], places=4)
            self.assertLessEqual({"host0.system.cpu", "host1.adapter.roce", "host0.adapter.completions"},
                                 {stage["args"]["module"] for stage in stages})

    def test_the_report_is_one_file_and_keeps_text_as_text(self):
        flows = self.write("<script>.csv", "source,destination,size\n0,1,64\n")
        self.rnicsim("run", "--set", f"traffic.flows={flows}", "--report", "r.html")
        page = (self.folder / "r.html").read_text()
        self.assertIn("&#60;script&#62;.csv", page)
        for outside in "<script", "src=", "href=":
            self.assertNotIn(outside, page)


class FullReportInBrowser(ProgramTest):
    def test_chromium_shows_every_part(self):
        if not shutil.which("chromium"):
            self.skipTest("chromium is not installed")
        self.rnicsim("perf", "write_bw", "-a", "-n", 5, "--report", "r.html")
        page = self.folder / "r.html"
        # Lists the headings that the browser has laid out with a size.
        page.write_text(page.read_text() + """<script>document.title = [...document.querySelectorAll('h3, svg text')]
            .filter(e => e.getBoundingClientRect().width > 0).map(e => e.textContent).join('|')</script>""")
        shown = self.execute("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
                             "--disable-background-networking", "--disable-component-update", "--disable-sync",
                             *["--no-sandbox"] * (os.geteuid() == 0), f"--user-data-dir={self.folder}/profile",
                             "--dump-dom", page.as_uri()).stdout.split("</title>")[0]
        for part in "Bandwidth", "Message rate", "Latency distribution", "Breakdown of", "Utilisation":
            self.assertIn(part, shown)
