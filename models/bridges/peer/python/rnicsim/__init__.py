"""A golden RoCEv2 peer for a design under test, and a conformance suite. `rnicsim.cocotb` puts them on AXI-Stream."""
from ._library import Error
from .peer import Finding, Peer, ProtocolError, Qp
from .suite import Connection, Design, Endpoint, Report, Result, Suite, Verdict
from .work import Access, Completion, Opcode, QpState, Request, Status

__all__ = ["Access", "Completion", "Connection", "Design", "Endpoint", "Error", "Finding", "Opcode", "Peer",
           "ProtocolError", "Qp", "QpState", "Report", "Request", "Result", "Status", "Suite", "Verdict"]
