/// The half of a host interface that is codecs, between one family's queues and the engines' neutral forms. Every
/// function that reads the driver's bytes may throw a device::Refusal.
#pragma once

#include <rnicsim/device/hardware.hpp>
#include <rnicsim/device/refusal.hpp>

#include <algorithm>
#include <memory>
#include <optional>

namespace rnicsim::adapter {

using device::PageList;
using device::QpInfo;

/// Where a ring's slots and indices are. The engines count slots without end; software sees the count modulo
/// `index_modulus`.
struct RingLayout {
    RingLayout() = default;
    /// Refuses a ring that is empty or does not fit its pages.
    RingLayout(const RingSpec& spec, PageList pages, std::uint64_t index_modulus);

    /// The address of the byte at `position` from the start of slot 0.
    BusAddress address_of(std::uint64_t position) const {
        return pages[(offset + position) / page_size] + (offset + position) % page_size;
    }
    /// How many bytes follow `position` within its page and the ring.
    std::uint64_t run_from(std::uint64_t position) const {
        return std::min(page_size - (offset + position) % page_size, size() - position);
    }
    std::uint64_t size() const { return std::uint64_t{slots} * stride; }
    /// How far software's `index` is ahead of the count `from`; empty if it is no valid index.
    std::optional<std::uint64_t> distance(std::uint64_t from, std::uint64_t index) const {
        if (index >= index_modulus) return std::nullopt;
        return (index + index_modulus - from % index_modulus) % index_modulus;
    }

    PageList pages;
    std::uint32_t offset = 0;
    std::uint32_t slots = 0;
    std::uint32_t stride = 0;
    std::uint64_t index_modulus = 0;
    std::optional<BusAddress> producer_index; ///< 32 bits in host memory, if it is kept there
    std::optional<BusAddress> consumer_index;
    bool overwrites = false; ///< the device fills it on, whether or not software keeps up
};

class RingCodec {
public:
    explicit RingCodec(RingLayout layout) : layout(std::move(layout)) {}
    virtual ~RingCodec() = default;

    /// The index that software means by this word in memory.
    virtual std::uint32_t decode_index(std::uint32_t word) const { return word; }

    RingLayout layout;
};

/// A decoded descriptor. A receive uses only the request's id and SGEs.
struct Descriptor {
    SendRequest request;
    std::vector<Sge> sges; ///< the engine points the request at these

    /// The pages of a request with a KeyUpdate: here, or else `listed_pages` words at `page_list`.
    std::vector<BusAddress> pages;
    BusAddress page_list{};
    std::uint32_t listed_pages = 0;
};

class WorkQueueCodec : public RingCodec {
public:
    using RingCodec::RingCodec;

    /// How many slots the descriptor that starts with this slot takes.
    virtual std::uint32_t slots_of(ConstBytes /*first_slot*/) const { return 1; }
    /// Fills `out`, which comes cleared but for the pages. `index` counts slots since the ring was reset. Sets the id
    /// and opcode before refusing anything: the request then completes in error.
    virtual void decode(ConstBytes descriptor, std::uint64_t index, Descriptor& out) = 0;

    /// The page that software means by this word of a Descriptor::page_list.
    virtual BusAddress decode_page(std::uint64_t word) const { return BusAddress{word}; }
    /// In a linked queue, the slot that follows this descriptor.
    virtual std::uint32_t next_slot(ConstBytes /*descriptor*/) const { return 0; }

    /// Software rings no doorbell, so the engine reads the producer index when it runs short of requests.
    bool polled = false;
    /// The ring's bytes, if they lie in the adapter's own memory and so need no DMA.
    ConstBytes resident;
    /// A receive queue that is a list from slot 0 on. Its descriptors are decoded with their slot as the index.
    bool linked = false;
};

/// The entries on their way to a ring that the device fills.
class EntrySink {
public:
    virtual ~EntrySink() = default;
    /// How many entries came before the next one.
    virtual std::uint64_t next_index() const = 0;
    /// A zeroed slot, valid until the next call.
    virtual Bytes append() = 0;
};

struct CompletionRecord {
    const Completion& completion;
    const QpInfo& qp;
    std::uint32_t slot; ///< of the request's descriptor
    bool signalled;
    Time time;
    ConstBytes payload{}; ///< data that goes into the entry instead of the request's buffers
};

class CompletionCodec : public RingCodec {
public:
    using RingCodec::RingCodec;

    /// Writes no, one or several entries. Unsignalled requests come here too.
    virtual void encode(const CompletionRecord& record, EntrySink& sink) = 0;
    /// How much of a received message, or of the result of a READ or an atomic, an entry can carry.
    virtual std::size_t payload_room(const QpInfo& /*qp*/, bool /*receive*/) const { return 0; }
    /// Last words in the old ring of a resized CQ. Returns the index at which the new ring starts.
    virtual std::uint64_t close_for_resize(EntrySink& /*sink*/) { return 0; }
};

/// A ring of asynchronous events, or of the CQs that have notified.
class EventCodec : public RingCodec {
public:
    using RingCodec::RingCodec;

    virtual void encode(const AsyncEvent& event, EntrySink& sink) { store(sink.append().data(), event); }
    virtual void encode(CqHandle cq, EntrySink& sink) { store(sink.append().data(), cq); }
};

struct Doorbell {
    enum class Kind : std::uint8_t { send, receive, shared_receive, arm, arm_solicited, poll };
    /// What `index` says about the producer index of a work queue, or the consumer index of a CQ.
    enum class Index : std::uint8_t { in_memory, absolute, increment };

    Kind kind{};
    Index meaning = Index::in_memory;
    std::uint32_t handle = 0;
    std::uint32_t index = 0;
    ConstBytes pushed; ///< whole slots that end at the new producer index, and so need no fetch
};

class QueueFormats {
public:
    virtual ~QueueFormats() = default;

    /// Cuts `wanted` down to what these formats can express.
    virtual Capabilities limit(Capabilities wanted) const = 0;

    /// See device::Hardware for both.
    virtual bool needs_short_qp_numbers() const { return false; }
    virtual void set_address(AhHandle /*handle*/, const command::CreateAddress* /*entry*/) {}

    /// Whether this part of the doorbell BAR is the adapter's own memory, which only the kernel's mappings protect.
    virtual bool is_memory(std::uint64_t /*offset*/) const { return false; }
    /// Appends what a write at `offset` into the doorbell BAR means, which may be nothing yet.
    virtual void decode_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) = 0;
    /// The same for a write that has yet to arrive, as far as work queues in host memory go. It changes nothing, so an
    /// interface whose decoding keeps state overrides it.
    virtual void foresee_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) {
        decode_doorbell(offset, data, out);
    }
    /// Answers a read of the doorbell BAR. `data` comes zeroed.
    virtual void read_doorbell_page(std::uint64_t /*offset*/, Bytes /*data*/, Time /*at*/) const {}

    virtual std::unique_ptr<WorkQueueCodec> open_send_queue(const QpInfo& qp, const RingSpec& spec, PageList pages) = 0;
    virtual std::unique_ptr<WorkQueueCodec> open_receive_queue(const QpInfo& qp, const RingSpec& spec,
                                                               PageList pages) = 0;
    virtual std::unique_ptr<WorkQueueCodec> open_shared_queue(SrqHandle srq, const command::CreateSrq& command,
                                                              PageList pages) = 0;
    virtual std::unique_ptr<CompletionCodec> open_completion_queue(CqHandle cq, ContextHandle context,
                                                                   const RingSpec& spec, PageList pages) = 0;
};

} // namespace rnicsim::adapter
