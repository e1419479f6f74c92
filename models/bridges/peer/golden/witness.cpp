#include <rnicsim/golden/witness.hpp>

#include <rnicsim/check/packet_rules.hpp>
#include <rnicsim/check/rules.hpp>
#include <rnicsim/frames/pcap_format.hpp>
#include <rnicsim/roce/addressing.hpp>
#include <rnicsim/roce/wire.hpp>
#include <rnicsim/support/input_error.hpp>

#include <fmt/format.h>

namespace rnicsim::golden {

namespace {

std::string describe_ip_fault(ConstBytes frame) {
    const std::size_t ip = net::network_header_at(frame);
    const bool is_ipv4 = net::field_at(frame, ip - 2) == roce::wire::ethertype_ipv4;
    const unsigned version = net::field_at(frame, ip) >> 12;
    if (version != (is_ipv4 ? 4 : 6)) return fmt::format("the IP version is {}, not {}", version, is_ipv4 ? 4 : 6);
    if ((net::field_at(frame, ip + 6) & 0x2000) != 0) return "the IP header says that more fragments follow";
    return fmt::format("the IP header's checksum, {:#06x}, is wrong", net::field_at(frame, ip + 10));
}

} // namespace

std::string Finding::text() const {
    return fmt::format("{:.3f} us  frame {}  {}[{}]  {}", to_microseconds(time), frame, is_error ? "error" : "warning",
                       rule, detail);
}

void Witness::start_capture(const std::string& path) {
    if (pcap_ || frames_ != 0) throw InputError("a peer has one capture, which must begin before its first frame");
    std::string header;
    net::append_pcap_header(header);
    auto file = std::make_unique<OutputFile>(path, "the capture");
    file->append(header);
    pcap_ = std::move(file);
}

void Witness::connect(QpNumber qp, const QpAttributes& attributes) {
    Qp& own = qps_.at(qp);
    const QpNumber other = attributes.destination_qp;
    if (own.type != QpType::ud) {
        if (!by_design_qp_.emplace(other, &own).second)
            throw InputError(fmt::format("another QP is connected to the design's QP {}", raw(other)));
        own.of_design = std::make_unique<check::LiveConnection>(attributes.receive_psn, attributes.path_mtu, found_);
        own.of_peer = std::make_unique<check::LiveConnection>(attributes.send_psn, attributes.path_mtu, found_);
    }
    own.design_qp = other;
    own.mtu = attributes.path_mtu;
}

void Witness::end_connection(Qp& qp, Time now) {
    if (qp.of_design) qp.of_design->finish();
    pass_findings_on(now);
}

void Witness::remove_qp(QpNumber qp, Time now) {
    Qp& own = qps_.at(qp);
    end_connection(own, now);
    if (own.of_design) by_design_qp_.erase(own.design_qp.value_or(QpNumber{}));
    own = {.exists = false};
}

// Each frame goes to the file at once, because a simulator that fails may not return.
check::CapturedFrame Witness::capture(ConstBytes frame, Time now, bool from_design) {
    ++frames_;
    if (pcap_ && pcap_error_.empty()) {
        std::string record;
        net::append_pcap_record(record, frame, now);
        try {
            pcap_->append(record);
        } catch (const std::runtime_error& error) {
            pcap_error_ = error.what();
        }
    }
    if (on_frame) on_frame(frames_, frame, from_design);
    return {frames_, std::chrono::floor<std::chrono::nanoseconds>(now), frame, frame.size()};
}

void Witness::see_peer(ConstBytes frame, Time now, bool counts) {
    const check::CapturedFrame captured = capture(frame, now, false);
    roce::Packet packet;
    const roce::FrameFault fault = roce::parse_frame(frame, packet);
    if (!counts || (fault != roce::FrameFault::none && fault != roce::FrameFault::unknown_opcode)) return;
    const auto found = by_design_qp_.find(packet.destination_qp);
    if (found == by_design_qp_.end() || service_of(packet.opcode) > roce::Service::uc) return;
    (packet.info().is_response() ? found->second->of_design : found->second->of_peer)->add(record_of(captured, packet));
    found_.list.clear(); // the peer breaks a rule only when it is told to
}

void Witness::see_design(ConstBytes frame, Time now) {
    const check::CapturedFrame captured = capture(frame, now, true);
    roce::Packet packet;
    const roce::FrameFault fault = roce::parse_frame(frame, packet);
    if (fault == roce::FrameFault::none) {
        check_sound(captured, packet);
    } else if (fault == roce::FrameFault::bad_icrc) {
        const ConstBytes found(roce::wire::icrc_position(packet), roce::icrc_bytes);
        const std::uint32_t right = roce::wire::compute_icrc(packet);
        found_.add(frames_, check::rules::icrc, "{} ends in the bytes {:02x}, and its ICRC is {:02x}",
                   name_of(packet.opcode), fmt::join(found, " "), fmt::join(bytes_of(right), " "));
    } else if (fault != roce::FrameFault::not_roce && check::check_faulty_frame(frames_, packet, fault, found_)) {
        // No network lies between the design and its pins.
        found_.list.pop_back();
        report(
            fault == roce::FrameFault::bad_length ? check::rules::frame_length.name : check::rules::damaged_frame.name,
            true, fault == roce::FrameFault::bad_length ? net::describe_packet(frame) : describe_ip_fault(frame), now);
    }
    pass_findings_on(now);
}

void Witness::check_sound(const check::CapturedFrame& frame, const roce::Packet& packet) {
    check::check_packet(frames_, packet, found_);
    const auto found = qps_.find(packet.destination_qp);
    const Qp* qp = found != qps_.end() ? &found->second : nullptr;
    if (qp != nullptr && !qp->exists) return; // it is only late
    if (const std::string cause = misaddressing_of(packet, qp); !cause.empty())
        return found_.add(frames_, misaddressed, "{} {}", name_of(packet.opcode), cause);
    if (qp->type == QpType::ud && packet.payload.size() > qp->mtu)
        found_.add(frames_, check::rules::path_mtu, "{} carries {} bytes; the QP's mtu is {}", name_of(packet.opcode),
                   packet.payload.size(), qp->mtu);
    if (!qp->of_design || packet.opcode == roce::PacketOpcode::cnp) return;
    (packet.info().is_response() ? qp->of_peer : qp->of_design)->add(record_of(frame, packet));
}

std::string Witness::misaddressing_of(const roce::Packet& packet, const Qp* qp) const {
    const roce::Route& route = packet.route;
    const auto vlan_of = [](std::uint16_t vlan) { return vlan == no_vlan ? 0 : vlan; };
    if (route.network == NetworkType::roce_v1) return "is RoCEv1, and the peer speaks RoCEv2";
    if (route.destination_mac != settings_.own.mac)
        return fmt::format("goes to {:02x}; the peer's mac is {:02x}", fmt::join(route.destination_mac, ":"),
                           fmt::join(settings_.own.mac, ":"));
    if (route.destination != settings_.own.ip)
        return fmt::format("goes to {}; the peer's ip is {}", roce::format_gid(route.destination),
                           roce::format_gid(settings_.own.ip));
    if (route.source != settings_.design.ip)
        return fmt::format("comes from {}; design_ip is {}", roce::format_gid(route.source),
                           roce::format_gid(settings_.design.ip));
    if (vlan_of(route.vlan) != vlan_of(settings_.vlan))
        return fmt::format("is in VLAN {}; the peer is in {}", vlan_of(route.vlan), vlan_of(settings_.vlan));
    if (qp == nullptr || !qp->design_qp)
        return fmt::format("goes to QP {}, which {}", raw(packet.destination_qp),
                           qp == nullptr ? "the peer does not have" : "is not connected yet");
    if (packet.opcode == roce::PacketOpcode::cnp) return {};
    constexpr std::array services{roce::Service::rc, roce::Service::uc, roce::Service::ud};
    if (service_of(packet.opcode) != services.at(raw(qp->type) - raw(QpType::rc)))
        return fmt::format("goes to QP {}, which is of another type", raw(packet.destination_qp));
    if (!roce::pkeys_match(packet.pkey, settings_.pkey))
        return fmt::format("has P_Key {:#06x}; the peer's pkey is {:#06x}", packet.pkey, settings_.pkey);
    return {};
}

void Witness::pass_findings_on(Time now) {
    for (check::Finding& finding : std::exchange(found_.list, {}))
        keep({finding.frame, now, finding.rule->name, finding.severity() == check::Severity::error,
              std::move(finding.detail)});
}

void Witness::report(std::string_view rule, bool is_error, std::string detail, Time now) {
    keep({frames_, now, rule, is_error, std::move(detail)});
}

void Witness::keep(Finding finding) {
    constexpr std::size_t most_unread = 10'000;
    constexpr std::uint64_t most_printed = 100;
    if (settings_.ignored_rules.contains(finding.rule)) return;
    if (on_finding) return on_finding(finding);
    if (finding.is_error) ++errors_;
    if (!settings_.quiet && ++printed_ <= most_printed)
        fmt::print(stderr, "rnicsim: {}{}\n", finding.text(),
                   printed_ == most_printed ? "\nrnicsim: no more are printed" : "");
    if (unread_.size() < most_unread) unread_.push_back(std::move(finding));
}

std::optional<Finding> Witness::next_finding() {
    if (unread_.empty()) return {};
    Finding first = std::move(unread_.front());
    unread_.pop_front();
    return first;
}

void Witness::finish(Time now) {
    for (auto& [number, qp] : qps_) end_connection(qp, now);
    if (!pcap_error_.empty()) throw std::runtime_error(pcap_error_);
}

} // namespace rnicsim::golden
