#pragma once

#include <rnicsim/roce/receive_queue.hpp>

namespace rnicsim::roce {

/// The SRQs of a port.
class SrqTable {
public:
    static constexpr std::uint32_t max_srqs = 1U << 24;

    Error add(const SrqSpec& spec) {
        const std::uint32_t index = raw(spec.handle);
        if (index >= max_srqs) return Error::no_resources;
        if (find(spec.handle) != nullptr) return Error::busy;
        if (index >= srqs_.size()) srqs_.resize(index + 1);
        srqs_[index] = std::make_unique<ReceiveQueue>(
            ReceiveQueue{.pd = spec.pd, .max_sges = spec.sges, .xrc_domain = spec.xrc_domain});
        return Error::none;
    }
    void remove(SrqHandle srq) {
        if (find(srq) != nullptr) srqs_[raw(srq)].reset();
    }
    ReceiveQueue* find(SrqHandle srq) const { return raw(srq) < srqs_.size() ? srqs_[raw(srq)].get() : nullptr; }

private:
    std::vector<std::unique_ptr<ReceiveQueue>> srqs_;
};

} // namespace rnicsim::roce
