"""Files that users stored with earlier releases still open whole."""
import tomllib

from program import ROOT, ProgramTest

STORED = ROOT / "testbenches" / "stored" / "0.1.0"


def flattened(table, prefix=""):
    for key, value in table.items():
        yield from flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


class StoredFiles(ProgramTest):
    def parameters(self, *options):
        return {row["path"]: str(row["value"]) for row in self.tables("params", *options)["results"]}

    def flows(self, *options):
        tables = self.tables("run", *options, "--per-flow")
        self.assertEqual(tables["results"][0]["completed"], len(tables["flows"]))
        return tables["flows"]

    def test_a_preset_gives_each_of_its_values(self):
        stored = dict(flattened(tomllib.loads((STORED / "preset.toml").read_text())))
        del stored["format"], stored["description"]
        values = self.parameters("--preset", STORED / "preset.toml")
        self.assertEqual({path: values[path] for path in stored}, stored)

    def test_a_scenario_gives_its_preset_its_values_and_its_flows(self):
        values = self.parameters("--scenario", STORED / "scenario.toml")
        expected = {"adapter.mac.rate": "25 Gb/s", "fabric.hosts": "4", "link.delay": "1.5 us", "traffic.mtu": "1 KiB",
                    "traffic.message_size": "32 KiB"}
        self.assertEqual({path: values[path] for path in expected}, expected)
        flows = self.flows(STORED / "scenario.toml")
        self.assertEqual([(row["source"], row["destination"], row["operation"], row["bytes"], row["start_us"])
                          for row in flows],
                         [(1, 0, "write", 65536, 0), (2, 0, "send", 1536, 10.5), (0, 3, "read", 2**20, 2000)])
        self.assertAlmostEqual(flows[2]["goodput_gbps"], 9.1, delta=0.3)  # host 3 has its own rate

    def test_a_flow_file_in_utf16_gives_its_flow(self):
        [flow] = self.flows("--set", f"traffic.flows={STORED / 'flows-utf16.txt'}")
        self.assertEqual((flow["source"], flow["destination"], flow["bytes"], flow["start_us"]), (1, 0, 4096, 1.25))

    def test_a_sweep_gives_each_of_its_points(self):
        rows = self.tables("sweep", STORED / "sweep.toml")["results"]
        self.assertEqual([(row["pcie.lanes"], row["bytes"], row["iterations"]) for row in rows],
                         [(lanes, size, 200) for lanes in (8, 16) for size in (64, 65536)])
        for row, gigabits in zip(rows, (2.35, 23.12) * 2):
            self.assertAlmostEqual(row["bw_avg_gbps"] / gigabits, 1, delta=0.03)

    def test_measurements_give_each_row_and_still_suit_their_preset(self):
        rows = self.tables("calibrate", "--compare", STORED / "measurements.csv", "--preset", STORED / "preset.toml")
        self.assertEqual([(row["test"], row["bytes"], row["metric"], row["measured"]) for row in rows["results"]],
                         [("write_bw", 64, "bw_avg_gbps", 2.5), ("write_bw", 65536, "bw_avg_gbps", 23.1),
                          ("send_lat", 2, "lat_avg_us", 1.6), ("read_lat", 8, "lat_typical_us", 2.9)])
        self.assertLess(max(abs(row["error_percent"]) for row in rows["results"]), 3)
