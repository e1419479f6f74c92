#pragma once

#include <rnicsim/abi/mlx5.hpp>
#include <rnicsim/interfaces/codec_parts.hpp>

#include <unordered_map>

namespace rnicsim::interfaces {

/// Takes the next segment off `rest`.
template <typename Segment>
Segment take_segment(ConstBytes& rest) {
    require(rest.size() >= sizeof(Segment), "descriptor-size", "the descriptor ends before a segment that it needs");
    const auto segment = load<Segment>(rest.data());
    rest = rest.subspan(sizeof(Segment));
    return segment;
}

/// Decodes the UMR descriptors of one send queue.
class UmrDecoder {
public:
    virtual ~UmrDecoder() = default;
    /// `rest` follows the control segment, whose key is the request's `immediate`.
    virtual void decode(ConstBytes rest, Descriptor& out) = 0;

    bool excludes_others = false; ///< the queue takes nothing else
};

/// For the UMRs of rdma-core's provider, which bind windows and invalidate keys.
std::unique_ptr<UmrDecoder> make_window_umr_decoder();

/// It is among `senders` for as long as it lives.
std::unique_ptr<adapter::WorkQueueCodec> open_mlx5_send_queue(const QpInfo& qp, const RingSpec& spec, PageList pages,
                                                              std::unordered_map<QpNumber, QpHandle>& senders,
                                                              std::unique_ptr<UmrDecoder> umr);
std::unique_ptr<adapter::WorkQueueCodec> open_mlx5_receive_queue(const RingSpec& spec, PageList pages, bool shared);
/// With the port's `pkeys`, the GSI QP's completions carry the P_Key in place of its index.
std::unique_ptr<adapter::CompletionCodec> open_mlx5_completion_queue(const RingSpec& spec, PageList pages,
                                                                     std::span<const std::uint16_t> pkeys = {});

} // namespace rnicsim::interfaces
