#include <rnicsim/driver/ocrdma/ocrdma_family.hpp>

#include <rnicsim/abi/ocrdma.hpp>
#include <rnicsim/driver/plain_receive.hpp>
#include <rnicsim/driver/slot_ring.hpp>

#include <numeric>

namespace rnicsim::driver {
namespace {

/// Returns the bytes taken.
std::size_t write_segments(std::uint8_t* to, std::span<const Sge> sges) {
    for (std::size_t i = 0; i < sges.size(); ++i) store(to + i * ocrdma::segment_size, ocrdma::segment_of(sges[i]));
    return std::max<std::size_t>(sges.size(), 1) * ocrdma::segment_size;
}

std::optional<ocrdma::Operation> ocrdma_operation(Opcode opcode) {
    switch (opcode) {
    case Opcode::send:
    case Opcode::send_with_immediate: return ocrdma::Operation::send;
    case Opcode::write:
    case Opcode::write_with_immediate: return ocrdma::Operation::write;
    case Opcode::read: return ocrdma::Operation::read;
    default: return std::nullopt;
    }
}

} // namespace

void OcrdmaFamily::ring(std::uint32_t doorbell, std::uint32_t word) const {
    context().machine.write_mmio(context().doorbell_page + doorbell, bytes_of(word));
}

// The driver has only its doorbell page, so it pushes to the part that follows the doorbells.
std::uint32_t OcrdmaFamily::reserve_push_slot() {
    for (std::uint32_t slot = 1; slot < ocrdma::push_slots_per_page; ++slot) {
        if (push_slots_.insert(slot * ocrdma::send_slot_size).second) return slot * ocrdma::send_slot_size;
    }
    return ocrdma::no_push;
}

/// A QP's receive queue, or an SRQ. Requests may complete out of order, so each carries a tag.
class OcrdmaFamily::ReceiveRing {
public:
    ReceiveRing(const OcrdmaFamily& family, std::uint32_t requests, std::uint32_t sges, RingSpec& spec)
        : family_(family), sges_(sges), ring_(family.context().machine, requests, ocrdma::receive_slot_size),
          ids_(requests) {
        spec = ring_.spec();
        reset();
    }

    Error post(std::span<const ReceiveRequest> requests, std::uint32_t id) {
        if (!fit_sges(requests, sges_)) return Error::invalid;
        if (!ring_.has_room(requests.size())) return Error::no_resources;
        for (const ReceiveRequest& request : requests) {
            ocrdma::Header header{.flags = ocrdma::flags::signalled,
                                  .has_sges = 1,
                                  .tag = free_tags_.back(),
                                  .length = length_of(request.sges)};
            free_tags_.pop_back();
            ids_[header.tag] = request.id;
            const Bytes slot = ring_.claim({});
            header.size =
                (sizeof(header) + write_segments(&slot[sizeof(header)], request.sges)) / ocrdma::Header::size_unit;
            store(slot.data(), header);
            family_.ring(ocrdma::receive_doorbell, 1U << ocrdma::receive_count_shift | id);
        }
        return Error::none;
    }

    /// Returns the request's id.
    std::uint64_t complete(std::uint16_t tag) {
        ring_.release();
        free_tags_.push_back(tag);
        return ids_.at(tag);
    }

    void reset() {
        ring_.reset();
        free_tags_.resize(ids_.size());
        std::iota(free_tags_.begin(), free_tags_.end(), 0);
    }

private:
    const OcrdmaFamily& family_;
    std::uint32_t sges_;
    SlotRing ring_;
    std::vector<std::uint64_t> ids_; ///< by tag
    std::vector<std::uint16_t> free_tags_;
};

class OcrdmaFamily::Srq final : public SrqRing {
public:
    Srq(OcrdmaFamily& family, command::CreateSrq& command)
        : ring(family, command.attributes.requests, command.attributes.sges, command.ring), family_(family) {}
    ~Srq() override { unlist(family_.srqs_, handle_, this); }

    void created(SrqHandle srq) override { family_.srqs_[handle_ = srq] = this; }
    Error post(std::span<const ReceiveRequest> requests) override {
        return ring.post(requests, ocrdma::shared_queue_bit | raw(handle_));
    }

    ReceiveRing ring;

private:
    OcrdmaFamily& family_;
    SrqHandle handle_{};
};

class OcrdmaFamily::Qp final : public QpRings {
public:
    Qp(OcrdmaFamily& family, command::CreateQp& command)
        : family_(family), datagrams_(command.type != QpType::rc), signal_all_(command.signal_all != 0),
          sends_(family.context().machine, command.capacity.send_requests, ocrdma::send_slot_size),
          receives_(command.srq != no_srq
                        ? &family.srqs_.at(command.srq)->ring
                        : &own_receives_.emplace(family, command.capacity.receive_requests,
                                                 command.capacity.receive_sges, command.receive_ring)),
          inline_bytes_(command.capacity.inline_bytes),
          push_offset_(command.capacity.inline_bytes != 0 ? family.reserve_push_slot() : ocrdma::no_push) {
        command.send_ring = sends_.spec();
        command.send_ring.options = push_offset_;
    }
    ~Qp() override {
        unlist(family_.qps_, number_, this);
        family_.push_slots_.erase(push_offset_);
    }

    void created(const Reply& reply) override {
        handle_ = QpHandle{reply.handle};
        family_.qps_[number_ = reply.qp_number] = this;
    }

    Error post_send(std::span<const SendRequest> requests) override {
        for (const SendRequest& request : requests) {
            if (!ocrdma_operation(request.opcode)) return Error::unsupported;
            if (datagrams_ && !handle_of(family_.addresses_, request.datagram.address)) return Error::invalid;
        }
        if (!sends_.has_room(requests.size())) return Error::no_resources;
        for (const SendRequest& request : requests) {
            const ConstBytes descriptor = write_descriptor(request);
            if ((is_inline(request) || (datagrams_ && length_of(request) <= inline_bytes_)) &&
                push_offset_ != ocrdma::no_push) {
                family_.context().machine.write_combined(family_.context().doorbell_page + push_offset_, descriptor);
            }
            family_.ring(ocrdma::send_doorbell, 1U << ocrdma::send_count_shift | raw(handle_));
        }
        return Error::none;
    }

    Error post_receive(std::span<const ReceiveRequest> requests) override {
        return receives_->post(requests, raw(handle_));
    }

    void reset() override {
        sends_.reset();
        if (own_receives_) own_receives_->reset();
    }

    void take(const ocrdma::CompletionEntry& entry, Fifo<Completion>& out) {
        const auto status = static_cast<Status>(entry.detail >> ocrdma::status_shift);
        if (entry.is_receive != 0) return out.push(received(entry, status));
        for (bool last = false; !last && !sends_.empty();) {
            last = sends_.tail() == entry.slot_or_immediate;
            sends_.complete_send(handle_, status, out);
        }
    }

private:
    ConstBytes write_descriptor(const SendRequest& request) {
        const auto has = [&](std::uint8_t flag) { return (request.flags & flag) != 0; };
        const bool signalled = signal_all_ || has(send_flags::signalled);
        const bool immediate =
            request.opcode == Opcode::send_with_immediate || request.opcode == Opcode::write_with_immediate;
        ocrdma::Header header{.immediate = request.immediate, .length = length_of(request)};
        header.operation = raw(ocrdma_operation(request.opcode).value_or(ocrdma::Operation::send));
        header.flags = (signalled ? ocrdma::flags::signalled : 0) | (immediate ? ocrdma::flags::immediate : 0) |
                       (has(send_flags::fence) ? ocrdma::flags::fence : 0) |
                       (has(send_flags::solicited) ? ocrdma::flags::solicited : 0);

        const Bytes slot = sends_.claim({request.id, header.length, request.opcode, signalled});
        std::size_t size = sizeof(header);
        if (header.operation != raw(ocrdma::Operation::send)) {
            store(&slot[size], ocrdma::segment_of({request.remote_address, header.length, request.remote_key}));
            size += ocrdma::segment_size;
        } else if (datagrams_) {
            const Datagram& to = request.datagram;
            store(&slot[size],
                  ocrdma::DatagramSegment{raw(to.destination_qp), to.qkey,
                                          raw(handle_of(family_.addresses_, to.address).value_or(AhHandle{}))});
            size += ocrdma::segment_size;
        }
        if (is_inline(request)) {
            std::ranges::copy(request.inline_data, &slot[size]);
            size += round_up(std::max(header.length, 1U), ocrdma::segment_size);
        } else {
            header.has_sges = 1;
            size += write_segments(&slot[size], request.sges);
        }
        header.size = size / ocrdma::Header::size_unit;
        store(slot.data(), header);
        return slot.first(size);
    }

    Completion received(const ocrdma::CompletionEntry& entry, Status status) {
        Completion completion{.id = receives_->complete(entry.tag),
                              .qp = handle_,
                              .length = entry.length,
                              .immediate = entry.slot_or_immediate,
                              .opcode = entry.write_with_immediate != 0 ? Opcode::receive_write_with_immediate
                                                                        : Opcode::receive,
                              .status = status};
        if (entry.write_with_immediate != 0 || entry.send_with_immediate != 0)
            completion.flags = completion_flags::has_immediate;
        if (!datagrams_) return completion;
        completion.flags |= completion_flags::has_grh;
        completion.length = entry.length >> ocrdma::datagram_length_shift;
        completion.pkey_index = static_cast<std::uint16_t>(entry.length);
        completion.source_qp = QpNumber{entry.detail};
        completion.status = static_cast<Status>(entry.datagram_status);
        return completion;
    }

    OcrdmaFamily& family_;
    bool datagrams_, signal_all_;
    SlotRing sends_;
    std::optional<ReceiveRing> own_receives_;
    ReceiveRing* receives_;
    std::uint32_t inline_bytes_; ///< a datagram this short is pushed, even if its data stays in memory
    std::uint32_t push_offset_;
    QpHandle handle_{};
    QpNumber number_{};
};

class OcrdmaFamily::Cq final : public CumulativeCq {
public:
    Cq(OcrdmaFamily& family, std::uint32_t entries, RingSpec& spec)
        : CumulativeCq(family.context().machine, std::bit_ceil(entries), sizeof(ocrdma::CompletionEntry), spec),
          family_(family) {}

    void created(CqHandle cq) override { handle_ = cq; }
    void arm(bool solicited_only) override { ring({.arm = 1, .solicited_only = solicited_only ? 1U : 0U}); }
    void arm_before_poll() override { arms_ = true; }

private:
    bool take(const std::uint8_t* bytes, bool first_pass, Fifo<Completion>& out) override {
        const auto entry = load<ocrdma::CompletionEntry>(bytes);
        if ((entry.phase != 0) != first_pass) return false;
        if (const auto qp = family_.qps_.find(QpNumber{entry.qp_number}); qp != family_.qps_.end())
            qp->second->take(entry, out);
        return true;
    }

    void give_back(std::uint32_t consumed) override {
        while (returned_ != consumed || arms_) {
            ocrdma::CqDoorbell doorbell{.arm = std::exchange(arms_, false) ? 1U : 0U};
            doorbell.consumed = std::min(consumed - returned_, ocrdma::max_cq_entries - 1);
            returned_ += doorbell.consumed;
            ring(doorbell);
        }
    }

    void ring(ocrdma::CqDoorbell doorbell) const {
        doorbell.id_low = raw(handle_);
        doorbell.id_high = raw(handle_) >> 10;
        family_.ring(ocrdma::cq_doorbell, load<std::uint32_t>(bytes_of(doorbell).data()));
    }

    OcrdmaFamily& family_;
    CqHandle handle_{};
    std::uint32_t returned_ = 0;
    bool arms_ = false; ///< with the next poll's doorbell
};

std::unique_ptr<CqRing> OcrdmaFamily::make_cq(std::uint32_t entries, RingSpec& spec) {
    return std::make_unique<Cq>(*this, entries, spec);
}

std::unique_ptr<SrqRing> OcrdmaFamily::make_srq(command::CreateSrq& command) {
    return std::make_unique<Srq>(*this, command);
}

std::unique_ptr<QpRings> OcrdmaFamily::make_qp(command::CreateQp& command) {
    return std::make_unique<Qp>(*this, command);
}

} // namespace rnicsim::driver
