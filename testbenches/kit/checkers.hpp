#pragma once

#include <rnicsim/kit/coverage.hpp>

#include <functional>
#include <memory>

namespace rnicsim::kit {

/// Watches every socket of the model for violations of the TLM-2.0 base protocol, by either side, and every adapter's
/// Ethernet port for violations of the RoCE rules that `rnicsim check` knows. A Fixture has one; for a platform of your
/// own, make one before sc_start() and keep it until the simulation is over.
class Checkers {
public:
    using Report = std::function<void(const std::string& violation)>;

    /// With `coverage`, it samples the points "packet" and "acknowledgement".
    explicit Checkers(Report report, Coverage* coverage = nullptr);
    ~Checkers();

    /// Judges the frames since the last call, and forgets their connections. Call it when the wire is quiet: at the
    /// end, and before a QP's number serves a new connection.
    void check_wire();

private:
    struct State;
    std::unique_ptr<State> state_;
};

} // namespace rnicsim::kit
