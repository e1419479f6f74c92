#pragma once

#include <rnicsim/device/completion_queues.hpp>
#include <rnicsim/device/protection_domains.hpp>

namespace rnicsim::device {

/// The SRQs, plain and XRC.
class SharedReceiveQueues {
public:
    SharedReceiveQueues(const Capabilities& limits, Hardware& hardware, roce::Control& transport,
                        ProtectionDomains& pds, CompletionQueues& cqs)
        : limits_(limits), hardware_(hardware), transport_(transport), pds_(pds), cqs_(cqs) {}

    Reply run(const command::CreateSrq& command, std::vector<PageList>& pages);
    Reply run(const command::ModifySrq& command);
    Reply run(const command::QuerySrq& command);
    Reply run(const command::DestroySrq& command);
    void clear();

    /// Refuses an SRQ that does not exist, like the next.
    ContextHandle context_of(SrqHandle srq) { return pds_.context_of(srqs_.at(srq).pd); }
    bool is_xrc(SrqHandle srq) { return srqs_.at(srq).xrc_domain != PdHandle{}; }
    void count_user(SrqHandle srq, int change) { srqs_.at(srq).users += change; }
    std::size_t size() const { return srqs_.size(); }

private:
    struct Srq {
        PdHandle pd{};
        SrqAttributes attributes;
        PdHandle xrc_domain{};
        CqHandle cq{};
        std::uint32_t users = 0;
    };

    void count_references(const Srq& srq, int change);

    const Capabilities& limits_;
    Hardware& hardware_;
    roce::Control& transport_;
    ProtectionDomains& pds_;
    CompletionQueues& cqs_;
    HandleTable<SrqHandle, Srq> srqs_{"SRQ", "srqs"};
};

} // namespace rnicsim::device
