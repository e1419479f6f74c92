#pragma once

#include <rnicsim/system/node.hpp>

#include <map>

namespace rnicsim {

/// Tells a hang from slow or idle software. An omission breaks its rule once it has lasted through `patience` of time
/// in which, as a witness of the software knows, it could and should have been made good.
class HangWatch {
public:
    static constexpr Duration look_interval = 1s;
    static constexpr Duration patience = 2s;

    struct Suspect {
        std::uint32_t host;
        Node& node;
        const adapter::Omission& omission;
        bool cq_rung; ///< since the last look, software has rung a doorbell of the work queue's CQ
    };
    /// How much such time there has been since the last look. It is 0 if the software runs and the witness cannot
    /// tell, and empty if the software stands still or may well be idle.
    using Witness = std::function<std::optional<Duration>(const Suspect&)>;

    /// By host number.
    explicit HangWatch(std::map<std::uint32_t, Node*> nodes) : nodes_(std::move(nodes)) {}

    void look(const Witness& witness);
    /// For the reference driver, which is never slow. Nothing is due before `next`, which may be never.
    void look_ahead(Time next);
    /// The most looks through which running software has left something undone, without breaking a rule for certain.
    unsigned longest_doubt() const;

private:
    struct Case {
        std::uint64_t progress = 0;
        std::uint64_t cq_doorbells = 0;
        Duration leeway{};
        unsigned looks = 0;
        bool named = false;
    };
    using Key = std::tuple<std::uint32_t, adapter::Omission::Kind, std::string>;

    void look_at_driver(Duration since_last);

    std::map<std::uint32_t, Node*> nodes_;
    std::map<Key, Case> cases_;
    Time last_look_{};
};

} // namespace rnicsim
