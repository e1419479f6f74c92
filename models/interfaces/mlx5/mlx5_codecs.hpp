#pragma once

#include <rnicsim/abi/mlx5.hpp>
#include <rnicsim/interfaces/codec_parts.hpp>

#include <unordered_map>

namespace rnicsim::interfaces {

/// It is among `senders` for as long as it lives.
std::unique_ptr<adapter::WorkQueueCodec> open_mlx5_send_queue(const QpInfo& qp, const RingSpec& spec, PageList pages,
                                                              std::unordered_map<QpNumber, QpHandle>& senders);
std::unique_ptr<adapter::WorkQueueCodec> open_mlx5_receive_queue(const RingSpec& spec, PageList pages, bool shared);
std::unique_ptr<adapter::CompletionCodec> open_mlx5_completion_queue(const RingSpec& spec, PageList pages);

} // namespace rnicsim::interfaces
