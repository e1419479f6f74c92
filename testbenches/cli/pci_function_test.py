"""The adapter as a PCI function: its BARs, as pciutils reads them and as the reference driver uses them."""
import re

from program import ProgramTest

BAR64 = "--set", "adapter.bar64=true"


class WideBars(ProgramTest):
    def regions(self, *options):
        text = self.execute("lspci", "-F", self.write("dump", self.rnicsim("lspci", *options).stdout), "-vv").stdout
        self.assertIn("Vector table: BAR=0", text)
        found = re.findall(r"Region (\d): Memory at ([0-9a-f]+) \((\d+)-bit", text)
        return {int(number): (int(bits), int(address, 16) >= 2**32) for number, address, bits in found}

    def test_each_takes_two_numbers_and_lies_above_4_gib(self):
        self.assertEqual(self.regions("--interface", "native"), dict.fromkeys((0, 1, 2), (32, False)))
        self.assertEqual(self.regions("--interface", "native", *BAR64), dict.fromkeys((0, 2, 4), (64, True)))

    def test_pvrdma_keeps_the_numbers_that_its_driver_asks_for(self):
        self.assertEqual(self.regions(*BAR64), {0: (32, False), 1: (32, False), 2: (64, True)})

    def test_every_interface_carries_traffic(self):
        for interface in "pvrdma", "native", "mlx5", "ionic", "ocrdma":
            result = self.tables("run", "--interface", interface, *BAR64, "--set", "traffic.pattern=incast",
                                 "--set", "traffic.size=64")["results"][0]
            self.assertEqual(result["completed"], 1)

    def test_the_exported_header_has_their_numbers(self):
        for options, numbers in ((), ["1", "2"]), (("--bar64",), ["2", "4"]):
            header = self.rnicsim("regs", "--format", "c", "--interface", "native", *options).stdout
            self.assertEqual(re.findall(r"#define RNICSIM_(?:REG|DOORBELL)_BAR +(\d)", header), numbers)
