#pragma once

#include <rnicsim/frames/faults.hpp>
#include <rnicsim/roce/opcodes.hpp>

#include <map>

namespace rnicsim::golden {

using Frame = std::vector<std::uint8_t>;

/// What the user's fault rules do between the peer's transport and the design's pins. It takes no time of its own.
class Cable {
public:
    /// One direction.
    class Lane {
    public:
        Lane(std::uint64_t seed, std::string_view name) : faults_(seed, name) {}

        void carry(Frame frame, Time now);
        Time next_arrival() const { return in_flight_.empty() ? never : in_flight_.begin()->first; }
        Frame take() { return std::move(in_flight_.extract(in_flight_.begin()).mapped()); }
        std::size_t size() const { return in_flight_.size(); }

    private:
        friend class Cable;
        net::FaultInjector faults_;
        std::multimap<Time, Frame> in_flight_;
        Time blocked_until_{}; ///< by a delayed frame
    };

    Lane to_design;
    Lane from_design;

    explicit Cable(std::uint64_t seed) : to_design(seed, "peer"), from_design(seed, "design"), naks_(seed, "naks") {}

    /// As --fault, or "nak ..." or "rnr ...". Throws InputError.
    void add_rule(std::string_view text);
    void clear_rules();
    /// The texts of those that have hit nothing.
    std::vector<std::string> idle_rules() const;

    bool scripts_naks() const { return !naks_.idle(); }
    /// For a request that is next in sequence: the NAK that a rule wants in place of its execution.
    std::optional<roce::Syndrome> scripted_nak(ConstBytes frame, Time now);

private:
    struct Rule {
        std::string text;
        roce::Syndrome nak{};
    };

    void add_nak(const std::vector<std::string>& words, Rule& rule);
    void add_fault(std::string_view text);

    net::FaultInjector naks_;
    std::vector<Rule> rules_; ///< by id
};

} // namespace rnicsim::golden
