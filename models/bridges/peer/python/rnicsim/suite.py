"""The conformance suite."""
from __future__ import annotations

import abc
import ctypes
import enum
from dataclasses import dataclass, fields
from typing import Awaitable, Callable

from . import _library as c
from .peer import Peer
from .work import Completion, Request, completion_to_c, request_from_c


@dataclass(frozen=True)
class Connection:
    """The design's side of an RC connection. Its region has exactly `bytes`, with the peer's rights in `access`.

    The design's own requests will reach the region at `peer_address`.
    """
    peer_qp: int
    mtu: int
    send_psn: int
    receive_psn: int
    timeout: int
    retry_count: int
    rnr_retry: int
    min_rnr_timer: int
    max_reads: int
    access: int
    bytes: int
    peer_address: int = 0
    peer_key: int = 0


@dataclass(frozen=True)
class Endpoint:
    """The design's QP, and its region's address, a multiple of 8, and key."""
    qp: int
    address: int
    key: int


class Design(abc.ABC):
    """The calls by which the suite drives a design. Each may take simulated time. An exception fails the case."""

    @abc.abstractmethod
    async def connect(self, connection: Connection) -> Endpoint:
        ...

    @abc.abstractmethod
    async def disconnect(self, qp: int) -> None:
        """The QP must fall silent, and drop its work and its completions."""

    @abc.abstractmethod
    async def write_memory(self, qp: int, address: int, data: bytes) -> None:
        ...

    @abc.abstractmethod
    async def read_memory(self, qp: int, address: int, length: int) -> bytes:
        ...

    async def post_send(self, qp: int, request: Request) -> None:
        raise NotImplementedError("the offer calls for post_send")

    async def post_receive(self, qp: int, address: int, length: int, id: int) -> None:
        raise NotImplementedError("the offer calls for post_receive")

    async def poll(self, qp: int) -> Completion | None:
        raise NotImplementedError("the offer calls for poll")


class Verdict(enum.Enum):
    PASS = 0
    FAIL = 1
    NOT_OFFERED = 2


@dataclass(frozen=True)
class Result:
    """`detail` is why the case has failed, or what it needs; `frames` are the last before a failure."""
    number: int
    verdict: Verdict
    title: str
    detail: str
    frames: str


@dataclass(frozen=True)
class Report:
    results: list[Result]
    text: str

    @property
    def failed(self) -> list[int]:
        """The cases' numbers."""
        return [result.number for result in self.results if result.verdict is Verdict.FAIL]

    def __str__(self) -> str:
        return self.text


_WAIT, _FINISHED, _CONNECT, _DISCONNECT, _WRITE_MEMORY, _READ_MEMORY, _POST_SEND, _POST_RECEIVE = range(8)


class Suite:
    """The keywords are the design's offer, such as `responder=["write"], patience="5us"`."""

    def __init__(self, peer: Peer, design: Design, **offer: object) -> None:
        self._peer, self._design, self._offer = peer, design, c.settings_text(offer)
        c.suite_destroy(c.suite_create(peer.handle, self._offer))  # refuses a bad offer at once

    async def run(self, pause: Callable[[], Awaitable[object]]) -> Report:
        """`pause` lets a little time pass, in which something steps the peer and moves its frames."""
        handle, call = c.suite_create(self._peer.handle, self._offer), c.CCall()
        try:
            while (kind := c.suite_next(handle, call)) != _FINISHED:
                if kind == _WAIT:
                    await pause()
                    continue
                try:
                    await self._carry_out(handle, kind, call)
                    c.suite_answer(handle, call)
                except Exception as error:
                    c.suite_refuse(handle, f"the design has raised {error!r}".encode())
            return _report_of(handle)
        finally:
            c.suite_destroy(handle)

    async def _carry_out(self, handle: int, kind: int, call: c.CCall) -> None:
        design = self._design
        if kind == _CONNECT:
            made = await design.connect(Connection(*(getattr(call.connection, f.name) for f in fields(Connection))))
            call.qp, call.address, call.key = made.qp, made.address, made.key
        elif kind == _DISCONNECT:
            await design.disconnect(call.qp)
        elif kind == _WRITE_MEMORY:
            await design.write_memory(call.qp, call.address, ctypes.string_at(c.suite_data(handle), call.length))
        elif kind == _READ_MEMORY:
            data = bytes(await design.read_memory(call.qp, call.address, call.length))
            if len(data) != call.length:
                raise ValueError(f"read_memory gave {len(data)} bytes, not {call.length}")
            ctypes.memmove(c.suite_data(handle), data, len(data))
        elif kind == _POST_SEND:
            await design.post_send(call.qp, request_from_c(call.request))
        elif kind == _POST_RECEIVE:
            await design.post_receive(call.qp, call.request.address, call.request.length, call.request.id)
        elif (completion := await design.poll(call.qp)) is not None:
            call.has_completion, call.completion = 1, completion_to_c(completion)


def _report_of(handle: int) -> Report:
    results: list[Result] = []
    each = c.CResult()
    while c.suite_result(handle, len(results), each):
        results.append(Result(each.number, Verdict(each.verdict), c.text_of(each.title), c.text_of(each.detail),
                              c.text_of(each.frames)))
    return Report(results, c.text_of(c.suite_report(handle)))
