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


class NativeHeader(ProgramTest):
    # Drivers and stored recordings hold these codes.
    CODES = {
        "QUERY_PORT": 0, "QUERY_PKEY": 1, "BIND_GID": 2, "UNBIND_GID": 3, "CREATE_CONTEXT": 4, "DESTROY_CONTEXT": 5,
        "CREATE_PD": 6, "DESTROY_PD": 7, "CREATE_MR": 8, "REREGISTER_MR": 9, "DESTROY_MR": 10, "CREATE_WINDOW": 11,
        "DESTROY_WINDOW": 12, "CREATE_CQ": 13, "RESIZE_CQ": 14, "DESTROY_CQ": 15, "CREATE_SRQ": 16, "MODIFY_SRQ": 17,
        "QUERY_SRQ": 18, "DESTROY_SRQ": 19, "CREATE_QP": 20, "MODIFY_QP": 21, "QUERY_QP": 22, "DESTROY_QP": 23,
        "ATTACH_MULTICAST": 24, "DETACH_MULTICAST": 25, "CREATE_ADDRESS": 26, "DESTROY_ADDRESS": 27, "CREATE_FLOW": 28,
        "DESTROY_FLOW": 29,
    }
    PREFIXES = {
        "DeviceControl": "CTL", "InterruptCause": "VECTOR", "DoorbellKind": "DOORBELL_FOR", "MrKind": "MR_KIND",
        "GidType": "GID_TYPE", "QpType": "QP_TYPE", "QpState": "QP_STATE", "MigrationState": "MIGRATION",
        "WindowType": "WINDOW", "Opcode": "OPCODE", "Status": "STATUS", "NetworkType": "NETWORK", "EventType": "EVENT",
        "Error": "ERROR", "StaticRate": "RATE", "rights": "ACCESS", "qp_mask": "QP_MASK", "send_flags": "SEND_FLAG",
        "completion_flags": "COMPLETION_FLAG", "features": "FEATURE", "hash_fields": "HASH",
    }

    def header(self):
        return self.rnicsim("regs", "--format", "c", "--interface", "native").stdout

    def macros(self, prefix):
        return {name: int(value, 0) for name, value in re.findall(
            rf"^#define RNICSIM_{prefix}_(\w+) +(\w+)u\b", self.header(), re.M)}

    def compile(self, *options, status=0):
        self.execute("cc", *options, "-Wall", "-Wextra", "-Wpadded", "-pedantic", "-Werror", "-fsyntax-only", "use.c",
                     status=status)

    def test_it_is_strict_c_and_cxx_alone_and_beside_the_registers(self):
        self.write("native.h", self.header())
        self.write("regs.h", self.rnicsim("regs", "--format", "c").stdout)
        self.write("use.c", '#include "native.h"\n' * 2 + "int error_register = RNICSIM_REG_ERR;\n"
                   '#include "regs.h"\n' + "".join(f"struct rnicsim_{name.lower()} {name};\n" for name in self.CODES))
        self.compile("-xc", "-std=c99")
        self.compile("-xc++", "-std=c++20")

    def test_it_does_not_compile_with_another_layout(self):
        self.write("use.c", self.header().replace("uint16_t tail_bytes;", "uint8_t tail_bytes[6];"))
        self.compile("-xc", "-std=c99", status=1)

    def test_commands_keep_their_codes(self):
        self.assertEqual(self.macros("CMD"), self.CODES)

    def test_it_has_every_enumerator_and_flag(self):
        source = re.sub(r"//.*", "", "".join((ROOT / f"firmware/abi/{name}.hpp").read_text() for name in (
            "native", "commands", "flows", "verbs", "static_rate", "registers")))
        counts = {name: len(body.strip(", \n").split(","))
                  for name, body in re.findall(r"enum class (\w+) : \S+ \{([^}]+)\}", source)}
        counts |= {name: body.count(";") for name, body in re.findall(r"namespace (\w+) \{([^{}]+)\}", source)}
        del counts["Access"], counts["Operands"]  # the device never sees these
        self.assertEqual({name: len(self.macros(prefix)) for name, prefix in self.PREFIXES.items()}, counts)

    def test_an_interface_or_format_without_an_export_is_refused(self):
        for options, message in ((("--interface", "native"), "needs --format c"),
                                 (("--interface", "native", "--format", "ipxact"), "needs --format c"),
                                 (("--interface", "mlx5", "--format", "c"), "only 'native'"),
                                 (("--interface", "", "--format", "c"), "--interface")):
            result = self.rnicsim("regs", *options, status=2)
            self.assertIn(message, result.stderr)
            self.assertEqual(result.stdout, "")


class RegistersAgainstTheSchema(ProgramTest):
    def test_ipxact_is_valid_ieee_1685_2014(self):
        if not SCHEMA.exists():
            self.skipTest("Accellera's schema is not part of the project")
        text = self.rnicsim("regs", "--format", "ipxact").stdout
        for document, status in ((text, 0), (text.replace("<size>32</size>", ""), 3)):
            self.execute("xmllint", "--nonet", "--noout", "--schema", SCHEMA, self.write("x.xml", document),
                         status=status)
