/// For families whose completions say little, so that software must remember what it has posted.
#pragma once

#include <rnicsim/driver/native/mailbox_family.hpp>
#include <rnicsim/support/fifo.hpp>

namespace rnicsim::driver {

inline std::uint32_t length_of(std::span<const Sge> sges) {
    std::uint32_t length = 0;
    for (const Sge& sge : sges) length += sge.length;
    return length;
}

inline bool is_inline(const SendRequest& request) { return (request.flags & send_flags::inline_data) != 0; }

inline std::uint32_t length_of(const SendRequest& request) {
    return is_inline(request) ? request.inline_data.size() : length_of(request.sges);
}

inline std::optional<AhHandle> handle_of(const AddressBook& book, const AddressVector& address) {
    for (const auto& [handle, vector] : book) {
        if (std::ranges::equal(bytes_of(vector), bytes_of(address))) return handle;
    }
    return std::nullopt;
}

/// A work queue with one slot for each request, and at least one to spare.
class SlotRing {
public:
    struct Posted {
        std::uint64_t id = 0;
        std::uint32_t length = 0;
        Opcode opcode = Opcode::receive;
        bool signalled = true;
    };

    SlotRing(Machine& machine, std::uint32_t requests, std::uint32_t stride)
        : requests_(requests), slots_(std::bit_ceil(std::max(requests, 1U) + 1)), stride_(stride),
          memory_(machine, std::size_t{slots_} * stride) {}

    RingSpec spec() const { return {.directory = memory_.tables.directory(), .slots = slots_, .stride = stride_}; }
    bool has_room(std::size_t requests) const { return requests <= requests_ - posted_.size(); }
    bool empty() const { return posted_.empty(); }
    std::uint32_t head() const { return produced_ % slots_; }
    std::uint32_t tail() const { return (produced_ - posted_.size()) % slots_; }
    bool is_first_pass() const { return (produced_ & slots_) == 0; }

    /// Returns the request's slot, cleared.
    Bytes claim(const Posted& request) {
        const Bytes slot{memory_.at(std::size_t{head()} * stride_), stride_};
        std::ranges::fill(slot, 0);
        posted_.push(request);
        ++produced_;
        return slot;
    }
    Posted release() { return posted_.pop(); }

    /// Frees the oldest send, and reports it if it was signalled or has failed.
    void complete_send(QpHandle qp, Status status, Fifo<Completion>& out) {
        const Posted sent = release();
        if (sent.signalled || status != Status::success) {
            out.push({.id = sent.id, .qp = qp, .length = sent.length, .opcode = sent.opcode, .status = status});
        }
    }

    void reset() {
        produced_ = 0;
        posted_.clear();
    }

private:
    std::uint32_t requests_, slots_, stride_;
    RingMemory memory_;
    Fifo<Posted> posted_;
    std::uint32_t produced_ = 0;
};

/// A CQ in which an entry stands for any number of completions.
class CumulativeCq : public CqRing {
public:
    CumulativeCq(Machine& machine, std::uint32_t slots, std::uint32_t stride, RingSpec& spec)
        : slots_(slots), stride_(stride), memory_(machine, std::size_t{slots} * stride) {
        spec = {.directory = memory_.tables.directory(), .slots = slots, .stride = stride};
        memory_.buffer.watch();
    }

    std::size_t poll(std::span<Completion> out) final {
        while (ready_.size() < out.size() &&
               take(memory_.at(std::size_t{consumed_ % slots_} * stride_), (consumed_ & slots_) == 0, ready_)) {
            ++consumed_;
        }
        give_back(consumed_);
        const std::size_t count = std::min(out.size(), ready_.size());
        for (Completion& completion : out.first(count)) completion = ready_.pop();
        return count;
    }

private:
    /// False if the adapter has not written the entry on this pass.
    virtual bool take(const std::uint8_t* entry, bool first_pass, Fifo<Completion>& out) = 0;
    /// Ends every poll, with the count of all entries taken so far.
    virtual void give_back(std::uint32_t consumed) = 0;

    std::uint32_t slots_, stride_;
    RingMemory memory_;
    Fifo<Completion> ready_;
    std::uint32_t consumed_ = 0;
};

} // namespace rnicsim::driver
