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
        throw InputError(fmt::format("the adapter has no {} to replace: it is not the class that describes a block, "
                                     "such as CqBlock, or this host interface builds none",
                                     name ? name.get() : type.name()));
    }
}

} // namespace rnicsim::adapter
