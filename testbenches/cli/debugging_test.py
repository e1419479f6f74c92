"""What the program offers to those who debug a driver."""
import re

from program import ROOT, ProgramTest

# The 30th DMA read of a write test is on the data path.
BROKEN = "perf", "write_lat", "--set", "host0.adapter.fault.aborted_read=30"


class Debugging(ProgramTest):
    def test_a_report_shows_the_last_accesses(self):
        self.assertRegex(self.rnicsim(*BROKEN, status=1).stderr, r"error\[dma-[\s\S]*after .* write doorbell page 0")

    def test_a_rule_can_be_silenced_or_made_fatal(self):
        self.assertNotIn("error[", self.rnicsim(*BROKEN, "--silence", "lkey-pd,dma-*", status=1).stderr)
        self.assertIn("is fatal", self.rnicsim(*BROKEN, "--fatal", "all", status=1).stderr)

    def test_a_rule_option_that_could_have_no_effect_is_refused(self):
        for options, complaint in ((["--fatal", "lkey-rang"], "did you mean 'lkey-range'"),
                                   (["--silence", "lkey-pd,dma"], "--silence: no rule is called 'dma'"),
                                   (["--fatal", "lkey_*"], "no rule is called"), (["--fatal", "ALL"], "mean 'all'"),
                                   (["--fatal", ""], "name is missing"), (["--silence", ",lkey-pd"], "name is missing"),
                                   (["--fatal", "lkey-pd", "--silence", "lkey-*"], "could never stop the run")):
            for command in (["run"], ["exec", "true"], ["vm"]):
                self.assertIn(complaint, self.rnicsim(*command, *options, status=2).stderr)
        self.rnicsim("run", "--fatal", "all", "--silence", "lkey-*")

    def test_a_stall_says_who_waits_for_what(self):
        report = self.rnicsim("perf", "send_lat", "--set", "link.loss=1", "--set", "simulation.time_limit=5ms",
                              status=1).stderr
        self.assertRegex(report, r"host0: QP \d+ in RTS: 1 send request waits for QP \d+ to answer")
        self.assertRegex(report, r"host1: QP \d+ in RTS: 512 receive requests wait")

    def test_the_catalogue_says_which_ways_in_can_break_a_rule(self):
        ways_in = {row["rule"]: row["ways_in"] for row in self.tables("rules")["results"]}
        self.assertEqual((ways_in["lkey-range"], ways_in["mmio-disabled"]), ("driver, exec, vm", "driver, vm"))

    def test_the_catalogue_has_exactly_the_rules_that_the_code_can_report(self):
        reporters = "diagnose Diagnosis fail fault.emplace misuse refuse refuse_mmio Refusal require require_unused " \
                    "violation queue_unusable".split()
        sources = (file for top in ("models", "firmware", "sc_main", "tlm") for file in ROOT.glob(f"{top}/**/*pp"))
        calls = re.findall(rf"\b(?:{'|'.join(reporters)})[({{][^;]*", "".join(file.read_text() for file in sources))
        reportable = set(re.findall(r'"([a-z0-9]+(?:-[a-z0-9]+)+)"', "".join(calls)))
        self.assertEqual(reportable, {row["rule"] for row in self.tables("rules")["results"]})

    def test_watching_ownership_changes_no_result_and_finds_no_fault_with_the_reference_driver(self):
        for interface in ("pvrdma", "native", "mlx5", "ionic", "ocrdma"):
            for test in ("send_bw -n 600 -s 64", "write_lat -n 50 --timing lt"):
                command = "perf", *test.split(), "--interface", interface
                self.assertEqual(self.tables(*command, "--set", "adapter.check_ownership=true"), self.tables(*command))
