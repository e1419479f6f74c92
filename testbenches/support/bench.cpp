#include <rnicsim/tlm/protocol_checker.hpp>
#include <support/bench.hpp>

#include <unistd.h>

namespace rnicsim::bench {

Bench::Bench() {
    SimulationContext::outermost().set_observer(this);
    SimulationContext::outermost().set_monitor_factory([](const char* socket, tlm::tlm_fw_transport_if<>& target,
                                                          tlm::tlm_bw_transport_if<>& initiator) {
        return std::make_unique<ProtocolChecker>(target, initiator, [socket](const std::string& violation) {
            ADD_FAILURE() << "base protocol, at " << socket << " at " << to_nanoseconds(now()) << " ns: " << violation;
        });
    });
}

Bench::~Bench() {
    SimulationContext::outermost().set_observer(nullptr);
    for (const Diagnosis& diagnosis : diagnoses_) expected_rules_.erase(std::string(diagnosis.rule));
    for (const std::string& rule : expected_rules_) ADD_FAILURE() << "no diagnosis of the rule " << rule << " came";
}

void Bench::diagnose(const Module& module, Time at, const Diagnosis& diagnosis) {
    diagnoses_.push_back(diagnosis);
    if (expected_rules_.contains(diagnosis.rule) || allowed_rules_.contains(diagnosis.rule)) return;
    ADD_FAILURE() << "unexpected diagnosis:\n" << format_diagnosis(module.name(), at, diagnosis);
}

void Bench::run(const std::function<void()>& body) {
    if (std::getenv("RNICSIM_LOG") != nullptr) {
        for (Module* module : all_modules()) module->enable_log(true);
    }
    const auto returned = std::make_shared<bool>(false);
    sc_core::sc_spawn_options options;
    options.set_stack_size(1 << 20);
    const auto thread = [body, returned] {
        body();
        *returned = true;
        sc_core::sc_pause();
    };
    sc_core::sc_spawn(thread, sc_core::sc_gen_unique_name("bench"), &options);
    sc_core::sc_start(to_sc_time(time_limit));
    EXPECT_TRUE(*returned) << "the case was still waiting after " << to_microseconds(time_limit) << " us";
}

void Bench::wait_for(Duration duration) {
    sc_core::wait(to_sc_time(now() + duration - kernel_time()));
    // Lets the stages of that instant go first.
    sc_core::wait(sc_core::SC_ZERO_TIME);
}

void Bench::settle(Duration quiet) {
    wait_for(0ns);
    while (SimulationContext::outermost().scheduler.next_due() <= now() + quiet)
        wait_for(SimulationContext::outermost().scheduler.next_due() - now());
}

void Bench::wait_until(const std::function<bool()>& condition) {
    while (!condition()) wait_for(std::min<Duration>(SimulationContext::outermost().scheduler.next_due() - now(), 1us));
}

double statistic(const Module& module, std::string_view name) {
    for (const Statistic& statistic : module.statistics()) {
        if (statistic.name == name) return statistic.value;
    }
    ADD_FAILURE() << module.name() << " has no statistic " << name;
    return 0;
}

std::string error_of(const std::function<void()>& action) {
    try {
        action();
    } catch (const std::exception& error) {
        return error.what();
    }
    return "(nothing was thrown)";
}

ScratchFile::ScratchFile(std::string_view content) : path(testing::TempDir() + "rnicsim-XXXXXX") {
    const int descriptor = mkstemp(path.data());
    EXPECT_EQ(write(descriptor, content.data(), content.size()), content.size());
    close(descriptor);
}

ScratchFile::~ScratchFile() { unlink(path.c_str()); }

} // namespace rnicsim::bench
