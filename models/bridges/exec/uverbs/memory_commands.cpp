#include <rnicsim/exec/uverbs/memory_commands.hpp>

#include <rnicsim/exec/uverbs/limits.hpp>

#include <rdma/ib_user_ioctl_verbs.h>

namespace rnicsim::exec {
namespace {

std::uint32_t region_access(std::uint32_t flags) {
    const std::uint32_t access = flags & ~(IB_UVERBS_ACCESS_OPTIONAL_RANGE | IB_UVERBS_ACCESS_HUGETLB);
    require((access & IB_UVERBS_ACCESS_ON_DEMAND) == 0, EOPNOTSUPP);
    require((access & ~(rights::all | rights::zero_based)) == 0);
    return access;
}

bool allows_writing(std::uint32_t access) { return (access & (rights::local_write | rights::window_bind)) != 0; }

command::CreateMr pin_region(UserContext& context, Invocation& call, UserRange range, std::uint64_t address,
                             std::uint32_t access) {
    require(range.address % page_size == address % page_size);
    require_within_limit(context.device(), range.length, context.device().node.capabilities.max_mr_size,
                         "the region's length", "mr_size");
    // A process is contiguous on the bus, so any of its memory can be listed in huge pages, which keeps the list short.
    const MrKind kind = range.length > 1 * GiB ? MrKind::huge_paged : MrKind::paged;
    return {.directory = call.udata->pin_region(range, allows_writing(access), page_size_of(kind)),
            .address = address,
            .length = range.length,
            .first_byte_offset = static_cast<std::uint32_t>(range.address % page_size_of(kind)),
            .access = access,
            .kind = kind};
}

} // namespace

void register_memory(UserContext& context, Invocation& call) {
    const auto input = call.take<ib_uverbs_reg_mr>();
    context.objects().find(ObjectType::pd, input.pd_handle);
    const UserRange range{input.start, input.length};
    command::CreateMr command = pin_region(context, call, range, input.hca_va, region_access(input.access_flags));
    command.pd = PdHandle{input.pd_handle};
    const rnicsim::Reply reply =
        context.create(ObjectType::mr, command, call, {.range = range, .access = command.access});
    call.give(ib_uverbs_reg_mr_resp{reply.handle, raw(reply.local_key), raw(reply.remote_key)});
}

void reregister_memory(UserContext& context, Invocation& call) {
    using Change = command::ReregisterMr;
    context.require_feature(features::reregistration);
    const auto input = call.take<ib_uverbs_rereg_mr>();
    UserObject& region = context.objects().find(ObjectType::mr, input.mr_handle);
    const auto changes = [flags = input.flags](std::uint32_t what) { return (flags & what) != 0; };
    require(input.flags != 0 && !changes(~(Change::change_translation | Change::change_pd | Change::change_access)));
    if (changes(Change::change_pd)) context.objects().find(ObjectType::pd, input.pd_handle);
    const std::uint32_t access = changes(Change::change_access) ? region_access(input.access_flags) : region.access;
    const bool moves = changes(Change::change_translation);
    const UserRange range = moves ? UserRange{input.start, input.length} : region.range;
    require(call.process.is_mapped(range.address, range.length, allows_writing(access)), EFAULT);

    Change command{MrHandle{input.mr_handle}, input.flags, {.access = access}};
    if (moves) command.region = pin_region(context, call, range, input.hca_va, access);
    command.region.pd = PdHandle{input.pd_handle};
    const rnicsim::Reply reply = context.execute(command);
    if (moves) region.memory = std::move(call.udata->memory);
    if (changes(Change::change_pd)) region.pd = command.region.pd;
    region.range = range;
    region.access = access;
    call.give(ib_uverbs_rereg_mr_resp{raw(reply.local_key), raw(reply.remote_key)});
}

void allocate_window(UserContext& context, Invocation& call) {
    context.require_feature(features::windows);
    const auto input = call.take<ib_uverbs_alloc_mw>();
    context.objects().find(ObjectType::pd, input.pd_handle);
    const command::CreateWindow command{PdHandle{input.pd_handle}, WindowType{input.mw_type}};
    const rnicsim::Reply reply = context.create(ObjectType::window, command, call, {});
    call.give(ib_uverbs_alloc_mw_resp{reply.handle, raw(reply.remote_key)});
}

} // namespace rnicsim::exec
