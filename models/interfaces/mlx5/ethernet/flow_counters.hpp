#pragma once

#include <rnicsim/interfaces/mlx5/ethernet/common.hpp>

namespace rnicsim::interfaces::hca::ethernet {

/// No flow entry can name one, so they stay at 0. The driver makes a counter before it finds that out, and Linux 6.1
/// crashes later if that was refused.
class FlowCounters final : public CommandSet {
public:
    void declare(CommandTable& table) override {
        static constexpr Field number{0x40, 32, "counter"};
        table.add({0x939, "ALLOC_FLOW_COUNTER", 16, 16, [this](Message& message) {
                       message.require_zero({0x60, 32}, "flow counters in bulk");
                       message.set(number, counters_.add({}));
                   }});
        table.add({0x93a, "DEALLOC_FLOW_COUNTER", 16, 16,
                   [this](Message& message) { counters_.remove(message.get(number)); }});
        table.add({0x93b, "QUERY_FLOW_COUNTER", 32, 32, [this](Message& message) {
                       counters_.at(message.get({0xe0, 32, "counter"}));
                   }});
    }
    void clear() override { counters_.clear(); }
    void count(Census& census) const override { census.emplace_back("flow_counters", counters_.size()); }

private:
    struct Counter {
        std::uint32_t users = 0;
    };

    Objects<Counter> counters_{"flow counter", 16};
};

} // namespace rnicsim::interfaces::hca::ethernet
