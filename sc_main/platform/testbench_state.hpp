#pragma once

#include <rnicsim/platform/testbench.hpp>
#include <rnicsim/run/session.hpp>
#include <rnicsim/system/barrier.hpp>

namespace rnicsim {

struct Testbench::State {
    struct ForeignPort {
        std::size_t number;
        AnyInitiator& wire_out;
        AnyTarget& wire_in;
    };

    Scenario scenario;
    RunOptions options{.quiet = true};
    std::map<std::size_t, std::function<void(driver::Device&)>> programs;
    std::vector<ForeignPort> foreign_ports;
    Barrier barrier{0};
    std::unique_ptr<Session> session;

    Session& open_session();
    State& before_run() {
        if (session) throw InputError("the testbench has already run");
        return *this;
    }
};

} // namespace rnicsim
