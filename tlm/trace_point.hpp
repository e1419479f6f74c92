#pragma once

#include <functional>
#include <memory>
#include <vector>

namespace rnicsim {

/// A subscriber hears a trace point for as long as it keeps this.
using Subscription = std::shared_ptr<void>;

/// Something that happens in a block, for whoever wants to know. Subscribers only look, so the block behaves alike with
/// and without them; with none it costs one test.
template <typename... Arguments>
class TracePoint {
public:
    using Listener = std::function<void(Arguments...)>;

    [[nodiscard]] Subscription subscribe(Listener listener) {
        if (!listeners_) listeners_ = std::make_unique<std::vector<std::weak_ptr<Listener>>>();
        auto kept = std::make_shared<Listener>(std::move(listener));
        listeners_->push_back(kept);
        return kept;
    }

    bool heard() const { return __builtin_expect(listeners_ != nullptr ? 1 : 0, 0) != 0; }
    void operator()(Arguments... arguments) const {
        if (heard()) publish(arguments...);
    }

private:
    [[gnu::noinline]] void publish(Arguments... arguments) const {
        for (const std::weak_ptr<Listener>& entry : *listeners_) {
            if (const std::shared_ptr<Listener> listener = entry.lock()) (*listener)(arguments...);
        }
    }

    std::unique_ptr<std::vector<std::weak_ptr<Listener>>> listeners_;
};

} // namespace rnicsim
