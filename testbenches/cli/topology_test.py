"""Topologies, their files, rerouting and PFC deadlocks."""
import json

from program import RNICSIM, ROOT, ProgramTest
from split_test import SplitTest, settings

RING = ROOT / "examples" / "topologies" / "ring.toml"
OUTSIDE_FILES = ROOT.parent / "shared" / "data" / "fabrics"
ROUND_THE_RING = "src,dst,size\n" + "".join(f"{host},{(host + 2) % 5},16MiB\n" for host in range(5))
CYCLE = "PFC deadlock at priority 0, seen at 2000 us: the queues a -> b -> c -> d -> e -> a each wait for the next"

NS3 = """5 2 4
0 4
0 1 100Gbps 1000ns 0
2 0 100Gbps 0.001ms 0
3 4 25Gbps 2us 0
0 4 400Gbps 5us 0
"""
TOML = """hosts = 3
switches = ["left", "right"]
links = [
    {from = "host0", to = "left", rate = "100G", delay = "1 us"},
    {from = "left", to = "host1", rate = "100G", delay = "1 us"},
    {from = "host2", to = "right", rate = "25G", delay = "2 us"},
    {from = "left", to = "right", rate = "400G", delay = "5 us"},
]
"""


class TopologyTest(ProgramTest):
    def summary(self, *assignments, more=(), **options):
        return self.tables("run", *settings(*assignments), *more, **options)["results"][0]

    def refusal(self, *assignments):
        return self.rnicsim("run", *settings("traffic.pattern=permutation", *assignments), status=2).stderr


class BuiltInTopologies(TopologyTest):
    def test_a_fat_tree_has_the_hosts_of_its_radix_unless_told_otherwise(self):
        tree = ("fabric.topology=fat-tree", "traffic.pattern=permutation", "traffic.size=4KiB")
        self.assertEqual(self.summary(*tree, "fabric.radix=6")["completed"], 54)
        self.assertEqual(self.summary("fabric.hosts=7", *tree, "fabric.radix=6")["completed"], 7)
        self.assertEqual(self.summary(*tree, "fabric.hosts=17")["completed"], 17)

    def test_oversubscription_shares_the_uplinks_out(self):
        flows = self.write("flows.csv", "src,dst,size\n0,4,4MiB\n1,8,4MiB\n")
        for ratio, goodput in ((2, 98), (4, 49)):
            result = self.summary("fabric.topology=fat-tree", "fabric.radix=4", f"fabric.oversubscription={ratio}",
                                  f"traffic.flows={flows}")
            self.assertAlmostEqual(result["goodput_gbps"], goodput, delta=1.5)

    def test_oversubscription_sets_the_uplinks_of_leaves(self):
        flows = self.write("flows.csv", "src,dst,size\n0,2,4MiB\n1,3,4MiB\n")
        result = self.summary("fabric.oversubscription=4", "fabric.topology=leaf-spine", "fabric.hosts_per_leaf=2",
                              "fabric.spines=1", f"traffic.flows={flows}")
        self.assertAlmostEqual(result["goodput_gbps"], 49, delta=1)

    def test_flows_on_a_nearly_idle_fabric_each_pay_for_their_own_cache_misses(self):
        flows = self.tables("run", "--per-flow", "--interface=mlx5", *settings(
            "fabric.topology=fat-tree", "fabric.radix=4", "traffic.pattern=permutation", "traffic.size=64",
            "traffic.operation=read", "traffic.message_size=4k"))["flows"]
        for flow in flows:
            self.assertAlmostEqual(flow["slowdown"], 1, delta=0.03)

    def test_a_fat_trees_inner_links_follow_the_hosts_rate_unless_set(self):
        flow = ("fabric.topology=fat-tree", "fabric.radix=4", "traffic.flows=" + self.write("f.csv", "src,dst\n0,9\n"))
        self.assertGreater(self.summary(*flow, "adapter.mac.rate=200G")["goodput_gbps"], 150)
        self.assertLess(self.summary("fabric.uplink_rate=50G", *flow, "adapter.mac.rate=200G")["goodput_gbps"], 50)

    def test_traffic_along_a_rail_crosses_no_spine(self):
        flows = self.write("flows.csv", "src,dst,size\n0,4,64\n1,6,64\n")
        along, across = self.tables("run", "--per-flow", *settings(
            "fabric.topology=rail-optimised", "fabric.rails=4", "fabric.hosts=8", "link.delay=1us",
            f"traffic.flows={flows}"))["flows"]
        self.assertAlmostEqual(across["fct_us"] - along["fct_us"], 4 * 1.3, delta=0.05)

    def test_settings_that_do_not_fit_are_refused(self):
        for assignments, cause in (
                (("fabric.radix=8",), 'needs fabric.topology = "fat-tree"'),
                (("fabric.spines=2",), "fabric.spines has no effect while fabric.topology is auto"),
                (("fabric.topology=leaf-spine", "fabric.radix=4"), "fabric.radix has no effect"),
                (("fabric.topology=leaf-spine", "fabric.oversubscription=2", "fabric.uplink_rate=1G"),
                 "fabric.oversubscription has no effect"),
                (("switch.alpha=1",), "switch.alpha has no effect"),
                (("fabric.topology=fat-tree", "fabric.radix=5"), "must be even"),
                (("fabric.topology=fat-tree", "fabric.radix=4", "fabric.hosts=17"), "room for 16 hosts, not 17"),
                (("fabric.topology=fat-tree", "fabric.radix=64"), "the limit is 16384"),
                (("fabric.topology=file",), "fabric.file names none"),
                ((f"fabric.file={RING}", "fabric.topology=star"), "fabric.file has no effect"),
                ((f"fabric.file={RING}", "fabric.uplink_rate=10G"), "fabric.uplink_rate has no effect"),
                (("switch.shared_buffer=1MiB", "switch.pause_above=8KiB"), "switch.pause_above has no effect")):
            self.assertIn(cause, self.refusal(*assignments))

    def test_flows_survive_a_dead_link_only_if_the_routes_follow(self):
        run = ("fabric.topology=fat-tree", "fabric.radix=4", "traffic.pattern=permutation")
        dead = ("--fault", "down from=core0 start=1.02ms", "--fault", "down from=edge3 to=agg3 start=1.02ms")
        self.assertLess(self.summary(*run, more=dead, status=1)["completed"], 16)
        result = self.summary(*run, "fabric.reroute_after=100us", more=dead)
        self.assertEqual(result["completed"], 16)
        self.assertGreaterEqual(result["retransmissions"], result["link_losses"] / 2)
        self.assertGreater(result["link_losses"], 0)


class TopologyFiles(TopologyTest):
    def test_both_formats_give_each_link_its_rate_and_delay(self):
        flows = "traffic.flows=" + self.write("flows.csv", "src,dst,size,start\n0,1,64,0\n1,2,64,1ms\n0,2,8MiB,2ms\n")
        results = [self.tables("run", "--per-flow", *settings(flows, f"fabric.file={self.write('topology', text)}"))
                   for text in (NS3, TOML)]
        self.assertEqual(results[0], results[1])
        near, far, long = (flow["fct_us"] for flow in results[0]["flows"])
        self.assertAlmostEqual(far - near, 2 * (5 + 1 + 0.3), delta=0.1)
        self.assertAlmostEqual(8 * 8 * 1024 ** 2 / long / 1000, 24.4, delta=0.2)

    def test_a_links_loss_strikes_there_alone(self):
        lossy = self.write("lossy.txt", NS3.replace("5us 0", "5us 0.02"))
        rows = self.tables("run", "--stats", *settings(f"fabric.file={lossy}", "traffic.pattern=all-to-all"))
        self.assertEqual({row["module"] for row in rows["statistics"] if row["statistic"] == "dropped"},
                         {"fabric.switch0_switch4.a_to_b", "fabric.switch0_switch4.b_to_a"})

    def test_the_ideal_time_is_that_of_the_route_which_suits_the_flow(self):
        unequal = self.write("unequal.txt", "4 2 4\n2 3\n0 2 100Gbps 10ns 0\n1 3 100Gbps 10ns 0\n"
                                            "2 3 100Gbps 50us 0\n2 3 10Gbps 100ns 0\n")
        for size in ("4KiB", "1MiB"):
            flows = self.write("flows.csv", f"src,dst,size\n0,1,{size}\n")
            slowdowns = [self.summary(f"fabric.file={unequal}", f"traffic.flows={flows}", f"simulation.seed={seed}")
                         ["slowdown_p50"] for seed in range(12)]
            self.assertAlmostEqual(min(slowdowns), 1, delta=0.02)
            self.assertGreater(max(slowdowns), 3)

    def test_parallel_links_add_up(self):
        twice = self.write("twice.txt", "6 2 6\n4 5\n" + "".join(
            f"{a} {b} 100Gbps 10ns 0\n" for a, b in ((0, 4), (1, 4), (2, 5), (3, 5), (4, 5), (4, 5))))
        flows = self.write("flows.csv", "src,dst,size\n0,2,4MiB\n1,3,4MiB\n")
        result = self.summary(f"fabric.file={twice}", f"traffic.flows={flows}", "switch.routing=adaptive",
                              "adapter.roce.recovery=selective")
        self.assertGreater(result["goodput_gbps"], 190)

    def test_what_cannot_be_modelled_is_refused_with_its_line(self):
        for text, cause in (
                (NS3.replace("0 4 400", "1 4 400"), "t:6: node 1 has a second link, after that of line 3"),
                (NS3.replace("0 4 400", "4 4 400"), "t:6: the link joins node 4 to itself"),
                (NS3.replace("2 0 100", "2 3 100"), "t:4: node 2 and node 3 are both hosts"),
                (NS3.replace("3 4 25", "7 4 25"), "t:5: '7' is not one of the nodes 0 to 4"),
                (NS3.replace("25Gbps", "25"), "t:5: rate"),
                (NS3.replace("5 2 4", "5 2 5"), "promises 5 links, but there are 4"),
                (NS3.replace("5 2 4", "5 2 3"), "no way leads from node 1 to node 3"),
                (NS3.replace("5 2 4", "6 2 4"), "node 5 is a host without a link"),
                ("4000000000 1 1\n", "t:1: there are 3999999999 hosts, and the limit is 16384"),
                (TOML.replace('to = "right", rate = "400G"', 'to = "rihgt"'), "t:7: 'rihgt' is not among"),
                (TOML.replace('delay = "2 us"', 'dealy = "2 us"'), "t:6: unknown key 'dealy'"),
                (TOML.replace('"right"]', '"<b>"]'), "t:2: '<b>': a switch's name"),
                ("format = 2\n" + TOML, "reads format 1")):
            self.assertIn(cause, self.refusal(f"fabric.file={self.write('t', text)}"))

    def test_a_scenario_finds_the_file_beside_itself_and_a_sweep_compares_it_with_others(self):
        (self.folder / "study").mkdir()
        self.write("study/ours.toml", TOML)
        self.write("study/sweep.toml", 'traffic.pattern = "permutation"\n'
                                       '[fabric]\nfile = "ours.toml"\ntopology = ["file", "direct"]\n')
        self.assertEqual([row["flows"] for row in self.tables("sweep", "study/sweep.toml")["results"]], [3, 2])
        self.write("study/run.toml", 'traffic.pattern = "permutation"\nfabric.file = "ours.toml"\n')
        self.assertEqual(self.tables("run", "study/run.toml")["results"][0]["flows"], 3)

    def test_a_recording_holds_its_topology(self):
        self.write("topology", TOML + "# padding\n" * 1000)
        self.rnicsim("exec", "--set=fabric.file=topology", "--record", "run.rec", "--", "sh", "-c",
                     "rping -s -C 1 -a $RNICSIM_ADDR2 & sleep 1; rping -c -C 1 -a $RNICSIM_ADDR2; wait")
        (self.folder / "topology").unlink()
        modules = {row["module"] for row in self.tables("run", "--replay", "run.rec", "--stats")["statistics"]}
        self.assertIn("fabric.right.port0", modules)


class PublishedTopologies(TopologyTest):
    def test_each_carries_a_permutation(self):
        files = sorted(OUTSIDE_FILES.glob("*-topology.txt"))
        if not files:
            self.skipTest("the published topology files are not there")
        for file in files:
            nodes, switches = map(int, file.read_text().split()[:2])
            result = self.summary(f"fabric.file={file}", "traffic.pattern=permutation", "traffic.size=16KiB")
            self.assertEqual(result["completed"], nodes - switches)


class PfcDeadlock(TopologyTest):
    def setUp(self):
        super().setUp()
        self.ring = (f"fabric.file={RING}", "traffic.flows=" + self.write("flows.csv", ROUND_THE_RING))

    def test_the_cycle_is_named_and_the_run_ends(self):
        for buffer in ("0", "2MiB"):
            result = self.rnicsim("run", *settings(*self.ring, f"switch.shared_buffer={buffer}"), "--report=run.html",
                                  status=1)
            self.assertIn("PFC deadlock", (self.folder / "run.html").read_text())
            self.assertIn(CYCLE, result.stderr)

    def test_long_pauses_without_a_cycle_are_none(self):
        result = self.summary("fabric.topology=fat-tree", "fabric.radix=4", "traffic.pattern=incast",
                              "host0.adapter.mac.rate=1G", "traffic.size=512KiB", "switch.pause_above=16KiB")
        self.assertGreater(result["pause_frames"], 1000)

    def test_the_same_ring_runs_without_flow_control(self):
        self.assertEqual(self.summary(*self.ring, "switch.pfc=false", "switch.queue_limit=8MiB")["completed"], 5)


class SplitTopologies(SplitTest):
    def test_every_topology_and_policy_gives_the_same_results(self):
        traffic = ("traffic.pattern=permutation", "traffic.size=128KiB", "link.delay=500ns")
        tree = ("fabric.topology=fat-tree", "fabric.radix=4")
        self.assert_identical(3, *settings(*traffic, *tree, "switch.routing=adaptive", "switch.shared_buffer=256KiB"))
        self.assert_identical(2, *settings(*traffic, *tree, "switch.routing=spray", "fabric.reroute_after=5us",
                                           "adapter.roce.recovery=selective"),
                              "--fault", "down from=core1 start=1.005ms end=1.02ms")
        self.assert_identical(3, *settings(*traffic, "fabric.topology=rail-optimised", "fabric.rails=2",
                                           "fabric.hosts=8", "fabric.hosts_per_leaf=2", "switch.routing=flowlet"))
        text = self.assert_identical(2, *settings(*traffic, f"fabric.file={RING}"))
        self.assertEqual(json.loads(text)["results"][0]["completed"], 5)

    def test_ranks_that_read_different_topologies_are_refused(self):
        words = []
        for folder, text in (("first", NS3), ("second", NS3.replace("5us", "6us"))):
            (self.folder / folder).mkdir()
            self.write(f"{folder}/topology", text)
            words += [":", "-n", 1, "-wdir", self.folder / folder, RNICSIM, "run",
                      *settings("fabric.file=topology", "traffic.pattern=permutation")]
        self.assertIn("differs from that of rank 0", self.mpirun(*words[1:], status=2).stderr)

    def test_a_deadlock_across_ranks_is_named_once(self):
        flows = self.write("flows.csv", ROUND_THE_RING)
        result = self.split(3, *settings(f"fabric.file={RING}", f"traffic.flows={flows}"), status=1)
        self.assertEqual(result.stderr.count(CYCLE), 1)
