"""Two golden peers on one cable, of which the second plays the design."""
import asyncio
import sys

from program import BUILD, ProgramTest

PYTHON_PACKAGES = BUILD / "lib/python3/dist-packages"
sys.path.insert(0, str(PYTHON_PACKAGES))
IS_INSTRUMENTED = b"__asan_init" in (PYTHON_PACKAGES / "rnicsim/librnicsim_peer.so").read_bytes()
if IS_INSTRUMENTED:
    print("OK (skipped=1): Python cannot load a library that has AddressSanitizer", file=sys.stderr)
    sys.exit(77)

import rnicsim  # noqa: E402

US = 1_000_000


class PeerDesign(rnicsim.Design):
    def __init__(self, peer):
        self.peer, self.qps = peer, {}

    async def connect(self, to):
        qp = self.peer.create_qp()
        qp.connect(to.peer_qp, max_reads_incoming=to.max_reads, **{name: getattr(to, name) for name in (
            "mtu", "send_psn", "receive_psn", "timeout", "retry_count", "rnr_retry", "min_rnr_timer", "max_reads")})
        self.qps[qp.number] = qp
        address = qp.number << 32
        return rnicsim.Endpoint(qp.number, address, self.peer.create_region(address, to.bytes, to.access))

    async def disconnect(self, qp):
        self.qps.pop(qp).destroy()
        self.peer.destroy_region(qp << 32)

    async def write_memory(self, qp, address, data):
        self.peer.write(address, data)

    async def read_memory(self, qp, address, length):
        return self.peer.read(address, length)

    async def post_send(self, qp, request):
        self.qps[qp].post_send(request)

    async def post_receive(self, qp, address, length, id):
        self.qps[qp].post_receive(address, length, id)

    async def poll(self, qp):
        return self.qps[qp].poll()


class PairTest(ProgramTest):
    def plug(self, ips=("10.0.0.2", "10.0.0.1"), pcap=None, **settings):
        self.now = 0
        self.peer = rnicsim.Peer(ip=ips[0], design_ip=ips[1], pcap=pcap, quiet=True, **settings)
        self.other = rnicsim.Peer(ip=ips[1], design_ip=ips[0], quiet=True, **settings)
        self.tamper = lambda frame: frame
        self.frames = []  # the other's

    def tick(self, length=US // 10):
        self.now += length
        self.peer.step(self.now)
        self.other.step(self.now)
        while frame := self.peer.take():
            self.other.give(frame)
        while frame := self.other.take():
            self.frames.append(frame)
            if frame := self.tamper(frame):
                self.peer.give(frame)

    def run_until_idle(self):
        self.tick()
        while events := [time for time in (self.peer.next_event(), self.other.next_event()) if time is not None]:
            self.tick(max(min(events) - self.now, 1))

    def connect(self, type="rc", **attributes):
        """Each has a region at 0x1000, with the key 0x1234."""
        self.qp, self.other_qp = self.peer.create_qp(type, 0xabcdef), self.other.create_qp(type, 2)
        self.qp.connect(2, **attributes)
        self.other_qp.connect(0xabcdef, **attributes)
        for peer in (self.peer, self.other):
            peer.create_region(0x1000, 0x10000, key=0x1234)

    def carry_out(self, opcode, length=64, **fields):
        """As a request of the other's."""
        self.other_qp.post_send(rnicsim.Request(opcode, 0x1000, length, 0x2000, **{"remote_key": 0x1234, **fields}))
        self.run_until_idle()
        return self.other_qp.poll()

    def run_suite(self, design=None, **offer):
        async def pause():
            self.tick(US // 2)

        return asyncio.run(rnicsim.Suite(self.peer, design or PeerDesign(self.other), **offer).run(pause))
