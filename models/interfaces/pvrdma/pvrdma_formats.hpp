#pragma once

#include <rnicsim/interfaces/codec_parts.hpp>
#include <rnicsim/interfaces/pvrdma/qp_names.hpp>

namespace rnicsim::interfaces {

/// The queues of VMware's paravirtual RDMA device: every index lives in memory, and a doorbell only names its queue.
class PvrdmaFormats : public adapter::QueueFormats {
public:
    explicit PvrdmaFormats(std::uint32_t version) : names_(version) {}

    static pcie::Identity identity();
    /// Any ring whose first page holds its indices.
    static RingLayout layout_of(const RingSpec& spec, PageList pages, std::uint32_t indices_offset);
    const QpNames& qp_names() const { return names_; }

    Capabilities limit(Capabilities wanted) const override;
    bool needs_short_qp_numbers() const override { return names_.by_number(); }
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
    QpNames names_;
};

} // namespace rnicsim::interfaces
