#pragma once

#include <rnicsim/conformance/design.hpp>
#include <rnicsim/kit/coverage.hpp>
#include <rnicsim/platform/testbench.hpp>
#include <rnicsim/stimulus/traffic.hpp>

namespace rnicsim::kit {

/// A self-checking bench: hosts with their adapters and drivers, the Checkers, traffic with a scoreboard, and
/// coverage. One thread, the body, drives every host. Use it from sc_main(), once in a process.
///
/// A bench that fails prints its seed, and leaves NAME-SEED.vcd and NAME-SEED.gtkw with the time before its first
/// failure, unless write_waves() has asked for others.
class Fixture : private Testbench {
public:
    /// `name` may begin with a folder. The environment variable RNICSIM_SEED, a number or "random", overrides the
    /// parameter simulation.seed. Throws InputError, like the calls before run().
    explicit Fixture(const std::string& name);
    ~Fixture();

    // Before run().
    using Testbench::add_fault;
    using Testbench::apply_preset;
    using Testbench::attach;
    using Testbench::load_scenario;
    using Testbench::replace;
    using Testbench::replace_msix;
    using Testbench::set;
    using Testbench::write_capture;
    using Testbench::write_waves;
    /// As attach(), for a module that traffic may then name by its port, like a host. `offer` says what it can do, as
    /// for the conformance suite.
    template <typename Foreign>
    std::size_t attach(Foreign& module, conformance::Design& design, const std::string& offer) {
        return add_design(attach(module), design, offer);
    }

    /// Brings the drivers up, simulates until `body` returns, and says whether the bench passed. It fails on a check,
    /// the scoreboard, a protocol violation, an unexpected diagnosis, an exception or a stall.
    bool run(const std::function<void()>& body);

    // For the body.
    driver::Device& device(std::size_t host);
    void wait_for(Duration duration);
    /// One round of random traffic. Says whether the bench is still passing, like the next two.
    bool random_round(const Constraints& constraints = {});
    /// Sends these messages over a new connection, and scores them.
    bool send(const std::vector<Message>& messages, std::size_t from = 0, std::size_t to = 1, std::uint16_t mtu = 1024);

    // At any time.
    /// Fails the bench unless `holds`.
    bool check(bool holds, const std::string& complaint);
    /// From now on this rule's reports are no failure, and by the end one must have come.
    void expect_diagnosis(const std::string& rule);
    /// For random choices of your own, so that they are replayed too.
    std::uint64_t seed() const;
    Coverage& coverage();
    using Testbench::statistic;

private:
    class Run;
    std::size_t add_design(std::size_t port, conformance::Design& design, const std::string& offer);

    std::unique_ptr<Run> run_;
};

} // namespace rnicsim::kit
