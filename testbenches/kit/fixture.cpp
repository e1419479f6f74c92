#include <rnicsim/kit/fixture.hpp>

#include <rnicsim/abi/names.hpp>
#include <rnicsim/kit/checkers.hpp>
#include <rnicsim/kit/round.hpp>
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

/// What the adapter reports for each Mistake.
constexpr std::array<std::string_view, 5> rule_of_mistake{"", "lkey-unknown", "rkey-unknown", "rkey-range",
                                                          "receive-length"};

/// Frames that the fabric has lost or held back. While this stands still, no QP has an excuse for giving up.
double frames_harmed() {
    double count = 0;
    for (const Module* module : all_modules()) {
        const std::string_view name = module->name();
        if (!name.starts_with("fabric") && !name.ends_with(".mac")) continue;
        for (const Statistic& statistic : module->statistics()) {
            for (const std::string_view harm : {"drop", "corrupted", "reordered", "delayed", "lost"})
                if (statistic.name.find(harm) != std::string_view::npos) count += statistic.value;
        }
    }
    return count;
}

std::string describe_flow(const rig::Flow& flow) {
    constexpr std::size_t most_shown = 24;
    std::string text;
    for (std::size_t index = 0; index < std::min(flow.steps.size(), most_shown); ++index) {
        const rig::Step& step = flow.steps[index];
        text += fmt::format("\n    step {}: {} of {} bytes", index, name_of(step.opcode), step.length);
        if (step.is_send() && !step.receive.empty()) text += fmt::format(" to byte {}", step.receive[0].offset);
        if (!step.is_send()) text += fmt::format(" at byte {}", step.remote_offset);
        if (step.mistake != Mistake::none) text += fmt::format(", breaking {}", rule_of_mistake[raw(step.mistake)]);
    }
    return text + (flow.steps.size() > most_shown ? "\n    ..." : "");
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
        WaveOptions& waves = bench_.options.waves;
        const bool own_waves = waves.vcd.empty() && waves.fst.empty() && !waves.follow;
        const std::string stem = fmt::format("{}-{}", name_, seed());
        if (own_waves) waves = {.vcd = stem + ".vcd", .layout = stem + ".gtkw", .before_error = 1s};
        Session& session = *(bench_.session = std::make_unique<Session>(bench_.options, bench_.scenario));
        session.waves().notes_retries = false; // the scoreboard knows when that is an error
        session.excuses = [this](const Diagnosis& diagnosis) { return take(diagnosis); };
        session.system().spawn(0, [this, &body] { drive(body); });
        if (!session.simulate()) ++failures_;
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
        throw InputError(fmt::format("there is no host{}, because fabric.hosts is {}", host, devices_->size()));
    }

    /// `make` gets a seed, and whether the adapters take inline data.
    bool play(std::array<std::size_t, 2> hosts, const std::function<rig::Program(std::uint64_t, bool)>& make) {
        const std::array devices{&device(hosts[0]), &device(hosts[1])};
        if (hosts[0] == hosts[1]) throw InputError("traffic needs two different hosts");
        if (!passing()) return false;
        const std::uint64_t round_seed = Random(seed(), fmt::format("round {}", ++rounds_)).next();
        const rig::Program program =
            make(round_seed, std::ranges::all_of(devices, [](const driver::Device* device) {
                     return device->capabilities().max_inline_bytes >= rig::Program::most_inline_bytes;
                 }));
        for (const rig::Connection& connection : program.connections) {
            for (const rig::Flow& flow : connection.flows)
                for (const rig::Step& step : flow.steps) provoked_rules_.insert(rule_of_mistake[raw(step.mistake)]);
        }
        const double harmed_before = frames_harmed();
        Round round(program, devices);
        round.run(round_seed);
        const rig::LinkFaults faults{.loss = frames_harmed() - harmed_before};
        const std::vector<Round::Outcome> outcomes = round.outcomes();
        for (std::size_t i = 0; i < outcomes.size(); ++i) score(program.connections[i], faults, outcomes[i], hosts);
        checkers_.check_wire();
        provoked_rules_.clear();
        return passing();
    }

    Coverage coverage;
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
        if (expected != expected_rules.end() || provoked_rules_.contains(diagnosis.rule)) return true;
        ++failures_;
        return false;
    }

    void score(const rig::Connection& connection, const rig::LinkFaults& faults, const Round::Outcome& outcome,
               std::array<std::size_t, 2> hosts) {
        const rig::Judgement judgement = judge(connection, faults, outcome.observed);
        const std::size_t from = judgement.flow;
        const std::string place =
            fmt::format("scoreboard, round {}, host{} QP {} to host{} QP {}", rounds_, hosts[from],
                        raw(outcome.qps[from]), hosts[1 - from], raw(outcome.qps[1 - from]));
        if (!judgement.complaint.empty())
            return fail(fmt::format("{}\n  {}{}", place, judgement.complaint, describe_flow(connection.flows[from])));
        if (!outcome.notified) return fail(place + "\n  an armed CQ got a completion, and no interrupt came");
        for (std::size_t i = 0; i < 2; ++i)
            sample_flow(coverage, connection.flows[i], connection.mtu, outcome.observed[i]);
    }

    std::string name_;
    State& bench_;
    std::optional<std::uint64_t> forced_seed_ = seed_from_environment();
    Checkers checkers_{[this](const std::string& violation) { fail(violation); }, &coverage};
    std::deque<driver::Device>* devices_ = nullptr;
    std::set<std::string_view> provoked_rules_;
    std::uint64_t rounds_ = 0;
    std::uint64_t failures_ = 0;
};

Fixture::Fixture(const std::string& name) : run_(std::make_unique<Run>(name, *state_)) {}
Fixture::~Fixture() = default;

bool Fixture::run(const std::function<void()>& body) { return run_->run(body); }
driver::Device& Fixture::device(std::size_t host) { return run_->device(host); }

void Fixture::wait_for(Duration duration) {
    driver::Machine& machine = device(0).machine();
    machine.sleep_until(machine.now() + duration);
}

bool Fixture::random_round(const Constraints& constraints) {
    Constraints possible = constraints;
    for (const std::size_t host : constraints.hosts) {
        if ((device(host).capabilities().features & features::atomics) != 0) continue;
        std::erase(possible.opcodes, Opcode::compare_swap);
        std::erase(possible.opcodes, Opcode::fetch_add);
    }
    return run_->play(constraints.hosts, [&](std::uint64_t seed, bool with_inline_data) {
        return rig::random_program(seed, with_inline_data, possible);
    });
}

bool Fixture::send(const std::vector<Message>& messages, std::size_t from, std::size_t to, std::uint16_t mtu) {
    return run_->play({from, to}, [&](std::uint64_t seed, bool with_inline_data) {
        return rig::directed_program(seed, with_inline_data, messages, mtu);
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
