#pragma once

#include "input.hpp"

#include <rnicsim/system/node.hpp>

#include <deque>

namespace rnicsim::fuzz {

/// A process elaborates once, so one node of each interface serves every input. RNICSIM_LOG=1 prints what they do.
class Rig : private Observer {
protected:
    Rig(Timing timing, const std::vector<std::string_view>& interfaces, const interfaces::Parameters& chosen = {});

    /// Simulates, with `body` as a thread, until it returns.
    void simulate(const std::function<void()>& body);
    /// Aborts if an adapter still has objects.
    void check_that_nothing_is_left();

    std::deque<Node> nodes;

private:
    void diagnose(const Module& module, Time at, const Diagnosis& diagnosis) override;

    const bool logging_ = std::getenv("RNICSIM_LOG") != nullptr;
    sc_core::sc_event start_;
    const std::function<void()>* body_ = nullptr;
};

} // namespace rnicsim::fuzz
