#pragma once

#include <rnicsim/device/handle_table.hpp>
#include <rnicsim/device/hardware.hpp>

#include <map>

namespace rnicsim::device {

/// The processes that use the adapter, and their doorbell pages. The kernel's context always exists.
class UserContexts {
public:
    UserContexts(const Capabilities& limits, Hardware& hardware) : limits_(limits), hardware_(hardware) {}

    Reply run(const command::CreateContext& command);
    Reply run(const command::DestroyContext& command);
    void clear();

    /// Refuses a context that does not exist.
    void check(ContextHandle context);
    void count_user(ContextHandle context, int change);
    std::size_t size() const { return contexts_.size(); }

private:
    struct Context {
        std::uint32_t first_page = 0;
        std::uint32_t users = 0;
    };

    const Capabilities& limits_;
    Hardware& hardware_;
    HandleTable<ContextHandle, Context> contexts_{"user context", "contexts"};
    std::map<std::uint32_t, std::uint32_t> doorbell_pages_; ///< first page to page count, of each context
};

} // namespace rnicsim::device
