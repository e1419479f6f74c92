/// The calling thread's end of its Mailbox. Signals must be held back from a request until its reply.
#pragma once

#include <rnicsim/abi/exec_protocol.hpp>

namespace rnicsim::exec {

/// If this fails, all messages take the socket.
void map_mailbox(int page);
void unmap_mailbox();

/// False if the request must take the socket. Unless the thread `spins` for the reply, that takes the socket anyway.
bool mail_request(const RequestHeader& header, ConstBytes payload, bool has_descriptor, bool spins);
/// Spins for a short while. False if the reply takes the socket.
bool collect_reply(ReplyHeader& header, Bytes payload);

} // namespace rnicsim::exec
