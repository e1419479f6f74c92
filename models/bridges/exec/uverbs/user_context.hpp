#pragma once

#include <rnicsim/exec/uverbs/invocation.hpp>
#include <rnicsim/exec/uverbs/object_table.hpp>
#include <rnicsim/exec/uverbs/verbs_device.hpp>

namespace rnicsim::exec {

/// One context on an adapter, as in Linux's ib_ucontext: its doorbell pages, its objects and their events. It reaches
/// only the objects that it has created. A command that fails is thrown as a Refusal.
class UserContext {
public:
    UserContext(VerbsDevice& device, const File& file);
    UserContext(const UserContext&) = delete;
    UserContext& operator=(const UserContext&) = delete;

    /// Creates the context in the adapter.
    void open(UserData& udata);
    bool is_open() const { return handle_.has_value(); }
    /// Whether its file has been closed. On Linux it would be gone, but here close() does not wait for that.
    bool is_closing() const;
    /// Destroys it with all of its objects.
    void close();

    const VerbsDevice& device() const { return device_; }
    Provider& provider() const { return *provider_; }
    ContextHandle handle() const { return handle_.value_or(kernel_context); }
    /// The id of the process that has opened it.
    int owner() const { return owner_; }
    ObjectTable& objects() { return objects_; }
    const std::shared_ptr<EventFile>& async_events() const { return events_; }
    void require_feature(std::uint32_t feature) const;

    /// The bus address of one of its doorbell pages.
    std::uint64_t doorbell_page(std::uint32_t page) const;
    /// Whether these bytes lie within its doorbell pages. `offset` counts from the first.
    bool has_doorbells(std::uint64_t offset, std::uint64_t length) const;

    rnicsim::Reply execute(const Command& command);
    /// Executes the command, lets the provider answer and keeps the new object.
    rnicsim::Reply create(ObjectType type, const Command& command, Invocation& call, UserObject object);
    /// Returns the object, counting only the events that the program has read.
    UserObject destroy(ObjectType type, std::uint32_t handle);
    /// The handle of an object that any context of the adapter has open under this name.
    std::optional<std::uint32_t> find_shared(ObjectType type, const SharedName& name) const;

    /// Each does nothing unless the event concerns this context.
    void notify(CqHandle cq);
    void notify(const AsyncEvent& event);

private:
    /// Returns the first. Refuses if there is no room.
    std::uint32_t reserve_doorbell_pages(std::uint32_t count);
    /// Says whether another context still has the object.
    bool drop_share(ObjectType type, std::uint32_t handle);

    VerbsDevice& device_;
    const File& file_;
    std::unique_ptr<Provider> provider_;
    std::optional<ContextHandle> handle_;
    int owner_ = 0;
    bool lacked_pages_ = false;
    command::CreateContext doorbells_{.pages = 0};
    std::shared_ptr<EventFile> events_ = std::make_shared<EventFile>(sizeof(ib_uverbs_async_event_desc));
    ObjectTable objects_;
};

} // namespace rnicsim::exec
