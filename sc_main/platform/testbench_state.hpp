#pragma once

#include <rnicsim/platform/testbench.hpp>
#include <rnicsim/run/session.hpp>
#include <rnicsim/system/barrier.hpp>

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
