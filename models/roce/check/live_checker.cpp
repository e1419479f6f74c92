#include <rnicsim/check/live_checker.hpp>
#include <rnicsim/check/packet_rules.hpp>

namespace rnicsim::check {

LiveConnection::LiveConnection(std::uint32_t first_psn, std::uint32_t mtu, Findings& findings)
    : mtu_(mtu), findings_(findings), sent_end_(first_psn),
      stretch_(std::make_unique<Stretch>(first_psn, mtu, findings)) {
    stretch_->responses.know_start();
}

void LiveConnection::add(Record packet) {
    constexpr std::size_t longest_stretch = 1 << 16;
    packet.position = position_near(sent_end_ - 1, psn_at(packet.position));
    const bool opens = packet.info().is_request() && packet.position == sent_end_ && packet.is_first();
    if (stretch_->records.size() >= (opens ? longest_stretch : 4 * longest_stretch))
        stretch_ = std::make_unique<Stretch>(sent_end_, mtu_, findings_);

    Record& kept = stretch_->records.emplace_back(packet);
    check_mtu(kept, mtu_, "the connection has", findings_);
    if (kept.info().is_response()) return stretch_->responses.see_response(kept);
    stretch_->layout.add(kept);
    sent_end_ = std::max(sent_end_, stretch_->layout.furthest_end_of(kept));
    if (service_of(kept.opcode) != roce::Service::uc) stretch_->responses.see_request(kept);
}

} // namespace rnicsim::check
