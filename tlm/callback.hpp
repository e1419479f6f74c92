#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

namespace rnicsim {

template <typename Signature>
class Callback;

/// Holds a function for its owner's life. Unlike std::function it passes arguments in registers and is never empty,
/// which halves the cost of the hundred or so calls that each packet makes through one.
template <typename... Arguments>
class Callback<void(Arguments...)> {
public:
    template <typename Function>
    requires std::is_invocable_v<Function&, Arguments...> &&(!std::is_same_v<Function, Callback>)
        Callback(Function function) { // NOLINT(google-explicit-constructor): stands for the function
        if constexpr (sizeof(Function) <= sizeof(storage_) && std::is_trivially_copyable_v<Function>) {
            keep(function);
        } else {
            auto large = std::make_shared<Function>(std::move(function));
            keep([target = large.get()](Arguments... arguments) { (*target)(std::forward<Arguments>(arguments)...); });
            large_ = std::move(large);
        }
    }

    void operator()(Arguments... arguments) { call_(storage_, std::forward<Arguments>(arguments)...); }

private:
    template <typename Function>
    void keep(const Function& function) {
        new (storage_) Function(function);
        call_ = [](void* storage, Arguments... arguments) {
            (*std::launder(static_cast<Function*>(storage)))(std::forward<Arguments>(arguments)...);
        };
    }

    void (*call_)(void* storage, Arguments...) = nullptr;
    alignas(void*) std::byte storage_[2 * sizeof(void*)]{};
    std::shared_ptr<void> large_;
};

} // namespace rnicsim
