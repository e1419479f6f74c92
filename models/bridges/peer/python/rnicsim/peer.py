"""The golden peer. Times are in picoseconds."""
from __future__ import annotations

import ctypes
import os
from dataclasses import dataclass

from . import _library as c
from .work import Access, Completion, Opcode, QpState, Request, completion_from_c, request_to_c

_ANY_KEY = -2
_NEVER = (1 << 63) - 1
LONGEST_FRAME = 16384


@dataclass(frozen=True)
class Finding:
    """Something wrong with a frame of the design's. `frame` counts from 1, as in the capture."""
    frame: int
    time: int
    is_error: bool
    rule: str
    detail: str


class ProtocolError(AssertionError):
    """The design has broken a rule, and the test has not asked for that finding."""


class Peer:
    """The other end of a design under test. The keywords are the manual's settings, such as `design_ip`."""

    def __init__(self, *, pcap: str | os.PathLike[str] | None = None, **settings: object) -> None:
        self.handle: int = c.peer_create(c.settings_text(settings))
        self._room = ctypes.create_string_buffer(LONGEST_FRAME)
        self._is_last = ctypes.c_int()
        self._errors_read = 0
        self._is_closed = False
        try:
            if pcap is not None:
                c.peer_capture(self.handle, os.fsencode(pcap))
        except c.Error:
            c.peer_destroy(self.handle)
            raise

    def __enter__(self) -> Peer:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            self.close()
        except (ProtocolError, c.Error):
            if kind is None:
                raise

    def close(self) -> None:
        """Frees the peer. Raises ProtocolError for errors that findings() has not returned."""
        if self._is_closed:
            return
        self._is_closed = True
        read = self._errors_read
        first = next((f"; the first: {each.rule}: {each.detail}" for each in self.findings() if each.is_error), "")
        if (unread := c.peer_destroy(self.handle) - read) != 0:
            raise ProtocolError(f"the design has made {unread} errors{first}")

    def step(self, now: int) -> bool:
        """Sets the time and runs the timers. Says whether there are bytes to take."""
        return bool(c.peer_step(self.handle, c.fitting(now, "now", 63)))

    def next_event(self) -> int | None:
        """When a step is next needed if nothing is given or posted until then."""
        time: int = c.peer_next_event(self.handle)
        return None if time == _NEVER else time

    def give(self, data: bytes | bytearray, is_last: bool = True) -> None:
        """Hands over a frame of the design's, or its next bytes."""
        c.peer_give(self.handle, bytes(data), c.fitting(len(data), "the length", 32), is_last)

    def take(self) -> bytes | None:
        """The peer's next frame, if there is one."""
        return self.take_part(LONGEST_FRAME)[0] or None

    def take_part(self, most: int) -> tuple[bytes, bool]:
        """The next bytes of a frame, and whether they end it. No bytes if there is none."""
        room = min(c.fitting(most, "most"), LONGEST_FRAME)
        count = c.peer_take(self.handle, self._room, room, ctypes.byref(self._is_last))
        return ctypes.string_at(self._room, count), bool(self._is_last.value)

    def add_fault(self, rule: str) -> None:
        c.peer_add_fault(self.handle, c.c_text(rule))

    def clear_faults(self) -> None:
        c.peer_clear_faults(self.handle)

    def findings(self) -> list[Finding]:
        """Those since the last call. They are then the caller's to judge."""
        found, each = [], c.CFinding()
        while c.peer_finding(self.handle, each):
            found.append(Finding(each.frame, each.time, bool(each.is_error), c.text_of(each.rule),
                                 c.text_of(each.detail)))
        self._errors_read = c.peer_errors(self.handle)
        return found

    def create_region(self, address: int, length: int, access: Access = Access.REMOTE_ALL,
                      key: int | None = None) -> int:
        """Adds zeroed memory, and returns its key."""
        made: int = c.region_create(self.handle, c.fitting(address, "address"), c.fitting(length, "length"),
                                    c.fitting(access, "access", 32),
                                    _ANY_KEY if key is None else c.fitting(key, "key", 32))
        return made

    def destroy_region(self, address: int) -> None:
        c.region_destroy(self.handle, c.fitting(address, "address"))

    def write(self, address: int, data: bytes | bytearray) -> None:
        c.memory_write(self.handle, c.fitting(address, "address"), bytes(data), c.fitting(len(data), "the length", 32))

    def read(self, address: int, length: int) -> bytes:
        room = ctypes.create_string_buffer(c.fitting(length, "length", 32))
        c.memory_read(self.handle, c.fitting(address, "address"), room, length)
        return room.raw

    def create_qp(self, type: str = "rc", number: int | None = None) -> Qp:
        return Qp(self, c.qp_create(self.handle, c.settings_text({"type": type, "number": number})))


@dataclass(frozen=True)
class Qp:
    """Made by Peer.create_qp()."""
    peer: Peer
    number: int

    def connect(self, design_qp: int, **attributes: int) -> None:
        """The keywords are the manual's, such as `mtu`, `send_psn` and `receive_psn`."""
        c.qp_connect(self.peer.handle, self.number, c.settings_text({"design_qp": design_qp, **attributes}))

    def destroy(self) -> None:
        c.qp_destroy(self.peer.handle, self.number)

    @property
    def state(self) -> QpState:
        return QpState(c.qp_state(self.peer.handle, self.number))

    def post_send(self, request: Request) -> None:
        c.post_send(self.peer.handle, self.number, request_to_c(request))

    def post_receive(self, address: int, length: int, id: int = 0) -> None:
        c.post_receive(self.peer.handle, self.number, request_to_c(Request(Opcode.RECEIVE, address, length, id=id)))

    def poll(self) -> Completion | None:
        completion = c.CCompletion()
        return completion_from_c(completion) if c.poll(self.peer.handle, self.number, completion) else None
