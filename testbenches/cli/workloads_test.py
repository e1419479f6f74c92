"""Flow files, Poisson traffic, pooled connections, failures and slowdown."""
import json
import os
import subprocess

from program import RNICSIM, ROOT, SCENARIOS, ProgramTest

FABRICS = ROOT.parent / "shared" / "data" / "fabrics"
PRESETS = sorted(path.stem for path in (ROOT / "sc_main" / "scenario" / "presets").glob("*.toml"))
MODES = ("dedicated", "pooled")
WITHOUT_PAYLOAD = "--set=simulation.payload=false"


def traffic(**values):
    return [f"--set=traffic.{name}={value}" for name, value in values.items()]


def end_of(flow):
    return flow["start_us"] + flow["fct_us"]


class WorkloadTest(ProgramTest):
    def run_file(self, text, *options, **expectations):
        return self.tables("run", *traffic(flows=self.write("flows.txt", text)), "--per-flow", *options, **expectations)

    def results_and_memory(self, *options):
        """The summary, and the most resident bytes."""
        with subprocess.Popen([RNICSIM, "run", *options, "--format=json"], cwd=self.folder,
                              stdout=subprocess.PIPE) as process:
            row = json.load(process.stdout)["results"][0]
            return row, os.wait4(process.pid, 0)[2].ru_maxrss * 1024


class Slowdown(WorkloadTest):
    def assert_near_one(self, slowdown):
        self.assertTrue(0.99 < slowdown < 1.03, slowdown)

    def test_a_lone_flow_takes_its_ideal_time(self):
        systems = [("--preset", name) for name in PRESETS]
        systems += [("--interface", name) for name in ("native", "ionic", "ocrdma")]
        systems += [("--set=adapter.mac.rate=400G",), ("--set=traffic.depth=1", "--set=link.delay=3us")]
        sizes = (0, 1, 4096, 40000, 1500000)
        far_apart = "src,dst,size,start_ms\n" + "".join(f"1,0,{size},{2 * i}\n" for i, size in enumerate(sizes))
        for system in systems:
            for operation in ("write", "send", "read"):
                options = (*system, WITHOUT_PAYLOAD, *traffic(operation=operation))
                with self.subTest(options=options):
                    for size in sizes:
                        row = self.tables("run", *options, *traffic(pattern="incast", size=size))["results"][0]
                        self.assert_near_one(row["slowdown_p99"])
                    for flow in self.run_file(far_apart, *options, *traffic(connections="pooled"))["flows"]:
                        self.assert_near_one(flow["slowdown"])

    def test_the_ideal_time_follows_the_path(self):
        flows = self.run_file("src,dst,size,start_ms\n0,1,9000,0\n0,2,9000,1\n0,15,9000,2\n", "--set=link.delay=1us",
                              "--set=fabric.topology=fat-tree", "--set=fabric.radix=4")["flows"]
        self.assertGreater(flows[2]["ideal_us"], flows[1]["ideal_us"] + 4)
        for flow in flows:
            self.assert_near_one(flow["slowdown"])

    def test_four_flows_into_one_link_are_four_times_slower(self):
        row = self.tables("run", *traffic(pattern="incast", size="4MiB"), "--set=fabric.hosts=5")["results"][0]
        self.assertAlmostEqual(row["slowdown_p99"], 4, delta=0.1)

    def test_the_table_by_size_is_in_csv_only_on_request(self):
        example = ("run", SCENARIOS / "flows.toml")
        self.assertEqual([(row["max_bytes"], row["flows"]) for row in self.tables(*example)["slowdown_by_size"]],
                         [(4096, 1), (65536, 1), (262144, 1), (1048576, 1)])
        self.assertEqual(len(self.rnicsim(*example, "--format=csv").stdout.splitlines()), 2)
        self.assertIn("\n\nmin_bytes,", self.rnicsim(*example, "--format=csv", "--by-size").stdout)


class Dependencies(WorkloadTest):
    def test_a_flow_starts_as_soon_as_those_before_it_have_ended(self):
        text = "id,src,dst,size,start_us,after\na,0,1,9000,,\nb,1,2,90000,,\nc,3,0,1,,a b\nd,0,1,1,100,c\n"
        for mode in MODES:
            a, b, c, d = self.run_file(text, *traffic(connections=mode))["flows"]
            self.assertTrue(0 <= c["start_us"] - max(end_of(a), end_of(b)) < 0.15, (b, c))
            self.assertEqual(d["start_us"], 100)
            self.assertAlmostEqual(c["slowdown"], 1, delta=0.02)

    def test_a_trigger_on_one_host_costs_no_time_even_on_long_links(self):
        text = "".join(f"0->{host} {f'trigger {host - 1}' if host > 1 else 'start 0'} size 1 send_done_trigger {host}\n"
                       f"trigger id {host} oneshot\n" for host in range(1, 6))
        flows = self.run_file(text, "--set=link.delay=1us")["flows"]
        for earlier, later in zip(flows, flows[1:]):
            self.assertAlmostEqual(later["start_us"], end_of(earlier), delta=0.001)
            self.assertAlmostEqual(later["slowdown"], 1, delta=0.02)

    def test_computations_take_turns_on_a_cpu_and_hold_up_its_sends(self):
        tables = self.run_file("""num_ranks 2
            rank 0 {
                a: calc 10000
                b: calc 20000
                c: calc 5000 cpu 1
                first: send 1b to 1 cpu 1
                second: send 1b to 1
                first requires c
                second requires a
            }
            rank 1 {
                recv 1b from 0
                last: recv 1b from -1
                tail: calc 100000
                tail requires last
            }""")
        first, second = tables["flows"]
        self.assertAlmostEqual(first["start_us"], 5, delta=0.2)
        self.assertAlmostEqual(second["start_us"], 30, delta=0.2)
        self.assertAlmostEqual(tables["results"][0]["makespan_us"], end_of(second) + 100, delta=1)

    def test_a_wildcard_that_takes_anothers_message_is_named(self):
        self.write("race.goal", """num_ranks 3
            rank 0 {
                any: recv 1b from -1
                exact: recv 1b from 1
                exact requires any
            }
            rank 1 { send 1b to 0 }
            rank 2 { send 900000b to 0 }""")
        self.assertIn("race.goal:4: the schedule cannot finish: no message has come for recv 'exact' of rank 0",
                      self.rnicsim("run", *traffic(flows="race.goal"), status=1).stderr)

    def test_halving_and_doubling_beats_a_ring_for_small_vectors_and_a_tree_for_large_ones(self):
        def duration(algorithm, size):
            return self.tables("run", *traffic(pattern=f"{algorithm}-all-reduce", size=size), WITHOUT_PAYLOAD,
                               "--set=fabric.hosts=16")["results"][0]["duration_us"]
        self.assertLess(duration("halving-doubling", 1024), duration("ring", 1024) / 2)
        self.assertLess(duration("halving-doubling", "1MiB"), duration("tree", "1MiB") / 2)


class Failures(WorkloadTest):
    def test_a_failed_flow_ends_only_those_that_wait_for_it(self):
        text = "id,src,dst,size,start_ms,after\na,1,0,200000,,\nb,2,3,1,,a\nc,3,2,1,,b\nd,2,0,200000,50,\n"
        for mode in MODES:
            for operation in ("write", "send", "read"):
                with self.subTest(mode=mode, operation=operation):
                    options = ("--fault=drop from=host1", *traffic(connections=mode, operation=operation))
                    tables = self.run_file(text, *options, status=1)
                    self.assertEqual([flow["status"] for flow in tables["flows"]],
                                     ["failed", "never started", "never started", "completed"])
                    row = tables["results"][0]
                    self.assertEqual((row["completed"], row["failed"], row["never_started"]), (1, 1, 2))
        self.assertEqual(self.rnicsim("run", *traffic(flows="flows.txt"), *options, status=1).stderr.splitlines(),
                         ["rnicsim: flows.txt:2: host0: the flow 'a' from host1 to host0 failed with RETRY_EXC_ERR",
                          "rnicsim: flows.txt:3: the flow 'b' from host2 to host3 and 1 more never started"])

    def test_a_qp_that_has_failed_serves_later_flows(self):
        for interface in ("pvrdma", "native", "mlx5", "ionic", "ocrdma"):
            with self.subTest(interface=interface):
                flows = self.tables("run", "--per-flow", "--interface", interface, "--set=fabric.hosts=3",
                                    *traffic(pattern="poisson", size=100000, count=150, load=0.1, ack_timeout=3,
                                             operation="send"),
                                    "--fault=drop from=host1 start=1.2ms end=2.2ms", status=1)["flows"]
                failed = [flow for flow in flows if flow["status"] != "completed"]
                self.assertEqual({flow["status"] for flow in failed}, {"failed"})
                for flow in failed:
                    self.assertTrue(1 in (flow["source"], flow["destination"]) and flow["start_us"] < 1200, flow)


class Pool(WorkloadTest):
    def test_a_used_qp_keeps_nothing_of_its_congestion(self):
        incast = "".join(f"{host},0,4000000,0\n" for host in range(1, 5))
        flows = self.run_file("src,dst,size,start_ms\n" + incast + "1,0,4000000,3\n", *traffic(connections="pooled"),
                              "--set=adapter.roce.congestion_control=dcqcn",
                              "--set=adapter.roce.dcqcn.increase_period=5ms",
                              "--set=adapter.roce.dcqcn.minimum_rate=15G")["flows"]
        self.assertTrue(4.5 < flows[0]["slowdown"] and end_of(flows[0]) < 3000, flows[0])
        self.assertAlmostEqual(flows[4]["slowdown"], 1, delta=0.01)

    def test_flows_on_one_qp_take_different_paths(self):
        text = "src,dst,size,start_us\n" + "".join(f"0,1,1,{50 * i}\n" for i in range(40))
        rows = self.run_file(text, *traffic(connections="pooled"), "--stats", "--set=fabric.topology=leaf-spine",
                             "--set=fabric.hosts_per_leaf=1")["statistics"]
        spines = {row["module"].split(".")[1] for row in rows if row["module"].startswith("fabric.spine")}
        self.assertEqual(len(spines), 4)

    def test_making_qps_holds_up_no_flow(self):
        alone = "src,dst,size,start_us\n0,1,4096,100\n"
        crowd = "".join(f"{host},0,1,{102 + 2 * host / 100}\n" for host in range(2, 40))
        times = [self.run_file(text, *traffic(connections="pooled"), "--set=fabric.hosts=40")["flows"][0]["fct_us"]
                 for text in (alone, alone + crowd)]
        self.assertAlmostEqual(times[1] / times[0], 1, delta=0.05)

    def test_flows_wait_for_qps_that_the_adapter_lacks(self):
        row = self.tables("run", *traffic(pattern="all-to-all", size=5000), "--set=fabric.hosts=12",
                          "--set=adapter.limits.qps=5")["results"][0]
        self.assertEqual((row["completed"], row["retransmissions"]), (132, 0))

    def test_every_byte_arrives_in_spite_of_late_packets(self):
        faults = [f"--set=link.{kind}=1%" for kind in ("loss", "duplication", "reordering")]
        for timing in ("at", "lt"):
            for operation in ("write", "send", "read"):
                row = self.tables("run", *faults, "--set=link.reorder_delay=40us", "--timing", timing,
                                  *traffic(pattern="poisson", size=20000, count=400, operation=operation),
                                  *traffic(ack_timeout=5), "--set=fabric.hosts=4")["results"][0]
                self.assertEqual(row["completed"], 400)

    def test_memory_follows_the_flows_in_progress(self):
        few, many = (self.results_and_memory(*traffic(pattern="poisson", size=1000, count=count, load=0.1),
                                             "--set=fabric.hosts=4")[1] for count in (2000, 22000))
        self.assertLess((many - few) / 20000, 1500)


class Settings(WorkloadTest):
    def test_what_only_poisson_takes_is_refused_elsewhere(self):
        self.assertIn("traffic.load has no effect unless",
                      self.rnicsim("run", *traffic(pattern="incast", load=0.3), status=2).stderr)
        self.assertIn("traffic.target has no effect unless",
                      self.rnicsim("run", *traffic(pattern="permutation", target=1), status=2).stderr)
        self.rnicsim("run", self.write("old.toml", '[traffic]\npattern = "permutation"\ntarget = 1\n'))
        self.write("typo.toml", '[traffic]\npattern = "incast"\ncount = 5\n')
        self.assertIn("traffic.count has no effect", self.rnicsim("run", "typo.toml", status=2).stderr)
        self.assertIn("beside traffic.sizes",
                      self.rnicsim("run", SCENARIOS / "web-search.toml", *traffic(size=1), status=2).stderr)
        self.rnicsim("run", SCENARIOS / "web-search.toml", *traffic(pattern="permutation", size=1))

    def test_a_sweep_gives_each_pattern_its_own_settings(self):
        self.write("sizes.txt", "500 1\n")
        self.write("sweep.toml", '[traffic]\npattern = ["permutation", "poisson"]\nload = 0.3\nsizes = "sizes.txt"\n'
                                 'size = 7000\ncount = 10\n')
        self.assertEqual([row["bytes"] for row in self.tables("sweep", "sweep.toml")["results"]], [14000, 5000])

    def test_a_file_sets_the_number_of_hosts_unless_the_scenario_does(self):
        self.write("one.cm", "Nodes 9\nConnections 1\n0->5 start 0 size 1\n")
        self.write("sweep.toml", 'traffic.flows = "one.cm"\nsimulation.seed = [1, 2]\n')
        self.assertEqual([row["fabric.hosts"] for row in self.tables("sweep", "sweep.toml")["results"]], [9, 9])
        self.assertIn("one.cm:3: there is no host 5",
                      self.rnicsim("run", *traffic(flows="one.cm"), "--set=fabric.hosts=4", status=2).stderr)


class SharedFilesTest(WorkloadTest):
    def setUp(self):
        super().setUp()
        if not FABRICS.is_dir():
            self.skipTest(f"the other simulators' files are not in {FABRICS}")

    def assert_completes(self, flows, *options):
        with self.subTest(options=options):
            row = self.tables("run", WITHOUT_PAYLOAD, *options)["results"][0]
            self.assertEqual((row["flows"], row["completed"]), (flows, flows))


class PublishedFiles(SharedFilesTest):
    def test_the_flow_files_run(self):
        for name, flows in (("incast-128.cm", 127), ("permutation-16.cm", 16), ("all-to-all-serial-16.cm", 240),
                            ("binary-tree-32.goal", 31), ("hpcc-flows.txt", 2)):
            self.assert_completes(flows, *traffic(flows=FABRICS / name))
        self.assert_completes(2, *traffic(flows=FABRICS / "hpcc-flows.txt"),
                              f"--set=fabric.file={FABRICS / 'hpcc-star-topology.txt'}")

    def test_the_size_files_run(self):
        for name in ("hadoop", "storage", "web-search"):
            self.assert_completes(50, *traffic(pattern="poisson", count=50, sizes=FABRICS / f"{name}-sizes.txt"))


class FullPublishedFiles(SharedFilesTest):
    def test_the_large_files_run(self):
        self.assert_completes(1024, *traffic(flows=FABRICS / "permutation-1024.cm"))
        for name in ("hpcc-fat-tree", "conweave-leaf-spine"):
            topology = f"--set=fabric.file={FABRICS / f'{name}-topology.txt'}"
            self.assert_completes(2, topology, *traffic(flows=FABRICS / "hpcc-flows.txt"))
            self.assert_completes(1000, topology, *traffic(pattern="poisson", sizes=FABRICS / "hadoop-sizes.txt"))


class FullScale(WorkloadTest):
    def test_a_million_poisson_flows_on_128_hosts_need_less_than_2_gib(self):
        row, memory = self.results_and_memory(*traffic(pattern="poisson", size=2000, count=10**6, load=0.3),
                                              "--set=fabric.hosts=128")
        print(f"{memory / 2**20:.0f} MiB")
        self.assertEqual(row["completed"], 10**6)
        self.assertLess(memory, 2 * 2**30)

    def test_225000_flows_of_a_file_run(self):
        self.write("many.csv", "src,dst,size,start_us\n" + "".join(
            f"{i % 16},{(i + 1 + i // 16 % 15) % 16},65536,{i}\n" for i in range(225000)))
        row, memory = self.results_and_memory(*traffic(flows="many.csv"), WITHOUT_PAYLOAD)
        print(f"{memory / 2**20:.0f} MiB")
        self.assertEqual(row["completed"], 225000)
        self.assertLess(memory, 2**29)
