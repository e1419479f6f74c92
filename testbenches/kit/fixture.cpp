#include <rnicsim/kit/fixture.hpp>

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/kit/checkers.hpp>
#include <rnicsim/kit/scored_traffic.hpp>
#include <rnicsim/kit/traffic_coverage.hpp>
#include <rnicsim/platform/testbench_state.hpp>
#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/text.hpp>

#include <random>

namespace rnicsim::kit {
namespace {

std::optional<std::uint64_t> seed_from_environment() {
    const char* text = std::getenv("RNICSIM_SEED");
    if (text == nullptr || *text == '\0') return {};
    if (trim(text) == "random") return std::random_device{}();
    return in_context("RNICSIM_SEED", [text] { return parse_integer(text); });
}

} // namespace

class Fixture::Run {
public:
    Run(std::string name, State& bench) : name_(std::move(name)), bench_(bench) { add_traffic_points(coverage); }

    std::uint64_t seed() const { return forced_seed_.value_or(bench_.scenario.simulation.seed); }
    bool passing() const { return failures_ == 0; }

    void fail(const std::string& complaint) {
        constexpr std::size_t most_reported = 20;
        if (bench_.session) bench_.session->waves().note_error(now());
        if (++failures_ <= most_reported)
            fmt::print(stderr, "{:.3f} us  {}  failure  {}\n", bench_.session ? to_microseconds(now()) : 0, name_,
                       complaint);
    }

    bool run(const std::function<void()>& body) {
        bench_.before_run().scenario.simulation.seed = seed();
        traffic_ = std::make_unique<ScoredTraffic>(
            seed(), [this](const std::string& complaint) { fail(complaint); }, &coverage);
        WaveOptions& waves = bench_.options.waves;
        const bool own_waves = waves.vcd.empty() && waves.fst.empty() && !waves.follow;
        const std::string stem = fmt::format("{}-{}", name_, seed());
        if (own_waves) {
            waves.vcd = stem + ".vcd";
            waves.layout = stem + ".gtkw";
            waves.before_error = waves.before_error.value_or(1s);
        }
        Session& session = bench_.open_session();
        session.waves().notes_retries = false; // the scoreboard knows when that is an error
        session.excuses = [this](const Diagnosis& diagnosis) { return take(diagnosis); };
        session.system().spawn(0, [this, &body] { drive(body); });
        try {
            if (!session.simulate()) ++failures_;
        } catch (const sc_core::sc_report& error) { // from a process other than the body's
            fail(error.what());
        }
        checkers_.check_wire();
        for (const auto& [rule, came] : expected_rules) {
            if (!came) fail(fmt::format("no diagnosis of the rule {} came", in_quotes(rule)));
        }
        if (own_waves && passing()) session.waves().discard();
        if (session.finish() != 0) ++failures_;
        if (passing()) return true;
        fmt::print(stderr, "{} failed. To replay it: RNICSIM_SEED={}\n", name_, seed());
        if (own_waves) fmt::print(stderr, "To see its waves: gtkwave {}\n", waves.layout);
        return false;
    }

    driver::Device& device(std::size_t host) {
        if (devices_ == nullptr) throw InputError("the hosts run only during the fixture's body");
        if (host < devices_->size()) return (*devices_)[host];
        if (host < bench_.scenario.ports())
            throw InputError(fmt::format(
                "port {} has a module of yours, and no driver; for traffic, attach it with a design", host));
        throw InputError(fmt::format("there is no host{}, because fabric.hosts is {}", host, devices_->size()));
    }

    /// `round` is not played once the bench has failed.
    bool play(std::array<std::size_t, 2> hosts,
              const std::function<void(ScoredTraffic&, ScoredTraffic::Devices)>& round) {
        const auto party_at = [this](std::size_t port) {
            return designs.contains(port) ? designs.at(port) : Party(&device(port));
        };
        const ScoredTraffic::Devices devices{party_at(hosts[0]), party_at(hosts[1])};
        if (!passing()) return false;
        round(*traffic_, devices);
        checkers_.check_wire();
        return passing();
    }

    Coverage coverage;
    std::map<std::size_t, Party> designs;                    ///< by port
    std::map<std::string, bool, std::less<>> expected_rules; ///< and whether one has come

private:
    void drive(const std::function<void()>& body) {
        System& system = bench_.session->system();
        std::deque<driver::Device> devices;
        for (std::size_t host = 0; host < system.size(); ++host)
            devices.emplace_back(system.node(host).machine(), system.node(host).driver_options());
        devices_ = &devices;
        ignore_unreachable_bins(coverage, devices[0].capabilities());
        try {
            body();
        } catch (const sc_core::sc_unwind_exception&) {
            throw;
        } catch (const std::exception& error) {
            fail(error.what());
        }
        devices_ = nullptr;
    }

    bool take(const Diagnosis& diagnosis) {
        const auto expected = expected_rules.find(diagnosis.rule);
        if (expected != expected_rules.end()) expected->second = true;
        if (expected != expected_rules.end() || traffic_->provokes(diagnosis.rule)) return true;
        ++failures_;
        return false;
    }

    std::string name_;
    State& bench_;
    std::optional<std::uint64_t> forced_seed_ = seed_from_environment();
    Checkers checkers_{[this](const std::string& violation) { fail(violation); }, &coverage};
    std::deque<driver::Device>* devices_ = nullptr;
    std::unique_ptr<ScoredTraffic> traffic_;
    std::uint64_t failures_ = 0;
};

Fixture::Fixture(const std::string& name) : run_(std::make_unique<Run>(name, *state_)) {}
Fixture::~Fixture() = default;

std::size_t Fixture::add_design(std::size_t port, conformance::Design& design, const std::string& offer) {
    const HostAddress address = address_of_host(port);
    run_->designs.emplace(port, Party(design, offer, ipv4_gid(address.ipv4), address.mac));
    return port;
}

bool Fixture::run(const std::function<void()>& body) { return run_->run(body); }
driver::Device& Fixture::device(std::size_t host) { return run_->device(host); }

void Fixture::wait_for(Duration duration) {
    driver::Machine& machine = device(0).machine();
    machine.sleep_until(machine.now() + duration);
}

bool Fixture::random_round(const Constraints& constraints) {
    return run_->play(constraints.hosts, [&](ScoredTraffic& traffic, const ScoredTraffic::Devices& devices) {
        traffic.random_round(devices, constraints);
    });
}

bool Fixture::send(const std::vector<Message>& messages, std::size_t from, std::size_t to, std::uint16_t mtu) {
    return run_->play({from, to}, [&](ScoredTraffic& traffic, const ScoredTraffic::Devices& devices) {
        traffic.send(devices, messages, mtu, {from, to});
    });
}

bool Fixture::check(bool holds, const std::string& complaint) {
    if (!holds) run_->fail(complaint);
    return run_->passing();
}

void Fixture::expect_diagnosis(const std::string& rule) { run_->expected_rules[rule] = false; }
std::uint64_t Fixture::seed() const { return run_->seed(); }
Coverage& Fixture::coverage() { return run_->coverage; }

} // namespace rnicsim::kit
