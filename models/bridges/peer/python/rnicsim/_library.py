"""<rnicsim/peer.h>, through ctypes."""
from __future__ import annotations

import ctypes
from ctypes import c_char_p, c_int, c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any, Callable


class Error(Exception):
    """The peer or the suite has refused a call, and changed nothing."""


def _words(names: str) -> list[tuple[str, Any]]:
    return [(name, c_uint64) for name in names.split()]


def _texts(names: str) -> list[tuple[str, Any]]:
    return [(name, c_char_p) for name in names.split()]


class CRequest(ctypes.Structure):
    _fields_ = _words("id opcode flags address length remote_address remote_key immediate compare swap_or_add")


class CCompletion(ctypes.Structure):
    _fields_ = _words("id opcode status length flags immediate source_qp")


class CConnection(ctypes.Structure):
    _fields_ = _words("peer_qp mtu send_psn receive_psn timeout retry_count rnr_retry min_rnr_timer max_reads access "
                      "bytes peer_address peer_key")


class CCall(ctypes.Structure):
    _fields_ = [*_words("qp address length key has_completion"),
                ("connection", CConnection), ("request", CRequest), ("completion", CCompletion)]


class CFinding(ctypes.Structure):
    _fields_ = [*_words("frame time is_error"), *_texts("rule detail")]


class CResult(ctypes.Structure):
    _fields_ = [*_words("number verdict"), *_texts("title detail frames")]


# The calls are short, so they keep the interpreter's lock.
_library = ctypes.PyDLL(str(Path(__file__).with_name("librnicsim_peer.so")))
_library.rnicsim_error.restype = c_char_p


def text_of(encoded: bytes) -> str:
    return encoded.decode(errors="replace")


def fitting(value: int, name: str, bits: int = 64) -> int:
    """ctypes would cut a number down in silence."""
    if not isinstance(value, int):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    if not 0 <= value < 1 << bits:
        raise Error(f"{name} is {value}, which does not fit in {bits} bits")
    return value


def settings_text(settings: dict[str, object]) -> bytes:
    """KEY=VALUE words, with commas between the items of a collection. None and empty collections are left out."""
    words = []
    for key, value in settings.items():
        items = value if isinstance(value, (list, tuple, set, range)) else [] if value is None else [value]
        text = ",".join(str(item).replace(" ", "") for item in items)
        if items:
            words.append(f"{key}={text}")
    return c_text(" ".join(words))


def c_text(text: str) -> bytes:
    if "\0" in text:
        raise Error(f"{text!r} has a null character")
    return text.encode()


def _checked(result: Any, _function: Any, _arguments: Any) -> Any:
    if result is None or result == -1:
        raise Error(text_of(_library.rnicsim_error()))
    return result


def _function(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    function = getattr(_library, "rnicsim_" + name)
    function.restype, function.argtypes, function.errcheck = result, arguments, _checked
    return function  # type: ignore[no-any-return]


peer_create = _function("peer_create", c_void_p, c_char_p)
peer_destroy = _function("peer_destroy", c_int64, c_void_p)
peer_capture = _function("peer_capture", c_int, c_void_p, c_char_p)
peer_step = _function("peer_step", c_int, c_void_p, c_int64)
peer_next_event = _function("peer_next_event", c_int64, c_void_p)
peer_give = _function("peer_give", c_int, c_void_p, c_char_p, c_uint32, c_int)
peer_take = _function("peer_take", c_int, c_void_p, c_void_p, c_uint32, c_void_p)
peer_add_fault = _function("peer_add_fault", c_int, c_void_p, c_char_p)
peer_clear_faults = _function("peer_clear_faults", c_int, c_void_p)
peer_finding = _function("peer_finding", c_int, c_void_p, ctypes.POINTER(CFinding))
peer_errors = _function("peer_errors", c_int64, c_void_p)
region_create = _function("region_create", c_int64, c_void_p, c_uint64, c_uint64, c_uint32, c_int64)
region_destroy = _function("region_destroy", c_int, c_void_p, c_uint64)
memory_write = _function("memory_write", c_int, c_void_p, c_uint64, c_char_p, c_uint32)
memory_read = _function("memory_read", c_int, c_void_p, c_uint64, c_void_p, c_uint32)
qp_create = _function("qp_create", c_int, c_void_p, c_char_p)
qp_connect = _function("qp_connect", c_int, c_void_p, c_uint32, c_char_p)
qp_destroy = _function("qp_destroy", c_int, c_void_p, c_uint32)
qp_state = _function("qp_state", c_int, c_void_p, c_uint32)
post_send = _function("post_send", c_int, c_void_p, c_uint32, ctypes.POINTER(CRequest))
post_receive = _function("post_receive", c_int, c_void_p, c_uint32, ctypes.POINTER(CRequest))
poll = _function("poll", c_int, c_void_p, c_uint32, ctypes.POINTER(CCompletion))
suite_create = _function("suite_create", c_void_p, c_void_p, c_char_p)
suite_destroy = _function("suite_destroy", c_int, c_void_p)
suite_next = _function("suite_next", c_int, c_void_p, ctypes.POINTER(CCall))
suite_answer = _function("suite_answer", c_int, c_void_p, ctypes.POINTER(CCall))
suite_refuse = _function("suite_refuse", c_int, c_void_p, c_char_p)
suite_data = _function("suite_data", c_void_p, c_void_p)
suite_result = _function("suite_result", c_int, c_void_p, c_uint32, ctypes.POINTER(CResult))
suite_report = _function("suite_report", c_char_p, c_void_p)
