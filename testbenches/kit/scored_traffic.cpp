#include <rnicsim/kit/scored_traffic.hpp>

#include <rnicsim/abi/names.hpp>
#include <rnicsim/kit/round.hpp>
#include <rnicsim/kit/traffic_coverage.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/random.hpp>
#include <rnicsim/tlm/module.hpp>

namespace rnicsim::kit {
namespace {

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

/// Empty if the connection did what it should have.
std::string complaint_about(const rig::Connection& connection, const rig::LinkFaults& faults,
                            const Round::Outcome& outcome, std::array<std::size_t, 2> hosts) {
    const rig::Judgement judgement = judge(connection, faults, outcome.observed);
    const std::size_t from = judgement.flow;
    const std::string place = fmt::format("host{} QP {} to host{} QP {}", hosts[from], raw(outcome.qps[from]),
                                          hosts[1 - from], raw(outcome.qps[1 - from]));
    if (!judgement.complaint.empty())
        return fmt::format("{}\n  {}{}", place, judgement.complaint, describe_flow(connection.flows[from]));
    return outcome.notified ? "" : place + "\n  an armed CQ got a completion, and no interrupt came";
}

} // namespace

ScoredTraffic::ScoredTraffic(std::uint64_t seed, Report report, Coverage* coverage)
    : seed_(seed), report_(std::move(report)), coverage_(coverage) {
    if (coverage != nullptr) add_traffic_points(*coverage);
}

bool ScoredTraffic::random_round(Devices devices, const Constraints& constraints) {
    Constraints possible = constraints;
    rig::OpcodesByHost opcodes;
    for (std::size_t end = 0; end < 2; ++end) {
        devices[end].narrow(possible);
        std::ranges::copy_if(constraints.opcodes, std::back_inserter(opcodes[end]), [&](Opcode opcode) {
            return devices[end].can(opcode, true) && devices[1 - end].can(opcode, false);
        });
    }
    if (!constraints.opcodes.empty() && opcodes[0].empty() && opcodes[1].empty())
        throw InputError("the two ends have none of the constraints' opcodes in common");
    return play(devices, constraints.hosts, [&](std::uint64_t seed, bool with_inline_data) {
        return rig::random_program(seed, with_inline_data, possible, opcodes);
    });
}

bool ScoredTraffic::send(Devices devices, const std::vector<Message>& messages, std::uint16_t mtu,
                         std::array<std::size_t, 2> hosts) {
    for (std::size_t end = 0; end < 2; ++end) devices[end].require_offered(messages, mtu, end == 0);
    return play(devices, hosts, [&](std::uint64_t seed, bool with_inline_data) {
        return rig::directed_program(seed, with_inline_data, messages, mtu);
    });
}

bool ScoredTraffic::play(Devices devices, std::array<std::size_t, 2> hosts,
                         const std::function<rig::Program(std::uint64_t, bool)>& make) {
    if (devices[0].device() == devices[1].device())
        throw InputError(devices[0].device() != nullptr ? "traffic needs two different hosts"
                                                        : "one end of the traffic must be a host");
    const std::uint64_t round_seed = Random(seed_, fmt::format("round {}", ++rounds_)).next();
    rig::Program program = make(round_seed, std::ranges::all_of(devices, &Party::takes_inline_data));
    for (std::size_t end = 0; end < 2; ++end) devices[end].simplify(program, end);
    for (const rig::Connection& connection : program.connections) {
        for (const rig::Flow& flow : connection.flows)
            for (const rig::Step& step : flow.steps) provoked_rules_.insert(rule_of_mistake[raw(step.mistake)]);
    }
    const double harmed_before = frames_harmed();
    Round round(program, devices);
    round.run(round_seed);
    const rig::LinkFaults faults{.loss = frames_harmed() - harmed_before};
    const std::vector<Round::Outcome> outcomes = round.outcomes();
    round.close();
    provoked_rules_.clear();

    bool right = true;
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
        const rig::Connection& connection = program.connections[i];
        if (const std::string complaint = complaint_about(connection, faults, outcomes[i], hosts); !complaint.empty()) {
            report_(fmt::format("scoreboard, round {}, {}", rounds_, complaint));
            right = false;
        } else if (coverage_ != nullptr) {
            for (std::size_t end = 0; end < 2; ++end)
                sample_flow(*coverage_, connection.flows[end], connection.mtu, outcomes[i].observed[end]);
        }
    }
    return right;
}

} // namespace rnicsim::kit
