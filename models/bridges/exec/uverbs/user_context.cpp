#include <rnicsim/exec/uverbs/user_context.hpp>

#include <rnicsim/exec/uverbs/limits.hpp>

#include <poll.h>

namespace rnicsim::exec {
namespace {

/// Empty for an object that the adapter does not know.
std::optional<Command> destruction_of(ObjectType type, std::uint32_t handle) {
    switch (type) {
    case ObjectType::flow: return command::DestroyFlow{FlowHandle{handle}};
    case ObjectType::qp:
    case ObjectType::work_queue: return command::DestroyQp{QpHandle{handle}};
    case ObjectType::srq: return command::DestroySrq{SrqHandle{handle}};
    case ObjectType::cq: return command::DestroyCq{CqHandle{handle}};
    case ObjectType::window: return command::DestroyWindow{MwHandle{handle}};
    case ObjectType::mr: return command::DestroyMr{MrHandle{handle}};
    case ObjectType::address: return command::DestroyAddress{AhHandle{handle}};
    case ObjectType::xrc_domain:
    case ObjectType::pd: return command::DestroyPd{PdHandle{handle}};
    default: return std::nullopt;
    }
}

std::optional<PdHandle> pd_of(const Command& command) {
    return std::visit(
        [](const auto& body) -> std::optional<PdHandle> {
            if constexpr (requires { body.pd; }) return body.pd;
            return std::nullopt;
        },
        command);
}

} // namespace

UserContext::UserContext(VerbsDevice& device, const File& file)
    : device_(device), file_(file), provider_(device.provider.make(device.driver, device.host.memory)) {}

bool UserContext::is_closing() const {
    pollfd hang_up{file_.descriptor(), 0, 0};
    return hang_up.fd < 0 || poll(&hang_up, 1, 0) > 0;
}

std::uint32_t UserContext::reserve_doorbell_pages(std::uint32_t count) {
    for (;;) {
        if (const auto first = device_.driver.allocate_doorbell_pages(count)) return *first;
        lacked_pages_ = std::ranges::none_of(device_.contexts, &UserContext::is_closing);
        if (lacked_pages_) refuse_context(device_, count);
        device_.host.cpu.sleep_until(device_.host.cpu.time() + 10us);
    }
}

void UserContext::open(UserData& udata) {
    // The mlx5 provider tries again in older formats, and reports the last error.
    require(!lacked_pages_, ENOMEM);
    command::CreateContext command;
    provider_->plan(command, udata);
    command.first_page = reserve_doorbell_pages(command.pages);
    const rnicsim::Reply reply = device_.driver.execute(command);
    if (reply.error != Error::none) {
        device_.driver.free_doorbell_pages(command.first_page, command.pages);
        throw Refusal{static_cast<int>(reply.error)};
    }
    device_.contexts.push_back(this);
    doorbells_ = command;
    owner_ = udata.process().id();
    handle_ = ContextHandle{reply.handle};
    provider_->answer(command, reply, udata);
}

void UserContext::close() {
    try {
        for (const auto& [name, object] : objects_.all()) {
            for (const Gid& group : object.groups) execute(command::DetachMulticast{QpHandle{name.second}, group});
        }
        while (!objects_.all().empty()) {
            const auto [type, handle] = objects_.all().begin()->first;
            destroy(type, handle);
        }
        if (handle_) execute(command::DestroyContext{*handle_});
    } catch (const Refusal&) {
        // The adapter has failed, and has said so; there is nobody left to tell.
    }
    device_.driver.free_doorbell_pages(doorbells_.first_page, std::exchange(doorbells_.pages, 0));
    handle_.reset();
    std::erase(device_.contexts, this);
}

void UserContext::require_feature(std::uint32_t feature) const {
    require((device_.node.capabilities.features & feature) != 0, EOPNOTSUPP);
}

std::uint64_t UserContext::doorbell_page(std::uint32_t page) const {
    return raw(device_.driver.doorbell_page(doorbells_.first_page + page));
}

bool UserContext::has_doorbells(std::uint64_t offset, std::uint64_t length) const {
    const std::uint64_t size = doorbells_.pages * page_size;
    return offset < size && length > 0 && length <= size - offset;
}

rnicsim::Reply UserContext::execute(const Command& command) {
    const rnicsim::Reply reply = device_.driver.execute(command);
    require(reply.error == Error::none, static_cast<int>(reply.error));
    return reply;
}

rnicsim::Reply UserContext::create(ObjectType type, const Command& command, Invocation& call, UserObject object) {
    const rnicsim::Reply reply = execute(command);
    object.memory = std::move(call.udata->memory);
    if (!object.pd) object.pd = pd_of(command);
    objects_.add(type, reply.handle, std::move(object));
    provider_->answer(command, reply, *call.udata);
    return reply;
}

UserObject UserContext::destroy(ObjectType type, std::uint32_t handle) {
    if (UserObject& held = objects_.find(type, handle); held.opens > 1) {
        --held.opens;
        return {};
    }
    require(!objects_.is_in_use(type, handle), EBUSY);
    if (const std::optional<Command> command = destruction_of(type, handle); command && !drop_share(type, handle)) {
        provider_->prepare_destruction(*command);
        execute(*command);
    }
    UserObject object = objects_.remove(type, handle);
    if (object.events > 0) object.events -= events_->withdraw(object.user_handle);
    if (object.completion_events > 0) object.completion_events -= object.channel->withdraw(object.user_handle);
    return object;
}

std::optional<std::uint32_t> UserContext::find_shared(ObjectType type, const SharedName& name) const {
    for (const UserContext* context : device_.contexts) {
        if (const auto handle = context->objects_.find_shared(type, name)) return handle;
    }
    return std::nullopt;
}

bool UserContext::drop_share(ObjectType type, std::uint32_t handle) {
    const std::optional<SharedName> name = std::exchange(objects_.find(type, handle).shared_name, std::nullopt);
    return name && find_shared(type, *name);
}

void UserContext::notify(CqHandle cq) {
    UserObject* object = objects_.lookup(ObjectType::cq, raw(provider_->visible_cq(cq)));
    if (object == nullptr || !object->channel) return;
    if (object->channel->queue(bytes_of(ib_uverbs_comp_event_desc{object->user_handle}))) ++object->completion_events;
}

void UserContext::notify(const AsyncEvent& event) {
    ObjectType type = ObjectType::qp;
    switch (event.type) {
    case EventType::device_fatal:
    case EventType::port_active:
    case EventType::port_error:
    case EventType::gid_change:
        events_->queue(bytes_of(ib_uverbs_async_event_desc{event.subject, raw(event.type)}));
        return;
    case EventType::cq_error: type = ObjectType::cq; break;
    case EventType::srq_error:
    case EventType::srq_limit_reached: type = ObjectType::srq; break;
    default: break;
    }
    UserObject* object = objects_.lookup(
        type, type == ObjectType::cq ? raw(provider_->visible_cq(CqHandle{event.subject})) : event.subject);
    if (object == nullptr) return;
    if (events_->queue(bytes_of(ib_uverbs_async_event_desc{object->user_handle, raw(event.type)}))) ++object->events;
}

} // namespace rnicsim::exec
