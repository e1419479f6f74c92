#include <rnicsim/conformance/offer.hpp>

#include <rnicsim/golden/settings.hpp>
#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/core.h>

namespace rnicsim::conformance {
namespace {

// Both in the order of their bits.
constexpr auto operation_names = std::to_array<std::string_view>({"send", "write", "read", "atomic", "immediate"});
constexpr auto optional_names =
    std::to_array<std::string_view>({"icrc", "keys", "pkey", "completions", "retry", "rnr", "padding"});
constexpr std::uint32_t all_optional = ((1U << optional_names.size()) - 1) * feature::icrc;

std::uint32_t parse_bits(std::string_view list, std::span<const std::string_view> names) {
    if (lower_case(list) == "all") return (1U << names.size()) - 1;
    std::uint32_t bits = 0;
    for (const std::string& name : golden::parts_of(list)) bits |= 1U << parse_choice(name, names);
    return bits;
}

std::set<std::uint32_t> parse_cases(std::string_view list) {
    constexpr std::uint32_t highest = 999;
    std::set<std::uint32_t> numbers;
    for (const std::string& part : golden::parts_of(list)) {
        const std::size_t dash = part.find('-');
        const std::uint32_t first = golden::parse_within(part.substr(0, dash), 1, highest);
        const std::uint32_t last = golden::parse_within(part.substr(dash + 1), first, highest);
        for (std::uint32_t number = first; number <= last; ++number) numbers.insert(number);
    }
    if (numbers.empty()) throw InputError("the value is missing");
    return numbers;
}

void check_and_complete(Offer& offer) {
    using namespace feature;
    if ((offer.features & (takes_send | takes_write | takes_read | takes_atomic | makes_send | makes_write |
                           makes_read | makes_atomic)) == 0)
        throw InputError("the offer names no operation; give responder=, requester= or both");
    if (offer.mtus.empty()) throw InputError("mtus: the value is missing");
    if (!std::has_single_bit(offer.alignment)) throw InputError("alignment: it must be a power of 2");
    if (offer.patience < 1ns || offer.patience > 10s) throw InputError("patience: it must be from 1 ns to 10 s");
    // A time-out must not be taken for a reaction.
    const auto is_too_short = [&offer] {
        return offer.timeout == 0 || roce::ack_timeout(offer.timeout) < 4 * offer.patience;
    };
    if (offer.timeout != 0 && is_too_short())
        throw InputError("timeout: it must stand for at least 4 times the patience");
    while (is_too_short()) ++offer.timeout;
    if ((offer.features & (makes_send | makes_write)) != 0) offer.features |= makes_message;
    if ((offer.features & (completions | retry)) != 0) offer.features |= shows_acks;
    if (offer.qps >= 2) offer.features |= two_qps;
    if (offer.max_reads >= 2) offer.features |= two_reads;
    std::ranges::sort(offer.mtus);
}

} // namespace

Offer Offer::parse(std::string_view text) {
    Offer offer{.features = all_optional};
    golden::read_settings(
        text,
        {{"responder", [&](auto list) { offer.features |= parse_bits(list, operation_names) * feature::takes_send; }},
         {"requester", [&](auto list) { offer.features |= parse_bits(list, operation_names) * feature::makes_send; }},
         {"lacks", [&](auto list) { offer.features &= ~(parse_bits(list, optional_names) * feature::icrc); }},
         {"mtus",
          [&](auto list) {
              offer.mtus.clear();
              for (const std::string& part : golden::parts_of(list)) offer.mtus.push_back(golden::parse_mtu(part));
          }},
         golden::number_key("qps", offer.qps, 1, 0xffffff),
         golden::number_key("max_reads", offer.max_reads, 1, 255),
         golden::number_key("alignment", offer.alignment, 1, 4096),
         {"patience", [&](auto value) { offer.patience = parse_duration(value); }},
         golden::number_key("timeout", offer.timeout, 1, 25),
         {"cases", [&](auto list) { offer.cases = parse_cases(list); }}});
    check_and_complete(offer);
    return offer;
}

std::vector<Opcode> Offer::opcodes(bool as_requester) const {
    using namespace feature;
    constexpr std::array<std::uint32_t, 7> needs{
        takes_write, takes_write | takes_immediate, takes_send, takes_send | takes_immediate, takes_read, takes_atomic,
        takes_atomic};
    std::vector<Opcode> offered;
    for (std::size_t opcode = 0; opcode < needs.size(); ++opcode) {
        if (has(needs[opcode] * (as_requester ? makes_send : takes_send)))
            offered.push_back(static_cast<Opcode>(opcode));
    }
    return offered;
}

std::string Offer::missing(std::uint32_t needed) const {
    constexpr auto derived =
        std::to_array<std::string_view>({"requester=send or write", "qps=2", "max_reads=2", "completions or retry"});
    if (has(needed)) return {};
    std::size_t bit = std::countr_zero(needed & ~features);
    if (bit < 2 * operation_names.size())
        return fmt::format("{}={}", bit < operation_names.size() ? "responder" : "requester",
                           operation_names[bit % operation_names.size()]);
    bit -= 2 * operation_names.size();
    return std::string(bit < optional_names.size() ? optional_names[bit] : derived.at(bit - optional_names.size()));
}

} // namespace rnicsim::conformance
