#pragma once

#include <rnicsim/observe/wave_options.hpp>

#include <memory>

namespace rnicsim {

/// Waves of the adapters in a platform of your own. Make one, after the last Nic and outside any module.
class WaveTrace {
public:
    /// Throws InputError. It cannot follow a request.
    explicit WaveTrace(const WaveOptions& options);
    ~WaveTrace();

    /// For `before_error`, which also takes any diagnosis for an error.
    void note_error();
    /// Completes the files, and says whether they could be written. If not, the cause goes to standard error.
    bool close();

private:
    struct State;
    std::unique_ptr<State> state_;
};

} // namespace rnicsim
