#pragma once

#include <rnicsim/scenario/node_parameters.hpp>
#include <rnicsim/support/fifo.hpp>

namespace rnicsim {

/// Something that serves one item at a time, in the order of the calls.
class Server {
public:
    /// Returns when the item is through.
    Time pass(Time at, Duration service) { return free_at_ = std::max(at, free_at_) + service; }

private:
    Time free_at_{};
};

/// Tags, credits or buffer space, which come back in the order in which they were taken.
class Credits {
public:
    /// When no more than `most` are out, if that is known yet; or else never.
    Time down_to(std::uint64_t most) {
        for (; out_ > most && !returns_.empty(); returns_.drop_front()) {
            out_ -= returns_.front().second;
            since_ = std::max(since_, returns_.front().first);
        }
        return out_ <= most ? since_ : never;
    }
    void take(std::uint64_t count) { out_ += count; }
    void give_back(Time at, std::uint64_t count) { returns_.push({at, count}); }

private:
    std::uint64_t out_ = 0;
    Time since_{};
    Fifo<std::pair<Time, std::uint64_t>> returns_;
};

/// The times that a host, its PCI Express link and its adapter take for one flow, if they have nothing else to do.
/// Each function takes the time at which something begins, and returns that at which it ends.
class IdleHost {
public:
    /// Loosely timed DMA takes no turns. `cache` has what earlier flows have left there; null if the host has none.
    IdleHost(const NodeParameters& node, bool loose, host::DmaCache* cache);

    const NodeParameters& node() const { return node_; }

    /// Software posts a request, and the transport has it. An empty SEND has no operands.
    Time post(Time at, bool context_misses, bool lacks_operands, bool reads);
    /// The transport has a result, and software has polled it.
    Time complete(Time at) const;
    /// What a poll that finds nothing takes.
    Duration empty_poll() const;
    /// The first receive of a QP is wanted, and is on chip.
    Time find_receive(Time at);

    /// DMA that takes its turn. Without an address it misses the host's cache.
    Time read(Time at, std::uint64_t bytes, std::optional<std::uint64_t> address = {});
    Time write(Time at, std::uint64_t bytes, std::uint64_t address, bool ends_message);
    /// A read of a packet's payload, until the packet may go on.
    Time gather(Time at, std::uint64_t bytes, std::uint64_t address);
    /// From a payload's being on chip to the MAC, and from the MAC to the transport.
    Time transmit(Time at, std::size_t frame_bytes);
    Time receive(Time at, std::size_t frame_bytes);

private:
    /// How a host interface gets requests to the adapter.
    struct Interface {
        std::string_view name;
        bool reads_index = false;       ///< its doorbell does not say how far the queue goes
        bool pushes = false;            ///< the descriptor comes with the doorbell
        bool pushes_bare = false;       ///< even one without operands
        bool fetches_on_demand = false; ///< receives have no doorbell
        bool rings_when_empty = false;  ///< a poll that finds nothing ends with a store to the device
        bool rings_when_taken = false;  ///< one that finds a completion does
        int index_writes = 0;           ///< that go with a completion
    };

    static const Interface& interface_called(std::string_view name);
    Duration on_link(std::uint64_t bytes) const { return link_rate_.time_for(bytes); }
    Time transfer(Server& server, Time at, Duration service) const;
    /// A read for which there are enough credits.
    Time read_piece(Time at, std::uint64_t bytes, std::optional<std::uint64_t> address);
    Time access_memory(Time at, std::uint64_t bytes, std::optional<std::uint64_t> address, bool writes);
    bool has_bus() const { return bus_delay(1) != 0ns; }
    /// What the DMA engine's bus adds to a transfer that finds it free.
    Duration bus_delay(std::uint64_t bytes) const;
    /// A small read that finds the link free.
    Duration read_time(std::uint64_t bytes) const;
    Time pass_pipeline(Server& pipeline, Time at, std::size_t frame_bytes) const;

    const NodeParameters& node_;
    const Interface& interface_;
    const bool loose_;
    const BitRate link_rate_;
    const Duration one_way_;
    host::DmaCache* const cache_;
    Server cpu_;
    Server unit_;
    Server read_tracker_;
    Server upstream_;
    Server downstream_;
    Server outbound_;
    Server inbound_;
    Server ordered_writes_;
    Server memory_;
    Server cache_port_;
    Server transmitter_;
    Server receiver_;
    Credits tags_;
    Credits read_requests_;
    Credits completion_headers_;
    Credits completion_data_;
    Credits headers_;
    Credits data_;
    Time last_write_{};
    Time last_cached_{}; ///< a hit does not pass a miss
};

} // namespace rnicsim
