#pragma once

#include <memory>

namespace rnicsim::verbs {

template <auto destroy>
struct Destroyer {
    template <typename T>
    void operator()(T* object) const {
        destroy(object);
    }
};

/// An object of a C library, with the function that destroys it.
template <typename T, auto destroy>
using Owned = std::unique_ptr<T, Destroyer<destroy>>;

} // namespace rnicsim::verbs
