"""rnicsim sweep, and the effects that the example sweeps show."""
import csv
import json
import os
import shutil
import signal
import subprocess
import time

from program import RNICSIM, ROOT, ProgramTest

GRID = """format = 1
link.delay = ["1us", "2 us"]
[perf]
test = "read_lat"
iters = 10
size = [8, 64, "4KiB"]
"""


class Sweep(ProgramTest):
    def rows(self, name):
        with open(self.folder / name) as file:
            return list(csv.DictReader(file))

    def test_each_row_has_its_result_every_parameter_and_the_version(self):
        self.rnicsim("sweep", self.write("s.toml", GRID), "-o", "out.csv", "--set", "pcie.lanes=8")
        rows = self.rows("out.csv")
        self.assertEqual([(row["link.delay"], row["bytes"]) for row in rows],
                         [(delay, size) for delay in ("1 us", "2 us") for size in ("8", "64", "4096")])
        alone = self.tables("perf", "read_lat", "-n", 10, "-s", 64, "--set", "link.delay=2us", "--set", "pcie.lanes=8")
        self.assertEqual(float(rows[4]["lat_avg_us"]), alone["results"][0]["lat_avg_us"])
        self.assertLessEqual({row["path"] for row in self.tables("params")["results"]}, set(rows[0]))
        self.assertEqual(rows[0]["version"], self.rnicsim("--version").stdout.split()[1])
        self.assertEqual(sorted(os.listdir(self.folder)), ["out.csv", "s.toml"])

    def test_a_failed_point_is_recorded_and_the_rest_run(self):
        self.rnicsim("sweep", self.write("s.toml", "link.loss = [1, 0]\nperf.test = 'read_lat'\n"), "-o", "out.json",
                     status=1)
        failed, good = json.loads((self.folder / "out.json").read_text())["results"]
        self.assertEqual((failed["status"], failed["lat_avg_us"], good["status"]), ("failed", None, "ok"))
        self.assertIn("RETRY_EXC_ERR", failed["message"])

    def test_an_interrupted_sweep_resumes(self):
        self.write("s.toml", "perf.test = 'write_bw'\nperf.iters = [1, 2, 100000000]\n")
        sweep = subprocess.Popen([RNICSIM, "sweep", "s.toml", "-o", "out.csv", "-j", "1"], cwd=self.folder,
                                 stderr=subprocess.PIPE, text=True)
        self.addCleanup(sweep.kill)
        while len(list(self.folder.glob("out.csv.points/*.json"))) < 2 and sweep.poll() is None:
            time.sleep(0.02)
        sweep.send_signal(signal.SIGINT)
        self.assertIn("resumes", sweep.communicate()[1])
        self.write("s.toml", "perf.test = 'write_bw'\nperf.iters = [1, 2, 3]\n")
        self.assertIn("2 of 3 points are done", self.rnicsim("sweep", "s.toml", "-o", "out.csv").stderr)
        self.assertEqual([row["status"] for row in self.rows("out.csv")], ["ok"] * 3)

    def test_gnu_parallel_gives_the_same_file(self):
        name = self.write("it's {} $(odd).toml", GRID)
        self.rnicsim("sweep", name, "-o", "local.csv")
        self.rnicsim("sweep", name, "-o", "a {} b.csv", "--runner", "parallel", "-j", 4,
                     env={**os.environ, "HOME": str(self.folder)})
        self.assertEqual(self.rows("a {} b.csv"), self.rows("local.csv"))

    def test_a_bad_file_is_refused_with_its_line_before_anything_runs(self):
        for text, message in (("\npcie.lanes = [8, 99]", "s.toml:2"), ("pcie.lane = [8]", "pcie.lanes"),
                              ("perf.test = 'send_bw'\nperf.sise = [1]", "size"), ("pcie.lanes = 8", "nothing to"),
                              ("\n".join(f"{key} = {list(range(1, 99))}" for key in "abc"), "100000")):
            self.assertIn(message, self.rnicsim("sweep", self.write("s.toml", text), status=2).stderr)

    def test_an_axis_that_would_have_no_effect_is_refused(self):
        for axis, options, message in (
                ("preset = ['lossy']", "--preset lossy", "s.toml:1: preset is an axis, and --preset would override"),
                ("pcie.lanes = [4, 8]", "--set pcie.lanes=8", "--set pcie.lanes would override"),
                ("simulation.seed = [1, 2]", "--seed 3", "--seed would override"),
                ("simulation.timing = ['lt', 'at']", "--timing lt", "--timing would override"),
                ("adapter.interface = ['mlx5']", "--interface native", "--interface would override"),
                ("traffic.pattern = ['incast']", "--set traffic.flows=f.csv", "would override"),
                ("traffic.flows = ['a', 'b']\ntraffic.pattern = 'incast'", "", 'is never "flows"'),
                ("perf = {test = ['write_bw', 'send_bw'], outs = 2}", "", "perf.outs has no effect on any test"),
                ("perf = {test = 'read_bw', rx-depth = [2, 4]}", "", "perf.rx-depth has no effect on any test"),
                ("traffic.size = [1, 2]", "", "no effect on the demonstration"),
                ("traffic.size = [1, 2]\nperf.test = 'write_bw'", "", "traffic.size has no effect here"),
                *((f"pcie.tags = [1, 2]\n{key} = []", "", f"s.toml:2: {key} is an empty list")
                  for key in ("pcie.lanes", "preset", "faults", "perf.size"))):
            self.assertIn(message, self.rnicsim("sweep", self.write("s.toml", axis), *options.split(), status=2).stderr)

    def test_an_option_that_would_have_no_effect_is_refused(self):
        self.write("s.toml", GRID)
        for options, message in (("--runner-option=-x", "needs --runner"), ("--share 1", "go together"),
                                 ("--shares 2 --share 2", "below N"),
                                 ("--shares 2 --share 0 --runner slurm", "neither")):
            self.assertIn(message, self.rnicsim("sweep", "s.toml", "-o", "x", *options.split(), status=2).stderr)

    def test_an_option_of_one_test_goes_only_to_that_test(self):
        self.write("s.toml", "[perf]\ntest = ['write_bw', 'read_bw', 'send_bw']\nouts = [1, 8]\nrx-depth = 64\n"
                             "size = 1024\niters = 200")
        rates = [row["bw_avg_gbps"] for row in self.tables("sweep", "s.toml")["results"]]
        self.assertEqual((rates[0], rates[4]), (rates[1], rates[5]))
        self.assertGreater(min(rates), 0)
        self.assertGreater(rates[3], 4 * rates[2])

    def test_each_row_names_the_preset_and_the_pattern_that_it_ran_with(self):
        self.write("f.csv", "source,destination,bytes\n0,1,64\n")
        self.write("s.toml", "preset = 'cx3-40g-ib'\ntraffic = {pattern = ['incast', 'flows'], flows = 'f.csv'}")
        rows = self.tables("sweep", "s.toml", "--preset", "lossy")["results"]
        self.assertEqual([(row["preset"], row["traffic.pattern"], row["bytes"]) for row in rows],
                         [("lossy", "incast", 1 << 20), ("lossy", "flows", 64)])

    def test_a_fault_that_hit_nothing_is_in_its_points_message(self):
        self.write("s.toml", "faults = ['drop nth=1', 'drop cnp']\nperf = {test = 'read_lat', iters = 5}")
        self.assertIn("point 1: the fault", self.rnicsim("sweep", "s.toml", "-o", "out.csv").stderr)
        self.assertEqual([row["message"] for row in self.rows("out.csv")], ["", "the fault 'drop cnp' hit nothing"])


class KnownEffects(ProgramTest):
    def sweep(self, name, field):
        return [row[field] for row in self.tables("sweep", ROOT / "examples" / "sweeps" / f"{name}.toml")["results"]]

    def test_the_message_rate_falls_past_the_context_cache(self):
        rates = self.sweep("context-cache", "msg_rate_mpps")
        self.assertGreater(min(rates[:2]), 2 * max(rates[2:]))

    def test_doorbell_batching_pays(self):
        rates = self.sweep("doorbell-batching", "msg_rate_mpps")
        self.assertGreater(rates[-1], 2 * rates[0])

    def test_unsignalled_requests_pay(self):
        rates = self.sweep("unsignalled", "msg_rate_mpps")
        self.assertGreater(rates[-1], 1.2 * rates[0])

    def test_inline_data_saves_a_dma_read(self):
        fetched, inline, *_ = self.sweep("inline", "lat_typical_us")
        self.assertGreater(fetched - inline, 0.4)

    def test_pcie_3_x8_caps_a_100_gigabit_port(self):
        narrow, *wide = self.sweep("pcie-limit", "bw_avg_gbps")
        self.assertAlmostEqual(narrow, 57.88 * 256 / 280, delta=0.5)
        self.assertGreater(min(wide), 97)

    def test_a_small_message_waits_behind_a_large_one(self):
        alone, _, short_queue, long_queue = self.sweep("head-of-line", "fct_p50_us")
        self.assertGreater(short_queue, alone)
        self.assertAlmostEqual(long_queue - short_queue, 7, delta=0.5)


class FullSlurm(ProgramTest):
    """A one-node cluster of the test's own, in a network namespace that has only loopback."""

    def test_a_job_array_gives_the_same_file(self):
        if os.geteuid() != 0 or not shutil.which("slurmctld"):
            self.skipTest("needs root and Slurm")
        self.write("slurm.conf", "\n".join([
            "ClusterName=test", "SlurmctldHost=localhost(127.0.0.1)", "AuthType=auth/none", "CredType=cred/none",
            "SlurmUser=root", "ProctrackType=proctrack/linuxproc", "TaskPlugin=task/none", "MailProg=/bin/true",
            "SchedulerParameters=batch_sched_delay=0,sched_interval=1",
            *(f"{key}={self.folder}/{key}" for key in ("StateSaveLocation", "SlurmdSpoolDir", "SlurmctldPidFile",
                                                       "SlurmdPidFile")),
            "NodeName=localhost NodeAddr=127.0.0.1 CPUs=1", "PartitionName=all Nodes=ALL Default=YES State=UP", ""]))
        self.rnicsim("sweep", self.write("s.toml", GRID), "-o", "local.csv")
        cluster = ('hostname localhost; ip link set lo up; ip address add 127.0.0.2/8 dev lo; '
                   'slurmctld -D & slurmd -D & "$0" sweep s.toml -o slurm.csv --runner slurm -j 3')
        self.execute("unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c",
                     cluster, RNICSIM, env={**os.environ, "SLURM_CONF": str(self.folder / "slurm.conf")}, timeout=200)
        self.assertEqual((self.folder / "slurm.csv").read_text(), (self.folder / "local.csv").read_text())
