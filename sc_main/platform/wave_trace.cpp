#include <rnicsim/platform/wave_trace.hpp>

#include <rnicsim/observe/waves/waves.hpp>
#include <rnicsim/support/input_error.hpp>

namespace rnicsim {

struct WaveTrace::State : Observer {
    explicit State(const WaveOptions& options) : waves(options, nullptr) {}

    void diagnose(const Module& module, Time at, const Diagnosis& diagnosis) override {
        waves.note_error(at);
        Observer::diagnose(module, at, diagnosis);
    }

    Waves waves;
};

WaveTrace::WaveTrace(const WaveOptions& options) {
    if (options.follow) throw InputError("only a Testbench or a Fixture can follow a request");
    state_ = std::make_unique<State>(options);
    SimulationContext::outermost().set_observer(state_.get());
}

WaveTrace::~WaveTrace() {
    close();
    SimulationContext::outermost().set_observer(nullptr);
}

void WaveTrace::note_error() { state_->waves.note_error(now()); }

bool WaveTrace::close() {
    if (!sc_core::sc_start_of_simulation_invoked()) state_->waves.discard();
    const Waves::Outcome outcome = state_->waves.close();
    for (const std::string& error : outcome.errors) fmt::print(stderr, "rnicsim: {}\n", error);
    return outcome.errors.empty();
}

} // namespace rnicsim
