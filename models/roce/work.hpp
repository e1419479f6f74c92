/// Work requests as the transport keeps them. Their slots are used again, buffers and all.
#pragma once

#include <rnicsim/abi/immediate.hpp>
#include <rnicsim/roce/control.hpp>

#include <memory>

namespace rnicsim::roce {

inline constexpr std::uint64_t max_message_bytes = std::uint64_t{1} << 31;

/// A scatter-gather list that needs no heap for one element.
class SgeList {
public:
    /// Returns the sum of the lengths.
    std::uint64_t assign(std::span<const Sge> sges) {
        if (sges.size() <= 1) {
            many_.clear();
            one_ = sges.empty() ? Sge{} : sges.front();
            return one_.length;
        }
        many_.assign(sges.begin(), sges.end());
        std::uint64_t total = 0;
        for (const Sge& sge : sges) total += sge.length;
        return total;
    }

    std::span<const Sge> view() const { return many_.empty() ? std::span{&one_, 1} : std::span{many_}; }

private:
    Sge one_;
    std::vector<Sge> many_;
};

struct SendWork {
    /// What few requests need.
    struct Extras {
        std::vector<std::uint8_t> inline_data;
        Datagram datagram;
        FrameOffloads offloads;
        KeyBinding binding;
        std::optional<KeyUpdate> update;
        std::vector<BusAddress> pages;
    };

    std::uint64_t id = 0;
    std::uint64_t first_psn = 0; ///< known once started, like the next; see SendQueue on their width
    std::uint64_t end_psn = 0;
    std::uint32_t slot = 0;
    std::uint32_t length = 0;
    Opcode opcode{};
    std::uint8_t flags = 0;
    Status fault = Status::success; ///< the request completes with this when it is the oldest
    MemoryKey remote_key{};
    std::uint64_t remote_address = 0;
    std::uint32_t immediate = 0; ///< or the key to invalidate
    SrqHandle remote_srq{};
    std::uint64_t compare = 0;
    std::uint64_t swap_or_add = 0;
    SgeList sges;
    std::unique_ptr<Extras> extras;

    /// Takes all but the extras. Returns the message's length, which may be more than `length` can hold.
    [[gnu::always_inline]] std::uint64_t assign(const SendRequest& request, Origin origin) {
        id = request.id;
        slot = origin.slot;
        fault = origin.fault;
        opcode = request.opcode < Opcode::receive ? request.opcode : Opcode::no_operation;
        flags = request.flags;
        remote_key = request.remote_key;
        remote_address = request.remote_address;
        immediate = immediate_or_key(request);
        remote_srq = request.remote_srq;
        compare = request.compare;
        swap_or_add = request.swap_or_add;
        // Adapters ignore the inline flag where there is nothing to send.
        if (is_read_or_atomic() || is_local()) flags &= ~(send_flags::inline_data | send_flags::inline_prefix);
        const std::uint64_t total =
            (brings_data() ? request.inline_data.size() : 0) +
            (has(send_flags::inline_data) ? 0 : sges.assign(is_local() ? std::span<Sge>{} : request.sges));
        length = static_cast<std::uint32_t>(total);
        return total;
    }

    [[gnu::noinline]] void keep_extras(const SendRequest& request, std::span<const BusAddress> pages) {
        if (!extras) extras = std::make_unique<Extras>();
        if (brings_data()) extras->inline_data.assign(request.inline_data.begin(), request.inline_data.end());
        extras->datagram = request.datagram;
        if (!is_local()) return;
        extras->binding = request.binding;
        extras->update = request.update != nullptr ? std::optional(*request.update) : std::nullopt;
        extras->pages.assign(pages.begin(), pages.end());
    }

    bool has(std::uint8_t flag) const { return (flags & flag) != 0; }
    bool brings_data() const { return has(send_flags::inline_data | send_flags::inline_prefix); }
    std::uint32_t prefix_bytes() const {
        return has(send_flags::inline_prefix) && extras ? extras->inline_data.size() : 0;
    }
    bool is_atomic() const { return opcode == Opcode::compare_swap || opcode == Opcode::fetch_add; }
    /// Only its own response can complete such a request.
    bool is_read_or_atomic() const { return opcode == Opcode::read || is_atomic(); }
    bool is_local() const { return opcode >= Opcode::local_invalidate; }
};

struct ReceiveWork {
    std::uint64_t id = 0;
    std::uint64_t room = 0;
    Origin origin;
    SgeList sges;
};

} // namespace rnicsim::roce
