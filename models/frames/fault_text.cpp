#include <rnicsim/frames/fault_text.hpp>
#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/text.hpp>

#include <sstream>
#include <utility>

namespace rnicsim {
namespace {

enum class FaultKey : std::uint8_t { from, to, start, end, qp, psn, nth, count, probability, by };
constexpr auto fault_keys =
    std::to_array<std::string_view>({"from", "to", "start", "end", "qp", "psn", "nth", "count", "probability", "by"});

std::uint32_t parse_24_bits(std::string_view text) {
    const std::uint64_t value = parse_integer(text);
    if (value > 0xffffff) throw InputError(in_quotes(text) + " does not fit in 24 bits");
    return static_cast<std::uint32_t>(value);
}

void set_fault_key(Fault& fault, FaultKey key, std::string_view value) {
    net::FaultRule& rule = fault.rule;
    if (fault.outage && key > FaultKey::end) throw InputError("'down' takes only from, to, start and end");
    if (value.empty()) throw InputError("the value is missing");
    switch (key) {
    case FaultKey::from: fault.sender = value; break;
    case FaultKey::to: fault.receiver = value; break;
    case FaultKey::start: rule.from = parse_duration(value); break;
    case FaultKey::end: rule.until = parse_duration(value); break;
    case FaultKey::qp: rule.qp = parse_24_bits(value); break;
    case FaultKey::psn: rule.psn = parse_24_bits(value); break;
    case FaultKey::count: rule.count = parse_integer(value); break;
    case FaultKey::nth:
        rule.nth = parse_integer(value);
        if (rule.nth == 0) throw InputError("the first frame is number 1");
        if (rule.count == UINT64_MAX) rule.count = 1;
        break;
    case FaultKey::probability:
        rule.probability = parse_real(value);
        if (rule.probability < 0 || rule.probability > 1) throw InputError("it must be between 0 and 1");
        break;
    case FaultKey::by:
        if (rule.action != net::FaultAction::reorder && rule.action != net::FaultAction::delay) {
            throw InputError("only 'reorder' and 'delay' take it");
        }
        rule.lateness = parse_duration(value);
        if (rule.lateness > 1s) throw InputError("it may be at most 1 s");
        break;
    }
}

unsigned parse_frame_kind(std::string_view word) {
    // Neither "idle" nor the last two, flow control frames and foreign ones.
    const auto kinds = std::span(net::frame_kind_names).subspan(1, net::frame_kind_names.size() - 3);
    return static_cast<unsigned>(parse_choice(word, kinds)) + 1;
}

} // namespace

std::vector<std::string> split_into_words(std::string_view text) {
    std::vector<std::string> words;
    std::istringstream stream{std::string(text)};
    for (std::string word; stream >> word;) {
        if (word.ends_with(',')) word.pop_back();
        const bool after_key = !words.empty() && words.back().find('=') != std::string::npos;
        const bool continues =
            word.starts_with('=') || (after_key && (word.ends_with('s') || word == "%") &&
                                      std::isdigit(words.back().back()) != 0 && word.find('=') == std::string::npos);
        if (!words.empty() && (continues || words.back().ends_with('='))) {
            words.back() += word;
        } else if (!word.empty()) {
            words.push_back(word);
        }
    }
    return words;
}

Fault parse_fault(std::string_view text) {
    const std::vector<std::string> words = split_into_words(text);
    std::vector<std::string_view> actions(net::fault_action_names.begin(), net::fault_action_names.end());
    actions.emplace_back("down");
    const std::size_t action = parse_choice(words.empty() ? "" : words[0], actions);

    Fault fault;
    fault.outage = action == net::fault_action_names.size();
    if (!fault.outage) fault.rule.action = static_cast<net::FaultAction>(action);
    std::array<bool, fault_keys.size()> given{};
    for (const std::string_view word : std::span(words).subspan(1)) {
        const std::size_t equals = word.find('=');
        if (equals != std::string_view::npos) {
            const std::size_t key = parse_choice(word.substr(0, equals), fault_keys);
            if (std::exchange(given.at(key), true))
                throw InputError(in_quotes(fault_keys[key]) + " is given twice; write a rule for each value");
            in_context(fault_keys[key],
                       [&] { set_fault_key(fault, static_cast<FaultKey>(key), word.substr(equals + 1)); });
        } else if (fault.outage || fault.rule.kind) {
            throw InputError("expected KEY=VALUE, not " + in_quotes(word));
        } else {
            fault.rule.kind = parse_frame_kind(word);
        }
    }
    if (fault.rule.until <= fault.rule.from) throw InputError("the end must be after the start");
    return fault;
}

} // namespace rnicsim
