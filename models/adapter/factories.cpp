#include <rnicsim/adapter/factories.hpp>

#include <rnicsim/support/input_error.hpp>

#include <fmt/core.h>

#include <cxxabi.h>

namespace rnicsim::adapter {

void Factories::require_all_used() const {
    for (const auto& [type, entry] : entries_) {
        if (entry.used) continue;
        const std::unique_ptr<char, decltype(&std::free)> name(
            abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
        throw InputError(fmt::format("the adapter has no {} to replace; name the block's base class, such as CqBlock",
                                     name ? name.get() : type.name()));
    }
}

} // namespace rnicsim::adapter
