#include <rnicsim/driver/mlx5/mlx5_family.hpp>

#include <rnicsim/driver/mlx5/mlx5_descriptors.hpp>
#include <rnicsim/driver/plain_receive.hpp>

namespace rnicsim::driver {

/// A ring's slots, and its doorbell record after them.
struct Mlx5Family::Ring {
    Ring(Machine& machine, std::uint32_t slots, std::uint32_t stride, RingSpec& spec)
        : slots(slots), stride(stride), memory(machine, size() + sizeof(mlx5::QpRecord)) {
        spec = {memory.tables.directory(), memory.buffer.address() + size(), 0, slots, stride};
    }

    std::size_t size() const { return std::size_t{slots} * stride; }
    std::uint8_t* slot(std::uint32_t index) const { return memory.at(std::size_t{index & (slots - 1)} * stride); }
    void record(std::uint32_t value, std::size_t offset = 0) const {
        store(memory.at(size() + offset), mlx5::Big32{value});
    }

    std::uint32_t slots;
    std::uint32_t stride;
    RingMemory memory;
};

/// A QP's receive queue; or an SRQ, whose free slots are a list with one always left in it.
class Mlx5Family::ReceiveRing {
public:
    ReceiveRing(Machine& machine, std::uint32_t requests, std::uint32_t sges, bool shared, RingSpec& spec)
        : requests_(requests), sges_(sges), header_(shared ? sizeof(mlx5::LinkSegment) : 0),
          ring_(machine, std::bit_ceil(requests + (shared ? 1 : 0)),
                std::bit_ceil(header_ + std::max(sges, 1U) * mlx5::segment_size), spec),
          ids_(ring_.slots), tail_(ring_.slots - 1) {
        for (std::uint32_t slot = 0; shared && slot < tail_; ++slot) link(slot, slot + 1);
    }

    Error post(std::span<const ReceiveRequest> requests) {
        if (!fit_sges(requests, sges_)) return Error::invalid;
        if (requests.size() > requests_ - (produced_ - freed_)) return Error::no_resources;
        for (const ReceiveRequest& request : requests) {
            std::uint8_t* const slot = ring_.slot(head_);
            std::uint8_t* to = slot + header_;
            for (const Sge& sge : request.sges) {
                if (sge.length == 0) continue;
                store(to, mlx5::DataSegment{sge.length, raw(sge.key), sge.address});
                to += mlx5::segment_size;
            }
            if (to != slot + ring_.stride) store(to, mlx5::DataSegment{0, mlx5::DataSegment::end_of_list});
            ids_[head_] = request.id;
            head_ = header_ != 0 ? +load<mlx5::LinkSegment>(slot).next : (head_ + 1) % ring_.slots;
        }
        produced_ += requests.size();
        ring_.record(produced_ % mlx5::work_index_modulus);
        return Error::none;
    }

    /// Frees the slot that a completion names, and returns its request's id.
    std::uint64_t finish(std::uint16_t index) {
        const std::uint32_t slot = index % ring_.slots;
        if (header_ != 0) link(std::exchange(tail_, slot), slot);
        ++freed_;
        return ids_[slot];
    }

    void reset() {
        produced_ = freed_ = head_ = 0;
        ring_.record(0);
    }

private:
    void link(std::uint32_t from, std::uint32_t to) {
        store(ring_.slot(from), mlx5::LinkSegment{.next = static_cast<std::uint16_t>(to)});
    }

    std::uint32_t requests_, sges_, header_;
    Ring ring_;
    std::vector<std::uint64_t> ids_;
    std::uint32_t head_ = 0;
    std::uint32_t tail_;
    std::uint32_t produced_ = 0;
    std::uint32_t freed_ = 0;
};

class Mlx5Family::Srq final : public SrqRing {
public:
    Srq(Mlx5Family& family, command::CreateSrq& command)
        : ring(family.context().machine, command.attributes.requests, command.attributes.sges, true, command.ring),
          family_(family) {}
    ~Srq() override { unlist(family_.srqs_, handle_, this); }

    void created(SrqHandle srq) override { family_.srqs_[handle_ = srq] = this; }
    Error post(std::span<const ReceiveRequest> requests) override { return ring.post(requests); }

    ReceiveRing ring;

private:
    Mlx5Family& family_;
    SrqHandle handle_{};
};

class Mlx5Family::Qp final : public QpRings {
public:
    Qp(Mlx5Family& family, command::CreateQp& command)
        : family_(family), type_(command.type), requests_(command.capacity.send_requests),
          ring_(family.context().machine, blocks_for(command.capacity), mlx5::block_size, command.send_ring),
          posted_(ring_.slots) {
        if (command.srq != no_srq) {
            receives_ = &family.srqs_.at(command.srq)->ring;
            return;
        }
        receives_ = &own_receives_.emplace(family.context().machine, command.capacity.receive_requests,
                                           command.capacity.receive_sges, false, command.receive_ring);
    }
    ~Qp() override { unlist(family_.qps_, number_, this); }

    void created(const Reply& reply) override {
        handle_ = QpHandle{reply.handle};
        family_.qps_[number_ = reply.qp_number] = this;
    }

    Error post_send(std::span<const SendRequest> requests) override {
        if (requests.size() > requests_ - (head_ - tail_)) return Error::no_resources;
        if (requests.empty()) return Error::none;
        for (const SendRequest& request : requests) {
            write_mlx5_descriptor(request, type_, number_, produced_, descriptor_);
            posted_[produced_ % ring_.slots] = {request.id, ++head_, request.opcode};
            for (std::size_t offset = 0; offset < descriptor_.size(); offset += mlx5::block_size) {
                std::memcpy(ring_.slot(produced_++), &descriptor_[offset], mlx5::block_size);
            }
        }
        ring_.record(produced_, offsetof(mlx5::QpRecord, send_index));
        ring_doorbell(requests.size() == 1);
        return Error::none;
    }

    Error post_receive(std::span<const ReceiveRequest> requests) override { return receives_->post(requests); }

    void reset() override {
        produced_ = head_ = tail_ = 0;
        ring_.record(0, offsetof(mlx5::QpRecord, send_index));
        if (own_receives_) own_receives_->reset();
    }

    /// Adds what only software knows about the request, and frees its slots.
    void finish(std::uint16_t index, Completion& completion) {
        completion.qp = handle_;
        if (completion.is_receive()) {
            completion.id = receives_->finish(index);
            return;
        }
        const Posted& posted = posted_[index % ring_.slots];
        completion.id = posted.id;
        completion.opcode = posted.opcode;
        tail_ = posted.count;
    }

private:
    struct Posted {
        std::uint64_t id = 0;
        std::uint32_t count = 0; ///< of requests, up to and with this one
        Opcode opcode{};
    };

    static std::uint32_t blocks_for(const QpCapacity& capacity) {
        constexpr std::uint32_t bind_blocks = 3;
        const std::uint32_t data = std::max(capacity.send_sges * mlx5::segment_size, capacity.inline_bytes + 4);
        const auto longest = std::max<std::uint32_t>(bind_blocks, 1 + divide_rounding_up(data, mlx5::block_size));
        require_within(capacity.send_requests * longest, mlx5::max_ring_slots, "the send queue's size in blocks");
        return std::bit_ceil(capacity.send_requests * longest);
    }

    /// Rings for the last descriptor. The bytes are copied, because another thread may post during the write.
    void ring_doorbell(bool alone) {
        std::array<std::uint8_t, mlx5::uar::buffer_size> bytes{};
        const bool pushes = alone && descriptor_.size() <= bytes.size() &&
                            load<mlx5::SendDoorbell>(descriptor_.data()).size() > mlx5::segment_size;
        const std::size_t size = pushes ? descriptor_.size() : sizeof(mlx5::SendDoorbell);
        std::copy_n(descriptor_.begin(), size, bytes.begin());
        family_.write_blueflame(ConstBytes(bytes).first(size));
    }

    Mlx5Family& family_;
    QpType type_;
    std::uint32_t requests_;
    Ring ring_;
    std::vector<Posted> posted_; ///< by first block
    std::vector<std::uint8_t> descriptor_;
    std::optional<ReceiveRing> own_receives_;
    ReceiveRing* receives_ = nullptr;
    std::uint32_t head_ = 0; ///< requests posted, and those of them that are done
    std::uint32_t tail_ = 0;
    std::uint16_t produced_ = 0; ///< blocks
    QpHandle handle_{};
    QpNumber number_{};
};

class Mlx5Family::Cq final : public CqRing {
public:
    // One slot more than asked for has room for the entry that marks a resize.
    Cq(Mlx5Family& family, std::uint32_t entries, RingSpec& spec)
        : family_(family), ring_(family.context().machine, std::bit_ceil(entries + 1), sizeof(Entry), spec) {
        for (std::uint32_t slot = 0; slot < ring_.slots; ++slot) store(ring_.slot(slot), Entry{});
        ring_.memory.buffer.watch();
    }

    void created(CqHandle cq) override { handle_ = cq; }

    std::size_t poll(std::span<Completion> out) override {
        std::size_t count = 0;
        for (; count < out.size(); ++consumed_) {
            const auto entry = load<Entry>(ring_.slot(consumed_));
            if (!entry.belongs_to_software(consumed_, ring_.slots) || entry.kind() == mlx5::EntryKind::resize) break;
            const auto qp = family_.qps_.find(QpNumber{entry.opcode_and_qp & mlx5::number_mask});
            if (qp == family_.qps_.end()) continue;
            out[count] = completion_of(entry);
            qp->second->finish(entry.index, out[count++]);
        }
        ring_.record(consumed_ & mlx5::number_mask);
        return count;
    }

    bool may_have_entry() const override {
        return load<Entry>(ring_.slot(consumed_)).belongs_to_software(consumed_, ring_.slots);
    }

    void arm(bool solicited_only) override {
        const mlx5::CqDoorbell doorbell{
            (solicited_only ? mlx5::CqDoorbell::solicited_only : 0) | (consumed_ & mlx5::number_mask), raw(handle_)};
        family_.context().machine.write_mmio(family_.context().doorbell_page + mlx5::uar::cq_doorbell,
                                             bytes_of(doorbell));
    }

    void continue_from(CqRing& old) override {
        consumed_ = static_cast<Cq&>(old).consumed_ + 1;
        ring_.record(consumed_ & mlx5::number_mask);
    }

private:
    using Entry = mlx5::CompletionEntry;

    static Completion completion_of(const Entry& entry) {
        using enum mlx5::EntryKind;
        const mlx5::EntryKind kind = entry.kind();
        Completion completion{.length = entry.length};
        if (kind != request && kind != request_error) completion.opcode = Opcode::receive;
        if (kind == request_error || kind == receive_error) {
            const auto* found = std::ranges::find(mlx5::syndromes, static_cast<std::uint8_t>(entry.timestamp),
                                                  &std::pair<Status, std::uint8_t>::second);
            completion.status = found != mlx5::syndromes.end() ? found->first : Status::general_error;
            return completion;
        }
        completion.timestamp = static_cast<std::int64_t>(+entry.timestamp) * mlx5::clock_period;
        if (kind != request) describe_arrival(entry, completion);
        return completion;
    }

    static void describe_arrival(const Entry& entry, Completion& completion) {
        using enum mlx5::EntryKind;
        if (entry.kind() == write_with_immediate) completion.opcode = Opcode::receive_write_with_immediate;
        if (entry.kind() == send) {
            completion.pkey_index = static_cast<std::uint16_t>(entry.immediate);
        } else {
            completion.immediate = entry.immediate;
            completion.flags = entry.kind() == send_with_invalidate ? completion_flags::has_invalidated_key
                                                                    : completion_flags::has_immediate;
        }
        const std::uint32_t flags = entry.flags_and_source_qp;
        completion.source_qp = QpNumber{flags & mlx5::number_mask};
        completion.network = mlx5::packet_types[(flags >> 24 & 3) % mlx5::packet_types.size()];
        if ((flags & Entry::has_grh) != 0) completion.flags |= completion_flags::has_grh;
        if ((entry.kind_and_owner & Entry::solicited) != 0) completion.flags |= completion_flags::solicited;
        if ((entry.headers & Entry::has_vlan) == 0) return;
        completion.flags |= completion_flags::has_vlan;
        completion.vlan = entry.vlan_tag & 0xfffU;
        completion.service_level = entry.vlan_tag >> 13U;
    }

    Mlx5Family& family_;
    Ring ring_;
    std::uint32_t consumed_ = 0;
    CqHandle handle_{};
};

// Two descriptors that met in one buffer would be taken for one. A plain doorbell only makes the other be fetched.
void Mlx5Family::write_blueflame(ConstBytes bytes) {
    std::size_t tried = 0;
    do {
        last_buffer_ = (last_buffer_ + 1) % buffers_in_use_.size();
    } while (buffers_in_use_[last_buffer_] && ++tried < buffers_in_use_.size());
    const std::size_t buffer = last_buffer_;
    const BusAddress address = context().doorbell_page + mlx5::uar::first_register + buffer * mlx5::uar::buffer_size;
    if (std::exchange(buffers_in_use_[buffer], true))
        return context().machine.write_combined(address, bytes.first(sizeof(mlx5::SendDoorbell)));
    context().machine.write_combined(address, bytes);
    buffers_in_use_[buffer] = false;
}

std::unique_ptr<CqRing> Mlx5Family::make_cq(std::uint32_t entries, RingSpec& spec) {
    return std::make_unique<Cq>(*this, entries, spec);
}

std::unique_ptr<SrqRing> Mlx5Family::make_srq(command::CreateSrq& command) {
    return std::make_unique<Srq>(*this, command);
}

std::unique_ptr<QpRings> Mlx5Family::make_qp(command::CreateQp& command) {
    return std::make_unique<Qp>(*this, command);
}

} // namespace rnicsim::driver
