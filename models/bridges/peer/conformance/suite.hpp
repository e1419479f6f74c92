#pragma once

#include <rnicsim/conformance/trial.hpp>

namespace rnicsim::conformance {

enum class Verdict : std::uint8_t { pass, fail, not_offered };

struct Result {
    std::uint32_t number = 0;
    std::string_view title;
    Verdict verdict{};
    std::string detail{}; ///< why it failed, or what it needs
    std::string frames{}; ///< the last before a failure, a line each
};

/// The numbered cases, against one design.
class Suite {
public:
    /// Throws InputError for the offer.
    Suite(golden::Peer& peer, std::string_view offer);

    /// Returns when every case has run. The peer must have no other work meanwhile. Only what is no std::exception
    /// passes through it.
    void run(Design& design, const Wait& wait);

    /// So far.
    const std::vector<Result>& results() const { return results_; }
    std::size_t count(Verdict verdict) const;
    /// A table, and the frames behind each failure.
    std::string report() const;

private:
    Result run_case(const Case& test, Design& design, const Wait& wait);

    golden::Peer& peer_;
    Offer offer_;
    std::vector<const Case*> cases_;
    std::vector<Result> results_;
};

} // namespace rnicsim::conformance
