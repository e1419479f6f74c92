#include <rnicsim/device/user_contexts.hpp>

#include <rnicsim/device/command_checks.hpp>

namespace rnicsim::device {

Reply UserContexts::run(const command::CreateContext& command) {
    const std::uint64_t end = std::uint64_t{command.first_page} + command.pages;
    require(command.first_page >= 1 && command.pages >= 1 && end <= limits_.max_contexts, "doorbell-page-range",
            "{} doorbell pages from page {} are not among pages 1 to {}", command.pages, command.first_page,
            limits_.max_contexts - 1);
    if (const auto next = doorbell_pages_.lower_bound(end); next != doorbell_pages_.begin()) {
        const auto [first, count] = *std::prev(next);
        require(first + count <= command.first_page, "doorbell-page-shared",
                "doorbell page {} belongs to another context", std::max(first, command.first_page));
    }
    const ContextHandle context = contexts_.next(limits_.max_contexts);
    hardware_.open_context(context, command.first_page, command.pages);
    doorbell_pages_.emplace(command.first_page, command.pages);
    contexts_.add({command.first_page});
    return {.handle = raw(context)};
}

Reply UserContexts::run(const command::DestroyContext& command) {
    const Context& context = contexts_.at(command.context);
    require_unused(context.users, "context-in-use", "user context", raw(command.context));
    hardware_.close_context(command.context);
    doorbell_pages_.erase(context.first_page);
    contexts_.remove(command.context);
    return {};
}

void UserContexts::clear() {
    for (const ContextHandle handle : contexts_.handles()) run(command::DestroyContext{handle});
}

void UserContexts::check(ContextHandle context) {
    if (context != kernel_context) contexts_.at(context);
}

void UserContexts::count_user(ContextHandle context, int change) {
    if (context != kernel_context) contexts_.at(context).users += change;
}

} // namespace rnicsim::device
