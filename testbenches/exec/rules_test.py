"""Diagnoses, stall reports and recordings of real programs. Each class is one CTest test."""
import functools
import json
import random
import re
import resource
import shutil
import signal
import struct
import subprocess
import time
from pathlib import Path

from harness import BUILD, ExecCase, main

SOUND = ("verbs-check --device rnic0 --peer-device rnic1 --max-size 9000 --transports rc,ud-srq "
         "--operations send,write-immediate,read,burst >&2")
HEADER = struct.Struct("<BBHIqQII")
TURN, DMA_READ, DMA_WRITE, END = 4, 9, 12, 16


class FaultyCase(ExecCase):
    time_limit = 60
    provoked = None

    def install(self):
        super().install()
        shutil.copy(BUILD / "bin/faulty_program", self.prefix / "bin")

    def faulty(self, rule, *options, status=0):
        # mlx5 has no doorbell for receive requests, and sizes its queues by their strides.
        interface = "pvrdma" if rule in ("receive-in-reset", "size-limit") else "mlx5"
        return self.shell(f"faulty_program {rule}", "--interface", interface, "--set", "adapter.limits.pds=8", *options,
                          status=status)


class FaultyPrograms(FaultyCase):
    def test_each_rule_that_the_catalogue_gives_to_exec_is_broken_by_a_program(self):
        catalogue = json.loads(self.rnicsim("rules", "--format", "json"))["results"]
        for rule, area in ((row["rule"], row["area"]) for row in catalogue if "exec" in row["ways_in"]):
            with self.subTest(rule):
                if area == "hangs":
                    self.faulty(rule, "--fatal", rule, status=1)
                else:
                    self.faulty(rule)
                # A program's memory cannot fail the adapter unless it has been unmapped.
                cause = {"page-freed"} if rule.startswith("dma-") else set()
                self.assertEqual(self.rules_broken(), {rule} | cause, self.errors)
                if cause:
                    self.assertRegex(self.errors, rf"error\[{rule}\].*\n.* at 0x8\w{{15}}")


class Unmapping(ExecCase):
    provoked = None

    def install(self):
        super().install()
        shutil.copy(BUILD / "bin/unmapping_program", self.prefix / "bin")

    def test_a_key_reaches_only_the_pages_that_were_registered(self):
        ways = self.shell("unmapping_program").split()
        self.assertIn("free", ways)
        for way in ways:
            with self.subTest(way):
                keeps = way.startswith("keep-")
                self.assertEqual(self.shell(f"unmapping_program {way}"),
                                 f"old key: {keeps:d} {keeps:d}, new key: 1 1\n")
                self.assertEqual(self.rules_broken(), set() if keeps else {"page-freed"})

    def test_a_program_may_bring_the_allocator_of_address_sanitizer(self):
        here = Path(__file__).parent
        program = self.prefix / "bin/sanitized"
        compiler = ["c++", "-std=c++20", "-fsanitize=address", "-o", program]
        if subprocess.run([*compiler, "-x", "c++", "-"], input=b"int main() {}", capture_output=True).returncode != 0:
            self.skipTest("the compiler lacks AddressSanitizer")
        subprocess.run([*compiler, here / "unmapping/main.cpp", here / "verbs_check/endpoint.cpp",
                        here / "verbs_check/peer.cpp", "-libverbs"], check=True)
        self.assertEqual(self.shell("sanitized munmap"), "old key: 0 0, new key: 1 1\n")


class Reports(FaultyCase):
    def test_a_report_shows_the_last_accesses(self):
        self.faulty("lkey-range")
        self.assertRegex(self.errors, r"error\[lkey-range\][\s\S]*after .* write doorbell page \d+ \+ 0x[89ab]00")

    def test_ionic_without_its_provider_gets_a_hint(self):
        if list(Path("/usr/lib").glob("*/libibverbs/libionic-*")):
            self.skipTest("this machine's rdma-core has the provider")
        self.rnicsim("exec", "--interface", "ionic", "--", "ibv_devinfo", status=255)
        self.assertIn("ionic needs a newer rdma-core", self.errors)

    def test_a_silenced_rule_is_not_reported(self):
        self.faulty("lkey-range", "--silence", "lkey-*", "--fatal", "all")
        self.assertEqual(self.rules_broken(), set())

    def test_a_fatal_rule_ends_the_program(self):
        for timing in ("at", "lt"):
            output = self.faulty("lkey-range", "--fatal", "lkey-range", "--timing", timing, status=1)
            self.assertNotIn("finished", output)
            self.assertIn("stopped, because lkey-range is fatal", self.errors)

    def test_the_watch_on_descriptors_can_be_switched_off(self):
        self.faulty("doorbell-early", "--set", "adapter.check_ownership=false")
        self.assertEqual(self.rules_broken(), set())

    def test_an_mlx5_slot_that_was_never_written_needs_no_watch(self):
        self.faulty("doorbell-alone", "--set", "adapter.check_ownership=false")
        self.assertEqual(self.rules_broken(), {"doorbell-early"})

    def test_the_time_limit_says_who_waits_for_what(self):
        # Time passes at its real pace while the program starts, so the limit is one that a busy machine keeps.
        self.faulty("poll-for-ever", "--set", "simulation.time_limit=2s", status=1)
        self.assertRegex(self.errors, r"process \d+: thread \d+ polls for completions")
        self.assertRegex(self.errors, r"host0: QP \d+ in RTS: 1 send request waits for QP \d+ to answer")

    def test_a_stall_is_reported_unasked_and_again_when_the_run_is_interrupted(self):
        with self.start("exec", "--interface", "mlx5", "--", "faulty_program", "block-for-ever",
                        stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            report = "".join(process.stderr.readline() for _ in range(3))
            process.terminate()
            self.assertRegex(process.stderr.read(), r"interrupted at [\s\S]*waits for QP 999")
        self.assertRegex(report, r"stalled\?.*\n.* is blocked in a system call\n.*QP 999 to answer, with no time-out")

    def test_a_program_that_is_stopped_or_idle_breaks_no_rule_but_an_interruption_tells_the_facts(self):
        facts = {"stop-before-doorbell": "send queue: the producer index has moved by 1",
                 "sleep-beside-waiter": "1 completion beyond its consumer index",
                 "await-another-cq": "never been armed"}
        runs = {name: self.start("exec", "--interface", "mlx5", "--fatal", "all", "--", "sh",
                                 "-c", f"faulty_program {name} & sleep 3600", stderr=subprocess.PIPE) for name in facts}
        time.sleep(8)
        for name, process in runs.items():
            with self.subTest(name), process:
                process.terminate()
                errors = process.stderr.read()
                self.assertNotRegex(errors, r"error\[|stalled")
                self.assertRegex(errors, rf"interrupted at [\s\S]*{facts[name]}")


class Replay(FaultyCase):
    changed_files = 15

    def record(self, script=SOUND, *options):
        self.shell(script, "--record", "run.rec", "--pcap", "run.pcap", *options)
        return (self.home / "run.rec").read_bytes()

    def replay(self, *options, content=None, status=0):
        if content is not None:
            (self.home / "run.rec").write_bytes(content)
        output = self.rnicsim("run", "--replay", "run.rec", "--format", "json", "--pcap", "again.pcap", *options,
                              status=status)
        return json.loads(output)["results"][0] if output else None

    def reports(self):
        return re.findall(r"^(?:\S+ us .*error\[| {2}).*", self.errors, re.MULTILINE)

    def captures(self):
        return [(self.home / name).read_bytes() for name in ("run.pcap", "again.pcap")]

    def assert_repeats(self):
        reports = self.reports()
        counts = self.replay(status=1 if reports else 0)
        self.assertNotRegex(self.errors, "rnicsim:(?! warning: the fault)")
        self.assertEqual(self.reports(), reports)
        self.assertTrue(self.captures()[0] == self.captures()[1], "the captures differ")
        return counts

    @staticmethod
    def offsets(content, kind):
        offset = 16
        while offset < len(content):
            header = HEADER.unpack_from(content, offset)
            if header[0] == kind:
                yield offset
            offset += HEADER.size + header[-1]

    def test_a_replay_sends_the_same_frames_at_the_same_times(self):
        for options in ("--interface pvrdma --set link.loss=0.01 --seed 5", "--interface mlx5 --timing lt",
                        "--interface ocrdma --preset cx5-100g-roce", "--timing lt --set simulation.quantum=10us"):
            with self.subTest(options):
                self.record(SOUND if "loss" not in options else SOUND.replace(",ud-srq", ""), *options.split())
                self.assertGreater(self.assert_repeats()["frames"], 200)

    def test_a_replay_has_the_same_diagnoses_and_completions_and_gives_waves(self):
        for rule in ("rkey-range", "page-freed", "doorbell-early", "descriptor-changed", "cq-in-use"):
            with self.subTest(rule):
                faults = ("--fault", "delay ack by=1us") if rule in ("page-freed", "descriptor-changed") else ()
                self.record(f"faulty_program {rule}", "--interface", "mlx5", *faults)
                self.assertEqual(self.assert_repeats()["diagnoses"], 1)
        arguments = "--stats", "--format", "csv", "--vcd", "run.vcd"
        counters = re.compile(r"^(?:host\d.adapter|fabric).*,\d+,.*", re.MULTILINE)
        recorded = counters.findall(self.shell(SOUND, "--record", "run.rec", *arguments))
        replayed = counters.findall(self.rnicsim("run", "--replay", "run.rec", *arguments))
        self.assertEqual(recorded, replayed)
        self.assertRegex("\n".join(replayed), r"host1.adapter.completions,\w+,\d\d")
        self.assertGreater((self.home / "run.vcd").stat().st_size, 100_000)

    def test_a_process_that_was_killed_is_not_blamed_in_the_replay(self):
        self.record("exec_helper leave-peer-running", "--interface", "mlx5")
        self.assertEqual(self.assert_repeats()["diagnoses"], 0)

    def test_a_run_that_a_fatal_rule_stopped_is_replayed_to_there(self):
        self.faulty("rkey-range", "--record", "run.rec", "--fatal", "all", status=1)
        self.assertEqual(self.replay(status=1)["diagnoses"], 1)
        self.assertNotIn("rnicsim:", self.errors)
        self.replay("--silence", "rkey-range")

    def test_a_hang_is_replayed(self):
        for rule, options in (("cq-unpolled", "--interface pvrdma"), ("cq-unpolled", "--interface ocrdma --timing lt"),
                              ("doorbell-missing", "--interface mlx5")):
            with self.subTest(options):
                self.shell(f"faulty_program {rule}", "--record", "run.rec", "--pcap", "run.pcap", "--fatal", rule,
                           *options.split(), status=1)
                self.assertEqual(self.assert_repeats()["diagnoses"], 1)

    def test_a_replay_that_diverges_says_where(self):
        content = self.record()
        self.replay("--set", "link.delay=11ns", status=1)
        self.assertRegex(self.errors, r"diverges from run.rec\n  recorded: host\d: .* us\n  replayed: ")
        digest = list(self.offsets(content, DMA_WRITE))[40] + HEADER.size
        self.replay(content=content[:digest] + bytes(8) + content[digest + 8:], status=1)
        self.assertRegex(self.errors, r"recorded: host\d: DMA write .*\n  replayed: the same with other bytes")

    def test_a_file_that_is_cut_short_or_damaged_is_replayed_as_far_as_it_goes(self):
        content = self.record()
        reads = list(self.offsets(content, DMA_READ))
        cut = reads[len(reads) // 2]
        for tail, status, message in ((b"", 0, "cut short"), (content[cut:cut + 33], 0, "cut short"),
                                      (bytes(4096), 1, f"damaged: the record at byte {cut} ")):
            self.assertEqual(self.replay(content=content[:cut] + tail, status=status)["memory_reads"], len(reads) // 2)
            self.assertIn(message, self.errors)
            self.assertNotIn("error[", self.errors)

    def test_no_changed_byte_makes_a_replay_crash_or_hang(self):
        choice = random.Random(1)
        for timing in ("at", "lt"):
            content = self.record("faulty_program page-freed", "--interface", "mlx5", "--timing", timing)
            by_kind = [list(self.offsets(content, kind)) for kind in range(TURN, END + 1)]
            for _ in range(self.changed_files):
                changed = bytearray(content)
                record = choice.choice(choice.choice([offsets for offsets in by_kind if offsets]))
                changed[min(record + choice.randrange(40), len(content) - 1)] ^= 1 << choice.randrange(8)
                (self.home / "run.rec").write_bytes(changed)
                result = subprocess.run([BUILD / "bin/rnicsim", "run", "--replay", self.home / "run.rec"],
                                        capture_output=True, timeout=self.time_limit)
                self.assertIn(result.returncode, (0, 1), (timing, record, result.stderr))

    def test_a_full_disk_leaves_a_recording_that_can_be_replayed(self):
        limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (300_000, 300_000))
        with self.start("exec", "--record", "run.rec", "--", "sh", "-c", SOUND, stderr=subprocess.PIPE,
                        preexec_fn=limit) as process:
            self.assertRegex(process.stderr.read(), r"cannot write run.rec: File too large; its first \d+ bytes")
        self.assertEqual(process.returncode, 1)
        self.assertGreater(self.replay()["frames"], 0)
        self.assertIn("cut short", self.errors)

    def test_an_interrupted_run_leaves_a_whole_recording(self):
        with self.start("exec", "--interface", "mlx5", "--record", "run.rec", "--", "faulty_program", "block-for-ever",
                        stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            while process.stdout.readline() not in ("posted\n", ""):
                pass
            process.send_signal(signal.SIGINT)
        self.assertEqual((process.returncode, self.replay()["frames"]), (128 + signal.SIGINT, 1))
        self.assertNotIn("rnicsim:", self.errors)

    def test_what_is_no_recording_is_refused_with_the_cause(self):
        content = self.record("true")
        for text, cause in {b"": "not a file that --record has written", content[:500]: "ends within its scenario",
                            content[:12] + b"\4\0\0\0": "reads formats 1 to 3, not 4",
                            content.replace(b"fabric.hosts=2", b"fabric.hosts=x"): "fabric.hosts"}.items():
            self.replay(content=text, status=2)
            self.assertIn(cause, self.errors)
        (self.home / "run.rec").write_bytes(content)
        for arguments, cause in {"run --replay .": "plain file", "run --replay none": "No such file",
                                 "run --replay run.rec a.toml": "its own scenario",
                                 "run --replay run.rec --pcap run.rec": "overwrite",
                                 "exec --record none/run.rec -- true": "cannot write",
                                 "vm --record run.rec --backend verbs": "real device",
                                 "vm --record run.rec --guests 0 --soft-roce 1": "needs a host"}.items():
            self.rnicsim(*arguments.split(), status=2)
            self.assertIn(cause, self.errors)


if __name__ == "__main__":
    main()
