#include <rnicsim/driver/ionic/ionic_family.hpp>

#include <rnicsim/abi/immediate.hpp>
#include <rnicsim/driver/plain_receive.hpp>
#include <rnicsim/driver/slot_ring.hpp>

namespace rnicsim::driver {
namespace {

std::uint32_t ionic_list_size(std::uint32_t sges) {
    return sges * sizeof(Sge) + (sges > ionic::plain_sges ? ionic::length_table_size : 0);
}

/// Returns the flags that describe the list.
std::uint16_t write_ionic_list(Bytes slot, std::span<const Sge> sges) {
    const bool has_lengths = sges.size() > ionic::plain_sges;
    std::uint8_t* table = &slot[ionic::payload_offset];
    std::uint8_t* list = table + (has_lengths ? ionic::length_table_size : 0);
    for (std::size_t i = 0; i < sges.size(); ++i) {
        if (has_lengths) store(table + i * sizeof(std::uint32_t), big_endian(sges[i].length));
        store(list + i * sizeof(Sge), ionic::swapped(sges[i]));
    }
    return has_lengths ? ionic::flags::lengths_32 : 0;
}

ionic::Doorbell ionic_doorbell(std::uint32_t queue, std::uint32_t index) {
    ionic::Doorbell doorbell;
    doorbell.queue = queue;
    doorbell.index = index;
    return doorbell;
}

} // namespace

Capabilities IonicFamily::read_capabilities(ConstBytes region) {
    identity_ = load<ionic::Identity>(&region[sizeof(native::SharedRegion) + sizeof(Capabilities)]);
    return MailboxFamily::read_capabilities(region);
}

std::shared_ptr<IonicFamily::Extent> IonicFamily::place(RingSpec& ring, bool express) {
    const std::uint64_t size = round_up(std::uint64_t{ring.slots} * ring.stride, page_size);
    std::erase_if(extents_, [](const auto& entry) { return entry.second.expired(); });
    std::uint32_t start = 0;
    for (const auto& [offset, extent] : extents_) {
        if (offset - start >= size) break;
        start = offset + extent.lock()->size;
    }
    if (start + size > identity_.memory_size) return nullptr;
    ring.options = start | ionic::ring_options::in_controller | (express ? ionic::ring_options::express : 0);
    auto extent = std::make_shared<Extent>(Extent{start, size, context().doorbell_page + ionic::memory_offset + start});
    extents_[start] = extent;
    return extent;
}

void IonicFamily::ring(ionic::QueueType type, const ionic::Doorbell& doorbell) const {
    context().machine.write_mmio(context().doorbell_page + raw(type) * sizeof(doorbell), bytes_of(doorbell));
}

/// A ring in host memory, whose new slots are copied to the controller memory if it has a place there.
class IonicFamily::WorkRing : public SlotRing {
public:
    WorkRing(IonicFamily& family, ionic::QueueType type, std::uint32_t requests, std::uint32_t payload, RingSpec& ring)
        : SlotRing(family.context().machine, requests, stride_for(payload, is_express(family, payload))),
          family_(family), type_(type) {
        ring = spec();
        extent_ = family.place(ring, is_express(family, payload));
        express_ = (ring.options & ionic::ring_options::express) != 0;
    }

    /// Comes after each claim().
    void publish(Bytes slot, QpNumber qp) {
        if (express_) {
            ionic::Doorbell doorbell = ionic_doorbell(raw(qp), head());
            doorbell.type = raw(type_);
            store(&slot[slot.size() - sizeof(doorbell)], doorbell);
        }
        if (!extent_) return;
        const std::uint64_t position = load<ionic::Header>(slot.data()).slot * slot.size();
        family_.context().machine.write_combined(extent_->address + position, slot);
    }

    void end_post(QpNumber qp) const {
        if (!express_) family_.ring(type_, ionic_doorbell(raw(qp), head()));
    }

private:
    static std::uint32_t stride_for(std::uint32_t payload, bool express) {
        const std::uint32_t size = ionic::payload_offset + payload + (express ? sizeof(ionic::Doorbell) : 0);
        return std::max(std::bit_ceil(size), ionic::min_stride);
    }
    static bool is_express(const IonicFamily& family, std::uint32_t payload) {
        return family.identity_.express_doorbells != 0 && stride_for(payload, true) <= ionic::max_stride;
    }

    IonicFamily& family_;
    ionic::QueueType type_;
    std::shared_ptr<Extent> extent_;
    bool express_ = false;
};

class IonicFamily::Qp final : public QpRings {
public:
    Qp(IonicFamily& family, command::CreateQp& command)
        : family_(family), type_(command.type), signal_all_(command.signal_all != 0),
          receive_sges_(command.capacity.receive_sges),
          sends_(family, ionic::QueueType::send, command.capacity.send_requests,
                 std::max(ionic_list_size(command.capacity.send_sges), command.capacity.inline_bytes),
                 command.send_ring),
          receives_(family, ionic::QueueType::receive, command.capacity.receive_requests,
                    ionic_list_size(receive_sges_), command.receive_ring) {}
    ~Qp() override { unlist(family_.qps_, number_, this); }

    void created(const Reply& reply) override {
        handle_ = QpHandle{reply.handle};
        family_.qps_[number_ = reply.qp_number] = this;
    }

    Error post_send(std::span<const SendRequest> requests) override {
        for (const SendRequest& request : requests) {
            if (position_of(request.opcode) >= family_.identity_.opcodes || request.opcode == Opcode::fast_register)
                return Error::unsupported;
            if (type_ != QpType::rc && !handle_of(family_.addresses_, request.datagram.address)) return Error::invalid;
            if (is_atomic(request) && (request.sges.size() != 1 || length_of(request) != sizeof(std::uint64_t)))
                return Error::invalid;
        }
        if (!sends_.has_room(requests.size())) return Error::no_resources;
        for (const SendRequest& request : requests) sends_.publish(write_descriptor(request), number_);
        sends_.end_post(number_);
        return Error::none;
    }

    Error post_receive(std::span<const ReceiveRequest> requests) override {
        if (!fit_sges(requests, receive_sges_)) return Error::invalid;
        if (!receives_.has_room(requests.size())) return Error::no_resources;
        for (const ReceiveRequest& request : requests) {
            ionic::Header header{.slot = receives_.head(),
                                 .sges = static_cast<std::uint8_t>(request.sges.size()),
                                 .immediate = big_endian(length_of(request.sges))};
            const Bytes slot = receives_.claim({request.id});
            header.flags = big_endian(write_ionic_list(slot, request.sges));
            store(slot.data(), header);
            receives_.publish(slot, number_);
        }
        receives_.end_post(number_);
        return Error::none;
    }

    void reset() override {
        sends_.reset();
        receives_.reset();
        acknowledged_ = 0;
    }

    void take(const std::uint8_t* entry, ionic::EntryType type, Status status, std::uint32_t length,
              Fifo<Completion>& out) {
        if (type == ionic::EntryType::receive)
            return out.push(received(load<ionic::ReceiveEntry>(entry), status, length));
        if (type == ionic::EntryType::local) return sends_.complete_send(handle_, status, out);
        const std::uint32_t last = big_endian(load<ionic::SendEntry>(entry).sequence_number);
        while (acknowledged_ != last && !sends_.empty()) {
            sends_.complete_send(handle_, ++acknowledged_ == last ? status : Status::success, out);
        }
    }

private:
    static std::size_t position_of(Opcode opcode) {
        return std::ranges::find(ionic::operations, opcode, &ionic::Operation::opcode) - ionic::operations.begin();
    }
    static bool is_atomic(const SendRequest& request) {
        return request.opcode == Opcode::compare_swap || request.opcode == Opcode::fetch_add;
    }

    Bytes write_descriptor(const SendRequest& request) {
        const auto has = [&](std::uint8_t flag) { return (request.flags & flag) != 0; };
        const bool signalled = signal_all_ || has(send_flags::signalled);
        ionic::Header header{.slot = sends_.head(),
                             .operation = ionic::code_at(position_of(request.opcode), family_.identity_),
                             .immediate = big_endian(immediate_or_key(request))};
        std::uint16_t flags = (signalled ? ionic::flags::signalled : 0) |
                              (sends_.is_first_pass() ? ionic::flags::colour : 0) |
                              (has(send_flags::fence) ? ionic::flags::fence : 0) |
                              (has(send_flags::solicited) ? ionic::flags::solicited : 0);

        const Bytes slot = sends_.claim({request.id, length_of(request), request.opcode, signalled});
        if (request.opcode == Opcode::bind_window) {
            const KeyBinding& binding = request.binding;
            header.sges = static_cast<std::uint8_t>(raw(binding.key));
            header.immediate = big_endian(raw(binding.key));
            store(&slot[sizeof(header)], ionic::BindBody{big_endian(binding.address), big_endian(binding.length),
                                                         big_endian(raw(binding.region_key)),
                                                         big_endian(static_cast<std::uint16_t>(binding.access))});
        } else if (is_atomic(request)) {
            header.sges = 1;
            store(&slot[sizeof(header)], atomic_body(request));
        } else {
            header.sges = is_inline(request) ? 0 : request.sges.size();
            flags |= write_transfer(slot, request);
        }
        header.flags = big_endian(flags);
        store(slot.data(), header);
        return slot;
    }

    ionic::AtomicBody atomic_body(const SendRequest& request) const {
        const Sge local = ionic::swapped(request.sges.front());
        ionic::AtomicBody body{.address = big_endian(request.remote_address),
                               .key = big_endian(raw(request.remote_key)),
                               .swap_or_add = big_endian(request.swap_or_add),
                               .compare = big_endian(request.compare),
                               .local_address = local.address};
        if (family_.identity_.version == 1) {
            body.first_version_length = local.length;
            body.first_version_local_key = raw(local.key);
        } else {
            body.local_key = raw(local.key);
        }
        return body;
    }

    /// Returns the flags that describe the payload.
    std::uint16_t write_transfer(Bytes slot, const SendRequest& request) const {
        std::uint8_t* body = &slot[sizeof(ionic::Header)];
        const std::uint32_t length = big_endian(length_of(request));
        if (type_ == QpType::rc) {
            store(body,
                  ionic::RemoteBody{big_endian(request.remote_address), big_endian(raw(request.remote_key)), length});
        } else {
            const Datagram& to = request.datagram;
            const AhHandle address = handle_of(family_.addresses_, to.address).value_or(AhHandle{});
            store(body, ionic::DatagramBody{big_endian(raw(address)), big_endian(raw(to.destination_qp)),
                                            big_endian(to.qkey), length});
        }
        if (!is_inline(request)) return write_ionic_list(slot, request.sges);
        std::ranges::copy(request.inline_data, &slot[ionic::payload_offset]);
        return ionic::flags::inline_data;
    }

    Completion received(const ionic::ReceiveEntry& entry, Status status, std::uint32_t length) {
        using Entry = ionic::ReceiveEntry;
        const std::uint32_t word = big_endian(entry.kind_and_source);
        const std::uint16_t tag = big_endian(entry.vlan_tag);
        const auto kind = static_cast<ionic::Received>(word >> Entry::kind_shift & 0x1f);
        Completion completion{.id = receives_.release().id,
                              .qp = handle_,
                              .length = length,
                              .immediate = big_endian(entry.immediate),
                              .source_qp = QpNumber{word & 0xffffff},
                              .vlan = static_cast<std::uint16_t>(tag & 0xfff),
                              .source_mac = entry.source_mac,
                              .opcode = kind == ionic::Received::write_with_immediate
                                            ? Opcode::receive_write_with_immediate
                                            : Opcode::receive,
                              .status = status,
                              .network = (word & Entry::is_ipv4) != 0 ? NetworkType::ipv4 : NetworkType::ipv6,
                              .service_level = static_cast<std::uint8_t>(tag >> Entry::priority_shift)};
        if (kind == ionic::Received::send_with_invalidate) completion.flags |= completion_flags::has_invalidated_key;
        if (kind >= ionic::Received::send_with_immediate) completion.flags |= completion_flags::has_immediate;
        if ((word & Entry::has_vlan) != 0) completion.flags |= completion_flags::has_vlan;
        if (type_ != QpType::rc) completion.flags |= completion_flags::has_grh;
        return completion;
    }

    IonicFamily& family_;
    QpType type_;
    bool signal_all_;
    std::uint32_t receive_sges_;
    WorkRing sends_, receives_;
    std::uint32_t acknowledged_ = 0; ///< the last message sequence number completed
    QpHandle handle_{};
    QpNumber number_{};
};

class IonicFamily::Cq final : public CumulativeCq {
public:
    Cq(IonicFamily& family, std::uint32_t entries, std::uint32_t slots, RingSpec& spec)
        : CumulativeCq(family.context().machine, slots, ionic::entry_size, spec), family_(family), slots_(slots),
          spare_(slots - entries) {}

    void created(CqHandle cq) override { handle_ = cq; }

    void arm(bool solicited_only) override {
        return_entries();
        const ionic::CqRing ring = solicited_only ? ionic::CqRing::arm_solicited : ionic::CqRing::arm;
        ionic::Doorbell doorbell = ionic_doorbell(raw(handle_), ++armings_[raw(ring)] % slots_);
        doorbell.ring = raw(ring);
        family_.ring(ionic::QueueType::completion, doorbell);
    }

private:
    bool take(const std::uint8_t* entry, bool first_pass, Fifo<Completion>& out) override {
        using Tail = ionic::EntryTail;
        const auto tail = load<Tail>(entry + sizeof(ionic::SendEntry));
        const std::uint32_t word = big_endian(tail.qp_and_flags);
        if (((word & Tail::colour) != 0) != first_pass) return false;
        const auto qp = family_.qps_.find(QpNumber{word >> Tail::qp_shift});
        if (qp == family_.qps_.end()) return true;
        const std::uint32_t value = big_endian(tail.length_or_status);
        const bool failed = (word & Tail::failed) != 0;
        const Status fault = value < ionic::statuses.size() ? ionic::statuses[value] : Status::general_error;
        qp->second->take(entry, static_cast<ionic::EntryType>(word >> Tail::type_shift & 7),
                         failed ? fault : Status::success, failed ? 0 : value, out);
        return true;
    }

    // The spare entries let most polls go without a doorbell.
    void give_back(std::uint32_t consumed) override {
        consumed_ = consumed;
        if (consumed_ - returned_ >= spare_) return_entries();
    }

    void return_entries() {
        if (std::exchange(returned_, consumed_) == consumed_) return;
        family_.ring(ionic::QueueType::completion, ionic_doorbell(raw(handle_), consumed_ % slots_));
    }

    IonicFamily& family_;
    std::uint32_t slots_, spare_;
    CqHandle handle_{};
    std::uint32_t consumed_ = 0;
    std::uint32_t returned_ = 0;
    std::array<std::uint32_t, 3> armings_{};
};

std::unique_ptr<CqRing> IonicFamily::make_cq(std::uint32_t entries, RingSpec& spec) {
    return std::make_unique<Cq>(*this, entries, std::bit_ceil(entries + ionic::spare_cq_entries + 1), spec);
}

std::unique_ptr<SrqRing> IonicFamily::make_srq(command::CreateSrq& /*command*/) {
    throw DriverError(Error::unsupported, "the ionic interface has no SRQs");
}

std::unique_ptr<QpRings> IonicFamily::make_qp(command::CreateQp& command) {
    return std::make_unique<Qp>(*this, command);
}

} // namespace rnicsim::driver
