"""The benchmark's machinery. No time is judged here."""
import shutil
import sys

from program import BUILD, ROOT, ProgramTest


class FullBench(ProgramTest):
    def bench(self, *arguments, **options):
        return self.execute(sys.executable, "-B", ROOT / "testbenches/benchmarks/bench.py", "--build", BUILD, "--quick",
                            "--rounds", 1, *arguments, **options)

    def test_rows_are_chosen_and_judged(self):
        lines = self.bench("--only", "activations|idle|start-up|QPs").stdout.splitlines()
        self.assertEqual(len([line for line in lines if line.endswith(("met", "MISSED"))]), 6, lines)

    def figures(self, only):
        table = self.bench("--only", only).stdout.partition("target\n")[2]
        return {line[:56].strip(): float(line[56:].split()[0]) for line in table.splitlines()}

    def test_whole_runs_are_measured(self):
        figures = self.figures("whole_run|peak_memory")
        self.assertEqual(list(figures), ["10 to 102 hosts, with set-up: cost of a packet",
                                         "a permutation on 128 hosts: peak memory, GiB"])
        self.assertGreater(figures["a permutation on 128 hosts: peak memory, GiB"], 0)

    def test_programs_under_exec_are_measured(self):
        if not (BUILD / "bin/threaded_writes").exists() or not shutil.which("ib_write_bw"):
            self.skipTest("needs exec and perftest")
        self.assertEqual([text.split(":")[0] for text in self.figures("exec_")],
                         ["exec, ib_write_bw -s 64 on mlx5", "exec, ib_send_lat", "exec, 2 to 20 threads"])

    def test_a_matrix_is_checked_and_each_of_its_flows_must_finish(self):
        options = ("--only", "fat_tree", "--matrix", "flows.cm")
        self.assertIn("needs --htsim", self.bench(*options, status=2).stderr)
        options += ("--htsim", shutil.which("true"))
        self.assertIn("flows.cm", self.bench(*options, status=2).stderr)
        self.write("flows.cm", "0->1 start 0 size 9000\n")
        self.assertIn("'Nodes N'", self.bench(*options, status=2).stderr)
        self.write("flows.cm", "Nodes 16\nConnections 1\n0->1 start 0 size 9000\n")
        self.assertIn("true finished 0 of 1 flows", self.bench(*options, status=2).stderr)

    def test_a_count_of_instructions_above_its_budget_fails(self):
        for budget, status, verdict in ((1_000_000, 0, "met"), (100, 1, "SLOWER")):
            file = self.write("budget.toml", f"tolerance = 0.03\nat_64B = {budget}\n")
            output = self.bench("--only", "instructions at_64B", "--budget", file, status=status).stdout
            self.assertEqual(output.split()[-1], verdict)

    def test_a_missing_htsim_is_named(self):
        self.assertIn("no-such-htsim", self.bench("--only", "htsim", "--htsim", "no-such-htsim", status=2).stderr)
