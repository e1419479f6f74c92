"""The Ethernet bridge against a scripted peer, and what the joins to the real world refuse."""
import socket
import struct
import subprocess

from program import RNICSIM, ProgramTest
from scapy.layers.inet6 import ICMPv6ND_NA, ICMPv6ND_NS, ICMPv6NDOptDstLLAddr, IPv6
from scapy.layers.l2 import ARP, Ether
from scapy.packet import Packet

HOST1_MAC = "02:00:0a:00:00:02"
PEER_MAC = "02:11:22:33:44:55"


class EthernetBridge(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        listener = self.enterContext(socket.socket(socket.AF_UNIX))
        listener.settimeout(120)
        listener.bind(str(self.folder / "wire"))
        listener.listen()
        # cat keeps the run going until its input is closed.
        self.simulator = self.enterContext(subprocess.Popen(
            [RNICSIM, "exec", "--peer", "unix:wire", "--", "cat"], cwd=self.folder, stdin=subprocess.PIPE,
            stderr=subprocess.PIPE, text=True))
        self.wire = self.enterContext(listener.accept()[0])
        self.wire.settimeout(120)
        self.frames = self.enterContext(self.wire.makefile("rb"))
        self.first = self.receive()

    def send(self, frame: bytes) -> None:
        for byte in struct.pack(">I", len(frame)) + frame:
            self.wire.sendall(bytes([byte]))

    def receive(self) -> Packet:
        return Ether(self.frames.read(struct.unpack(">I", self.frames.read(4))[0]))

    def ask_for(self, address: str) -> bytes:
        return bytes(Ether(src=PEER_MAC, dst="ff:ff:ff:ff:ff:ff") / ARP(hwsrc=PEER_MAC, psrc="10.0.0.3", pdst=address))

    def test_asks_for_the_peer_first(self) -> None:
        self.assertEqual((self.first[ARP].op, self.first[ARP].pdst), (1, "10.0.0.3"))

    def test_answers_arp_for_its_hosts_only(self) -> None:
        for ignored in (b"", b"short", self.ask_for("10.0.0.1")[:30], bytes(20000), self.ask_for("10.0.0.9")):
            self.wire.sendall(struct.pack(">I", len(ignored)) + ignored)
        self.send(self.ask_for("10.0.0.2"))
        answer = self.receive()
        self.assertEqual((answer.dst, answer.op, answer.psrc, answer.hwsrc), (PEER_MAC, 2, "10.0.0.2", HOST1_MAC))

    def test_answers_neighbour_discovery(self) -> None:
        target = "fe80::aff:fe00:2"
        self.send(bytes(Ether(src=PEER_MAC, dst="33:33:ff:00:00:02") / IPv6(src="fe80::1", dst="ff02::1:ff00:2") /
                        ICMPv6ND_NS(tgt=target)))
        expected = (Ether(src=HOST1_MAC, dst=PEER_MAC) / IPv6(src=target, dst="fe80::1") /
                    ICMPv6ND_NA(tgt=target, R=0, S=1, O=1) / ICMPv6NDOptDstLLAddr(lladdr=HOST1_MAC))
        self.assertEqual(bytes(self.receive()), bytes(expected))

    def test_hangs_up_on_broken_framing(self) -> None:
        self.wire.sendall(b"\xff" * 4)
        self.assertEqual(self.frames.read(), b"")
        self.assertIn("a frame claims to have 4294967295 bytes", self.simulator.communicate()[1])


class JoinsRefuse(ProgramTest):
    def test_bad_usage_names_its_cause(self) -> None:
        for arguments, cause in {
            "exec --peer wire -- true": "expected tap:NAME or unix:PATH",
            "exec --peer unix:missing -- true": "cannot connect to 'missing'",
            "exec --peer tap:rnicsim-none -- true": "there is no network device",
            "run --backend verbs --ibdev rnicsim-none": "this machine has",
            "run --ibdev rxe0": "need --backend verbs",
            "pingpong localhost": "give --peer or --backend verbs",
            "vm --guests 0": "needs --soft-roce",
            "vm --kernel missing": "'missing' is not a file",
            "vm --modules .": "needs --kernel",
            "vm --accel fast": "tcg",
        }.items():
            with self.subTest(arguments):
                self.assertIn(cause, self.rnicsim(*arguments.split(), status=2).stderr)
