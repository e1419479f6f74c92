"""The example responder against the installed peer: by DPI under Verilator, and under cocotb."""
import os
import re
import shutil

from package_test import install
from program import BUILD, ROOT, ProgramTest

COCOTB = BUILD / "cocotb"
ITS_SHARE = "29 passed, 0 failed, 50 not offered"
# The case that must catch it, what is there, and what takes its place.
BUGS = {
    "an MSN that stays at 0": (1, "messages = msn + 24'(closes);", "messages = {} ? 0 : msn + 24'(closes);"),
    "padding that is stored": (3, "position + lane < payload;", "position + lane < payload + ({} ? 32'(pad) : 0);"),
    "an offset that stands still": (4, "offset <= offset + payload;", "offset <= offset + ({} ? 0 : payload);"),
    "an MSN that counts packets": (5, "24'(closes)", "24'(closes || {})"),
    "a NAK with the PSN that came": (10, "NAK_SEQUENCE, expected_psn", "NAK_SEQUENCE, {} ? psn : expected_psn"),
    "a NAK for every packet": (11, "if (nak_sent)", "if (nak_sent && !({}))"),
    "PSNs compared without the wrap": (16, "= distance[23];", "= {} ? psn < expected_psn : distance[23];"),
    "no check of the ICRC": (17, "crc == CRC_OF_SOUND_FRAME", "crc == CRC_OF_SOUND_FRAME || {}"),
    "an ICRC that covers the ECN bits": (18, "at == IP_AT + 1 ||", "(at == IP_AT + 1 && !({} && value != 0)) ||"),
    "a key of 24 bits": (21, "request_key == key", "({} ? request_key[23:0] == key[23:0] : request_key == key)"),
    "an MSN of 8 bits": (75, "syndrome, messages}};", "syndrome, {} ? messages & 24'hff : messages}};"),
    "a QP number of 16 bits": (1, "8'b0, peer_qp,", "8'b0, {} ? peer_qp & 24'hffff : peer_qp,"),
    "a range that is one byte too long": (22, "size - request_length}}", "size - request_length + 32'({})}}"),
}


def installed_example(test):
    if not shutil.which("verilator"):
        test.skipTest("Verilator is not installed")
    prefix = install(test)
    shutil.copytree(prefix / "share/rnicsim/examples/peer", test.folder / "project")
    return prefix


class InstalledPeerByDpi(ProgramTest):
    def test_the_example_passes_and_each_planted_bug_fails_its_case(self):
        prefix = installed_example(self)
        design = self.folder / "project/write_responder.sv"
        text = design.read_text().replace("  localparam int LANES", '  int bug = 0;\n  initial void\'($value$plusargs('
                                          '"bug=%d", bug));\n  localparam int LANES')
        for number, (_, right, wrong) in enumerate(BUGS.values(), 1):
            self.assertEqual(text.count(right.format()), 1, right)
            text = text.replace(right.format(), wrong.format(f"bug == {number}"))
        design.write_text(text)
        self.execute("cmake", "-S", "project", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
        self.execute("cmake", "--build", "build", "--target", "dpi_bench")
        self.assertIn(ITS_SHARE, self.execute("build/dpi_bench").stdout)
        for number, (name, (case, _, _)) in enumerate(BUGS.items(), 1):
            with self.subTest(name):
                output = self.execute("sh", "-c", f"ulimit -c 0; ! build/dpi_bench +bug={number}").stdout
                self.assertRegex(output,
                                 rf"\n *{case}  FAIL (?s:.*)\ncase {case}: .*\n.*\n(    \(.*\n)? +\d+ +[\d.]+ us ")


class InstalledStreams(ProgramTest):
    def test_every_width_and_framing_carries_data_with_the_flags_of_pkg_config(self):
        environment = {**os.environ, "PKG_CONFIG_PATH": str(installed_example(self) / "lib/pkgconfig")}
        folder, flags = (self.execute("pkg-config", what, "rnicsim-peer", env=environment).stdout.strip()
                         for what in ("--variable=svdir", "--libs"))
        self.execute("verilator", "--binary", "-j", 2, "--top-module", "streams", f"{folder}/rnicsim_pkg.sv",
                     f"{folder}/rnicsim_axis_peer.sv", ROOT / "testbenches/peer/streams.sv", "-LDFLAGS", flags,
                     "-MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0")
        self.assertEqual(self.execute("obj_dir/Vstreams").stdout.count(": right"), 4)


def run_cocotb(test, simulator):
    if not (COCOTB / "bin/cocotb-config").exists():
        test.skipTest("cocotb is not installed: scripts/install-cocotb")
    prefix = installed_example(test)
    environment = {**os.environ, "PYTHONPATH": str(prefix / "lib/python3/dist-packages"),
                   "PATH": f"{COCOTB}/bin:{os.environ['PATH']}"}
    output = test.execute(COCOTB / "bin/python", "project/cocotb_bench.py", simulator, env=environment).stdout
    test.assertIn(ITS_SHARE, output)
    test.assertIn("TESTS=2 PASS=2", output)


class InstalledPeerUnderCocotb(ProgramTest):
    def test_the_example_passes_on_icarus(self):
        run_cocotb(self, "icarus")


class FullPeerByPip(ProgramTest):
    def test_it_installs_from_the_checkout_without_a_network_and_is_typed(self):
        self.execute("/usr/bin/python3", "-m", "venv", "venv")
        self.execute("venv/bin/pip", "install", "--no-index", ROOT)
        self.write("user.py", "import rnicsim\nwith rnicsim.Peer() as peer:\n    print(peer.create_qp().number + 1)\n")
        self.assertEqual(self.execute("venv/bin/python", "user.py").stdout, "18\n")
        self.write("wrong.py", "import rnicsim\nrnicsim.Peer().step('now')\n")
        complaints = self.execute("mypy", "--python-executable", "venv/bin/python", "user.py", "wrong.py",
                                  status=1).stdout
        self.assertEqual(re.findall(r"(\w+\.py):\d+: error", complaints), ["wrong.py"])
