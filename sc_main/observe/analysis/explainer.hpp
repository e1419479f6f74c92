#pragma once

#include <rnicsim/observe/analysis/remedies.hpp>
#include <rnicsim/observe/analysis/request_recorder.hpp>
#include <rnicsim/observe/analysis/utilisation.hpp>
#include <rnicsim/support/table.hpp>

namespace rnicsim {

/// What a request's latency is taken to be.
enum class Journey : std::uint8_t {
    to_completion, ///< from its post until its completion is visible
    ping_pong,     ///< half the time from its post to its QP's next, with the peer's request between
    back_to_back,  ///< from its post to its QP's next
};

struct Bottleneck {
    std::string name; ///< of a resource, a limit or a stage
    Remedy remedy;
    std::string reason;
};

/// Where the time went in one stretch of a run.
struct Explanation {
    struct Share {
        std::string name;
        double value;
    };

    std::optional<std::uint64_t> bytes;   ///< of each message, if they are alike
    std::vector<Duration> latencies;      ///< sorted
    std::vector<Share> stages;            ///< mean nanoseconds; they add up to the mean latency
    std::vector<Utilisation> utilisation; ///< the busiest first, with alike ones folded
    Bottleneck bottleneck;
};

/// Explains a whole run, or each stretch between a begin() and an end().
class Explainer {
public:
    explicit Explainer(const Scenario& scenario);

    RequestRecorder& recorder() { return recorder_; }
    Remedies::SoftwareNames& software_names() { return remedies_.software; }

    void begin();
    void end(Journey journey, std::optional<std::uint64_t> bytes = {});
    /// Takes the whole run as one stretch if end() was never called.
    const std::vector<Explanation>& explanations();

private:
    RequestRecorder recorder_;
    std::size_t first_request_ = 0;
    UtilisationMeter meter_;
    Remedies remedies_;
    std::vector<Explanation> explanations_;
};

/// The tables "bottleneck", "stages" and "utilisation".
std::vector<Table> explanation_tables(const std::vector<Explanation>& explanations);

} // namespace rnicsim
