#pragma once

#include <rnicsim/observe/wave_signal.hpp>
#include <rnicsim/tlm/module.hpp>

#include <deque>

namespace rnicsim {

/// A probe for each of the user's signals.
class UserSignals : public Module {
public:
    /// Throws InputError.
    UserSignals(const sc_core::sc_module_name& name, std::vector<WaveSignal> signals);

private:
    std::vector<WaveSignal> signals_;
    std::deque<Probe> followers_;
};

} // namespace rnicsim
