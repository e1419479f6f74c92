"""What a sweep does with its output and its finished points."""
import csv
import os
import shutil
import signal
import subprocess
import time

from program import RNICSIM, ProgramTest

# The second point never ends, until finish() takes it away.
GRID = "scenario = 'base.toml'\npreset = 'p.toml'\ntraffic.message_size = ['64KiB'{}]\n"


class SweepFiles(ProgramTest):
    def setUp(self):
        super().setUp()
        self.write("g.toml", GRID.format(", 1"))
        self.write("base.toml", "traffic.flows = 'f.csv'\n")
        self.write("p.toml", "link.delay = '1us'\n")
        self.write("f.csv", "source,destination,bytes\n0,1,30000000\n")

    def start(self):
        """Returns once the first point is done."""
        sweep = self.enterContext(subprocess.Popen([RNICSIM, "sweep", "g.toml", "-o", "out.csv", "-j", "1"],
                                                   cwd=self.folder, stderr=subprocess.DEVNULL))
        self.addCleanup(sweep.terminate)
        while not list(self.folder.glob("out.csv.points/*.json")) and sweep.poll() is None:
            time.sleep(0.01)
        return sweep

    def finish(self, program=RNICSIM):
        self.write("g.toml", GRID.format(""))
        errors = self.execute(program, "sweep", "g.toml", "-o", "out.csv").stderr
        self.assertFalse((self.folder / "out.csv.points").exists())
        return errors

    def test_the_output_cannot_be_an_input(self):
        for name in ("g.toml", "base.toml", "p.toml", "f.csv"):
            before = (self.folder / name).read_text()
            self.assertIn("would overwrite", self.rnicsim("sweep", "g.toml", "-o", f"./{name}", status=2).stderr)
            self.assertEqual((self.folder / name).read_text(), before)
        self.assertIn("cannot write", self.rnicsim("sweep", "g.toml", "-o", ".", status=2).stderr)
        self.assertEqual(len(os.listdir(self.folder)), 4)

    def test_a_second_sweep_with_the_same_output_is_refused(self):
        self.write("out.csv", "old")
        (self.folder / "link.csv").symlink_to("out.csv")
        first = self.start()
        self.assertIn("another sweep", self.rnicsim("sweep", "g.toml", "-o", "link.csv", status=2).stderr)
        first.send_signal(signal.SIGINT)
        first.wait()
        self.assertEqual((self.folder / "out.csv").read_text(), "old")
        self.assertIn("1 of 1 points are done", self.finish())

    def test_a_point_is_run_again_after_anything_that_it_depends_on_has_changed(self):
        first = self.start()
        first.terminate()
        first.wait()
        kept = (self.folder / "out.csv.points").rename(self.folder / "kept")
        for name, line in (("f.csv", "1,0,64"), ("p.toml", "pcie.lanes = 8"), ("p.toml", "faults = ['drop nth=1']"),
                           ("base.toml", "faults = ['drop nth=2']"), ("base.toml", "host1.link.delay = '2us'"),
                           ("base.toml", "# only a comment")):
            shutil.copytree(kept, self.folder / "out.csv.points")
            before = (self.folder / name).read_text()
            self.write(name, f"{before}{line}\n")
            self.assertEqual("done already" in self.finish(), line.startswith("#"), line)
            self.write(name, before)
        shutil.copytree(kept, self.folder / "out.csv.points")
        with open(shutil.copy(RNICSIM, self.folder / "rebuilt"), "ab") as program:
            program.write(b"\0")
        self.assertNotIn("done already", self.finish("./rebuilt"))

    def test_an_input_that_changes_under_a_sweep_ends_it(self):
        self.write("g.toml", GRID.format(", " + ", ".join(map(str, range(4000, 4999)))))
        sweep = self.start()
        os.replace(self.folder / self.write("new.csv", "source,destination,bytes\n0,1,64\n"), self.folder / "f.csv")
        self.assertEqual(sweep.wait(), 1)
        self.assertFalse((self.folder / "out.csv").exists())

    def test_the_output_can_be_a_pipe_in_any_format(self):
        self.write("g.toml", GRID.format(""))
        rows = csv.DictReader(self.rnicsim("sweep", "g.toml", "-o", "/dev/stdout").stdout.splitlines())
        self.assertEqual([row["status"] for row in rows], ["ok"])
        self.assertEqual(self.rnicsim("sweep", "g.toml", "-o", "/dev/stdout", "--format", "table").stdout,
                         self.rnicsim("sweep", "g.toml").stdout)
