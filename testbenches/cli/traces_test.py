"""Waves and captures, judged by other people's programs."""
import contextlib
import re
import resource
import signal
import subprocess
import time

from program import RNICSIM, ROOT, SCENARIOS, ProgramTest

ENDLESS = ("run", "--set", "traffic.pattern=incast", "--set", "traffic.size=1TiB")


class Captures(ProgramTest):
    def frames(self, condition, field="frame.number"):
        return self.execute("tshark", "-r", "x.pcap", "-o", "ip.check_checksum:TRUE",
                            "-Y", condition, "-T", "fields", "-e", field).stdout.split()

    def test_tshark_decodes_every_frame_as_rocev2(self):
        self.rnicsim("run", "--pcap", "x.pcap")
        self.assertEqual(self.frames("!infiniband || _ws.malformed || _ws.expert.severity >= warning"
                                     " || frame.time_delta < 0"), [])
        opcodes = {int(opcode) for opcode in self.frames("udp.dstport == 4791", "infiniband.bth.opcode")}
        send_first, write_middle, read_request, read_response_last, acknowledge = 0, 7, 12, 15, 17
        self.assertLessEqual({send_first, write_middle, read_request, read_response_last, acknowledge}, opcodes)

    def test_a_capture_at_a_host_shows_the_pause_frames_that_it_gets(self):
        self.rnicsim("run", SCENARIOS / "incast.toml", "--set", "fabric.hosts=4", "--pcap", "x.pcap",
                     "--pcap-at", "host1")
        self.assertEqual(set(self.frames("macc.opcode == 0x0101", "macc.cbfc.pause_time.c0")), {"0", "65535"})


class Icrc(ProgramTest):
    def test_scapy_computes_the_same_icrcs(self):
        from scapy.contrib.roce import BTH
        from scapy.layers.l2 import Ether
        from scapy.utils import RawPcapReader

        frames = []
        padded = [("--set", "traffic.pattern=incast", "--set", f"traffic.size={size}") for size in (0, 1, 2, 4099)]
        for options in [(), *padded]:
            self.rnicsim("run", "--pcap", "x.pcap", *options)
            with contextlib.closing(RawPcapReader(str(self.folder / "x.pcap"))) as capture:
                frames += [frame for frame, _ in capture]
        # Scapy is slow, so it gets up to 20 frames of each opcode and length.
        kinds = {}
        for frame in frames:
            kinds.setdefault((frame[42], len(frame)), []).append(frame)
        self.assertGreater(len(kinds), 10)
        for frame in (frame for alike in kinds.values() for frame in alike[:20]):
            packet = Ether(frame)
            packet[BTH].icrc = None
            self.assertEqual(bytes(packet), frame)


class Repeatability(ProgramTest):
    def outputs(self, *arguments):
        result = self.rnicsim("run", SCENARIOS / "faults.toml", "--vcd", "x.vcd", "--pcap", "x.pcap", "--stats",
                              *arguments)
        return [result.stdout.encode()] + [(self.folder / name).read_bytes() for name in ("x.vcd", "x.pcap")]

    def test_one_seed_gives_identical_files_and_another_gives_others(self):
        for timing in ("lt", "at"):
            first, again, other = (self.outputs("--timing", timing, "--seed", seed) for seed in (7, 7, 8))
            self.assertEqual([a == b for a, b in zip(first, again)], [True] * 3)
            self.assertEqual([a == b for a, b in zip(first, other)], [False] * 3)

    def test_tracing_changes_no_result(self):
        self.assertEqual(self.outputs()[0].decode(), self.rnicsim("run", SCENARIOS / "faults.toml", "--stats").stdout)


class CutShort(ProgramTest):
    def expect_readable_traces(self):
        self.execute("vcd2fst", "x.vcd", "x.fst")
        self.assertTrue((self.folder / "x.vcd").read_text().endswith("\n"))
        self.assertIn("RC", self.execute("tshark", "-r", "x.pcap").stdout)

    def test_a_full_disk_leaves_readable_traces_and_a_message(self):
        def limit_file_size():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000000, 1000000))

        result = self.rnicsim(*ENDLESS, "--vcd", "x.vcd", "--pcap", "x.pcap", status=1, preexec_fn=limit_file_size)
        self.assertIn("cannot write x.pcap: File too large", result.stderr)
        self.expect_readable_traces()

    def test_ctrl_c_leaves_readable_traces_and_a_message(self):
        command = [RNICSIM, *ENDLESS, "--set", "traffic.message_size=8", "--vcd", "x.vcd", "--pcap", "x.pcap"]
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            capture = self.folder / "x.pcap"
            while process.poll() is None and not (capture.exists() and capture.stat().st_size > 1000):
                time.sleep(0.01)
            process.send_signal(signal.SIGINT)
            self.assertIn(b"interrupted at", process.communicate()[1])
        self.assertEqual(process.returncode, 1)
        self.expect_readable_traces()

    def test_the_time_limit_ends_a_run(self):
        result = self.rnicsim(*ENDLESS, "--set", "simulation.time_limit=3ms", status=1)
        self.assertIn("not finished within simulation.time_limit", result.stderr)


class Waves(ProgramTest):
    def declarations(self, text):
        """Each signal's full name, and the names of its values."""
        scopes, signals = [], {}
        for line in text.split("$enddefinitions")[0].splitlines():
            words = line.split() or [""]
            if words[0] == "$scope":
                scopes.append(words[2])
            elif words[0] == "$upscope":
                scopes.pop()
            elif words[0] == "$var":
                name = ".".join(scopes + ["".join(words[4:-1])])
                signals[name] = []
            elif words[:2] == ["$comment", "values"]:
                signals[name] = " ".join(words[2:-1]).split(",")
        return signals

    def setUp(self):
        super().setUp()
        self.rnicsim("run", "--vcd", "x.vcd")
        self.trace = (self.folder / "x.vcd").read_text()

    def test_vcd2fst_keeps_every_signal_and_instant(self):
        self.execute("vcd2fst", "x.vcd", "x.fst")
        back = self.execute("fst2vcd", "x.fst").stdout
        self.assertEqual(list(self.declarations(back)), list(self.declarations(self.trace)))
        self.assertEqual(re.findall(r"^#\d+", back, re.M), re.findall(r"^#\d+", self.trace, re.M))

    def test_the_layout_names_signals_that_exist_with_filters_that_are_up_to_date(self):
        signals = self.declarations(self.trace)
        layouts = "".join(file.read_text() for file in (ROOT / "waves").glob("*.gtkw"))
        shown = re.findall(r"^(?:\^\d+ (\S+)\n)?((?:host|fabric)\S+)$", layouts, re.M)
        self.assertGreater(len(shown), 20)
        for filter_file, signal_name in shown:
            names = [f"{value} {name}" for value, name in enumerate(signals[signal_name]) if name]
            self.assertEqual((ROOT / filter_file).read_text().splitlines() if filter_file else [], names,
                             "run scripts/update-waves")
