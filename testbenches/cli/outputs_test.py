"""No output costs the user a file."""
import json
import os
import resource
import shutil
import signal
import stat
import subprocess
import time

from program import RNICSIM, ProgramTest

OUTPUTS = ("--pcap", "--vcd", "--fst", "--report", "--trace")
ENDLESS = ("run", "--set", "traffic.pattern=incast", "--set", "traffic.size=1TiB")
PCAP_MAGIC = bytes.fromhex("4d3cb2a1")


def contents(test):
    return {path.name: path.read_bytes() for path in test.folder.rglob("*") if path.is_file()}


def expect_untouched(test, *arguments, status=2, **options):
    """Returns what the command printed on standard error."""
    before = contents(test)
    result = test.rnicsim(*arguments, status=status, **options)
    test.assertEqual(contents(test), before, arguments)
    return result.stderr


def old_outputs(test, *more):
    return [word for option in (*OUTPUTS, "--gtkw", *more) for word in (option, test.write(option[2:], "old"))]


def shell(test, line, status=0):
    return test.execute("bash", "-o", "pipefail", "-c", line, RNICSIM, status=status)


class OutputsAndInputs(ProgramTest):
    def test_no_output_takes_the_place_of_an_input_under_any_name(self):
        self.write("s.toml", "preset = 'p.toml'\ntraffic.flows = 'f.csv'\n")
        self.write("p.toml", "link.delay = '1us'\n")
        self.write("f.csv", "source,destination,bytes\n0,1,64\n")
        for name in ("s.toml", "p.toml", "f.csv"):
            (self.folder / f"soft-{name}").symlink_to(name)
            os.link(self.folder / name, self.folder / f"hard-{name}")
            spellings = (name, f"../{self.folder.name}/./{name}", self.folder / name, f"soft-{name}", f"hard-{name}")
            for option, spelling in zip(OUTPUTS, spellings):
                self.assertRegex(expect_untouched(self, "run", "s.toml", option, spelling),
                                 f"{option} .* would overwrite an input, .*{name}")

    def test_a_layouts_filters_spare_an_input_too(self):
        self.rnicsim("run", "--vcd", "x.vcd", "--gtkw", "x.gtkw")
        scenario = next((self.folder / "x.gtkw.filters").iterdir())
        scenario.write_text("link.delay = '1us'\n")
        self.assertIn("would overwrite", expect_untouched(self, "run", scenario, "--vcd", "x.vcd", "--gtkw", "x.gtkw"))
        self.write("y.gtkw.filters", "mine")
        self.assertIn("a file has that name", expect_untouched(self, "run", "--vcd", "x.vcd", "--gtkw", "y.gtkw"))

    def test_a_program_and_what_it_is_given_are_inputs(self):
        (self.folder / self.write("job", "#!/bin/sh\n")).chmod(0o755)
        on_path = {**os.environ, "PATH": f"{self.folder}:{os.environ['PATH']}"}
        for command in (["./job"], ["job"], ["sh", "job"], ["sh", "-c", "true;./job"], ["true", "--settings=job"]):
            self.assertIn("would overwrite", expect_untouched(self, "exec", "--record", "job", "--", *command,
                                                              env=on_path))
        with open(self.folder / "job") as stream:
            self.assertIn("would overwrite", expect_untouched(self, "exec", "--pcap", "job", "--", "cat", stdin=stream))
        for option in ("--kernel", "--driver", "--disk"):
            self.assertIn("would overwrite", expect_untouched(self, "vm", option, "job", "--pcap", "./job"))

    def test_the_simulator_and_its_recording_are_inputs(self):
        self.rnicsim("exec", "--record", "b.rec", "--", "true")
        self.assertIn("would overwrite", expect_untouched(self, "run", "--replay", "b.rec", "--pcap", "./b.rec"))
        shutil.copy(RNICSIM, self.folder / "copy")
        self.assertIn("the running program", self.execute("./copy", "run", "--report", "copy", status=2).stderr)

    def test_two_outputs_cannot_share_a_file(self):
        (self.folder / "link").symlink_to("y")
        for first, second in zip(OUTPUTS, (*OUTPUTS[1:], "--gtkw")):
            self.assertIn("name the same file", expect_untouched(self, "run", first, "y", second, "link"))
        self.assertIn("name the same file", expect_untouched(self, "exec", "--record", "y", "--trace", "./y", "true"))
        self.assertIn("same file", expect_untouched(self, "run", "--vcd", "y.filters", "--gtkw", "y"))
        self.assertIn("same file", shell(self, "$0 run --pcap /dev/stdout --vcd /dev/fd/1 | cat", status=2).stderr)
        self.write("y", "old")
        self.assertIn("standard output", shell(self, "$0 run --pcap link >>y", status=2).stderr)
        self.assertEqual(contents(self)["y"], b"old")

    def test_the_vcd_behind_an_fst_takes_a_free_name(self):
        self.write("z.fst.vcd", "mine")
        self.rnicsim("run", "--fst", "z.fst", "--report", "z.fst.2.vcd")
        files = contents(self)
        self.assertEqual((sorted(files), files["z.fst.vcd"], files["z.fst.2.vcd"][:9]),
                         (["z.fst", "z.fst.2.vcd", "z.fst.vcd"], b"mine", b"<!DOCTYPE"))

    def test_a_file_that_another_run_is_writing_is_refused(self):
        with subprocess.Popen([RNICSIM, *ENDLESS, "--pcap", "x.pcap", "--quiet"], cwd=self.folder,
                              stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as first:
            while first.poll() is None and not (self.folder / "x.pcap").exists():
                time.sleep(0.002)
            first.send_signal(signal.SIGSTOP)
            second = subprocess.run([RNICSIM, "run", "--pcap", "x.pcap"], cwd=self.folder, capture_output=True)
            first.kill()
        self.assertIn(b"another process is writing it", second.stderr)


class OldOutputs(ProgramTest):
    def test_a_refused_run_leaves_them(self):
        for mistake in ("run --log nothing", "run --pcap-at host9", "run --wave-modules nothing", "run --follow x:1",
                        "run --set traffic.flows=none.csv", "perf read_lat --set fabric.hosts=1",
                        "exec --record none/x -- true"):
            command, *rest = mistake.split()
            expect_untouched(self, command, *old_outputs(self), *rest)

    def test_a_refused_run_makes_no_new_one(self):
        expect_untouched(self, "run", "--pcap", "x.pcap", "--report", "x.html", "--vcd", "x", "--wave-modules", "none")

    def test_a_program_that_fails_before_it_uses_an_adapter_leaves_them(self):
        for command, status in ((["./typo"], 127), (["sh", "-c", "sleep 1.2; ./typo"], 127), (["false"], 1)):
            self.assertIn("no file has been written",
                          expect_untouched(self, "exec", *old_outputs(self, "--record"), "--", *command, status=status))

    def test_a_program_that_fails_later_replaces_them(self):
        self.rnicsim("exec", *old_outputs(self, "--record"), "--", "sh", "-c", "ibv_devinfo; exit 3", status=3)
        self.assertNotIn(b"old", contents(self).values())
        self.assertGreater(self.tables("run", "--replay", "record")["results"][0]["cpu_accesses"], 0)

    def test_a_request_or_a_time_that_never_comes_leaves_the_old_waves(self):
        for option, value in (("--follow", "0x999"), ("--wave-from", "9s")):
            errors = expect_untouched(self, "run", option, value, "--vcd", self.write("x.vcd", "old"), status=1)
            self.assertIn(option, errors)

    def test_they_stay_when_there_is_no_room_for_the_new(self):
        def limit_file_size():
            resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

        arguments = old_outputs(self)
        os.link(self.folder / "report", self.folder / "second-name")
        errors = expect_untouched(self, "run", *arguments, status=1, preexec_fn=limit_file_size)
        self.assertEqual(errors.count("File too large"), 4)


class KindsOfOutput(ProgramTest):
    def test_links_are_written_through_and_permissions_are_kept(self):
        (self.folder / self.write("private", "old")).chmod(0o640)
        (self.folder / "soft").symlink_to("private")
        (self.folder / "dangling").symlink_to("new")
        os.link(self.folder / self.write("hard", "old" * 100_000), self.folder / "twin")
        self.rnicsim("run", "--pcap", "soft", "--vcd", "dangling", "--trace", "hard", umask=0o022)
        files = contents(self)
        self.assertEqual(sorted(files), ["dangling", "hard", "new", "private", "soft", "twin"])
        self.assertEqual((files["private"][:4], files["new"][:8]), (PCAP_MAGIC, b"$version"))
        self.assertEqual(json.loads(files["twin"])["format"], 1)
        self.assertEqual([stat.S_IMODE((self.folder / name).stat().st_mode) for name in ("private", "new")],
                         [0o640, 0o644])

    def test_every_output_can_be_thrown_away(self):
        for waves in ("--vcd", "--fst"):
            expect_untouched(self, "run", *(f"{option}=/dev/null" for option in
                                            (waves, "--gtkw", "--pcap", "--report", "--trace")),
                             status=0, env={**os.environ, "TMPDIR": str(self.folder)})
        self.assertTrue(stat.S_ISCHR(os.stat("/dev/null").st_mode))
        self.assertFalse(os.path.exists("/dev/null.filters"))

    def test_a_pipe_gets_what_a_file_does_and_nothing_else(self):
        os.mkfifo(self.folder / "fifo")
        for option in ("--pcap", "--vcd", "--report", "--trace"):
            table = self.rnicsim("run", option, "file").stdout
            shell(self, f"cat fifo >named & $0 run {option} fifo && wait")
            self.assertIn(table, shell(self, f"$0 run {option} /dev/stdout | cat >piped").stderr)
            shell(self, f"$0 run {option} /dev/stdout >redirected")
            self.assertEqual(len(set(contents(self).values())), 1, option)
        shell(self, "$0 run --fst /dev/stdout | cat >x.fst; fst2vcd x.fst | grep -c rx_packet")

    def test_a_reader_that_leaves_costs_no_other_output(self):
        self.rnicsim("run", "--pcap", "whole.pcap")
        read_end, write_end = os.pipe()
        os.close(read_end)
        subprocess.run([RNICSIM, "run", "--pcap", "x.pcap"], cwd=self.folder, stdout=write_end, stderr=subprocess.PIPE)
        os.close(write_end)
        self.assertEqual(contents(self)["x.pcap"], contents(self)["whole.pcap"])
        errors = shell(self, f"$0 {' '.join(ENDLESS)} --pcap /dev/stdout --fst x.fst | head -c 1", status=1).stderr
        self.assertRegex(errors, "written to x.fst\n.*Broken pipe")

    def test_a_path_that_cannot_be_written_is_refused_before_the_run(self):
        (self.folder / "loop").symlink_to("loop")
        for option, path in zip(OUTPUTS, ("none/x", ".", "loop", "x" * 300, "/proc/x")):
            self.assertIn("cannot write", expect_untouched(self, *ENDLESS, option, path, timeout=60))
