#include <rnicsim/kit/round.hpp>

#include <rnicsim/support/random.hpp>

#include <algorithm>

namespace rnicsim::kit {

Registered::Registered(driver::ProtectionDomain& pd, const rig::Data& content)
    : buffer(pd.device().machine(), content.size()),
      region(pd, {raw(buffer.address()), content.size(), buffer.pages()}, rights::all),
      bytes(buffer.bytes().first(content.size())) {
    std::copy(content.begin(), content.end(), bytes.begin());
}

/// One end of a connection: the requester of one flow and the responder of the other.
struct Round::End {
    const rig::Flow& outgoing;
    const rig::Flow& incoming;
    std::uint32_t depth = 1 + std::max(outgoing.steps.size(), incoming.steps.size());
    Registered near;
    Registered far;
    driver::CompletionQueue cq;
    driver::QueuePair qp;
    End* peer = nullptr;
    std::vector<Completion> sends;
    std::vector<Completion> receives;

    End(driver::ProtectionDomain& pd, const rig::Flow& outgoing, const rig::Flow& incoming)
        : outgoing(outgoing), incoming(incoming), near(pd, outgoing.near), far(pd, incoming.far),
          cq(pd.device(), 2 * depth),
          qp(pd, cq, cq,
             {.capacity = {depth, depth, rig::Program::most_pieces, rig::Program::most_pieces,
                           std::min(rig::Program::most_inline_bytes, pd.device().capabilities().max_inline_bytes)},
              .first_psn = outgoing.first_psn}) {
        cq.arm();
    }

    rig::Placed placed() const {
        return {near.region.address(), near.region.local_key(), peer->far.region.address(),
                peer->far.region.remote_key()};
    }

    static void require_posted(Error error) {
        if (error != Error::none) throw driver::DriverError(error, "posting a request");
    }

    void post_send(std::size_t index) {
        std::vector<Sge> sges;
        require_posted(qp.post_send(send_request(outgoing, index, placed(), sges)));
    }

    void post_receives() {
        for (std::size_t index = 0; index < incoming.steps.size(); ++index) {
            if (!incoming.steps[index].takes_receive()) continue;
            const std::vector<Sge> sges = receive_sges(incoming.steps[index], peer->placed());
            require_posted(qp.post_receive({index, sges}));
        }
    }

    /// Says whether there was anything.
    bool collect() {
        bool any = false;
        for (Completion completion; cq.poll({&completion, 1}) != 0; any = true)
            (completion.is_receive() ? receives : sends).push_back(completion);
        return any;
    }

    bool done() const {
        return outgoing.steps.empty() || (!sends.empty() && sends.back().id + 1 == outgoing.steps.size());
    }
    bool notified() { return (sends.empty() && receives.empty()) || cq.wait_for_notification(10ms); }
    rig::Observed observed() const { return {sends, peer->receives, near.read(), peer->far.read()}; }
};

Round::Round(const rig::Program& program, std::array<driver::Device*, 2> devices)
    : domains_{driver::ProtectionDomain{*devices[0]}, driver::ProtectionDomain{*devices[1]}} {
    const std::uint32_t most_reads =
        std::min(devices[0]->capabilities().max_reads, devices[1]->capabilities().max_reads);
    for (const rig::Connection& connection : program.connections) {
        End& one = ends_.emplace_back(domains_[0], connection.flows[0], connection.flows[1]);
        End& other = ends_.emplace_back(domains_[1], connection.flows[1], connection.flows[0]);
        one.peer = &other;
        other.peer = &one;
        const auto reads = static_cast<std::uint8_t>(std::min<std::uint32_t>(connection.read_depth, most_reads));
        for (End* end : {&one, &other})
            end->qp.connect(end->peer->qp.address(),
                            {.mtu = connection.mtu, .timeout = 6, .min_rnr_timer = 1, .max_reads = reads});
    }
}

Round::~Round() = default;

void Round::run(std::uint64_t seed) {
    post_all(seed);
    await_all();
    for (const driver::ProtectionDomain& pd : domains_) {
        while (pd.device().wait_for_event(0ns)) {
        }
    }
}

void Round::wait_for(Duration duration) {
    driver::Machine& first = domains_[0].device().machine();
    first.sleep_until(std::max(first.now(), domains_[1].device().machine().now()) + duration);
}

void Round::post_all(std::uint64_t seed) {
    Random random{seed, "pauses"};
    std::uint32_t depth = 0;
    for (End& end : ends_) {
        if (!end.incoming.late_receives) end.post_receives();
        depth = std::max(depth, end.depth);
    }
    for (std::size_t index = 0; index < depth; ++index) {
        for (End& end : ends_)
            if (index < end.outgoing.steps.size()) end.post_send(index);
        if (random.chance(0.2)) wait_for(Duration{1ns} * random.below(5000));
    }
    wait_for(50us);
    for (End& end : ends_)
        if (end.incoming.late_receives) end.post_receives();
}

void Round::await_all() {
    constexpr Duration step = 200us;
    constexpr Duration patience = 500ms;
    const auto collect = [this] { return std::ranges::count_if(ends_, &End::collect) != 0; };
    for (Duration quiet{}; !std::ranges::all_of(ends_, &End::done) && quiet < patience;) {
        wait_for(step);
        quiet = collect() ? 0ns : quiet + step;
    }
    wait_for(1ms); // for stray frames to do their worst
    collect();
}

std::vector<Round::Outcome> Round::outcomes() {
    std::vector<Outcome> result;
    for (auto end = ends_.begin(); end != ends_.end(); std::advance(end, 2)) {
        End& peer = *end->peer;
        result.push_back({{end->observed(), peer.observed()},
                          {end->qp.number(), peer.qp.number()},
                          end->notified() && peer.notified()});
    }
    return result;
}

} // namespace rnicsim::kit
