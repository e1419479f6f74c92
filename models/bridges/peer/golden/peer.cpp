#include <rnicsim/golden/peer.hpp>

#include <rnicsim/abi/names.hpp>
#include <rnicsim/check/rules.hpp>
#include <rnicsim/frames/neighbours.hpp>
#include <rnicsim/golden/framing.hpp>
#include <rnicsim/roce/send_checks.hpp>
#include <rnicsim/support/input_error.hpp>

namespace rnicsim::golden {
namespace {

/// The peer's own requests reach all of its memory through this key, which gives the design no rights.
constexpr MemoryKey local_key{0xffffff00};
constexpr MrHandle local_region{0};
/// A design that takes nothing must not fill the memory with answers.
constexpr std::size_t longest_backlog = 65536;
/// Leaves room for the headers that a framing adds.
constexpr std::size_t longest_input = 16000;
/// Leaves room for the longest timer.
constexpr Time latest_time = 1000h;

template <typename... Values>
void require(bool holds, fmt::format_string<Values...> complaint, Values&&... values) {
    if (!holds) throw InputError(fmt::format(complaint, std::forward<Values>(values)...));
}

} // namespace

Peer::Peer(Settings settings)
    : settings_(std::move(settings)), transport_({.mac = settings_.own.mac, .pkeys = {settings_.pkey}}, *this) {
    transport_.set_gid(0, GidEntry{settings_.own.ip, settings_.vlan});
    transport_.create_region(local_region, {.kind = roce::RegionKind::physical, .access = rights::local_write});
    transport_.rename_region(local_region, local_key);
}

void Peer::step(Time now) {
    require(now >= now_, "time goes back from {} to {} ps", now_.count(), now.count());
    require(now <= latest_time, "time ends after 1000 hours");
    now_ = now;
    deliver_due();
    if (transport_.next_deadline() <= now) transport_.advance(now);
}

Time Peer::next_event() {
    if (has_output()) return now_;
    return std::max(now_, std::min({transport_.next_deadline(), cable_.to_design.next_arrival(),
                                    cable_.from_design.next_arrival()}));
}

void Peer::give(ConstBytes bytes, bool is_last) {
    last_activity_ = now_;
    if (input_.size() + bytes.size() <= longest_input) {
        input_.insert(input_.end(), bytes.begin(), bytes.end());
    } else if (!std::exchange(input_is_too_long_, true)) {
        witness_.report(check::rules::frame_length.name, true,
                        fmt::format("the next frame has no end within {} bytes", longest_input), now_);
    }
    if (!is_last) return;
    if (!std::exchange(input_is_too_long_, false)) accept(input_);
    input_.clear();
}

void Peer::accept(const Frame& bytes) {
    const bool is_whole = settings_.framing == Framing::ethernet;
    const std::size_t shortest = roce::bth_bytes + (settings_.framing == Framing::udp_payload ? roce::icrc_bytes : 0);
    if (is_whole ? bytes.size() < net::shortest_frame : bytes.size() < shortest || bytes.size() % 4 != 0) {
        return witness_.report(check::rules::frame_length.name, true,
                               fmt::format("the design's next {} bytes are no {}", bytes.size(),
                                           is_whole ? "Ethernet frame" : "packet, padded to a multiple of 4"),
                               now_);
    }
    Frame frame = is_whole ? bytes : to_ethernet(bytes, settings_);
    witness_.see_design(frame, now_);
    if (cable_.from_design.size() < longest_backlog) cable_.from_design.carry(std::move(frame), now_);
    deliver_due();
}

void Peer::deliver_due() {
    while (cable_.from_design.next_arrival() <= now_) deliver(cable_.from_design.take());
}

void Peer::deliver(ConstBytes frame) {
    roce::Packet packet;
    if (!transport_.admit(frame, packet)) {
        Frame answer = bridges::answer_as_proxy(frame, settings_.own.mac,
                                                [this](const Gid& ip) { return ip == settings_.own.ip; });
        if (!answer.empty() && cable_.to_design.size() < longest_backlog)
            cable_.to_design.carry(std::move(answer), now_);
        return;
    }
    if (cable_.scripts_naks() && declines(packet, frame)) return;
    roce::Prerequisites needs;
    std::optional<std::uint64_t> operand;
    if (transport_.prerequisites(packet, needs) && needs.atomic_target)
        operand = load<std::uint64_t>(memory_.at(raw(*needs.atomic_target), sizeof(std::uint64_t)).data());
    transport_.receive(now_, packet, operand);
}

bool Peer::declines(const roce::Packet& packet, ConstBytes frame) {
    const auto found = qps_.find(packet.destination_qp);
    if (found == qps_.end() || found->second.type != QpType::rc || !packet.info().is_request()) return false;
    const roce::QpProgress progress = transport_.progress_of(found->second.handle);
    if (progress.state != QpState::rts || progress.expected_psn != packet.psn) return false;
    const std::optional<roce::Syndrome> nak = cable_.scripted_nak(frame, now_);
    if (nak) transport_.decline(found->second.handle, *nak);
    return nak.has_value();
}

// A packet is made only when the design is ready for one, so its timer starts then.
bool Peer::transmit() {
    outgoing_.frame = room_;
    if (!transport_.may_have_packet(false) || !transport_.next_packet(now_, outgoing_, false)) return false;
    auto to = outgoing_.frame.begin() + outgoing_.payload_offset;
    bool gathered = true;
    for (const roce::Extent& extent : outgoing_.gather) {
        const Bytes from = memory_.find(raw(extent.address), extent.length);
        gathered = gathered && from.size() == extent.length;
        to = std::ranges::copy(from, to).out;
    }
    if (!transport_.finish_packet(now_, outgoing_, gathered)) return true;
    if (settings_.framing != Framing::ethernet) fix_source_port(outgoing_.frame, settings_);
    cable_.to_design.carry({outgoing_.frame.begin(), outgoing_.frame.end()}, now_);
    return true;
}

bool Peer::start_output() {
    while (output_.empty()) {
        bool counts = true;
        if (!injected_.empty()) {
            std::tie(output_frame_, counts) = std::move(injected_.front());
            injected_.pop_front();
        } else {
            while (cable_.to_design.next_arrival() > now_ && cable_.to_design.size() < longest_backlog && transmit()) {
            }
            if (cable_.to_design.next_arrival() > now_) return false;
            output_frame_ = cable_.to_design.take();
        }
        output_ = from_ethernet(output_frame_, settings_);
        witness_.see_peer(output_frame_, now_, counts);
    }
    return true;
}

ConstBytes Peer::take(std::size_t most, bool& is_last) {
    const ConstBytes bytes = has_output() ? output_.first(std::min(most, output_.size())) : ConstBytes{};
    output_ = output_.subspan(bytes.size());
    is_last = !bytes.empty() && output_.empty();
    if (!bytes.empty()) last_activity_ = now_;
    return bytes;
}

void Peer::inject(Frame frame, bool counts) {
    require(frame.size() >= net::shortest_frame && frame.size() <= net::longest_frame,
            "a frame has 14 to 16384 bytes, not {}", frame.size());
    require(injected_.size() < longest_backlog, "{} frames are waiting for the design already", longest_backlog);
    injected_.emplace_back(std::move(frame), counts);
}

MemoryKey Peer::add_region(std::uint64_t address, std::uint64_t length, std::uint32_t access,
                           std::optional<MemoryKey> key) {
    require((access & ~(rights::remote | rights::local_write)) == 0, "{:#x} has bits that are no access rights",
            access);
    const MrHandle handle = memory_.add(address, length);
    roce::Verdict flaw;
    // It is updatable so that a SEND may invalidate it.
    transport_.create_key(handle,
                          {.physical = true,
                           .updatable = true,
                           .fields = {.valid = true,
                                      .changed_rights = rights::all,
                                      .access = access | rights::local_write,
                                      .address = address,
                                      .length = length}},
                          flaw);
    for (bool may_try = true; may_try; may_try = !key) {
        const MemoryKey chosen = key ? *key : MemoryKey{++last_key_index_ << 8 | 0x5a};
        if (transport_.rename_region(handle, chosen)) return chosen;
    }
    remove_region(address);
    throw InputError(fmt::format("key {:#x} must differ from 0xffffff00 and from every other key in its upper 24 bits",
                                 raw(key.value_or(local_key))));
}

Peer::Qp& Peer::find(QpNumber qp) {
    const auto found = qps_.find(qp);
    require(found != qps_.end(), "the peer has no QP {}", raw(qp));
    return found->second;
}

QpNumber Peer::create_qp(const QpSettings& settings) {
    require(qps_.size() < most_qps, "a peer has at most {} QPs", most_qps);
    require(!qps_.contains(settings.number), "the peer has a QP {} already", raw(settings.number));
    QpNumber number = settings.number;
    while (raw(number) < 2 || number == multicast_qp_number || qps_.contains(number))
        number = QpNumber{++last_qp_number_ & 0xffffff};
    auto place = std::ranges::find(by_handle_, nullptr);
    if (place == by_handle_.end()) place = by_handle_.insert(place, nullptr);
    const auto handle = static_cast<QpHandle>(place - by_handle_.begin());
    transport_.create_qp({.handle = handle, .type = settings.type, .number = number});
    transport_.modify_qp(handle, qp_mask::state, {.state = QpState::init});
    *place = &(qps_[number] = {handle, settings.type});
    witness_.add_qp(number, settings.type);
    return number;
}

void Peer::connect(QpNumber qp, QpAttributes attributes) {
    Qp& own = find(qp);
    require(!own.destination, "QP {} is connected already", raw(qp));
    witness_.connect(qp, attributes);
    attributes.address.destination = settings_.design.ip;
    attributes.address.destination_mac = settings_.design.mac;
    attributes.address.service_level = attributes.address.traffic_class >> 5;
    attributes.state = QpState::rts;
    transport_.modify_qp(own.handle, ~0U, attributes);
    own.mtu = attributes.path_mtu;
    own.destination = {attributes.address, attributes.destination_qp, attributes.qkey};
}

void Peer::destroy_qp(QpNumber qp) {
    const QpHandle handle = find(qp).handle;
    witness_.remove_qp(qp, now_);
    transport_.destroy_qp(handle);
    by_handle_[raw(handle)] = nullptr;
    qps_.erase(qp);
}

Sge Peer::claim_buffer(Qp& qp, const Request& request) {
    require(qp.unpolled < most_unpolled, "a QP takes at most {} requests that have not been polled", most_unpolled);
    require(request.length <= roce::max_message_bytes, "a message has at most 2 GiB");
    memory_.at(request.address, request.length);
    ++qp.unpolled;
    return {request.address, request.length, local_key};
}

void Peer::post_send(QpNumber qp, const Request& request) {
    Qp& own = find(qp);
    require(own.destination.has_value(), "QP {} is not connected", raw(qp));
    require(request.opcode <= Opcode::send_with_invalidate, "{} is no opcode of a request", raw(request.opcode));
    require((request.flags & ~(send_flags::fence | send_flags::solicited)) == 0, "{:#x} has bits that are no flags",
            request.flags);
    const bool is_atomic = request.opcode == Opcode::compare_swap || request.opcode == Opcode::fetch_add;
    require(!is_atomic || request.length == 8, "an atomic's buffer has 8 bytes, not {}", request.length);
    require(own.type != QpType::ud || request.length <= own.mtu, "a datagram has at most the QP's mtu of {} bytes",
            own.mtu);
    if (const roce::Verdict verdict = roce::check_send_opcode({.type = own.type}, {.opcode = request.opcode}))
        throw InputError(verdict->detail);
    const Sge buffer = claim_buffer(own, request);
    SendRequest send = request.as_send(buffer);
    send.datagram = own.destination.value_or(Datagram{});
    transport_.post_send(own.handle, send, {}, {});
}

void Peer::post_receive(QpNumber qp, const Request& request) {
    Qp& own = find(qp);
    const Sge buffer = claim_buffer(own, request);
    transport_.post_receive(own.handle, {request.id, {&buffer, 1}}, {});
}

std::optional<Completion> Peer::poll(QpNumber qp) {
    Qp& own = find(qp);
    if (own.completions.empty()) return {};
    const Completion first = own.completions.front();
    own.completions.pop_front();
    --own.unpolled;
    return first;
}

void Peer::write_memory(BusAddress address, ConstBytes data) {
    const Bytes to = memory_.find(raw(address), data.size());
    if (to.size() == data.size()) return void(std::ranges::copy(data, to.begin()));
    witness_.report("dma-unmapped", true,
                    fmt::format("its data is lost, because the region at {:#x} has been removed", raw(address)), now_);
}

void Peer::complete(const Completion& completion, std::uint32_t /*slot*/, bool /*signalled*/) {
    by_handle_[raw(completion.qp)]->completions.push_back(completion);
}

// A test may well make the design ask for what it must not get, so these are no errors.
void Peer::diagnose(const Diagnosis& diagnosis) {
    witness_.report(diagnosis.rule, false,
                    fmt::format("{}: {}; {}", diagnosis.subject, diagnosis.detail, diagnosis.reaction), now_);
}

void Peer::finish() {
    for (const std::string& rule : cable_.idle_rules())
        fmt::print(stderr, "rnicsim: warning: the fault '{}' hit nothing\n", rule);
    if (!input_.empty())
        fmt::print(stderr, "rnicsim: warning: the design has not ended its last frame, of {} bytes\n", input_.size());
    witness_.finish(now_);
}

} // namespace rnicsim::golden
