"""Recordings that the released program made, of verbs-check and of an SRQ's limit and a QP's failure."""
import lzma

from program import ROOT, ProgramTest

# The CPU's accesses, the reads and writes of memory, and the frames that the released program replays.
COUNTS = {"pvrdma": (1231, 1043, 586, 100), "mlx5": (621, 844, 324, 100), "ocrdma": (826, 788, 350, 100),
          "ionic": (712, 318, 300, 60), "mlx5-srq-limit": (389, 174, 82, 2)}


class StoredRecordings(ProgramTest):
    def test_each_replays_to_its_end_without_a_difference(self):
        for name, counts in COUNTS.items():
            with self.subTest(name):
                packed = (ROOT / f"testbenches/stored/0.1.0/{name}.rec.xz").read_bytes()
                (self.folder / "stored.rec").write_bytes(lzma.decompress(packed))
                # The last program also asks for an SRQ to be resized.
                result = self.tables("run", "--replay", "stored.rec", "--silence", "feature-not-offered")["results"][0]
                self.assertEqual(tuple(result[column] for column in ("cpu_accesses", "memory_reads", "memory_writes",
                                                                     "frames")), counts)

    def test_a_guest_of_format_2_gets_the_function_level_reset_that_it_had(self):
        content = lzma.decompress((ROOT / "testbenches/stored/format-2/guest-boot.rec.xz").read_bytes())
        (self.folder / "stored.rec").write_bytes(content)
        self.assertEqual(self.tables("run", "--replay", "stored.rec")["results"][0]["cpu_accesses"], 216)
        # In format 3, the reset before the boot keeps the Max_Payload_Size that came with it.
        (self.folder / "stored.rec").write_bytes(content[:12] + b"\3" + content[13:])
        self.assertIn("diverges", self.rnicsim("run", "--replay", "stored.rec", status=1).stderr)
