#include <rnicsim/exec/uverbs/xrc_commands.hpp>

#include <fcntl.h>
#include <rdma/ib_user_ioctl_verbs.h>

namespace rnicsim::exec {
namespace {

void hold_xrc_receive_qp(UserContext& context, std::uint32_t handle, const SharedName& domain_and_number,
                         std::uint64_t user_handle) {
    context.objects().add_shared(
        ObjectType::qp, handle,
        {.user_handle = user_handle,
         .capacity = {0, 0, 0, 0},
         .uses = {{ObjectType::xrc_domain, static_cast<std::uint32_t>(domain_and_number.first)}},
         .shared_name = domain_and_number});
}

} // namespace

void open_xrc_domain(UserContext& context, Invocation& call) {
    context.require_feature(features::xrc);
    const auto input = call.take<ib_uverbs_open_xrcd>();
    std::optional<SharedName> name;
    if (const auto file = static_cast<int>(input.fd); file != -1) {
        struct stat status {};
        require(stat(fmt::format("/proc/{}/fd/{}", call.process.id(), file).c_str(), &status) == 0, EBADF);
        name = {status.st_dev, status.st_ino};
    }
    const auto existing = [&] { return name ? context.find_shared(ObjectType::xrc_domain, *name) : std::nullopt; };
    require(!name || existing() || (input.oflags & O_CREAT) != 0, EAGAIN);
    require(!existing() || (input.oflags & O_EXCL) == 0);

    // Another context may open the same file while the command runs, so the choice comes after it.
    const std::uint32_t fresh = context.execute(command::CreatePd{}).handle;
    const std::uint32_t domain = existing().value_or(fresh);
    context.objects().add_shared(ObjectType::xrc_domain, domain, {.shared_name = name});
    if (domain != fresh) context.execute(command::DestroyPd{PdHandle{fresh}});
    call.give(ib_uverbs_open_xrcd_resp{domain});
}

void create_xrc_srq(UserContext& context, Invocation& call) {
    const auto input = call.take<ib_uverbs_create_xsrq>();
    require(input.srq_type == IB_UVERBS_SRQT_XRC, EOPNOTSUPP);
    context.objects().find(ObjectType::pd, input.pd_handle);
    context.objects().find(ObjectType::cq, input.cq_handle);
    context.objects().find(ObjectType::xrc_domain, input.xrcd_handle);
    command::CreateSrq command{.pd = PdHandle{input.pd_handle},
                               .attributes = {input.max_wr, input.max_sge},
                               .xrc_domain = PdHandle{input.xrcd_handle},
                               .cq = CqHandle{input.cq_handle}};
    context.provider().plan(command, *call.udata);
    UserObject object{
        .user_handle = input.user_handle, .cq = command.cq, .uses = {{ObjectType::xrc_domain, input.xrcd_handle}}};
    const std::uint32_t srq = context.create(ObjectType::srq, command, call, std::move(object)).handle;
    call.give(ib_uverbs_create_srq_resp{srq, command.attributes.requests, command.attributes.sges, srq});
}

ib_uverbs_create_qp_resp make_xrc_receive_qp(UserContext& context, const ib_uverbs_ex_create_qp& input) {
    context.objects().find(ObjectType::xrc_domain, input.pd_handle);
    const rnicsim::Reply reply = context.execute(
        command::CreateQp{.pd = PdHandle{input.pd_handle}, .capacity = {0, 0, 0, 0}, .type = QpType::xrc_receive});
    hold_xrc_receive_qp(context, reply.handle, {input.pd_handle, raw(reply.qp_number)}, input.user_handle);
    return {reply.handle, raw(reply.qp_number)};
}

void open_qp(UserContext& context, Invocation& call) {
    context.require_feature(features::xrc);
    const auto input = call.take<ib_uverbs_open_qp>();
    context.objects().find(ObjectType::xrc_domain, input.pd_handle);
    const SharedName name{input.pd_handle, input.qpn};
    const std::optional<std::uint32_t> qp = context.find_shared(ObjectType::qp, name);
    if (!qp || input.qp_type != raw(QpType::xrc_receive)) throw Refusal{EINVAL};
    hold_xrc_receive_qp(context, *qp, name, input.user_handle);
    call.give(ib_uverbs_create_qp_resp{*qp, input.qpn});
}

} // namespace rnicsim::exec
