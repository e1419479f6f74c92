#include <rnicsim/adapter/read_credits.hpp>

namespace rnicsim::adapter {

ReadCredits::ReadCredits(const pcie::LinkParameters& link)
    : link_(link),
      one_way_(link.one_way()), kinds_{
                                    {{"non_posted_header_credits", link.non_posted_header_credits.value_or(UINT32_MAX)},
                                     {"completion_header_credits", link.completion_header_credits.value_or(UINT32_MAX)},
                                     {"completion_data_credits", link.completion_data_credits.value_or(UINT32_MAX)}}} {}

std::array<std::uint64_t, ReadCredits::kinds> ReadCredits::needs_of(const Payload& read) const {
    const std::uint64_t address = read.get_address();
    const std::uint64_t size = read.get_data_length();
    return {link_.read_requests(address, size), link_.most_completions(address, size),
            round_up(address % 4 + size, 16)};
}

bool ReadCredits::suffice_for(const Payload& read, Time now) {
    const auto needs = needs_of(read);
    bool suffice = true;
    for (std::size_t i = 0; i < kinds; ++i) {
        Kind& kind = kinds_[i];
        while (!kind.returning.empty() && kind.returning.front().first <= now)
            kind.available += kind.returning.pop().second;
        kind.exhausted.set(kind.available < needs[i], now);
        suffice = suffice && kind.available >= needs[i];
    }
    return suffice;
}

void ReadCredits::take(const Payload& read) {
    const auto needs = needs_of(read);
    for (std::size_t i = 0; i < kinds; ++i) kinds_[i].available -= needs[i];
}

void ReadCredits::give_back(const Payload& read, Time served, Time completed) {
    const auto needs = needs_of(read);
    // A credit update does not queue behind the completions.
    const std::array<Time, kinds> times{std::min(served + one_way_, completed), completed, completed};
    for (std::size_t i = 0; i < kinds; ++i) kinds_[i].returning.push({times[i], needs[i]});
}

Time ReadCredits::next_return() const {
    Time next = never;
    for (const Kind& kind : kinds_) {
        if (!kind.returning.empty()) next = std::min(next, kind.returning.front().first);
    }
    return next;
}

void ReadCredits::add_limits(std::vector<Limit>& limits) const {
    for (const Kind& kind : kinds_) limits.push_back({kind.name, &kind.exhausted});
}

} // namespace rnicsim::adapter
