#pragma once

#include <stdexcept>

namespace rnicsim {

/// A mistake in what the user typed or supplied. Its text names the cause, and the program exits with status 2.
class InputError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

} // namespace rnicsim
