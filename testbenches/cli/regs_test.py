"""The exported registers agree with the table that decodes them, and other people's programs accept them."""
import re
from xml.etree import ElementTree

from program import ROOT, ProgramTest

SCHEMA = ROOT.parent / "shared" / "data" / "ipxact" / "ieee-1685-2014" / "index.xsd"
TABLE = [(name, int(offset, 16), access.replace("_", "-"), meaning) for name, offset, access, meaning in re.findall(
    r'Register\{"(\w+)",\s+(0x\w+),\s+Access::(\w+),\s+"(.*)"\}', (ROOT / "firmware/abi/registers.hpp").read_text())]


class Registers(ProgramTest):
    def export(self, form):
        self.assertGreaterEqual(len(TABLE), 10)
        return self.rnicsim("regs", "--format", form).stdout

    def test_the_header_is_strict_c_and_cxx_with_every_offset(self):
        self.write("regs.h", self.export("c"))
        self.write("use.c", '#include "regs.h"\n' * 2 + "typedef char bar[RNICSIM_REG_BAR == 1 ? 1 : -1];\n" + "".join(
            f"typedef char {name}[RNICSIM_REG_{name} == {offset} ? 1 : -1];\n" for name, offset, _, _ in TABLE))
        for language in (("-xc", "-std=c89"), ("-xc++", "-std=c++20")):
            self.execute("cc", *language, "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", "use.c")

    def test_ipxact_and_markdown_have_every_row(self):
        registers = ElementTree.fromstring(self.export("ipxact").encode()).iterfind(".//{*}register")
        self.assertEqual([[row.findtext("{*}" + field) for field in ("name", "addressOffset", "access", "description")]
                          for row in registers], [[name, f"'h{offset:x}", *rest] for name, offset, *rest in TABLE])
        self.assertEqual(self.export("markdown").splitlines()[2:],
                         [f"| {offset:#04x} | `{name}` | {access} | {text} |" for name, offset, access, text in TABLE])


class RegistersAgainstTheSchema(ProgramTest):
    def test_ipxact_is_valid_ieee_1685_2014(self):
        if not SCHEMA.exists():
            self.skipTest("Accellera's schema is not part of the project")
        text = self.rnicsim("regs", "--format", "ipxact").stdout
        for document, status in ((text, 0), (text.replace("<size>32</size>", ""), 3)):
            self.execute("xmllint", "--nonet", "--noout", "--schema", SCHEMA, self.write("x.xml", document),
                         status=status)
