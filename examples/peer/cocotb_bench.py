"""The responder against the golden peer, under cocotb. Run it with Python: `cocotb_bench.py [icarus|verilator]`."""
import os
import sys
from pathlib import Path
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge

from rnicsim import Access, Connection, Design, Endpoint, Opcode, Peer, Request, Status
from rnicsim.cocotb import AxisPeer, Stream

QP, BASE, KEY = 5, 0x8000_0000, 0x1234


class Responder(Design):
    """The design's settings and its memory."""

    def __init__(self, dut: Any) -> None:
        self.dut = dut
        self.memory = bytearray(65536)
        cocotb.start_soon(self.take_writes())

    async def take_writes(self) -> None:
        dut, lanes = self.dut, len(self.dut.mem_strobe)
        while True:
            await RisingEdge(dut.clk)
            if count := int(dut.mem_strobe.value).bit_length():
                offset = int(dut.mem_offset.value)
                self.memory[offset:offset + count] = int(dut.mem_data.value).to_bytes(lanes, "little")[:count]

    async def connect(self, connection: Connection) -> Endpoint:
        dut = self.dut
        dut.qp.value, dut.base.value, dut.key.value = QP, BASE, KEY
        dut.peer_qp.value = connection.peer_qp
        dut.first_psn.value = connection.receive_psn
        dut.mtu.value = connection.mtu
        dut.size.value = connection.bytes
        dut.writable.value = bool(connection.access & Access.REMOTE_WRITE)
        await RisingEdge(dut.clk)
        dut.enable.value = 1
        return Endpoint(QP, BASE, KEY)

    async def disconnect(self, qp: int) -> None:
        self.dut.enable.value = 0

    async def write_memory(self, qp: int, address: int, data: bytes) -> None:
        self.memory[address - BASE:address - BASE + len(data)] = data

    async def read_memory(self, qp: int, address: int, length: int) -> bytes:
        return bytes(self.memory[address - BASE:address - BASE + length])


async def start(dut: Any, peer: Peer) -> tuple[Responder, AxisPeer]:
    Clock(dut.clk, 4, "ns").start()
    dut.rst.value, dut.enable.value, dut.s_axis_tvalid.value = 1, 0, 0
    await ClockCycles(dut.clk, 3)
    dut.rst.value = 0
    return Responder(dut), AxisPeer(peer, dut.clk, to_design=Stream(dut, "s_axis"), from_design=Stream(dut, "m_axis"),
                                    stall=0.2, gap=0.1)


@cocotb.test()
async def a_write_survives_a_lost_packet(dut: Any) -> None:
    with Peer(pcap="write.pcap") as peer:
        design, streams = await start(dut, peer)
        qp = peer.create_qp()
        await design.connect(Connection(qp.number, 1024, 0, 0, 14, 7, 7, 1, 1, Access.REMOTE_WRITE, 4096))
        qp.connect(QP, mtu=1024)
        peer.create_region(0x1000, 4096)
        message = bytes(range(250)) * 12
        peer.write(0x1000, message)
        peer.add_fault("drop write nth=2")
        qp.post_send(Request(Opcode.WRITE, 0x1000, len(message), BASE + 3, KEY))
        assert (await streams.completion(qp)).status is Status.SUCCESS
        assert await design.read_memory(QP, BASE + 3, len(message)) == message


@cocotb.test()
async def it_is_conformant(dut: Any) -> None:
    with Peer() as peer:
        design, streams = await start(dut, peer)
        report = await streams.run_suite(design, responder="write", patience="3us", cases=os.environ.get("CASES"))
        print(report)
        assert not report.failed


if __name__ == "__main__":
    from cocotb_tools.runner import get_results, get_runner

    runner = get_runner(sys.argv[1] if len(sys.argv) > 1 else "icarus")
    runner.build(sources=[Path(__file__).with_name("write_responder.sv")], hdl_toplevel="write_responder", always=True)
    sys.exit(get_results(runner.test(Path(__file__).stem, "write_responder"))[1] != 0)
