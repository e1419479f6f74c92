"""Waves chosen by module, time, error and request. Each choice must be a cut of the whole trace."""
import bisect
import os
import re
import resource
import shutil
import signal
import subprocess
import time

from program import RNICSIM, ROOT, ProgramTest

US = 1_000_000
ACK, NONE = 0x1f, 0xff
ENDLESS = ("run", "--set", "traffic.pattern=incast", "--set", "traffic.size=1TiB", "--set", "traffic.message_size=8")
WRITES = ("perf", "write_bw", "--size", "4096", "--iters", "200")


def parse_trace(text):
    """Each signal's changes, as (time, value)."""
    head, body = text.split("$enddefinitions $end")
    scopes, codes, signals = [], {}, {}
    for words in (line.split() or [""] for line in head.splitlines()):
        if words[0] == "$scope":
            scopes.append(words[2])
        elif words[0] == "$upscope":
            scopes.pop()
        elif words[0] == "$var":
            codes[words[3]] = signals[".".join(scopes + [words[4]])] = []
    for line in body.splitlines():
        if line.startswith("#"):
            now = int(line[1:])
        elif line and not line.startswith("$"):
            value, code = line[1:].split() if line.startswith("b") else (line[0], line[1:])
            if codes[code] and codes[code][-1][0] == now:
                codes[code].pop()
            codes[code].append((now, int(value, 2)))
    return signals


def cut(signals, start, end):
    result = {}
    for name, changes in signals.items():
        first, last = (bisect.bisect_right(changes, time, key=lambda change: change[0]) for time in (start, end))
        result[name] = [(start, changes[first - 1][1])] + changes[first:last]
    return result


def start_of(signals):
    return min(changes[0][0] for changes in signals.values())


def values(changes):
    return [value for _, value in changes]


def scope(signals, path):
    return {name.removeprefix(f"{path}."): changes for name, changes in signals.items() if name.startswith(f"{path}.")}


def read_trace(test, name):
    return parse_trace(test.execute("fst2vcd", name).stdout if name.endswith(".fst")
                       else (test.folder / name).read_text())


def trace(test, *arguments, status=0):
    result = test.rnicsim(*arguments, "--vcd", "x.vcd", status=status)
    return read_trace(test, "x.vcd"), result


def expect_same(test, seen, expected):
    test.assertEqual(set(seen), set(expected))
    test.assertEqual([name for name in seen if seen[name] != expected[name]], [])
    test.assertGreater(sum(map(len, seen.values())), len(seen) + 10, "nothing happens in it")


class WaveChoice(ProgramTest):
    def test_modules_and_a_window_are_cut_out_of_the_whole(self):
        for timing in ("at", "lt"):
            whole, _ = trace(self, "run", "--timing", timing)
            part, _ = trace(self, "run", "--timing", timing, "--wave-modules", "host1.adapter,pcie",
                            "--wave-from", "1002us", "--wave-to", "1.006 ms")
            chosen = {name: changes for name, changes in whole.items() if re.match(r"host1.adapter|host..pcie", name)}
            expect_same(self, part, cut(chosen, 1002 * US, 1006 * US))

    def test_fst_holds_what_vcd_does(self):
        whole, _ = trace(self, "run")
        self.rnicsim("run", "--fst", "x.fst")
        self.assertEqual(sorted(os.listdir(self.folder)), ["x.fst", "x.vcd"])
        expect_same(self, read_trace(self, "x.fst"), whole)

    def test_the_time_before_the_first_error_is_kept_with_a_tenth_after(self):
        faulty = (*WRITES, "--set", "host0.adapter.fault.aborted_read=300")
        whole, result = trace(self, *faulty, status=1)
        error = float(re.search(r"([\d.]+) us .* error\[", result.stderr)[1]) * US
        part, _ = trace(self, *faulty, "--wave-before-error", "5us", status=1)
        start = start_of(part)
        self.assertAlmostEqual(start, error - 5 * US, delta=1000)
        expect_same(self, part, cut(whole, start, start + 5.5 * US))

    def test_running_out_of_retries_is_an_error_too(self):
        part, _ = trace(self, "perf", "read_lat", "--fault", "drop read", "--wave-before-error", "10us", status=1)
        retry_exceeded = 12
        self.assertIn((start_of(part) + 10 * US, retry_exceeded), part["host0.adapter.completions.status"])

    def test_without_an_error_the_end_of_the_run_is_kept(self):
        whole, _ = trace(self, *WRITES)
        part, _ = trace(self, *WRITES, "--wave-before-error", "20us")
        end = max(changes[-1][0] for changes in whole.values())
        self.assertLessEqual(end - 20 * US, start_of(part))
        expect_same(self, part, cut(whole, start_of(part), end))

    def test_a_request_is_followed_from_its_post_to_its_completion(self):
        whole, _ = trace(self, *WRITES)
        part, _ = trace(self, *WRITES, "--follow", "host0:100")
        stages = self.tables(*WRITES, "--follow", "100")["request"]
        drawn = part.pop("request.stage")[1:]
        self.assertEqual([time for time, _ in drawn[:-1]], [round(stage["start_us"] * US) for stage in stages])
        self.assertEqual([stages[0]["stage"], stages[-1]["stage"]], ["post and doorbell", "completion write"])
        expect_same(self, part, cut(whole, drawn[0][0] - US, drawn[-1][0] + US))
        issued = next(time for time, value in whole["host0.adapter.work_queues.request_id"] if value == 100)
        self.assertIn(issued, [time for time, _ in drawn])

    def test_an_early_request_is_not_pushed_out_by_a_long_run(self):
        long_run = ("perf", "write_bw", "--size", "64", "--iters", "60000")
        part, result = trace(self, *long_run, "--follow", "100")
        self.assertNotIn("start late", result.stderr)
        self.assertGreater(len(part["request.stage"]), 8)

    def test_an_id_that_never_comes_fails_the_run(self):
        for request in ("0x999", "host1:100"):
            self.assertIn("no send request had the id", self.rnicsim(*WRITES, "--follow", request, status=1).stderr)

    def test_contradictions_and_bad_names_are_refused(self):
        for complaint, options in {
                "did you mean 'doorbells'": "--vcd x --wave-modules dorbells", "need --vcd or --fst": "--gtkw x",
                "must be later": "--vcd x --wave-from 2us --wave-to 1us", "no host 'host7'": "--follow host7:1",
                "give one": "--vcd x --follow 1 --wave-before-error 1us", "same file": "--vcd x --fst x",
                "is not like qp18": "--vcd x --wave-queues all", "24 bits": "--vcd x --wave-queues cq16777216",
                "none of these is traced": "--vcd x --wave-queues qp18 --wave-modules pcie",
                "cannot write missing/x": "--fst missing/x", "Is a directory": "--fst ."}.items():
            self.assertIn(complaint, self.rnicsim("run", *options.split(), status=2).stderr)
        self.assertIn("comes with GTKWave", self.rnicsim("run", "--fst", "x", status=2, env={"PATH": "/none"}).stderr)


class WaveCauses(ProgramTest):
    def test_a_lost_ack_shows_as_a_time_out_and_a_step_back(self):
        for timing in ("at", "lt"):
            signals, _ = trace(self, "run", ROOT / "waves/lost-ack.toml", "--timing", timing)
            requester, responder = (scope(signals, f"host{host}.adapter.roce") for host in (1, 0))
            self.assertEqual(values(requester["first_qp.state"]), [0, 1, 2, 3, 0])
            self.assertEqual(values(requester["first_qp.unacked_psn"]), [0, 1, 2, 3, 0])
            self.assertEqual(values(responder["first_qp.expected_psn"]), [0, 1, 2, 3, 0])
            self.assertEqual(values(requester["first_qp.retries"]), [0, 1, 0])
            self.assertEqual(values(signals["fabric.link.a_to_b.frames_lost"]), [0, 1])
            (start, _), (end, _) = requester["first_qp.ack_timer"][3:5]
            self.assertEqual((end - start, end), (8_192_000, requester["first_qp.retries"][1][0]))
            self.assertEqual((values(requester["tx_qp"]), values(responder["tx_syndrome"])), ([0, 18], [NONE, ACK]))
            self.assertEqual(values(requester["tx_syndrome"]), [NONE])

    def test_an_rnr_wait_lasts_what_its_nak_asks_for(self):
        signals, _ = trace(self, *"perf send_bw -n 2 -r 1 -s 64 --set host1.cpu.post_call=100us".split())
        requester, responder = (scope(signals, f"host{host}.adapter.roce") for host in (0, 1))
        self.assertEqual(values(requester["rx_syndrome"]), [NONE, ACK, 0x20 | 12, ACK])
        _, (start, _), (end, _) = requester["first_qp.rnr_timer"]
        self.assertEqual((start, end - start), (requester["rx_syndrome"][2][0], 640 * US))
        self.assertEqual(values(requester["first_qp.rnr_retries"]), [0, 1, 0])
        self.assertEqual(values(responder["first_qp.nak_sent"]), [0, 1, 0])
        self.assertEqual(values(cut(responder, start, start + 200 * US)["first_qp.receives"]), [0, 1])

    def test_a_qp_out_of_retries_is_in_error(self):
        signals, _ = trace(self, "perf", "read_lat", "--fault", "drop read", status=1)
        qp = scope(signals, "host0.adapter.roce.first_qp")
        self.assertEqual(values(qp["retries"]), [*range(8), 0])
        self.assertEqual((values(qp["unacked_psn"]), values(qp["unsent_psn"])), ([0], [0, 1, 0]))
        self.assertEqual(values(qp["state"])[:5], [0, 1, 2, 3, 6])
        self.assertEqual(max(values(qp["outstanding_reads"])), 1)

    def test_the_first_queues_or_the_named_ones_have_their_own_indices(self):
        six_qps = ("perf", "write_bw", "-q", "6", "-n", "5", "-s", "64")
        for options, numbers in (((), {"first_qp": 18, "second_qp": 19, "third_qp": 20, "fourth_qp": 21}),
                                 (("--wave-queues", "QP 23,0x13"), {"qp23": 23, "qp19": 19})):
            queues = scope(trace(self, *six_qps, *options)[0], "host0.adapter.work_queues")
            shown = {name.split(".")[0]: max(values(queues[name])) for name in queues
                     if re.search(r"qp\d*\.number", name)}
            self.assertEqual(shown, numbers)
            for name in numbers:
                for end in ("producer", "consumer"):
                    self.assertEqual(max(values(queues[f"{name}.send_{end}_index"])), 5)
        self.assertIn("has made qp99", trace(self, *six_qps, "--wave-queues", "qp99")[1].stderr)

    def test_masks_open_before_the_first_message_and_pauses_show_their_priority(self):
        adapter = scope(trace(self, "run")[0], "host0.adapter")
        first_message = adapter["msix.message"][1][0]
        before, at_it = (cut(adapter, time, time) for time in (0, first_message))
        for name, closed in (("msix.masked", 7), ("registers.imr", 0xffffffff), ("msix.enabled", 0)):
            self.assertEqual(values(before[name]), [closed])
            self.assertNotEqual(values(at_it[name]), [closed])
        signals, _ = trace(self, *"run --set traffic.pattern=incast --set fabric.hosts=5 --set traffic.priority=3 "
                           "--wave-modules host1.adapter.mac".split())
        self.assertEqual(set(values(signals["host1.adapter.mac.paused"])), {0, 1 << 3})


class WaveLayout(ProgramTest):
    def test_gtkwave_opens_it_after_a_move_and_names_the_states(self):
        if not shutil.which("xvfb-run"):
            self.skipTest("GTKWave needs a display")
        (self.folder / "first place").mkdir()
        stages = self.tables(*WRITES, "--follow", "100", "--fst", "first place/x.fst", "--gtkw", "first place/x.gtkw")
        layout = (self.folder / "first place").rename(self.folder / "moved") / "x.gtkw"
        on_the_wire = next(stage for stage in stages["request"] if stage["module"] == "host0.adapter.mac")
        self.write("ask.tcl", f"""gtkwave::setMarker {round(on_the_wire["start_us"] * US) + 1}
            puts "shown: [gtkwave::getDisplayedSignals]"
            puts "stage: [gtkwave::getTraceValueAtMarkerFromName {{request.stage[3:0]}}]"
            gtkwave::/File/Quit""")
        answer = self.execute("xvfb-run", "-a", "gtkwave", "-S", "ask.tcl", layout, timeout=100,
                              env={**os.environ, "NO_AT_BRIDGE": "1", "HOME": str(self.folder)}).stdout
        self.assertIn("stage: WIRE", answer)
        signals = re.findall(r"^host\S+$", layout.read_text(), re.M)
        self.assertGreater(len(signals), 30)
        self.assertEqual([name for name in signals if name not in answer], [])


class WavesCutShort(ProgramTest):
    def expect_readable(self, name):
        self.assertGreater(len(read_trace(self, name)["host0.adapter.roce.rx_packet"]), 10)

    def test_a_file_size_limit_leaves_fst(self):
        def limit_file_size():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000000, 1000000))

        result = self.rnicsim(*ENDLESS, "--fst", "x.fst", status=1, preexec_fn=limit_file_size)
        self.assertRegex(result.stderr, "File too large; .* x.fst holds them")
        self.expect_readable("x.fst")

    def test_ctrl_c_leaves_fst_and_the_time_before_it(self):
        for options in ((), ("--wave-before-error", "20us")):
            command = [RNICSIM, *ENDLESS, "--fst", "x.fst", "--pcap", "x.pcap", *options]
            capture = self.folder / "x.pcap"
            capture.write_bytes(b"")
            with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
                while run.poll() is None and capture.stat().st_size < 1000:
                    time.sleep(0.005)
                run.send_signal(signal.SIGINT)
                self.assertRegex(run.communicate()[1], rb"interrupted at .*\nWaves .*written to x.fst")
            self.expect_readable("x.fst")


class WavesOnASmallDisk(ProgramTest):
    def test_each_format_leaves_a_readable_trace_and_says_where(self):
        if subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "disk", self.folder]).returncode != 0:
            self.skipTest("this user cannot make a file system of its own")
        (self.folder / "disk").mkdir()
        script = 'mount -t tmpfs -o size=1m disk disk && cd disk && { "$@"; status=$?; cp * ..; exit $status; }'
        # The last case has no room in the temporary folder either.
        for option, name, left, spare in (("--vcd", "x.vcd", "x.vcd", "."), ("--fst", "x.fst", "x.fst", "."),
                                          ("--fst", "y.fst", "y.fst.vcd", "disk")):
            result = self.execute("unshare", "-rm", "sh", "-c", script, "sh", RNICSIM, *ENDLESS, option, name, status=1,
                                  env={**os.environ, "TMPDIR": str(self.folder / spare)})
            self.assertRegex(result.stderr, f"No space left on device; its first .* good(, and {left} holds them)?\n")
            self.assertGreater(len(read_trace(self, left)["host0.adapter.roce.rx_packet"]), 10)
        self.assertIn("The waves are in y.fst.vcd", result.stderr)
        self.assertEqual(sorted(os.listdir(self.folder)), ["disk", "x.fst", "x.vcd", "y.fst.vcd"])
