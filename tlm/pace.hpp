#pragma once

#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/range_check.hpp>

namespace rnicsim {

/// The rate and the latency of a block that takes one item after another.
struct Pace {
    Duration item_time{}; ///< one over the rate
    Duration latency{};

    /// `item` is the block's word for one: "entry" gives the parameters `entry_time` and `latency`.
    void declare(ParameterList& list, std::string_view item) {
        list.add(fmt::format("{}_time", item), item_time, {0ns, 100us},
                 fmt::format("How long one {} occupies the block, which sets its rate; 0 is no limit", item));
        list.add("latency", latency, {0ns, 100us},
                 fmt::format("Further delay of each {}, during which the block is free", item));
    }
};

/// Gives items their times. It is the resource "pipeline" of its module, if it has a rate.
class Pipeline {
public:
    Pipeline(Module& owner, const Pace& pace) : pace_(pace), timed_(pace.item_time + pace.latency != 0ns) {
        RangeCheck check;
        pace_.declare(check, "item");
        if (pace.item_time != 0ns) unit_.emplace(owner, "pipeline");
    }

    /// If not, an item is done when it comes.
    bool timed() const { return timed_; }
    /// When an item that comes at `at` is done.
    Time pass(Time at) { return (unit_ ? unit_->occupy(at, pace_.item_time) : at) + pace_.latency; }
    Time free_at() const { return unit_ ? unit_->free_at() : Time{}; }

private:
    Pace pace_;
    bool timed_;
    std::optional<Resource> unit_;
};

} // namespace rnicsim
