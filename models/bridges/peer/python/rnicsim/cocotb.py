"""Puts a peer on a design's AXI-Stream ports, under cocotb."""
from __future__ import annotations

import random
from typing import Any

import cocotb
from cocotb.triggers import RisingEdge
from cocotb.utils import get_sim_time

from ._library import Error
from .peer import Peer, ProtocolError, Qp
from .suite import Design, Report, Suite
from .work import Completion


class Stream:
    """The signals PREFIX_tdata, _tvalid and _tlast of a module; and _tkeep and _tready, if it has them."""

    def __init__(self, module: Any, prefix: str) -> None:
        self.prefix = prefix
        self.data, self.valid, self.last = (getattr(module, f"{prefix}_t{name}") for name in ("data", "valid", "last"))
        self.keep: Any = getattr(module, f"{prefix}_tkeep", None)
        self.ready: Any = getattr(module, f"{prefix}_tready", None)
        self.lanes, odd_bits = divmod(len(self.data), 8)
        if odd_bits or (self.keep is None and self.lanes > 1):
            raise Error(f"{prefix}_tdata must be whole bytes, and more than one need a {prefix}_tkeep")

    def beat(self) -> bytes:
        """The bytes that are kept. Only those must be known."""
        keep = int(self.keep.value) if self.keep is not None else 1
        bits = str(self.data.value)
        lanes = [bits[len(bits) - 8 * lane - 8:][:8] for lane in range(self.lanes) if keep >> lane & 1]
        try:
            return bytes(int(lane, 2) for lane in lanes)
        except ValueError:
            raise ProtocolError(f"{self.prefix}_tdata has unknown bits in a byte that is kept: {bits}") from None


def _is_high(signal: Any) -> bool:
    return str(signal.value) == "1"


class AxisPeer:
    """Steps a peer on each rising edge of the clock, and moves its frames. Make it once the design is out of reset.

    `stall` is the share of cycles in which the design is not let send, and `gap` that in which it is offered no beat.
    """

    def __init__(self, peer: Peer, clock: Any, *, to_design: Stream, from_design: Stream, stall: float = 0,
                 gap: float = 0, seed: int = 1) -> None:
        if not (0 <= stall < 1 and 0 <= gap < 1):
            raise Error("stall and gap must be at least 0, and less than 1")
        if stall and from_design.ready is None:
            raise Error(f"stall needs a {from_design.prefix}_tready")
        self.peer = peer
        self._edge, self._out, self._in = RisingEdge(clock), to_design, from_design
        self._stall, self._gap, self._random = stall, gap, random.Random(seed)
        self._is_offering, self._is_ready = False, from_design.ready is None
        to_design.valid.value = 0
        if from_design.ready is not None:
            from_design.ready.value = 0
        self._task = cocotb.start_soon(self._run())

    def stop(self) -> None:
        """Call it before the peer is closed, if the test goes on."""
        self._task.cancel()

    async def completion(self, qp: Qp, most_cycles: int = 1_000_000) -> Completion:
        """Waits for the QP's next one."""
        for _ in range(most_cycles):
            if (found := qp.poll()) is not None:
                return found
            await self._edge
        raise TimeoutError(f"QP {qp.number} has had no completion in {most_cycles} cycles")

    async def run_suite(self, design: Design, **offer: object) -> Report:
        return await Suite(self.peer, design, **offer).run(lambda: self._edge)

    async def _run(self) -> None:
        while True:
            await self._edge
            has_bytes = self.peer.step(round(get_sim_time("ps")))
            self._receive()
            if not self._is_offering or self._out.ready is None or _is_high(self._out.ready):
                self._offer(has_bytes and self._random.random() >= self._gap)

    def _receive(self) -> None:
        if self._is_ready and _is_high(self._in.valid):
            self.peer.give(self._in.beat(), _is_high(self._in.last))
        is_ready = self._random.random() >= self._stall
        if is_ready != self._is_ready:
            self._in.ready.value = int(is_ready)
            self._is_ready = is_ready

    def _offer(self, has_beat: bool) -> None:
        if has_beat != self._is_offering:
            self._out.valid.value = int(has_beat)
            self._is_offering = has_beat
        if not has_beat:
            return
        data, is_last = self.peer.take_part(self._out.lanes)
        self._out.data.value = int.from_bytes(data, "little")
        self._out.last.value = int(is_last)
        if self._out.keep is not None:
            self._out.keep.value = (1 << len(data)) - 1
