#include <rnicsim/kit/round.hpp>

#include <rnicsim/support/random.hpp>

#include <algorithm>

namespace rnicsim::kit {

Round::Round(const rig::Program& program, const std::array<Party, 2>& parties) {
    std::array<driver::ProtectionDomain*, 2> domains{};
    for (std::size_t end = 0; end < 2; ++end) {
        if (parties[end].device() != nullptr) domains[end] = &domains_.emplace_back(*parties[end].device());
    }
    for (const rig::Connection& connection : program.connections) {
        for (std::size_t end = 0; end < 2; ++end) {
            const rig::Flow& outgoing = connection.flows[end];
            const rig::Flow& incoming = connection.flows[1 - end];
            ends_.push_back(domains[end] != nullptr ? make_driver_end(*domains[end], outgoing, incoming)
                                                    : make_design_end(parties[end], outgoing, incoming));
        }
        const std::array pair{ends_[ends_.size() - 2].get(), ends_.back().get()};
        const auto reads = static_cast<std::uint8_t>(
            std::min({std::uint32_t{connection.read_depth}, parties[0].max_reads(), parties[1].max_reads()}));
        const driver::ConnectionOptions options{.mtu = connection.mtu,
                                                .timeout =
                                                    std::max(parties[0].least_timeout(), parties[1].least_timeout()),
                                                .min_rnr_timer = 1,
                                                .max_reads = reads};
        // A design has a QP number only once it is connected.
        const std::size_t first = domains[1] == nullptr ? 1 : 0;
        for (const std::size_t end : {first, 1 - first}) pair[end]->connect(*pair[1 - end], options);
    }
}

void Round::close() {
    for (const auto& end : ends_) end->close();
}

void Round::run(std::uint64_t seed) {
    post_all(seed);
    await_all();
    for (const driver::ProtectionDomain& pd : domains_) {
        while (pd.device().wait_for_event(0ns)) {
        }
    }
}

void Round::wait_for(Duration duration) {
    driver::Machine& first = domains_.front().device().machine();
    first.sleep_until(std::max(first.now(), domains_.back().device().machine().now()) + duration);
}

void Round::post_all(std::uint64_t seed) {
    Random random{seed, "pauses"};
    std::uint32_t depth = 0;
    for (const auto& end : ends_) {
        if (!end->incoming.late_receives) end->post_receives();
        depth = std::max(depth, end->depth());
    }
    for (std::size_t index = 0; index < depth; ++index) {
        for (const auto& end : ends_)
            if (index < end->outgoing.steps.size()) end->post_send(index);
        if (random.chance(0.2)) wait_for(Duration{1ns} * random.below(5000));
    }
    wait_for(50us);
    for (const auto& end : ends_)
        if (end->incoming.late_receives) end->post_receives();
}

void Round::await_all() {
    constexpr Duration step = 200us;
    constexpr Duration patience = 500ms;
    const auto collect = [this] { return std::ranges::count_if(ends_, &FlowEnd::collect) != 0; };
    for (Duration quiet{}; !std::ranges::all_of(ends_, &FlowEnd::done) && quiet < patience;) {
        wait_for(step);
        quiet = collect() ? 0ns : quiet + step;
    }
    wait_for(1ms); // for stray frames to do their worst
    collect();
}

std::vector<Round::Outcome> Round::outcomes() {
    std::vector<Outcome> result;
    for (std::size_t index = 0; index < ends_.size(); index += 2) {
        FlowEnd& one = *ends_[index];
        FlowEnd& other = *ends_[index + 1];
        result.push_back({{one.observed(), other.observed()},
                          {one.address().qp, other.address().qp},
                          one.notified() && other.notified()});
    }
    return result;
}

} // namespace rnicsim::kit
