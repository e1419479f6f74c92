#include <rnicsim/observe/rules/evidence.hpp>

#include <rnicsim/adapter/omission_survey.hpp>
#include <rnicsim/adapter/outstanding_work.hpp>
#include <rnicsim/observe/analysis/request_recorder.hpp>
#include <rnicsim/system/node.hpp>

namespace rnicsim {
namespace {

std::string describe_access(const pcie::EndpointBlock::MmioAccess& access, const adapter::Adapter& adapter) {
    const std::string place =
        adapter.control_plane()
            .name_of_place(access.bar, access.offset)
            .value_or(fmt::format("BAR {} + {:#x}", adapter.identity().number_of(access.bar), access.offset));
    if (!access.written) return "read " + place;
    return fmt::format("write {} = {:#x}{}", place, *access.written,
                       access.length > 8 ? fmt::format(" ... ({} bytes)", access.length) : "");
}

/// Idle software leaves these too.
bool is_doubtful(const adapter::Omission& omission) {
    using enum adapter::Omission::Kind;
    return omission.kind == events || (omission.kind == poll && !(omission.of_kernel && omission.expects_interrupts));
}

} // namespace

std::string last_accesses(const Module& module) {
    constexpr std::size_t most_shown = 4;
    const auto* node = dynamic_cast<const Node*>(host_of(module));
    if (node == nullptr) return {};
    // A run of equal accesses, such as a polling loop's doorbells, is shown by its last.
    std::vector<std::pair<Time, std::string>> shown;
    for (const pcie::EndpointBlock::MmioAccess& access : node->adapter.endpoint().recent_accesses()) {
        std::string text = describe_access(access, node->adapter);
        if (!shown.empty() && shown.back().second == text) shown.pop_back();
        shown.emplace_back(access.time, std::move(text));
    }
    std::string lines;
    for (const auto& [time, text] : std::span(shown).last(std::min(shown.size(), most_shown))) {
        lines += fmt::format("    after {:.3f} us  {}\n", to_microseconds(time), text);
    }
    return lines;
}

std::string who_waits(std::vector<std::string> lines) {
    constexpr std::size_t most_shown = 20;
    constexpr std::size_t most_doubts = 4;
    std::vector<Node*> nodes;
    std::vector<std::string> causes;
    std::vector<std::string> doubts;
    for (Module* module : all_modules()) {
        auto* node = dynamic_cast<Node*>(module);
        if (node == nullptr) continue;
        nodes.push_back(node);
        for (const adapter::Omission& omission : omissions_of(node->adapter, node->peek())) {
            (is_doubtful(omission) ? doubts : causes)
                .push_back(fmt::format("{}: {}: {}", node->name(), omission.subject, omission.detail));
        }
    }
    lines.insert(lines.begin(), causes.begin(), causes.end());
    // Many doubts must not crowd out the rest.
    const auto first_doubts = doubts.begin() + static_cast<std::ptrdiff_t>(std::min(doubts.size(), most_doubts));
    lines.insert(lines.end(), doubts.begin(), first_doubts);
    for (const Node* node : nodes) {
        if (const std::size_t threads = node->host.cpu.idle_threads()) {
            lines.push_back(fmt::format("{}: {} of its threads wait for memory to change, or for an interrupt",
                                        node->name(), threads));
        }
        for (const std::string& work : outstanding_work(node->adapter, causes.empty()))
            lines.push_back(fmt::format("{}: {}", node->name(), work));
    }
    lines.insert(lines.end(), first_doubts, doubts.end());
    std::string text;
    for (const std::string& line : std::span(lines).first(std::min(lines.size(), most_shown))) text += "\n  " + line;
    if (lines.size() > most_shown) text += fmt::format("\n  and {} more", lines.size() - most_shown);
    return text;
}

} // namespace rnicsim
