#include "hosts.hpp"

#include <roce_rig/seeds.hpp>
#include <roce_rig/verbs_program.hpp>

#include <rnicsim/support/random.hpp>

#include <list>

namespace rnicsim::bench {
namespace {

using rig::Program;

/// One end of a connection: the requester of one flow and the responder of the other.
struct End {
    const rig::Flow& outgoing;
    const rig::Flow& incoming;
    Registered near;
    Registered far;
    driver::CompletionQueue cq;
    driver::QueuePair qp;
    End* peer = nullptr;
    std::vector<Completion> sends;
    std::vector<Completion> receives;

    End(driver::ProtectionDomain& pd, const rig::Flow& outgoing, const rig::Flow& incoming)
        : outgoing(outgoing), incoming(incoming), near(pd, outgoing.near), far(pd, incoming.far),
          cq(pd.device(), 2 * Program::most_steps),
          qp(pd, cq, cq,
             {.capacity = {Program::most_steps, Program::most_steps, Program::most_pieces, Program::most_pieces,
                           Program::most_inline_bytes},
              .first_psn = outgoing.first_psn}) {}

    rig::Placed placed() const {
        return {near.region.address(), near.region.local_key(), peer->far.region.address(),
                peer->far.region.remote_key()};
    }

    void post_send(std::size_t index) {
        std::vector<Sge> sges;
        EXPECT_EQ(qp.post_send(send_request(outgoing, index, placed(), sges)), Error::none);
    }

    void post_receives() {
        for (std::size_t index = 0; index < incoming.steps.size(); ++index) {
            if (!incoming.steps[index].takes_receive()) continue;
            const std::vector<Sge> sges = receive_sges(incoming.steps[index], peer->placed());
            EXPECT_EQ(qp.post_receive({index, sges}), Error::none);
        }
    }

    /// Says whether the last request has completed.
    bool collect() {
        for (Completion completion; cq.poll({&completion, 1}) != 0;)
            (completion.is_receive() ? receives : sends).push_back(completion);
        return !sends.empty() && sends.back().id + 1 == outgoing.steps.size();
    }

    rig::Observed observed() const { return {sends, peer->receives, near.read(), peer->far.read()}; }
};

/// Runs the programs that roce_bench runs on bare transports through drivers, rings, DMA and the link's own faults.
class RandomPrograms : public TwoHosts {
protected:
    explicit RandomPrograms(const std::string& interface) : TwoHosts(interface) {
        time_limit = 1'000'000s;
        for (const char* rule : {"lkey-unknown", "rkey-unknown", "rkey-range", "receive-length"}) allow_diagnosis(rule);
    }

    void run_seeds() {
        const rig::Seeds seeds = rig::seeds_to_run(200);
        std::array devices{open_device(0), open_device(1)};
        std::array domains{driver::ProtectionDomain{devices[0]}, driver::ProtectionDomain{devices[1]}};
        std::uint64_t gave_up = 0;
        for (std::uint64_t seed = seeds.first; seed < seeds.end() && !HasFailure(); ++seed) {
            SCOPED_TRACE("seed " + std::to_string(seed));
            const Program program = rig::random_program(seed, devices[0].capabilities().max_inline_bytes != 0);
            const Time end_of_turn = now() + turn;
            inject(program.faults, end_of_turn, seed);
            gave_up += run_program(program, domains, seed) ? 1 : 0;
            for (driver::Device& device : devices)
                while (device.wait_for_event(0ns)) {
                }
            wait_for(end_of_turn - now());
        }
        const double lost = statistic(link.a_to_b, "dropped") + statistic(link.b_to_a, "dropped");
        std::printf("%lu seeds, %.0f frames lost; in %lu, loss alone exhausted a QP's retries\n", seeds.count, lost,
                    gave_up);
        EXPECT_TRUE(lost > 0 || seeds.count < 10) << "the link's faults had no effect";
        EXPECT_LE(gave_up, 1 + seeds.count / 100);
    }

private:
    static constexpr Duration turn = 1s; ///< of each seed, and of its faults

    void inject(const rig::LinkFaults& faults, Time until, std::uint64_t seed) {
        using enum net::FaultAction;
        const Duration lateness = seed % 8 == 0 ? 300us : 3us;
        for (const auto& [action, probability] : {std::pair{drop, faults.loss},
                                                  {duplicate, faults.duplication},
                                                  {reorder, faults.reordering},
                                                  {corrupt, faults.corruption}})
            for (net::Lane* lane : {&link.a_to_b, &link.b_to_a})
                lane->add_fault({.action = action, .lateness = lateness, .until = until, .probability = probability});
    }

    /// Says whether a connection gave up.
    bool run_program(const Program& program, std::array<driver::ProtectionDomain, 2>& domains, std::uint64_t seed) {
        std::list<End> ends;
        for (const rig::Connection& connection : program.connections) {
            End& one = ends.emplace_back(domains[0], connection.flows[0], connection.flows[1]);
            End& other = ends.emplace_back(domains[1], connection.flows[1], connection.flows[0]);
            one.peer = &other;
            other.peer = &one;
            for (End* end : {&one, &other})
                end->qp.connect(
                    end->peer->qp.address(),
                    {.mtu = connection.mtu, .timeout = 6, .min_rnr_timer = 1, .max_reads = connection.read_depth});
        }
        post_all(ends, seed);
        await_all(ends);

        bool gave_up = false;
        auto end = ends.begin();
        for (const rig::Connection& connection : program.connections) {
            const rig::Judgement judgement =
                judge(connection, program.faults, {end->observed(), end->peer->observed()});
            EXPECT_EQ(judgement.complaint, "") << "QP " << raw(end->qp.number());
            gave_up = gave_up || judgement.gave_up;
            std::advance(end, 2);
        }
        return gave_up;
    }

    static void post_all(std::list<End>& ends, std::uint64_t seed) {
        Random random{seed, "pauses"};
        for (End& end : ends)
            if (!end.incoming.late_receives) end.post_receives();
        for (std::size_t index = 0; index < Program::most_steps; ++index) {
            for (End& end : ends)
                if (index < end.outgoing.steps.size()) end.post_send(index);
            if (random.chance(0.2)) wait_for(Duration{1ns} * random.below(5000));
        }
        wait_for(50us);
        for (End& end : ends)
            if (end.incoming.late_receives) end.post_receives();
    }

    static void await_all(std::list<End>& ends) {
        const auto all_done = [&] {
            bool done = true;
            for (End& end : ends) done = end.collect() && done;
            return done;
        };
        for (const Time deadline = now() + turn / 2; !all_done() && now() < deadline;) wait_for(200us);
        wait_for(1ms); // for stray frames to do their worst
        all_done();
    }
};

struct RandomProgramsOnPvrdma : RandomPrograms {
    RandomProgramsOnPvrdma() : RandomPrograms("pvrdma") {}
};
struct RandomProgramsOnNative : RandomPrograms {
    RandomProgramsOnNative() : RandomPrograms("native") {}
};
struct RandomProgramsOnMlx5 : RandomPrograms {
    RandomProgramsOnMlx5() : RandomPrograms("mlx5") {}
};

BENCH(RandomProgramsOnMlx5, EveryMessageLandsOnceInOrderOrItsQpFailsRightly) { run_seeds(); }
BENCH(RandomProgramsOnPvrdma, EveryMessageLandsOnceInOrderOrItsQpFailsRightly) { run_seeds(); }
BENCH(RandomProgramsOnNative, EveryMessageLandsOnceInOrderOrItsQpFailsRightly) { run_seeds(); }

} // namespace
} // namespace rnicsim::bench
