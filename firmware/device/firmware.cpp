/// Dispatch, reset, and the commands for the port, user contexts and protection domains.
#include <rnicsim/device/firmware.hpp>

#include <rnicsim/abi/names.hpp>
#include <rnicsim/device/qp_rules.hpp>

namespace rnicsim::device {

std::vector<PageDirectory> directories_of(const Command& command) {
    const auto of_region = [](const command::CreateMr& region) {
        return region.kind == MrKind::paged ? std::vector{region.directory} : std::vector<PageDirectory>{};
    };
    if (const auto* create = std::get_if<command::CreateMr>(&command)) return of_region(*create);
    if (const auto* change = std::get_if<command::ReregisterMr>(&command)) {
        if ((change->changes & command::ReregisterMr::change_translation) != 0) return of_region(change->region);
    }
    if (const auto* create = std::get_if<command::CreateCq>(&command)) return {create->ring.directory};
    if (const auto* resize = std::get_if<command::ResizeCq>(&command)) return {resize->ring.directory};
    if (const auto* create = std::get_if<command::CreateSrq>(&command)) return {create->ring.directory};
    if (const auto* create = std::get_if<command::CreateQp>(&command)) {
        const auto of_ring = [](const RingSpec& ring) { return ring.slots != 0 ? ring.directory : PageDirectory{}; };
        return {of_ring(create->send_ring), of_ring(create->receive_ring)};
    }
    return {};
}

Firmware::Firmware(const Capabilities& limits, Hardware& hardware, roce::Control& transport)
    : limits_(limits), hardware_(hardware), transport_(transport), gids_(limits.gid_table_size) {}

Reply Firmware::execute(const Command& command, std::vector<PageList> pages) {
    reply_ = {};
    pages_ = keeps_ledger_ ? pages : std::exchange(pages, {});
    std::visit([this](const auto& alternative) { run(alternative); }, command);
    if (keeps_ledger_) ledger_.note(command, reply_, pages);
    return reply_;
}

void Firmware::reset() {
    ledger_.clear();
    for (const FlowHandle flow : flows_.handles()) run(command::DestroyFlow{flow});
    for (const QpHandle qp : qps_.handles()) {
        for (const Gid& group : std::vector(qps_.at(qp).groups)) run(command::DetachMulticast{qp, group});
        run(command::DestroyQp{qp});
    }
    for (const SrqHandle srq : srqs_.handles()) run(command::DestroySrq{srq});
    for (const CqHandle cq : cqs_.handles()) run(command::DestroyCq{cq});
    for (const MwHandle window : windows_.handles()) run(command::DestroyWindow{window});
    for (const MrHandle mr : mrs_.handles()) run(command::DestroyMr{mr});
    for (const AhHandle address : addresses_.handles()) run(command::DestroyAddress{address});
    for (const PdHandle pd : pds_.handles()) run(command::DestroyPd{pd});
    for (const ContextHandle context : contexts_.handles()) run(command::DestroyContext{context});
    for (std::uint32_t index = 0; index < gids_.size(); ++index) {
        if (gids_[index]) run(command::UnbindGid{index});
    }
}

std::vector<std::pair<std::string_view, std::size_t>> Firmware::census() const {
    return {{"contexts", contexts_.size()}, {"pds", pds_.size()},   {"mrs", mrs_.size()}, {"windows", windows_.size()},
            {"cqs", cqs_.size()},           {"srqs", srqs_.size()}, {"qps", qps_.size()}};
}

void Firmware::require_feature(std::uint32_t feature, std::string_view what) const {
    if ((limits_.features & feature) == 0) {
        refuse(Error::unsupported, "feature-not-offered", "this adapter does not offer {}", what);
    }
}

void Firmware::require_at_most(std::uint64_t value, std::uint64_t limit, std::string_view what) {
    require(value <= limit, "size-limit", "{} is {}, above the published limit of {}", what, value, limit);
}

void Firmware::require_unused(std::uint32_t users, std::string_view rule, std::string_view what, std::uint32_t handle) {
    if (users != 0) refuse(Error::busy, rule, "{} {} is still in use: {} references are left", what, handle, users);
}

void Firmware::require_done(Error error) {
    if (error != Error::none) refuse(error, "backend-refused", "the backend answered {}", name_of(error));
}

void Firmware::run(const command::QueryPort& command) {
    require(command.port == 1, "port-number", "port {} does not exist; the only one is 1", command.port);
    reply_.port = transport_.query_port();
    reply_.port.gid_table_size = limits_.gid_table_size;
}

void Firmware::run(const command::QueryPkey& command) {
    run(command::QueryPort{command.port});
    require(command.index < reply_.port.pkey_table_size, "table-index", "P_Key index {} is past the table of {}",
            command.index, reply_.port.pkey_table_size);
    reply_.pkey = transport_.query_pkey(static_cast<std::uint16_t>(command.index));
}

void Firmware::run(const command::BindGid& command) {
    require(command.index < gids_.size(), "table-index", "GID index {} is past the table of {}", command.index,
            gids_.size());
    require(command.entry.type <= GidType::roce_v2, "command-field", "GID type {} is unknown", raw(command.entry.type));
    require(command.entry.vlan == no_vlan || command.entry.vlan < 0xfff, "command-field", "VLAN {} is past 4094",
            command.entry.vlan);
    require_done(transport_.set_gid(command.index, command.entry));
    gids_[command.index] = command.entry;
}

void Firmware::run(const command::UnbindGid& command) {
    require(command.index < gids_.size() && gids_[command.index], "gid-unbound", "no GID is bound at index {}",
            command.index);
    require_done(transport_.set_gid(command.index, std::nullopt));
    gids_[command.index].reset();
}

void Firmware::run(const command::CreateContext& command) {
    const std::uint64_t end = std::uint64_t{command.first_page} + command.pages;
    require(command.first_page >= 1 && command.pages >= 1 && end <= limits_.max_contexts, "doorbell-page-range",
            "{} doorbell pages from page {} are not among pages 1 to {}", command.pages, command.first_page,
            limits_.max_contexts - 1);
    if (const auto next = doorbell_pages_.lower_bound(end); next != doorbell_pages_.begin()) {
        const auto [first, count] = *std::prev(next);
        require(first + count <= command.first_page, "doorbell-page-shared",
                "doorbell page {} belongs to another context", std::max(first, command.first_page));
    }
    const ContextHandle context = contexts_.next(limits_.max_contexts);
    hardware_.open_context(context, command.first_page, command.pages);
    doorbell_pages_.emplace(command.first_page, command.pages);
    contexts_.add({command.first_page});
    reply_.handle = raw(context);
}

void Firmware::run(const command::DestroyContext& command) {
    const Context& context = contexts_.at(command.context);
    require_unused(context.users, "context-in-use", "user context", raw(command.context));
    hardware_.close_context(command.context);
    doorbell_pages_.erase(context.first_page);
    contexts_.remove(command.context);
}

void Firmware::check_context(ContextHandle context) {
    if (context != kernel_context) contexts_.at(context);
}

void Firmware::count_context_user(ContextHandle context, int change) {
    if (context != kernel_context) contexts_.at(context).users += change;
}

void Firmware::run(const command::CreatePd& command) {
    check_context(command.context);
    const PdHandle pd = pds_.next(limits_.max_pds);
    require_done(transport_.create_pd(pd));
    pds_.add({command.context});
    count_context_user(command.context, +1);
    reply_.handle = raw(pd);
}

void Firmware::run(const command::DestroyPd& command) {
    const Pd& pd = pds_.at(command.pd);
    require_unused(pd.users, "pd-in-use", "PD", raw(command.pd));
    transport_.destroy_pd(command.pd);
    count_context_user(pd.context, -1);
    pds_.remove(command.pd);
}

void Firmware::run(const command::CreateAddress& command) {
    check_context(command.context);
    check_address(command.vector);
    const AhHandle address = addresses_.next(limits_.max_address_handles);
    hardware_.set_address(address, &command);
    addresses_.add(command.context);
    count_context_user(command.context, +1);
    reply_.handle = raw(address);
}

void Firmware::run(const command::DestroyAddress& command) {
    count_context_user(addresses_.at(command.address), -1);
    hardware_.set_address(command.address, nullptr);
    addresses_.remove(command.address);
}

} // namespace rnicsim::device
