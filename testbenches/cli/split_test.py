"""Runs that mpirun splits across ranks."""
import os
import shutil
import subprocess

from program import BUILD, RNICSIM, SCENARIOS, ProgramTest

# Open MPI on this machine alone, over shared memory. A waiting rank gives way, because ranks outnumber cores.
LOCAL = {"OMPI_MCA_plm": "isolated", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader",
         "OMPI_MCA_oob_tcp_if_include": "lo", "OMPI_MCA_rmaps_base_oversubscribe": "1",
         "OMPI_MCA_hwloc_base_binding_policy": "none", "OMPI_MCA_mpi_yield_when_idle": "1",
         "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
         "LSAN_OPTIONS": "detect_leaks=0"}  # Open MPI leaks, in parts that it has unloaded by the end
EVERYTHING = ("--per-flow", "--stats", "--format", "json", "--quiet")
LEAF_SPINE = ("fabric.topology=leaf-spine", "fabric.hosts_per_leaf=3", "fabric.spines=2", "fabric.uplink_rate=100Gb/s")


def settings(*assignments):
    return [f"--set={assignment}" for assignment in assignments]


class SplitTest(ProgramTest):
    def setUp(self):
        super().setUp()
        if shutil.which("mpirun") is None or not list(BUILD.glob("lib*/**/librnicsim-mpi.so")):
            print("skipped: built without MPI")
            os._exit(77)

    def mpirun(self, *words, **options):
        return self.execute("mpirun", *words, env=os.environ | LOCAL, timeout=550, stdin=subprocess.DEVNULL, **options)

    def split(self, ranks, *arguments, **options):
        return self.mpirun("-n", ranks, RNICSIM, "run", *arguments, **options)

    def assert_identical(self, ranks, *arguments):
        whole = self.rnicsim("run", *arguments, *EVERYTHING).stdout
        self.assertEqual(self.split(ranks, *arguments, *EVERYTHING).stdout.splitlines(), whole.splitlines())
        return whole


class Split(SplitTest):
    def test_an_incast_with_pauses_and_marks_gives_the_same_results(self):
        text = self.assert_identical(2, *settings(
            "traffic.pattern=incast", "fabric.hosts=5", "link.delay=500ns", "switch.pause_above=32KiB",
            "switch.ecn_min=16KiB", "traffic.size=256KiB", "adapter.roce.congestion_control=dcqcn"))
        for statistic in ("rx_pause_frames", "np_cnp_sent"):
            self.assertIn(statistic, text)

    def test_faults_between_three_ranks_of_leaves_give_the_same_results(self):
        text = self.assert_identical(3, *settings(
            "traffic.pattern=all-to-all", "fabric.hosts=8", *LEAF_SPINE, "traffic.size=40000", "link.delay=1us",
            "traffic.ack_timeout=5", *(f"link.{kind}=0.5%" for kind in ("loss", "duplication", "reordering"))))
        self.assertIn('"reordered"', text)

    def test_switches_that_pause_each_other_over_short_links_give_the_same_results(self):
        text = self.assert_identical(2, *settings(
            "traffic.pattern=permutation", "fabric.hosts=12", *LEAF_SPINE, "fabric.spines=1", "traffic.size=1MiB",
            "switch.pause_above=80KiB"))
        self.assertIn("rx_pause_frames", text)

    def test_a_time_limit_ends_every_rank(self):
        result = self.split(2, *settings("traffic.pattern=incast", "fabric.hosts=4", "traffic.size=64MiB",
                                         "simulation.time_limit=1.2ms"), status=1)
        self.assertIn("not finished within simulation.time_limit", result.stderr)

    def test_what_cannot_be_split_runs_on_one_rank(self):
        result = self.split(2, "--timing", "lt")
        self.assertEqual(result.stdout, self.rnicsim("run", "--timing", "lt").stdout)
        self.assertEqual(result.stderr.count("cannot be split"), 1)

    def test_only_a_fault_that_struck_on_no_rank_is_reported(self):
        result = self.split(2, *(f"--fault=delay from=host{host} nth=1" for host in (0, 1)), "--fault=drop cnp",
                            *settings("traffic.pattern=incast", "link.delay=1us",
                                      "host1.adapter.fault.spurious_interrupt_at=1us", "adapter.fault.removal_at=9s"))
        self.assertEqual([line for line in result.stderr.splitlines() if "rnicsim: warning" in line],
                         ["rnicsim: warning: the fault 'drop cnp' hit nothing",
                          "rnicsim: warning: the fault adapter.fault.removal_at=9 s never fired"])

    def test_a_log_can_name_any_host(self):
        self.assertIn("host1.adapter.mac", self.split(2, "--log", "host1", *settings(
            "traffic.pattern=incast", "traffic.size=1")).stderr)

    def test_bad_input_is_reported_once(self):
        self.assertEqual(self.split(2, "missing.toml", status=2).stderr.count("missing.toml"), 1)

    def test_ranks_with_different_scenarios_are_refused(self):
        run = (RNICSIM, "run", "--set", "traffic.pattern=incast")
        result = self.mpirun("-n", 1, *run, ":", "-n", 1, *run, "--seed", 2, status=2)
        self.assertIn("rank 1: its scenario differs", result.stderr)

    def test_a_failure_on_another_rank_is_named_and_ends_no_other_flow(self):
        for connections in ("dedicated", "pooled"):
            arguments = ("--fault", "drop write from=host3", *EVERYTHING, *settings(
                "traffic.pattern=tree-all-reduce", "fabric.hosts=6", "traffic.size=1", "traffic.ack_timeout=3",
                "link.delay=1us", f"traffic.connections={connections}"))
            result = self.split(2, *arguments, status=1)
            self.assertIn("host3: the flow from host3 to host1 failed with RETRY_EXC_ERR", result.stderr)
            self.assertEqual(result.stdout, self.rnicsim("run", *arguments, status=1).stdout)

    def test_pooled_connections_give_the_same_results(self):
        self.write("sizes.txt", "0 0\n2000 60\n100000 100\n")
        for ranks, operation, delay in ((2, "write", "10ns"), (3, "send", "1us"), (2, "read", "3us")):
            self.assert_identical(ranks, *settings(
                "traffic.pattern=poisson", "traffic.sizes=sizes.txt", "traffic.count=300", "fabric.hosts=8",
                *LEAF_SPINE, f"traffic.operation={operation}", f"link.delay={delay}", "link.loss=0.2%",
                "traffic.ack_timeout=5"))

    def test_triggers_and_schedules_give_the_same_results(self):
        self.write("barrier.cm", "".join(
            f"{host}->{(host + 1) % 6} start 0 size {5000 * host + 1} send_done_trigger 1 recv_done_trigger 2\n"
            f"{host}->{(host + 3) % 6} trigger 1 size 9000\n{host}->{(host + 2) % 6} trigger 2 size 100\n"
            for host in range(6)) + "trigger id 1 barrier count 6\ntrigger id 2 multishot\n")
        self.write("any.goal", "num_ranks 6\n" + "".join(
            f"rank {rank} {{\na: calc {700 * rank}\nb: send 3000b to {(rank + 1) % 6}\nc: recv 1b from -1\n"
            f"d: send 8b to {(rank + 3) % 6}\nrecv 1b from -1\nb requires a\nd requires c\n}}\n" for rank in range(6)))
        for name, delay in (("barrier.cm", "10ns"), ("barrier.cm", "1us"), ("any.goal", "500ns")):
            self.assert_identical(3, *settings(f"traffic.flows={name}", f"link.delay={delay}"))


class FullSplit(SplitTest):
    def test_every_example_gives_the_same_results(self):
        for scenario in sorted(SCENARIOS.glob("*.toml")):
            for ranks, payload in ((2, "true"), (3, "false")):
                with self.subTest(scenario=scenario.name, ranks=ranks):
                    self.assert_identical(ranks, scenario, *settings(f"simulation.payload={payload}"))

    def test_every_operation_gives_the_same_results_with_a_slow_receiver(self):
        for operation in ("write", "send", "read"):
            with self.subTest(operation=operation):
                self.assert_identical(2, *settings(
                    "traffic.pattern=incast", f"traffic.operation={operation}", "traffic.size=2MiB", "fabric.hosts=4",
                    "traffic.target=3", "host3.pcie.lanes=2", "adapter.mac.receive_buffer=128KiB",
                    "link.corruption=0.1%"))
