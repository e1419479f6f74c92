#pragma once

#include <rnicsim/exec/providers/provider.hpp>
#include <rnicsim/exec/uverbs/event_file.hpp>

namespace rnicsim::exec {

/// In the order in which they can be destroyed.
enum class ObjectType : std::uint8_t {
    flow,
    qp,
    indirection_table,
    work_queue,
    srq,
    cq,
    window,
    mr,
    address,
    xrc_domain,
    pd
};
/// By which other contexts find an object: a domain's file, or an XRC receive QP's domain and number.
using SharedName = std::pair<std::uint64_t, std::uint64_t>;

/// What a context knows of one of its objects, as in Linux's ib_uobject.
struct UserObject {
    std::uint64_t user_handle = 0;
    ObjectMemory memory;
    std::uint32_t events = 0;
    std::optional<PdHandle> pd;
    std::optional<CqHandle> cq; ///< of an XRC SRQ
    std::uint32_t entries = 0;  ///< of a CQ, like the next two
    std::shared_ptr<EventFile> channel;
    std::uint32_t completion_events = 0;
    QpCapacity capacity; ///< of a QP, like the next
    bool signal_all = false;
    std::set<Gid> groups;
    UserRange range; ///< of a region, like the next
    std::uint32_t access = 0;
    std::vector<std::pair<ObjectType, std::uint32_t>> uses; ///< what must outlive it
    std::optional<FlowTargets> targets;                     ///< of a raw packet QP or an indirection table
    std::optional<SharedName> shared_name;
    std::uint32_t opens = 1;
};

/// The objects of one context, by type and by the adapter's handle.
class ObjectTable {
public:
    using Key = std::pair<ObjectType, std::uint32_t>;

    /// Refuses a handle that the context does not have.
    UserObject& find(ObjectType type, std::uint32_t handle);
    /// Null for such a handle.
    UserObject* lookup(ObjectType type, std::uint32_t handle);
    std::optional<std::uint32_t> find_shared(ObjectType type, const SharedName& name) const;
    /// Whether another object needs this one.
    bool is_in_use(ObjectType type, std::uint32_t handle) const;
    /// In an order in which they can be destroyed.
    const std::map<Key, UserObject>& all() const { return objects_; }

    void add(ObjectType type, std::uint32_t handle, UserObject object);
    /// Counts one more open, if the context has the object already.
    void add_shared(ObjectType type, std::uint32_t handle, UserObject&& object);
    UserObject remove(ObjectType type, std::uint32_t handle);
    /// The object that was added last, if any has been since the previous call.
    std::optional<Key> take_last_added() { return std::exchange(last_added_, std::nullopt); }

private:
    std::map<Key, UserObject> objects_;
    std::optional<Key> last_added_;
};

} // namespace rnicsim::exec
