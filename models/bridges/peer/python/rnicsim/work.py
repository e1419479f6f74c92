"""Work requests and their completions. The numbers are libibverbs'."""
from __future__ import annotations

import enum
from dataclasses import dataclass

from ._library import CCompletion, CRequest, fitting

_FENCE, _SOLICITED = 1, 4
_HAS_IMMEDIATE, _HAS_INVALIDATED = 2, 8


class Access(enum.IntFlag):
    NONE = 0
    REMOTE_WRITE = 2
    REMOTE_READ = 4
    REMOTE_ATOMIC = 8
    REMOTE_ALL = 14


class Opcode(enum.IntEnum):
    WRITE = 0
    WRITE_IMMEDIATE = 1
    SEND = 2
    SEND_IMMEDIATE = 3
    READ = 4
    COMPARE_SWAP = 5
    FETCH_ADD = 6
    SEND_INVALIDATE = 9
    RECEIVE = 128
    RECEIVE_WRITE_IMMEDIATE = 129


class Status(enum.IntEnum):
    SUCCESS = 0
    LOCAL_LENGTH_ERROR = 1
    LOCAL_OPERATION_ERROR = 2
    LOCAL_PROTECTION_ERROR = 4
    FLUSHED = 5
    BAD_RESPONSE = 7
    LOCAL_ACCESS_ERROR = 8
    REMOTE_INVALID_REQUEST = 9
    REMOTE_ACCESS_ERROR = 10
    REMOTE_OPERATION_ERROR = 11
    RETRY_EXCEEDED = 12
    RNR_RETRY_EXCEEDED = 13


class QpState(enum.IntEnum):
    INIT = 1
    RTS = 3
    SQE = 5
    ERROR = 6


@dataclass(frozen=True)
class Request:
    """`address` and `length` are the local buffer. With SEND_INVALIDATE, `immediate` is the key."""
    opcode: Opcode
    address: int = 0
    length: int = 0
    remote_address: int = 0
    remote_key: int = 0
    id: int = 0
    immediate: int = 0
    compare: int = 0
    swap_or_add: int = 0
    fence: bool = False
    solicited: bool = False


@dataclass(frozen=True)
class Completion:
    id: int
    opcode: Opcode
    status: Status = Status.SUCCESS
    length: int = 0
    immediate: int | None = None
    invalidated_key: int | None = None
    source_qp: int = 0


_NUMBERS = ("id", "address", "length", "remote_address", "remote_key", "immediate", "compare", "swap_or_add")


def request_to_c(request: Request) -> CRequest:
    return CRequest(opcode=request.opcode, flags=request.fence * _FENCE | request.solicited * _SOLICITED,
                    **{name: fitting(getattr(request, name), name) for name in _NUMBERS})


def request_from_c(request: CRequest) -> Request:
    return Request(Opcode(request.opcode), fence=bool(request.flags & _FENCE),
                   solicited=bool(request.flags & _SOLICITED), **{name: getattr(request, name) for name in _NUMBERS})


def completion_to_c(completion: Completion) -> CCompletion:
    return CCompletion(id=completion.id, opcode=completion.opcode, status=completion.status, length=completion.length,
                       flags=0 if completion.immediate is None else _HAS_IMMEDIATE, immediate=completion.immediate or 0)


def completion_from_c(completion: CCompletion) -> Completion:
    return Completion(completion.id, Opcode(completion.opcode), Status(completion.status), completion.length,
                      completion.immediate if completion.flags & _HAS_IMMEDIATE else None,
                      completion.immediate if completion.flags & _HAS_INVALIDATED else None, completion.source_qp)
