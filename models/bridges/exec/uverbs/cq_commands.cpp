#include <rnicsim/exec/uverbs/cq_commands.hpp>

namespace rnicsim::exec {
namespace {

ib_uverbs_create_cq_resp make_cq(UserContext& context, Invocation& call, const ib_uverbs_ex_create_cq& input) {
    require(input.comp_vector == 0 && input.cqe > 0 && input.cqe <= context.device().node.capabilities.max_cq_entries);
    UserObject cq{.user_handle = input.user_handle};
    if (input.comp_channel >= 0) {
        cq.channel = context.device().files.find<EventFile>(call.process.file_behind(input.comp_channel));
        require(cq.channel != nullptr, EBADF);
    }
    command::CreateCq command{.ring = {.slots = input.cqe, .options = context.provider().cq_options(input.flags)},
                              .context = context.handle()};
    context.provider().plan(command, *call.udata);
    return {context.create(ObjectType::cq, command, call, std::move(cq)).handle,
            command.ring.slots - context.provider().spare_cq_slots()};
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
    require(input.cqe > 0 && input.cqe <= context.device().node.capabilities.max_cq_entries);
    // Whether the entries fit is judged after a command's time, as by the adapter, when those on their way have landed.
    context.execute(command::QueryPort{});
    command::ResizeCq command{.ring = {.slots = input.cqe}, .cq = CqHandle{input.cq_handle}};
    context.provider().plan(command, *call.udata);
    if (command.ring.directory.pages != 0) {
        context.provider().answer(command, context.execute(command), *call.udata);
        cq.memory = std::move(call.udata->memory);
    }
    call.give(ib_uverbs_resize_cq_resp{command.ring.slots - context.provider().spare_cq_slots()});
}

void destroy_cq(UserContext& context, Invocation& call) {
    const UserObject cq = context.destroy(ObjectType::cq, call.take<ib_uverbs_destroy_cq>().cq_handle);
    call.give(ib_uverbs_destroy_cq_resp{cq.completion_events, cq.events});
}

} // namespace rnicsim::exec
