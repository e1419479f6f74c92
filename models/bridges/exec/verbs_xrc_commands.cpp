/// The commands for XRC. A domain is a PD of the kernel's; it and its receive QPs can be open in several contexts, and
/// last until they are open in none.
#include <rnicsim/exec/verbs_file.hpp>

#include <fcntl.h>
#include <rdma/ib_user_ioctl_verbs.h>

namespace rnicsim::exec {

std::optional<std::uint32_t> VerbsFile::find_shared(Kind kind, const SharedName& name) const {
    for (const VerbsFile* context : device_.contexts) {
        for (const auto& [key, object] : context->objects_) {
            if (key.first == kind && object.shared_name == name) return key.second;
        }
    }
    return std::nullopt;
}

bool VerbsFile::let_go_of_shared(Kind kind, std::uint32_t handle) {
    const std::optional<SharedName> name = std::exchange(find(kind, handle).shared_name, std::nullopt);
    return name && find_shared(kind, *name);
}

void VerbsFile::hold_shared(Kind kind, std::uint32_t handle, Object&& object) {
    const auto [held, is_new] = objects_.try_emplace(created_.emplace(kind, handle), std::move(object));
    if (!is_new) ++held->second.opens;
}

void VerbsFile::open_xrc_domain(Invocation& call) {
    require_feature(features::xrc);
    const auto input = call.take<ib_uverbs_open_xrcd>();
    std::optional<SharedName> name;
    if (const auto file = static_cast<int>(input.fd); file != -1) {
        struct stat status {};
        require(stat(fmt::format("/proc/{}/fd/{}", call.process.id(), file).c_str(), &status) == 0, EBADF);
        name = {status.st_dev, status.st_ino};
    }
    const auto existing = [&] { return name ? find_shared(Kind::xrc_domain, *name) : std::nullopt; };
    require(!name || existing() || (input.oflags & O_CREAT) != 0, EAGAIN);
    require(!existing() || (input.oflags & O_EXCL) == 0);

    // Another context may open the same file while the command runs, so the choice comes after it.
    const std::uint32_t fresh = execute(command::CreatePd{}).handle;
    const std::uint32_t domain = existing().value_or(fresh);
    hold_shared(Kind::xrc_domain, domain, {.shared_name = name});
    if (domain != fresh) execute(command::DestroyPd{PdHandle{fresh}});
    call.give(ib_uverbs_open_xrcd_resp{domain});
}

void VerbsFile::create_xrc_srq(Invocation& call) {
    const auto input = call.take<ib_uverbs_create_xsrq>();
    require(input.srq_type == IB_UVERBS_SRQT_XRC, EOPNOTSUPP);
    find(Kind::pd, input.pd_handle);
    find(Kind::cq, input.cq_handle);
    find(Kind::xrc_domain, input.xrcd_handle);
    command::CreateSrq command{.pd = PdHandle{input.pd_handle},
                               .attributes = {input.max_wr, input.max_sge},
                               .xrc_domain = PdHandle{input.xrcd_handle},
                               .cq = CqHandle{input.cq_handle}};
    provider_->plan(command, *call.exchange);
    const std::uint32_t srq = create(Kind::srq, command, call,
                                     {.user_name = input.user_handle, .uses = {{Kind::xrc_domain, input.xrcd_handle}}})
                                  .handle;
    call.give(ib_uverbs_create_srq_resp{srq, command.attributes.requests, command.attributes.sges, srq});
}

ib_uverbs_create_qp_resp VerbsFile::make_xrc_receive_qp(const ib_uverbs_ex_create_qp& input) {
    find(Kind::xrc_domain, input.pd_handle);
    const rnicsim::Reply reply = execute(
        command::CreateQp{.pd = PdHandle{input.pd_handle}, .capacity = {0, 0, 0, 0}, .type = QpType::xrc_receive});
    hold_xrc_receive_qp(reply.handle, {input.pd_handle, raw(reply.qp_number)}, input.user_handle);
    return {reply.handle, raw(reply.qp_number)};
}

void VerbsFile::hold_xrc_receive_qp(std::uint32_t handle, const SharedName& domain_and_number,
                                    std::uint64_t user_name) {
    hold_shared(Kind::qp, handle,
                {.user_name = user_name,
                 .capacity = {0, 0, 0, 0},
                 .uses = {{Kind::xrc_domain, static_cast<std::uint32_t>(domain_and_number.first)}},
                 .shared_name = domain_and_number});
}

void VerbsFile::open_qp(Invocation& call) {
    require_feature(features::xrc);
    const auto input = call.take<ib_uverbs_open_qp>();
    find(Kind::xrc_domain, input.pd_handle);
    const SharedName name{input.pd_handle, input.qpn};
    const std::optional<std::uint32_t> qp = find_shared(Kind::qp, name);
    if (!qp || input.qp_type != raw(QpType::xrc_receive)) throw Refusal{EINVAL};
    hold_xrc_receive_qp(*qp, name, input.user_handle);
    call.give(ib_uverbs_create_qp_resp{*qp, input.qpn});
}

} // namespace rnicsim::exec
