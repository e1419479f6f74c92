"""Judges `rnicsim exec` by Debian's own RDMA programs. Each class is one CTest test."""
import gzip
import json
import os
import re
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

from harness import BUILD, ExecCase, free_port, main, needs

OPERATIONS = ("send", "write", "read", "atomic")


@needs("ibv_devinfo")
class Devices(ExecCase):
    def test_each_host_has_a_device_and_the_first_is_rnic0(self):
        self.assertEqual(re.findall(r"rnic\d+", self.shell("ibv_devices")), ["rnic0", "rnic1"])

    def test_the_port_is_active_and_has_the_gids_of_linux(self):
        output = self.shell("ibv_devinfo -v -d rnic1; echo $RNICSIM_ADDR1")
        self.assertIn("PORT_ACTIVE", output)
        self.assertRegex(output, r"GID\[  0\]:\s+fe80::\S+, RoCE v2\n\s+GID\[  1\]:\s+::ffff:10.0.0.2, RoCE v2")
        self.assertTrue(output.endswith("\n10.0.0.2\n"))

    def test_a_confined_process_sees_one_device(self):
        output = self.shell("export RNICSIM_HOST=1; ibv_devices; ls /sys/class/infiniband")
        self.assertEqual(re.findall(r"rnic\d+", output), ["rnic1", "rnic1"])

    def test_a_host_that_does_not_exist_is_named_as_the_cause(self):
        self.shell("RNICSIM_HOST=2 ibv_devices", status=1)
        self.assertIn("RNICSIM_HOST names no host", self.errors)

    def test_a_scenario_gives_the_hosts(self):
        (self.home / "four.toml").write_text("format = 1\n[fabric]\nhosts = 4\n")
        output = self.shell("ibv_devices && verbs-check --device rnic3 --peer-device rnic2 --operations write",
                            "--scenario", "four.toml")
        self.assertEqual(re.findall(r"rnic\d+", output), ["rnic0", "rnic1", "rnic2", "rnic3"])


class Command(ExecCase):
    def test_the_exit_status_is_the_programs(self):
        self.shell("exit 7", status=7)
        self.shell("kill -KILL $$", status=128 + signal.SIGKILL)
        self.rnicsim("exec", "--", "no-such-program", status=127)
        self.rnicsim("exec", status=2)

    def test_an_option_that_names_no_part_of_the_system_is_refused(self):
        for options in ("--pcap x.pcap --pcap-at 0", "--log=nope", "--vcd x.vcd --follow host9:1",
                        "--vcd x.vcd --wave-modules nope"):
            with self.subTest(options):
                self.rnicsim("exec", *options.split(), "--", "true", status=2)
                self.assertIn(options.split("=")[0] if "=" in options else options.split()[-2], self.errors)
                self.assertEqual([path.name for path in self.home.iterdir() if path.name.startswith(("rnicsim", "x."))],
                                 [])

    def test_the_socket_is_private(self):
        self.assertEqual(self.shell('stat -c %a "$RNICSIM_EXEC_DIR"'), "700\n")

    def test_no_process_is_left(self):
        orphan = int(self.shell("(sleep 600 & echo $!)"))
        self.assertFalse(Path(f"/proc/{orphan}").exists())

    def test_a_signal_reaches_the_program(self):
        with self.start("exec", "--", "sh", "-c", "echo; exec sleep 600", stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            process.terminate()
            self.assertEqual(process.wait(60), 128 + signal.SIGTERM)

    def test_a_killed_programs_resources_are_freed(self):
        # Without the freeing, the adapter would run out of queue pairs.
        victim = "exec_helper die-with-qp"
        self.shell(f"for i in 1 2 3 4 5 6; do {victim}; [ $? = 137 ] || exit; done", "--set", "adapter.limits.qps=4")

    def test_waves_capture_faults_and_statistics_work(self):
        output = self.shell("verbs-check --device rnic0 --peer-device rnic1 --transports rc --operations write >&2",
                            "--vcd", "run.vcd", "--pcap", "run.pcap", "--stats", "--fault", "drop write nth=3")
        self.assertRegex(output, r"local_ack_timeout_err +[1-9]")
        self.assertIn("doorbell", (self.home / "run.vcd").read_text())
        self.assertGreater((self.home / "run.pcap").stat().st_size, 600_000)

    @needs("ibv_rc_pingpong", "fst2vcd")
    def test_a_programs_request_is_followed_by_its_wr_id(self):
        output = self.tcp_pair("ibv_rc_pingpong -g 1 -n 5", "--follow", "host1:2", "--fst", "x.fst", "--gtkw", "x.gtkw")
        self.assertRegex(output, r"descriptor fetch +host1.adapter.dma[\s\S]*completion write")
        self.assertIn("request.stage", (self.home / "x.gtkw").read_text())
        self.assertIn("module request", subprocess.check_output(["fst2vcd", self.home / "x.fst"], text=True))

    @needs("python3")
    def test_an_option_leaves_the_clocks_real(self):
        script = ("import ctypes, time; ctypes.CDLL('libibverbs.so.1').ibv_get_device_list(None)\n"
                  "t = time.monotonic()\n"
                  "while time.process_time() < 0.2: pass\nprint(time.monotonic() - t)")
        self.assertLess(float(self.rnicsim("exec", "--", "python3", "-c", script)), 0.001)
        self.assertGreater(float(self.rnicsim("exec", "--real-clocks", "--", "python3", "-c", script)), 0.01)


@needs("ibv_devices")
class Inside(ExecCase):
    def test_the_cases_that_run_under_exec(self):
        self.assertIn("[  PASSED  ]", self.shell("exec_inside --gtest_filter=-Attributes*:*ZeroBased*"))

    def test_a_zero_based_region_is_addressed_by_offset(self):
        self.provoked = {"rkey-range"}
        self.assertIn("[  PASSED  ] 1 test", self.shell("exec_inside --gtest_filter=Traffic.*ZeroBased*"))

    def test_long_waits_do_not_overflow_the_clock(self):
        self.assertIn("finished", self.shell("exec_helper wait-for-ever"))


class VerbsCheck(ExecCase):
    sizes = "--max-size 70000"

    def check(self, arguments, *options):
        output = self.shell(f"verbs-check {self.sizes} {arguments}", *options)
        self.assertEqual(len(re.findall("^passed", output, re.MULTILINE)), 24, output)

    def test_between_two_hosts_over_ipv4(self):
        self.check("--device rnic0 --peer-device rnic1 --gid-index 1")

    def test_with_events_over_ipv6_loosely_timed(self):
        self.check("--device rnic0 --peer-device rnic1 --events --seed 2", "--timing", "lt")

    def test_within_one_host(self):
        self.check("--seed 3")

    def test_with_selective_repeat_under_loss_and_reordering(self):
        output = self.shell(f"verbs-check {self.sizes} --device rnic0 --peer-device rnic1 --transports rc",
                            "--set=adapter.roce.recovery=selective", "--set=link.loss=2%", "--set=link.reordering=30%")
        self.assertRegex(output, "(?m)^passed")

    def test_solicited_events_groups_and_an_srqs_limit(self):
        output = self.shell("verbs-check --device rnic0 --peer-device rnic1 --operations solicited,multicast,srq-limit",
                            "--interface", "mlx5")
        self.assertEqual(len(re.findall("^passed", output, re.MULTILINE)), 9, output)

    def test_as_client_and_server(self):
        port = free_port()
        command = "verbs-check --transports ud"
        output = self.pair(f"{command} --device rnic1 --listen {port}", "true",
                           f"{command} --connect 127.0.0.1 --port {port}")
        self.assertIn("passed  ud send", output)


class VerbsBackend(ExecCase):
    def test_its_devices_stand_in_for_a_real_one(self):
        for options in ("--interface pvrdma", "--interface mlx5 --timing lt", "--interface ionic"):
            with self.subTest(options=options):
                output = self.shell(f"rnicsim run --backend verbs --ibdev rnic1 --stats {options}")
                self.assertRegex(output, r"(?m)^read .* 2099200$")
                self.assertRegex(output, r"host0.adapter.verbs +bytes_sent +[1-9]")

    def test_traffic_follows_the_real_ports_mtu(self):
        small = ("--set", "adapter.roce.mtu=1024")
        output = self.shell("rnicsim run --backend verbs --log verbs 2>&1", *small)
        self.assertRegex(output, r"(?s)QP \d+: from the real GID 1 to 10.0.0.1.*\nread .* 2099200")
        self.assertNotIn("warning", output)
        output = self.shell("rnicsim run --backend verbs --set traffic.pattern=incast --format json", *small)
        self.assertIn('"retransmissions": null', output)
        output = self.shell("rnicsim run --backend verbs --set traffic.mtu=2048 2>&1 || true", *small)
        self.assertIn("the real port's is only 1024", output)

    def test_exec_cannot_use_them(self):
        self.assertIn("under another exec", self.shell("rnicsim exec --backend verbs -- true 2>&1 || true"))

    def test_a_missing_device_is_refused_with_a_list(self):
        output = self.shell("rnicsim run --backend verbs --ibdev mlx5_0 2>&1; echo status $?")
        self.assertRegex(output, "(?s)rnic1 port 1: active.*status 2")


class VerbsCheckFull(VerbsCheck):
    sizes = "--max-size 16000000"
    time_limit = 1200


@needs("ibv_rc_pingpong")
class Pingpong(ExecCase):
    def test_polling_and_with_events(self):
        for program in ("ibv_rc_pingpong", "ibv_ud_pingpong", "ibv_srq_pingpong"):
            for options in ("-g 0", "-g 1 -e"):
                with self.subTest(program=program, options=options):
                    self.assertIn("100 iters in", self.tcp_pair(f"{program} {options} -c -n 100"))


def result_rows(output):
    return [[float(cell) for cell in line.split()] for line in output.splitlines() if re.match(r" \d+ +\d+ ", line)]


@needs("ib_send_bw")
class Perftest(ExecCase):
    count = "-n 100"
    sweep = "-n 5"

    def run_test(self, command, *options):
        with self.subTest(command=command):
            if " -R" in command:
                output = self.cm_pair(command, f"{command} $RNICSIM_ADDR0")
            else:
                output = self.tcp_pair(command, *options)
            rows = result_rows(output)
            self.assertEqual(len(rows), 23 if " -a" in command else 1, output)
            self.assertGreater(rows[-1][3], 0)

    def test_latency(self):
        for operation in OPERATIONS:
            for options in ("", "-R"):
                self.run_test(f"ib_{operation}_lat -F {self.count} {options}")
        self.run_test(f"ib_send_lat -F {self.count} -e")
        self.run_test(f"ib_send_lat -F {self.count} -c UD")

    def test_bandwidth(self):
        for operation in OPERATIONS:
            size = "" if operation == "atomic" else "-s 8192"
            for options in ("-q 4", "-b", "-R"):
                self.run_test(f"ib_{operation}_bw -F {self.count} {size} {options}")

    def test_all_sizes(self):
        self.run_test(f"ib_write_lat -F {self.sweep} -a")


class PerftestFull(Perftest):
    count = ""
    sweep = "-n 20"
    time_limit = 1200

    def test_all_sizes(self):
        for operation in ("send", "write", "read"):
            for kind in ("lat", "bw"):
                self.run_test(f"ib_{operation}_{kind} -F {self.sweep} -a")

    def test_for_a_duration(self):
        self.run_test("ib_write_bw -F -s 1048576 -D 1 -f 0", "--set", "adapter.mac.rate=1Gb/s")


@needs("ib_send_bw")
class Figures(ExecCase):
    cases = ["write_lat -n 200 -s 2", "send_lat -n 200 -s 2", "read_lat -n 200 -s 4096", "write_bw -n 300 -s 65536",
             "send_bw -n 1000 -s 64 -b"]

    def by_perftest(self, case):
        return result_rows(self.tcp_pair(f"ib_{case} -F"))[0][4]

    def by_rnicsim(self, case):
        result = json.loads(self.rnicsim("perf", *case.split(), "--format", "json"))["results"][0]
        return result["lat_typical_us" if "_lat" in case else "msg_rate_mpps"]

    def test_agree_with_rnicsim_perf_and_repeat_under_load(self):
        quiet = [(self.by_perftest(case), self.by_rnicsim(case)) for case in self.cases]
        burners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
        try:
            loaded = [self.by_perftest(case) for case in self.cases]
        finally:
            for burner in burners:
                burner.kill()
                burner.wait()
        for case, (figure, own), again in zip(self.cases, quiet, loaded):
            print(f"{case}: perftest {figure}, under load {again}, rnicsim perf {own}")
            with self.subTest(case=case):
                self.assertAlmostEqual(figure, own, delta=0.05 * own)
                self.assertAlmostEqual(again, figure, delta=0.01 * figure)


class FiguresFull(Figures):
    cases = [f"{operation}_{kind} -n 1000 {size}" for kind in ("lat", "bw") for operation in OPERATIONS
             for size in ([""] if operation == "atomic" else ["-s 2", "-s 4096", "-s 65536"])]
    cases += ["send_lat -n 200 -e", "send_lat -n 200 -c UD", "write_bw -n 1000 -s 64 -q 4",
              "write_bw -n 500 -s 4096 -b", "write_bw -n 2048 -s 64 -l 16"]


@needs("rping", "ucmatose", "udaddy")
class ConnectionManager(ExecCase):
    def test_rping(self):
        output = self.cm_pair("rping -s -V -C 10", "rping -c -V -v -C 10 -a $RNICSIM_ADDR0")
        self.assertIn("rdma-ping-9", output)

    def test_ucmatose(self):
        output = self.cm_pair("RNICSIM_HOST=1 ucmatose -c 4", "RNICSIM_HOST=0 ucmatose -c 4 -s $RNICSIM_ADDR1")
        self.assertIn("return status 0", output)

    def test_udaddy(self):
        self.assertIn("return status 0", self.cm_pair("udaddy", "udaddy -s $RNICSIM_ADDR0"))

    def test_synchronous_endpoints(self):
        self.assertIn("end 0", self.cm_pair("rdma_server", "rdma_client -s $RNICSIM_ADDR0"))


@needs("gdb")
class Debugger(ExecCase):
    def test_a_program_stops_at_a_breakpoint_and_goes_on(self):
        output = self.rnicsim("exec", "--", "gdb", "-batch", "-ex", "handle SIGSEGV nostop noprint",
                              "-ex", "set breakpoint pending on", "-ex", "tbreak ibv_destroy_qp", "-ex", "run",
                              "-ex", "continue", "--args", "verbs-check", "--transports", "rc", "--operations", "read")
        self.assertRegex(output, r"(?s)Temporary breakpoint 1.*passed +rc read.*exited normally")


class Installed(ExecCase):
    def install(self):
        self.prefix = self.root / "a prefix with spaces"
        subprocess.run([os.environ["CMAKE"], "--install", BUILD, "--prefix", self.prefix], check=True,
                       stdout=subprocess.DEVNULL)

    @needs("ibv_rc_pingpong")
    def test_runs_from_outside_the_checkout(self):
        self.assertIn("10 iters in", self.tcp_pair("ibv_rc_pingpong -g 1 -n 10"))


@needs("ip")
class RdmaCoreSuite(ExecCase):
    source = Path("/usr/share/doc/rdma-core/tests")
    # These ask for 2^32 - 1 requests, which the provider's signed arithmetic rounds to 1 before the device is asked.
    failures_of_the_provider = {"test_create_raw_qp_ex_with_illegal_caps_max_send_wr",
                                "test_create_raw_qp_ex_with_illegal_caps_max_recv_wr"}
    least_passes = 45
    # The suite has cases that expect each of these errors.
    provoked = {"atomic-alignment", "command-field", "lkey-pd", "lkey-range", "lkey-unknown", "mr-access", "qp-rights",
                "rkey-invalidated", "rkey-rights", "rkey-unknown", "size-limit"}

    def test_has_no_failure_that_is_ours(self):
        if not (self.source / "run_tests.py").exists():
            self.skipTest(f"python3-pyverbs has not installed {self.source}")
        (self.home / "tests").mkdir()
        for file in self.source.glob("*.py*"):
            text = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
            (self.home / "tests" / file.name.removesuffix(".gz")).write_bytes(text)
        self.shell("PYTHONPATH=. /usr/bin/python3 tests/run_tests.py -v || true")

        failed = set(re.findall(r"^(?:FAIL|ERROR): (\w+)", self.errors, re.MULTILINE))
        passed = len(re.findall(r"(?:^|\.\.\. )ok$", self.errors, re.MULTILINE))
        skipped = Counter(re.findall(r"skipped ['\"](.*)['\"]", self.errors))
        print(f"{passed} passed, {len(failed)} failed, {skipped.total()} skipped:")
        for reason, count in skipped.most_common():
            print(f"{count:5} {reason}")
        self.assertLessEqual(failed, self.failures_of_the_provider, self.errors)
        self.assertGreaterEqual(passed, self.least_passes, self.errors)
        self.assertNotIn("net interface", self.errors)
        self.assertRegex(self.errors, r"test_rdmacm_async_traffic .* ok")


if __name__ == "__main__":
    main()
