"""The benchmark's machinery. No time is judged here."""
import sys

from program import BUILD, ROOT, ProgramTest


class FullBench(ProgramTest):
    def bench(self, *arguments, **options):
        return self.execute(sys.executable, "-B", ROOT / "testbenches/benchmarks/bench.py", "--build", BUILD, "--quick",
                            "--rounds", 1, *arguments, **options)

    def test_rows_are_chosen_and_judged(self):
        lines = self.bench("--only", "activations|idle|start-up|QPs").stdout.splitlines()
        self.assertEqual(len([line for line in lines if line.endswith(("met", "MISSED"))]), 6, lines)

    def test_a_count_of_instructions_above_its_budget_fails(self):
        for budget, status, verdict in ((1_000_000, 0, "met"), (100, 1, "SLOWER")):
            file = self.write("budget.toml", f"tolerance = 0.03\nat_64B = {budget}\n")
            output = self.bench("--only", "instructions at_64B", "--budget", file, status=status).stdout
            self.assertEqual(output.split()[-1], verdict)

    def test_a_missing_htsim_is_named(self):
        self.assertIn("no-such-htsim", self.bench("--only", "htsim", "--htsim", "no-such-htsim", status=2).stderr)
