/// What each of the adapter's blocks is to its neighbours. Derive from one to put your own in its place.
#pragma once

#include <rnicsim/adapter/omission.hpp>
#include <rnicsim/adapter/ports.hpp>
#include <rnicsim/net/mac_block.hpp>
#include <rnicsim/tlm/trace_point.hpp>

namespace rnicsim::roce {
struct OutgoingPacket;
struct Packet;
class Transport;
} // namespace rnicsim::roce

namespace rnicsim::adapter {

/// For a call that breaks an interface's terms: the mistake is a neighbouring block's, not the driver's.
[[noreturn, gnu::cold]] inline void refuse_closed_queue(const Module& block, std::string_view kind,
                                                        std::uint32_t handle) {
    throw std::logic_error(fmt::format("{} was called for {} {}, which is not open", block.name(), kind, handle));
}

/// Decodes writes to the doorbell pages. A page reaches only the queues of the context that owns it; the kernel's
/// page, 0, reaches all.
class DoorbellBlock : public Module, public DoorbellPagesIf {
public:
    struct Sockets {
        AnyTarget& pages; ///< addressed by offset into the doorbell BAR
    };
    virtual Sockets sockets() = 0;
    sc_core::sc_port<DoorbellIf> work_queues{"work_queues"};
    sc_core::sc_port<DoorbellIf> completions{"completions"};

    TracePoint<const Doorbell&> doorbell_stored; ///< a sound one, as the CPU writes it, ahead of its arrival

protected:
    using Module::Module;
};

/// Follows the producer index of every work queue, fetches its descriptors, and hands them to the backend.
class WorkQueueBlock : public Module, public WorkQueuesIf, public DoorbellIf, public ReceiveSearchIf {
public:
    struct Sockets {
        AnyInitiator& dma;
    };
    virtual Sockets sockets() = 0;
    sc_core::sc_port<RequestIf> requests{"requests"};
    sc_core::sc_port<CacheIf> contexts{"contexts"};
    OptionalPort<WqeCacheIf> wqes{"wqes"};
    OptionalPort<FailureIf> failures{"failures"};

    TracePoint<QueueId, std::uint32_t, const WorkQueueCodec&> queue_reset; ///< with its number; also when opened
    TracePoint<QueueId> queue_closed;
    TracePoint<QpHandle> doorbell_rung; ///< of a send queue, like the next two
    TracePoint<QpHandle> descriptor_arrived;
    TracePoint<QpHandle, QpNumber, const SendRequest&> request_issued;
    TracePoint<QueueId, std::uint32_t> slots_taken; ///< with their count, like the next
    TracePoint<QueueId, std::uint32_t> slots_retired;
    TracePoint<QueueId, std::uint32_t> producer_moved; ///< with the ring's new index, like the next
    TracePoint<QueueId, std::uint32_t> consumer_moved;

    // For the report of a stall.
    struct Backlog {
        std::uint64_t unissued_slots = 0; ///< announced by software, and not yet handed to the backend
        std::uint64_t unfinished_requests = 0;
    };
    virtual Backlog backlog_of(QueueId /*id*/) const { return {}; }
    /// The slots that the producer index in memory has passed, and for which a doorbell is due.
    virtual Untaken unannounced(QueueId /*id*/, const Peek& /*peek*/) const { return {}; }
    virtual std::uint64_t sends_taken() const { return 0; }

protected:
    using Module::Module;
};

/// Merges the blocks' DMA into one stream. Writes take effect in the order in which they came, whoever sent them, and
/// no read passes one. An ignore command of length 0 is answered when all before it has been, and a longer one after
/// the time of a read.
class DmaBlock : public Module {
public:
    struct Sockets {
        AnyInitiator& upstream;
    };
    virtual Sockets sockets() = 0;
    /// Binds one more block's socket.
    virtual void attach(const char* client_name, AnyInitiator& client) = 0;

    TracePoint<> write_posted;
    TracePoint<Time> write_landed;

protected:
    using Module::Module;
};

/// Writes completions into their CQs, and notifies for those that are armed.
class CqBlock : public Module, public CompletionQueuesIf, public DoorbellIf {
public:
    struct Sockets {
        AnyInitiator& dma;
    };
    virtual Sockets sockets() = 0;
    OptionalPort<NotificationIf> notifications{"notifications"};
    OptionalPort<FailureIf> failures{"failures"};

    TracePoint<Time> entries_held; ///< from within complete(): that request's entries are written only then
    TracePoint<CqHandle> queue_opened;
    TracePoint<CqHandle> queue_closed;
    TracePoint<CqHandle, std::uint32_t, bool> queue_moved; ///< with its producer index, and whether it is armed

    // For the report of a hang.
    struct Attention {
        Untaken entries{};
        bool armed = false;
        bool ever_armed = false;
        std::uint64_t doorbells = 0;
    };
    virtual Attention attention_to(CqHandle /*cq*/, const Peek& /*peek*/) const { return {}; }

protected:
    using Module::Module;
};

/// Fills a ring of events or notifications, and asks for an interrupt behind each batch of entries. While no ring is
/// open, entries are dropped.
class EventRingBlock : public Module, public EventRingIf, public AsyncEventIf, public NotificationIf {
public:
    struct Sockets {
        AnyInitiator& dma;
    };
    virtual Sockets sockets() = 0;
    OptionalPort<InterruptIf> interrupts{"interrupts"};

    /// For the report of a hang.
    virtual Untaken unconsumed(const Peek& /*peek*/) const { return {}; }

protected:
    using Module::Module;
};

/// Whatever carries work requests out: the RoCE engine, or a bridge to a real device.
class Backend : public Module, public RequestIf, public BackendControlIf, public net::LinkStateIf {
public:
    /// It need not have any.
    struct Sockets {
        AnyInitiator* dma = nullptr;
        AnyInitiator* to_mac = nullptr;
        AnyTarget* from_mac = nullptr;
    };
    virtual Sockets sockets() = 0;
    sc_core::sc_port<ResultIf> results{"results"};
    sc_core::sc_port<ReceiveSearchIf> receives{"receives"};
    sc_core::sc_port<QpLookupIf> qps{"qps"};
    sc_core::sc_port<CacheIf> contexts{"contexts"};
    sc_core::sc_port<CacheIf> translations{"translations"};
    OptionalPort<WqeCacheIf> wqes{"wqes"};

    /// With when the transport made it, and when it reaches the MAC. Its payload is on chip now.
    TracePoint<const roce::OutgoingPacket&, Time, Time> packet_sent;
    TracePoint<const roce::Packet&, Time> packet_received; ///< just processed; with the time of its last bit
    TracePoint<QpNumber, std::size_t> payload_accepted;
    TracePoint<const roce::Transport&> transport_moved; ///< any of its QPs may have changed

    void set_link_up(bool /*up*/) override {}

    /// Of received data on its way to host memory.
    struct Writes {
        std::uint64_t unfinished_bytes = 0;
        std::uint64_t finished_bytes = 0;
        Time last_end{};
    };
    virtual Writes writes() const { return {}; }

protected:
    using Module::Module;
};

} // namespace rnicsim::adapter
