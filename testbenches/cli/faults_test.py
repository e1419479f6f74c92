"""A fault that never strikes is reported."""
import re

from program import RNICSIM, ProgramTest

DEVICE_FAULTS = {"failed_command": (3, 9999), "late_command": (3, 9999), "lost_interrupt": (3, 9999),
                 "aborted_read": (30, 999999), "spurious_interrupt_at": ("20us", "1s"),
                 "fatal_error_at": ("20us", "1s"), "removal_at": ("20us", "1s")}


class UnusedFaults(ProgramTest):
    def warnings(self, *arguments, **options):
        return re.findall("rnicsim: warning: (.*)", self.rnicsim(*arguments, "--quiet", **options).stderr)

    def test_each_rule_that_hit_nothing_is_named(self):
        hitting = ("drop ack nth=3", "delay write count=1", "down start=1ns end=2ns")
        missing = ("drop qp=999", "corrupt atomic", "drop nth=999999", "drop probability=0")
        self.assertEqual(self.warnings("run", *(f"--fault={rule}" for rule in (*hitting, *missing, "down start=9s"))),
                         [f"the fault '{rule}' hit nothing" for rule in missing] +
                         ["the fault 'down start=9s' hit nothing: the run ended before its start"])

    def test_every_command_and_a_scenarios_own_rules_report_it(self):
        self.write("s.toml", "faults = ['drop cnp']")
        for command in ("run s.toml", "perf read_lat -n 5 --scenario s.toml", "exec --scenario s.toml true"):
            self.assertEqual(self.warnings(*command.split()), ["the fault 'drop cnp' hit nothing"])

    def test_a_device_fault_is_named_only_if_it_never_fired(self):
        for name, (early, late) in DEVICE_FAULTS.items():
            run = "perf", "read_lat", "-n", 20, "--set", "simulation.time_limit=30ms"
            self.assertRegex("".join(self.warnings(*run, "--set", f"host1.adapter.fault.{name}={late}")),
                             f"^the fault host1.adapter.fault.{name}=.* never fired$")
            errors = self.execute("sh", "-c", '"$@" || true', "sh", RNICSIM, *run,
                                  "--set", f"host0.adapter.fault.{name}={early}").stderr
            self.assertNotIn("never fired", errors)

    def test_a_device_fault_of_all_hosts_need_fire_on_only_one(self):
        self.assertEqual(self.warnings("perf", "read_lat", "--set", "adapter.fault.aborted_read=500", status=1), [])

    def test_a_key_cannot_be_given_twice(self):
        self.assertIn("'qp' is given twice", self.rnicsim("run", "--fault", "drop qp=1 qp=2", status=2).stderr)
