#include <rnicsim/workloads/concurrent_shares.hpp>

namespace rnicsim {

ConcurrentShares::ConcurrentShares(std::size_t flows, split::Lockstep* lockstep)
    : shares_(flows), arrivals_(lockstep, [this](Time at) { first_arrival_ = std::min(first_arrival_, at); }) {}

void ConcurrentShares::note_packet(std::uint32_t flow, std::size_t bytes) {
    if (shares_[flow].counted_until >= first_arrival_) return;
    recent_.push({now(), flow, static_cast<std::uint32_t>(bytes)});
    count_packets_before(now() - longest_lead);
}

void ConcurrentShares::note_arrival(Time at) {
    if (at < first_arrival_) arrivals_.tell(at);
}

double ConcurrentShares::bytes_of(std::uint32_t flow) {
    count_packets_before(never);
    return shares_[flow].bytes;
}

void ConcurrentShares::count_packets_before(Time time) {
    while (!recent_.empty() && recent_.front().at < time) {
        const Packet packet = recent_.pop();
        Share& share = shares_[packet.flow];
        const Time previous = std::max(std::exchange(share.counted_until, packet.at), start_);
        if (packet.at <= first_arrival_) {
            share.bytes += packet.bytes;
        } else if (previous < first_arrival_) {
            share.bytes += packet.bytes * to_seconds(first_arrival_ - previous) / to_seconds(packet.at - previous);
        }
    }
}

} // namespace rnicsim
