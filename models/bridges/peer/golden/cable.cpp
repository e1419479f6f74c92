#include <rnicsim/golden/cable.hpp>

#include <rnicsim/frames/fault_text.hpp>
#include <rnicsim/golden/settings.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/core.h>

namespace rnicsim::golden {

void Cable::Lane::carry(Frame frame, Time now) {
    Time arrival = std::max(now, blocked_until_);
    roce::Packet packet;
    const bool is_spared = faults_.idle() || roce::parse_headers(frame, packet) == roce::FrameFault::not_roce;
    if (const net::FaultRule* rule = is_spared ? nullptr : faults_.judge(frame, now)) {
        switch (rule->action) {
        case net::FaultAction::drop: return;
        case net::FaultAction::duplicate: in_flight_.emplace(arrival, frame); break;
        case net::FaultAction::reorder: arrival += rule->lateness; break;
        case net::FaultAction::corrupt: faults_.flip_a_bit(frame); break;
        case net::FaultAction::delay: blocked_until_ = arrival += rule->lateness; break;
        }
    }
    in_flight_.emplace(arrival, std::move(frame));
}

void Cable::add_rule(std::string_view text) {
    constexpr std::size_t most_rules = 1024;
    if (rules_.size() == most_rules) throw InputError(fmt::format("a peer takes at most {} rules", most_rules));
    const std::vector<std::string> words = split_into_words(text);
    std::vector<std::string_view> actions{"nak", "rnr", "down"};
    actions.insert(actions.end(), net::fault_action_names.begin(), net::fault_action_names.end());
    Rule rule{std::string(text)};
    parse_choice(words.empty() ? "" : words[0], actions) < 2 ? add_nak(words, rule) : add_fault(text);
    rules_.push_back(std::move(rule));
}

void Cable::add_fault(std::string_view text) {
    constexpr auto ends = std::to_array<std::string_view>({"peer", "design"});
    Fault fault = parse_fault(text);
    fault.rule.id = rules_.size();
    std::array<bool, 2> leaves{true, true};
    if (!fault.sender.empty()) leaves[1 - parse_choice(fault.sender, ends)] = false;
    if (!fault.receiver.empty()) leaves[parse_choice(fault.receiver, ends)] = false;
    if (!leaves[0] && !leaves[1]) throw InputError("from and to name the same end");
    if (leaves[0] || fault.outage) to_design.faults_.add(fault.rule);
    if (leaves[1] || fault.outage) from_design.faults_.add(fault.rule);
}

void Cable::add_nak(const std::vector<std::string>& words, Rule& rule) {
    constexpr auto codes =
        std::to_array<std::string_view>({"sequence", "invalid-request", "remote-access", "remote-operation"});
    const bool is_rnr = lower_case(words[0]) == "rnr";
    const std::string own_key = is_rnr ? "timer=" : "code=";
    rule.nak = is_rnr ? roce::rnr_nak(1) : roce::Syndrome::sequence_error;
    std::string selection = "drop";
    std::string choice;
    for (const std::string& word : std::span(words).subspan(1))
        (lower_case(word).starts_with(own_key) ? choice : selection) += " " + word;
    read_settings(choice, {{"timer", [&](auto value) { rule.nak = roce::rnr_nak(parse_within(value, 0, 31)); }},
                           {"code", [&](auto value) {
                                rule.nak = static_cast<roce::Syndrome>(raw(roce::Syndrome::sequence_error) +
                                                                       parse_choice(value, codes));
                            }}});
    Fault fault = parse_fault(selection);
    if (!fault.sender.empty() || !fault.receiver.empty() || fault.rule.kind > raw(roce::PacketKind::atomic))
        throw InputError(
            "a NAK answers the design's send, write, read or atomic, so it takes no other kind and no end");
    fault.rule.id = rules_.size();
    naks_.add(fault.rule);
}

void Cable::clear_rules() {
    for (net::FaultInjector* faults : {&to_design.faults_, &from_design.faults_, &naks_}) faults->clear();
    rules_.clear();
}

std::vector<std::string> Cable::idle_rules() const {
    std::vector<std::string> texts;
    for (std::size_t id = 0; id < rules_.size(); ++id) {
        if (!to_design.faults_.has_hit(id) && !from_design.faults_.has_hit(id) && !naks_.has_hit(id))
            texts.push_back(rules_[id].text);
    }
    return texts;
}

std::optional<roce::Syndrome> Cable::scripted_nak(ConstBytes frame, Time now) {
    const net::FaultRule* rule = naks_.judge(frame, now);
    return rule != nullptr ? std::optional(rules_[rule->id.value_or(0)].nak) : std::nullopt;
}

} // namespace rnicsim::golden
