#pragma once

#include <rnicsim/interfaces/codec_parts.hpp>

#include <map>

namespace rnicsim::interfaces {

/// VMware's paravirtual RDMA device: every index lives in memory, and a doorbell only names its queue.
class PvrdmaInterface final : public adapter::HostInterface {
public:
    explicit PvrdmaInterface(std::uint32_t version) : version_(version) {}

    pcie::Identity identity() const override;
    std::uint32_t version() const override { return version_; }
    Capabilities limit(Capabilities wanted) const override;

    std::size_t shared_region_size() const override;
    adapter::SharedRegion decode_shared_region(ConstBytes region) override;
    std::vector<std::uint8_t> encode_capabilities(const Capabilities& capabilities) const override;
    std::size_t command_size() const override;
    Command decode_command(ConstBytes slot) const override;
    adapter::EncodedReply encode_reply(ConstBytes slot, const Reply& reply) const override;

    std::unique_ptr<adapter::RingCodec> open_event_ring(const RingSpec& spec, PageList pages) const override;
    bool needs_short_qp_numbers() const override { return numbers_are_handles(); }
    AsyncEvent present(const AsyncEvent& event) const override;
    void decode_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) override;
    std::unique_ptr<adapter::WorkQueueCodec> open_send_queue(const QpInfo& qp, const RingSpec& spec,
                                                             PageList pages) override;
    std::unique_ptr<adapter::WorkQueueCodec> open_receive_queue(const QpInfo& qp, const RingSpec& spec,
                                                                PageList pages) override;
    std::unique_ptr<adapter::WorkQueueCodec> open_shared_queue(SrqHandle srq, const command::CreateSrq& command,
                                                               PageList pages) override;
    std::unique_ptr<adapter::CompletionCodec> open_completion_queue(CqHandle cq, ContextHandle context,
                                                                    const RingSpec& spec, PageList pages) override;

private:
    bool numbers_are_handles() const;
    /// Software sizes its table of QPs by max_qp, so where it is indexed by number that must cover those never used.
    std::uint32_t unused_qp_numbers() const;
    /// The QP that software means by `name`: its handle, or before version 20 its number.
    QpHandle qp_named(std::uint32_t name) const;
    std::uint64_t frame_number(std::uint64_t field) const;

    std::uint32_t version_;
    std::uint64_t kernel_doorbell_frame_ = 0;
    // Kept only before version 20.
    std::map<QpNumber, QpHandle> handles_;
    std::map<QpHandle, QpNumber> numbers_;
};

} // namespace rnicsim::interfaces
