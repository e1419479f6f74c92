#include <rnicsim/exec/uverbs/object_table.hpp>

namespace rnicsim::exec {

UserObject& ObjectTable::find(ObjectType type, std::uint32_t handle) {
    UserObject* object = lookup(type, handle);
    if (object == nullptr) throw Refusal{EINVAL};
    return *object;
}

UserObject* ObjectTable::lookup(ObjectType type, std::uint32_t handle) {
    const auto found = objects_.find({type, handle});
    return found != objects_.end() ? &found->second : nullptr;
}

std::optional<std::uint32_t> ObjectTable::find_shared(ObjectType type, const SharedName& name) const {
    for (const auto& [key, object] : objects_) {
        if (key.first == type && object.shared_name == name) return key.second;
    }
    return std::nullopt;
}

bool ObjectTable::is_in_use(ObjectType type, std::uint32_t handle) const {
    return std::ranges::any_of(objects_, [&](const auto& entry) {
        return std::ranges::count(entry.second.uses, Key{type, handle}) != 0;
    });
}

void ObjectTable::add(ObjectType type, std::uint32_t handle, UserObject object) {
    objects_[last_added_.emplace(type, handle)] = std::move(object);
}

void ObjectTable::add_shared(ObjectType type, std::uint32_t handle, UserObject&& object) {
    const auto [held, is_new] = objects_.try_emplace(last_added_.emplace(type, handle), std::move(object));
    if (!is_new) ++held->second.opens;
}

UserObject ObjectTable::remove(ObjectType type, std::uint32_t handle) {
    return std::move(objects_.extract({type, handle}).mapped());
}

} // namespace rnicsim::exec
