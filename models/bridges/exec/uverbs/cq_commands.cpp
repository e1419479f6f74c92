#include <rnicsim/exec/uverbs/cq_commands.hpp>

#include <rnicsim/exec/uverbs/limits.hpp>

namespace rnicsim::exec {
namespace {

void check_cq_size(const UserContext& context, std::uint32_t entries) {
    const std::uint32_t most = context.device().node.capabilities.max_cq_entries - context.provider().spare_cq_slots();
    require(entries > 0);
    require_within_limit(context.device(), entries, most, "the CQ's size", "cq_entries");
}

ib_uverbs_create_cq_resp make_cq(UserContext& context, Invocation& call, const ib_uverbs_ex_create_cq& input) {
    require(input.comp_vector == 0);
    check_cq_size(context, input.cqe);
    UserObject cq{.user_handle = input.user_handle};
    if (input.comp_channel >= 0) {
        cq.channel = context.device().files.find<EventFile>(call.process.file_behind(input.comp_channel));
        require(cq.channel != nullptr, EBADF);
    }
    command::CreateCq command{.ring = {.slots = input.cqe, .options = context.provider().cq_options(input.flags)},
                              .context = context.handle()};
    call.udata->cq = cq.user_handle;
    context.provider().plan(command, *call.udata);
    const std::uint32_t entries = cq.entries = command.ring.slots - context.provider().spare_cq_slots();
    return {context.create(ObjectType::cq, command, call, std::move(cq)).handle, entries};
}

} // namespace

void create_channel(UserContext& context, Invocation& call) {
    call.take<ib_uverbs_create_comp_channel>();
    call.give(ib_uverbs_create_comp_channel_resp{});
    call.attach(
        context.device().files.open(std::make_shared<EventFile>(sizeof(ib_uverbs_comp_event_desc)), call.process),
        offsetof(ib_uverbs_create_comp_channel_resp, fd));
}

void create_cq(UserContext& context, Invocation& call) {
    const auto input = call.take<ib_uverbs_create_cq>();
    call.give(make_cq(context, call, {input.user_handle, input.cqe, input.comp_vector, input.comp_channel}));
}

void create_cq_extended(UserContext& context, Invocation& call) {
    const auto input = call.take<ib_uverbs_ex_create_cq>();
    require(input.comp_mask == 0, EOPNOTSUPP);
    call.give(ib_uverbs_ex_create_cq_resp{make_cq(context, call, input), 0, sizeof(ib_uverbs_ex_create_cq_resp)});
}

void resize_cq(UserContext& context, Invocation& call) {
    const auto input = call.take<ib_uverbs_resize_cq>();
    UserObject& cq = context.objects().find(ObjectType::cq, input.cq_handle);
    check_cq_size(context, input.cqe);
    // Whether the entries fit is judged after a command's time, as by the adapter, when those on their way have landed.
    context.execute(command::QueryPort{});
    command::ResizeCq command{.ring = {.slots = input.cqe}, .cq = CqHandle{input.cq_handle}};
    call.udata->cq = cq.user_handle;
    context.provider().plan(command, *call.udata);
    if (command.ring.directory.pages != 0) {
        context.provider().answer(command, context.execute(command), *call.udata);
        cq.memory = std::move(call.udata->memory);
    }
    cq.entries = command.ring.slots - context.provider().spare_cq_slots();
    call.give(ib_uverbs_resize_cq_resp{cq.entries});
}

void destroy_cq(UserContext& context, Invocation& call) {
    const UserObject cq = context.destroy(ObjectType::cq, call.take<ib_uverbs_destroy_cq>().cq_handle);
    call.give(ib_uverbs_destroy_cq_resp{cq.completion_events, cq.events});
}

} // namespace rnicsim::exec
