#pragma once

#include <rnicsim/adapter/blocks.hpp>

#include <tlm_utils/simple_initiator_socket.h>

#include <deque>
#include <map>

/// A CQ ring engine of one thread and a stock socket. It writes one entry at a time, for any interface. To stay short,
/// it trusts software not to let a CQ overrun, takes a solicited arming for any, and cannot resize.
class SimpleCqEngine : public rnicsim::adapter::CqBlock, private rnicsim::adapter::EntrySink {
    using CqHandle = rnicsim::CqHandle;
    using Codec = rnicsim::adapter::CompletionCodec;
    using Doorbell = rnicsim::adapter::Doorbell;

public:
    tlm_utils::simple_initiator_socket<SimpleCqEngine> dma{"dma"};

    explicit SimpleCqEngine(const sc_core::sc_module_name& name) : CqBlock(name) {
        sc_core::sc_spawn([this] { write_entries(); });
    }

    Sockets sockets() override { return {dma}; }

    void open(CqHandle cq, rnicsim::ContextHandle context, std::unique_ptr<Codec> codec) override {
        queues_[cq] = std::make_shared<Queue>(Queue{cq, context, std::move(codec)});
    }
    void resize(CqHandle /*cq*/, std::unique_ptr<Codec> /*codec*/) override {
        rnicsim::device::refuse(rnicsim::Error::unsupported, "feature-not-offered", "this engine cannot resize a CQ");
    }
    void close(CqHandle cq) override { queues_.erase(cq); }

    void complete(CqHandle cq, const rnicsim::adapter::CompletionRecord& record) override {
        encoding_ = queues_.at(cq);
        encoding_->codec->encode(record, *this); // calls append() for each entry
        encoding_.reset();
        work_.notify(sc_core::SC_ZERO_TIME);
    }

    std::optional<rnicsim::ContextHandle> owner_of(const Doorbell& doorbell) const override {
        const auto queue = queues_.find(CqHandle{doorbell.handle});
        return queue != queues_.end() ? std::optional(queue->second->context) : std::nullopt;
    }
    void ring(const Doorbell& doorbell) override {
        if (doorbell.kind != Doorbell::Kind::poll) queues_.at(CqHandle{doorbell.handle})->armed = true;
    }

private:
    struct Queue {
        CqHandle handle;
        rnicsim::ContextHandle context;
        std::unique_ptr<Codec> codec;
        std::uint64_t produced = 0;
        bool armed = false;
    };
    struct Entry {
        std::weak_ptr<Queue> queue; ///< gone when the CQ is destroyed, and its memory with it
        std::uint64_t index;
        std::vector<std::uint8_t> bytes;
    };

    std::uint64_t next_index() const override { return encoding_->produced; }
    rnicsim::Bytes append() override {
        waiting_.push_back(
            {encoding_, encoding_->produced++, std::vector<std::uint8_t>(encoding_->codec->layout.stride)});
        return waiting_.back().bytes;
    }

    void write_entries() {
        for (;; waiting_.pop_front()) {
            while (waiting_.empty()) wait(work_);
            wait(20, sc_core::SC_NS);
            write_entry(waiting_.front());
        }
    }

    void write_entry(Entry& entry) {
        std::shared_ptr<Queue> queue = entry.queue.lock();
        if (!queue) return;
        const rnicsim::adapter::RingLayout& layout = queue->codec->layout;
        const rnicsim::BusAddress slot = layout.address_of(entry.index % layout.slots * layout.stride);
        const std::optional<rnicsim::BusAddress> producer_index = layout.producer_index;
        auto produced = static_cast<std::uint32_t>((entry.index + 1) % layout.index_modulus);
        queue.reset(); // a write takes time, in which the CQ may go

        write(slot, entry.bytes);
        if (producer_index && !entry.queue.expired()) write(*producer_index, rnicsim::writable_bytes_of(produced));
        ++entries_;
        queue = entry.queue.lock();
        if (queue && std::exchange(queue->armed, false)) notifications->notify(queue->handle);
    }

    void write(rnicsim::BusAddress address, rnicsim::Bytes data) {
        tlm::tlm_generic_payload payload;
        payload.set_write();
        payload.set_address(raw(address));
        payload.set_data_ptr(data.data());
        payload.set_data_length(data.size());
        payload.set_streaming_width(data.size());
        sc_core::sc_time delay;
        dma->b_transport(payload, delay);
        wait(delay);
    }

    std::map<CqHandle, std::shared_ptr<Queue>> queues_;
    std::shared_ptr<Queue> encoding_;
    std::deque<Entry> waiting_;
    sc_core::sc_event work_;
    rnicsim::Counter entries_{*this, "entries"};
};
