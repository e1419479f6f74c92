#pragma once

#include <any>
#include <functional>
#include <map>
#include <memory>
#include <typeindex>

namespace rnicsim::adapter {

struct Setup; // in setup.hpp, which brings in every block

/// Builds a block under the given name. One that returns null leaves the model's own in place.
template <typename Block>
using Factory = std::function<std::unique_ptr<Block>(const char* name, const Setup& setup)>;

/// The blocks that are to be replaced, each by the class that describes it, such as CqBlock.
class Factories {
public:
    template <typename Block>
    Factories& replace(Factory<Block> factory) {
        entries_[typeid(Block)] = {std::move(factory)};
        return *this;
    }

    template <typename Block>
    bool replaces() const {
        return entries_.contains(typeid(Block));
    }

    /// Makes the user's block, or else an `Own` from these arguments.
    template <typename Block, typename Own = Block, typename... Arguments>
    std::unique_ptr<Block> make(const char* name, const Setup& setup, Arguments&&... arguments) {
        if (std::unique_ptr<Block> block = make_replacement<Block>(name, setup)) return block;
        return std::make_unique<Own>(name, std::forward<Arguments>(arguments)...);
    }
    /// Null if there is none.
    template <typename Block>
    std::unique_ptr<Block> make_replacement(const char* name, const Setup& setup) {
        const auto entry = entries_.find(typeid(Block));
        if (entry == entries_.end()) return nullptr;
        entry->second.used = true;
        const auto& factory = std::any_cast<const Factory<Block>&>(entry->second.factory);
        return factory ? factory(name, setup) : nullptr;
    }

    /// Throws InputError for a factory that was never asked for.
    void require_all_used() const;

private:
    struct Entry {
        std::any factory;
        bool used = false;
    };

    std::map<std::type_index, Entry> entries_;
};

} // namespace rnicsim::adapter
