"""Files that a released version wrote, beside what this one writes."""
import json

from program import ROOT, ProgramTest

STORED = ROOT / "testbenches" / "stored"


class StoredResults(ProgramTest):
    def test_json_keeps_its_tables_and_fields_and_the_values_that_are_no_timing(self):
        stored = json.loads((STORED / "incast-0.1.0.json").read_text())
        today = self.tables("run", "--set", "traffic.pattern=incast", "--set", "fabric.hosts=3",
                            "--set", "traffic.size=8KiB", "--per-flow")
        self.assertEqual(today["format"], stored.pop("format"))
        for table, rows in stored.items():
            for field, value in rows[0].items():
                if isinstance(value, str) or not field.endswith(("_us", "_ns", "gbps", "jain", "concurrent")):
                    self.assertEqual(today[table][0][field], value, (table, field))
                else:
                    self.assertIsInstance(today[table][0][field], (int, float), (table, field))

    def test_any_text_stays_text_in_json(self):
        text = 'a "b",\n\\ \t\x01 é'
        listed = self.tables("params", "traffic.flows", "--set", f"traffic.flows={text}\udcff")
        self.assertEqual(listed["results"][0]["value"], text + "\ufffd")
