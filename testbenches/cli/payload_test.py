"""Runs that move no payload."""
from program import SCENARIOS, ProgramTest

WITHOUT = ("--set", "simulation.payload=false")


class NoPayload(ProgramTest):
    def compare(self, *arguments):
        """Returns the notes of the run without payload."""
        with self.subTest(arguments=arguments):
            moved, spared = (self.rnicsim(*arguments, "--stats", "--format", "csv", *more) for more in ((), WITHOUT))
            self.assertEqual(spared.stdout.splitlines(), moved.stdout.splitlines())
            return spared.stderr

    def test_every_test_gives_the_same_times_and_statistics(self):
        for timing in ("at", "lt"):
            for test in ("send_lat", "read_lat", "write_bw", "send_bw", "read_bw"):
                for interface, size in (("pvrdma", 9000), ("mlx5", 32)):
                    arguments = ("perf", test, "-s", size, "-n", 200, "--interface", interface, "--timing", timing)
                    self.assertNotIn("in spite of", self.compare(*arguments))
            self.compare("perf", "atomic_bw", "-n", 200, "--timing", timing)
            self.compare("perf", "send_bw", "-c", "UD", "-n", 200, "--timing", timing)

    def test_congestion_and_loss_give_the_same_times_and_statistics(self):
        self.assertNotIn("in spite of", self.compare(
            "run", SCENARIOS / "incast.toml", "--per-flow", "--set", "traffic.size=256KiB", "--set", "link.loss=0.1%"))

    def test_a_run_that_needs_the_bytes_moves_them_and_says_so(self):
        bandwidth = ("perf", "write_bw", "-n", 50)
        for arguments in (("run",), ("perf", "write_lat", "-n", 50), (*bandwidth, "--pcap", "frames.pcap"),
                          (*bandwidth, "--set", "host1.link.corruption=5%"), (*bandwidth, "--fault", "corrupt nth=3")):
            self.assertIn("in spite of simulation.payload", self.compare(*arguments))
