#pragma once

#include <rnicsim/platform/barrier.hpp>
#include <rnicsim/platform/session.hpp>
#include <rnicsim/platform/testbench.hpp>

namespace rnicsim {

struct Testbench::State {
    Scenario scenario;
    RunOptions options{.quiet = true};
    std::map<std::size_t, std::function<void(driver::Device&)>> programs;
    Barrier barrier{0};
    std::unique_ptr<Session> session;

    State& before_run() {
        if (session) throw InputError("the testbench has already run");
        return *this;
    }
};

} // namespace rnicsim
