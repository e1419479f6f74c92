#include <rnicsim/device/memory_regions.hpp>

#include <rnicsim/device/command_checks.hpp>

namespace rnicsim::device {
namespace {

void check_region_access(std::uint32_t access) {
    const bool written_remotely = (access & (rights::remote_write | rights::remote_atomic)) != 0;
    require(!written_remotely || (access & rights::local_write) != 0, "mr-access",
            "access {:#x} allows remote writes or atomics, but not local writes", access);
}

} // namespace

roce::RegionSpec MemoryRegions::region_spec(const command::CreateMr& command, std::vector<PageList>& pages) {
    // Bits that we do not know are optional hints, such as relaxed ordering.
    roce::RegionSpec spec{.pd = command.pd, .access = command.access & (rights::all | rights::zero_based)};
    if (is_paged(command.kind)) {
        require_at_most(command.length, limits_.max_mr_size, "the region's length", "mr_size");
        require(command.length != 0 && command.address + (command.length - 1) >= command.address, "mr-range",
                "{} bytes from {:#x} are empty or wrap around", command.length, command.address);
        const std::uint64_t page_bytes = page_size_of(command.kind);
        const std::uint64_t needed = divide_rounding_up(command.first_byte_offset + command.length, page_bytes);
        require(command.first_byte_offset < page_bytes && command.directory.pages >= needed, "mr-pages",
                "{} bytes from offset {} of the first page need {} pages, but the directory has {}", command.length,
                command.first_byte_offset, needed, command.directory.pages);
        spec.address = is_zero_based(command.access) ? 0 : command.address;
        spec.length = command.length;
        spec.first_byte_offset = command.first_byte_offset;
        spec.page_shift = std::countr_zero(page_bytes);
        spec.pages = std::move(pages.at(0));
        return spec;
    }

    require(command.kind <= MrKind::fast_register, "command-field", "region kind {} is unknown", raw(command.kind));
    if (pds_.context_of(command.pd) != kernel_context) {
        refuse(Error::not_permitted, "privileged-command",
               "only the kernel's PDs may have physical or fast-registration regions, and PD {} is a user's",
               raw(command.pd));
    }
    spec.kind = command.kind == MrKind::physical ? roce::RegionKind::physical : roce::RegionKind::fast_register;
    if (command.kind == MrKind::fast_register) {
        require_feature(limits_, features::fast_registration, "fast registration");
        require_at_most(command.directory.pages, limits_.max_fast_register_pages, "the region's page capacity");
        spec.page_capacity = command.directory.pages;
    }
    return spec;
}

Reply MemoryRegions::run(const command::CreateMr& command, std::vector<PageList>& pages) {
    pds_.check(command.pd);
    check_region_access(command.access);
    const MrHandle mr = mrs_.next(limits_.max_mrs);
    const auto [error, keys] = transport_.create_region(mr, region_spec(command, pages));
    require_done(error);
    mrs_.add({command.pd, command.kind, keys, is_zero_based(command.access)});
    pds_.count_user(command.pd, +1);
    return {.handle = raw(mr), .local_key = keys.local, .remote_key = keys.remote};
}

Reply MemoryRegions::create_key(const roce::KeySpec& spec) {
    const MrHandle mr = mrs_.next(limits_.max_mrs);
    roce::Verdict flaw;
    const auto [error, key] = transport_.create_key(mr, spec, flaw);
    if (flaw) throw Refusal(error, flaw->rule, flaw->detail);
    require_done(error);
    mrs_.add({});
    return {.handle = raw(mr), .local_key = key, .remote_key = key};
}

Reply MemoryRegions::run(const command::ReregisterMr& command, std::vector<PageList>& pages) {
    using Change = command::ReregisterMr;
    require_feature(limits_, features::reregistration, "re-registration");
    Mr& mr = mrs_.at(command.mr);
    if (!mr.pd || !is_paged(mr.kind) || !is_paged(command.region.kind))
        refuse(Error::invalid, "command-field", "only a paged region can be registered again");
    const PdHandle old_pd = *mr.pd;

    roce::RegionChange change;
    if ((command.changes & Change::change_pd) != 0) {
        require(pds_.context_of(command.region.pd) == pds_.context_of(old_pd), "context-mismatch",
                "PD {} belongs to another context than MR {}", raw(command.region.pd), raw(command.mr));
        change.pd = command.region.pd;
    }
    if ((command.changes & Change::change_access) != 0) {
        check_region_access(command.region.access);
        change.access = command.region.access & (rights::all | rights::zero_based);
    }
    const bool zero_based = change.access ? is_zero_based(*change.access) : mr.zero_based;
    if ((command.changes & Change::change_translation) != 0) {
        change.translation = region_spec(command.region, pages);
        change.translation->address = zero_based ? 0 : command.region.address;
    } else {
        require(zero_based == mr.zero_based, "command-field",
                "MR {} can gain or lose ZERO_BASED only together with a new translation", raw(command.mr));
    }

    const PdHandle new_pd = change.pd.value_or(old_pd);
    const Error error = transport_.change_region(command.mr, std::move(change));
    if (error == Error::busy) refuse(error, "mr-in-use", "a window is still bound to MR {}", raw(command.mr));
    require_done(error);
    pds_.count_user(old_pd, -1);
    pds_.count_user(new_pd, +1);
    mr.pd = new_pd;
    mr.zero_based = zero_based;
    return {.handle = raw(command.mr), .local_key = mr.keys.local, .remote_key = mr.keys.remote};
}

Reply MemoryRegions::run(const command::DestroyMr& command) {
    const Mr& mr = mrs_.at(command.mr);
    const Error error = transport_.destroy_region(command.mr);
    if (error == Error::busy) refuse(error, "mr-in-use", "a window is still bound to MR {}", raw(command.mr));
    require_done(error);
    if (mr.pd) pds_.count_user(*mr.pd, -1);
    mrs_.remove(command.mr);
    return {};
}

void MemoryRegions::clear() {
    for (const MrHandle handle : mrs_.handles()) run(command::DestroyMr{handle});
}

} // namespace rnicsim::device
