"""Waves chosen by module, time, error and request. Each choice must be a cut of the whole trace."""
import bisect
import os
import re
import resource
import shutil
import signal
import subprocess
import time

from program import RNICSIM, ProgramTest

US = 1_000_000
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
                "cannot write missing/x": "--fst missing/x", "Is a directory": "--fst ."}.items():
            self.assertIn(complaint, self.rnicsim("run", *options.split(), status=2).stderr)
        self.assertIn("comes with GTKWave", self.rnicsim("run", "--fst", "x", status=2, env={"PATH": "/none"}).stderr)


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
