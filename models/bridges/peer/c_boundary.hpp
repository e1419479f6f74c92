/// What the C functions share: handles, the error's text, and the structs' two forms.
#pragma once

#include <rnicsim/conformance/relay.hpp>
#include <rnicsim/peer.h>
#include <rnicsim/support/input_error.hpp>

namespace rnicsim::c_boundary {

/// Handles are never freed, so that one which is used after its end gives an error too.
template <typename Content>
struct Handle {
    const void* kind = &kind_of_content;
    std::shared_ptr<Content> content;

    static inline const char kind_of_content = 0;
};

struct PeerState {
    explicit PeerState(golden::Settings settings) : peer(std::move(settings)) {}

    golden::Peer peer;
    bool has_suite = false;
    std::string rule; ///< of the last finding taken, like the next
    std::string detail;
};

/// Held while handles and output files come and go, which all threads share.
std::mutex& shared_state();
void set_error(const char* function, const char* text) noexcept;

template <typename Opaque, typename Content>
Opaque* make_handle(std::shared_ptr<Content> content) {
    static auto& handles = *new std::deque<Handle<Content>>; // a simulator may call from its own destructors
    const std::scoped_lock lock(shared_state());
    return reinterpret_cast<Opaque*>(&handles.emplace_back(Handle<Content>{.content = std::move(content)}));
}

template <typename Content>
std::shared_ptr<Content>& content_of(void* opaque, const char* name) {
    auto* handle = static_cast<Handle<Content>*>(opaque);
    if (handle == nullptr || handle->kind != &Handle<Content>::kind_of_content || !handle->content) [[unlikely]] {
        const bool is_right_kind = handle != nullptr && handle->kind == &Handle<Content>::kind_of_content;
        throw InputError(fmt::format("the {} {}", name,
                                     handle == nullptr ? "is null"
                                     : is_right_kind   ? "has been destroyed"
                                                       : "is something else"));
    }
    return handle->content;
}

/// Lets no exception out.
template <typename Result, typename Action>
Result guarded(const char* function, Result failure, const Action& action) noexcept {
    try {
        if constexpr (std::is_void_v<decltype(action())>) {
            action();
            return 0;
        } else {
            return static_cast<Result>(action());
        }
    } catch (const std::exception& error) {
        set_error(function, error.what());
        return failure;
    }
}

template <typename Value>
Value* present(Value* pointer, const char* name) {
    if (pointer == nullptr) throw InputError(fmt::format("`{}` is null", name));
    return pointer;
}

// These throw InputError for a field that does not fit.
std::uint32_t narrow(std::uint64_t value, const char* name);
golden::Request from_c(const rnicsim_request& request);
Completion from_c(const rnicsim_completion& completion);
rnicsim_request to_c(const golden::Request& request);
rnicsim_completion to_c(const Completion& completion);

} // namespace rnicsim::c_boundary
