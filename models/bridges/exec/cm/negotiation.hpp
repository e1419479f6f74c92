/// What requests and replies say of an identifier, and what its peer makes of that.
#pragma once

#include <rnicsim/exec/cm/cm_id.hpp>

namespace rnicsim::exec {

/// Linux's reading of a timeout's exponent: a power of two of milliseconds.
constexpr Duration timeout_of(std::uint8_t exponent) { return 1ms * (1LL << std::max(exponent - 8, 0)); }

/// With the identifier's communication IDs and transaction.
CmMessage message_from(const CmId& id, mad::Attribute type);
/// A REQ or a SIDR_REQ. Like the next two, it refuses more private data than the message has room for.
CmMessage request_from(const CmId& client, const rdma_ucm_connect& command);
/// A REP or a SIDR_REP.
CmMessage reply_from(const CmId& server, const rdma_ucm_accept& command);
/// A REJ or a SIDR_REP.
CmMessage rejection_from(const CmId& id, mad::Reason reason, ConstBytes private_data = {});

struct RequestAddresses {
    sockaddr_in6 client;
    sockaddr_in6 server;
};
/// Empty unless the request has a sound IP header, and that names an address of `node`.
std::optional<RequestAddresses> addresses_in(const CmMessage& request, const Node& node);
/// What the server's QP must be, or nothing for a transport that we lack.
std::optional<QpType> qp_type_for(const CmMessage& request);

/// Each records the peer's terms, and returns what the program's event tells of them.
rdma_ucm_event_resp adopt_request(CmId& server, const CmMessage& request);
rdma_ucm_event_resp adopt_reply(CmId& client, const CmMessage& reply);
/// An event that has only the message's private data.
rdma_ucm_event_resp event_of(const CmMessage& message);

} // namespace rnicsim::exec
