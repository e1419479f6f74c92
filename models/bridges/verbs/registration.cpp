#include <rnicsim/verbs/registration.hpp>

#include <rnicsim/bridges/pinning_owner.hpp>
#include <rnicsim/verbs/errors.hpp>

#include <sys/mman.h>

namespace rnicsim::verbs {
namespace {

std::string registering(std::uint64_t length) { return fmt::format("register {} bytes", length); }

[[noreturn]] void refuse_address(std::uint64_t address) {
    device::refuse(Error::bad_address, "dma-unmapped", "there is no memory at {:#x}", address);
}

/// `holder` keeps the bytes in place.
Registration::Region register_own(ibv_pd* pd, Bytes bytes, std::uint64_t iova, unsigned access,
                                  std::shared_ptr<void> holder) {
    ibv_mr* made = ibv_reg_mr_iova2(pd, bytes.data(), bytes.size(), iova, access);
    if (made == nullptr) refuse_action(registering(bytes.size()), errno);
    return {{made, [holder = std::move(holder)](ibv_mr* mr) { ibv_dereg_mr(mr); }}, iova};
}

} // namespace

Registration Registrar::of_host(ibv_pd* pd, const roce::Placement& bytes, std::uint64_t iova, unsigned access) {
    std::vector<Extent> extents;
    bytes.for_each_extent([&](BusAddress start, std::uint64_t length) { extents.push_back({raw(start), length}); });
    const std::uint64_t offset = extents.front().address % page_size;
    if (iova % page_size != offset) iova = offset;
    if (extents.size() == 1 && memory_.backing_at(extents[0].address).first != nullptr) {
        const Registration::Region pinned{have_owner_pin(pd, extents[0], iova, access), iova};
        return {nullptr, pinned, pinned};
    }
    const std::shared_ptr<std::uint8_t> pages = map_again(extents);
    const Bytes view{pages.get() + offset, bytes.length};
    const unsigned local_access = access & IBV_ACCESS_LOCAL_WRITE;
    Registration made{pages,
                      register_own(pd, view, reinterpret_cast<std::uintptr_t>(view.data()), local_access, pages)};
    if (access != local_access) made.remote = register_own(pd, view, iova, access, pages);
    return made;
}

Registration Registrar::of_copy(ibv_pd* pd, std::vector<std::uint8_t> bytes) {
    const auto kept = std::make_shared<std::vector<std::uint8_t>>(std::move(bytes));
    return {kept, register_own(pd, *kept, reinterpret_cast<std::uintptr_t>(kept->data()), 0, kept)};
}

Bytes Registrar::host_bytes_from(std::uint64_t address) const {
    Payload payload;
    payload.set_read();
    payload.set_address(address);
    tlm::tlm_dmi dmi;
    if (!memory_.port.on_dmi_request(payload, dmi)) return {};
    return {dmi.get_dmi_ptr() + (address - dmi.get_start_address()), dmi.get_end_address() - address + 1};
}

/// The extents' pages side by side, as the real device needs them.
std::shared_ptr<std::uint8_t> Registrar::map_again(std::span<const Extent> extents) const {
    std::vector<Bytes> runs;
    std::size_t size = 0;
    for (const Extent& extent : extents) {
        const bool begins_well = &extent == &extents.front() || extent.address % page_size == 0;
        const bool ends_well = &extent == &extents.back() || (extent.address + extent.length) % page_size == 0;
        device::require(begins_well && ends_well, "backend-refused", "the page at {:#x} is not aligned",
                        extent.address);
        std::uint64_t address = extent.address - extent.address % page_size;
        for (std::uint64_t left = round_up(extent.address % page_size + extent.length, page_size); left != 0;) {
            const Bytes bytes = host_bytes_from(address);
            const std::uint64_t run = std::min(left, bytes.size() - bytes.size() % page_size);
            if (run == 0) refuse_address(std::max(address, extent.address));
            runs.push_back(bytes.first(run));
            address += run;
            left -= run;
            size += run;
        }
    }

    void* start = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) refuse_action(registering(size), errno);
    std::shared_ptr<std::uint8_t> pages(static_cast<std::uint8_t*>(start), [size](void* all) { munmap(all, size); });
    std::uint8_t* next = pages.get();
    for (const Bytes run : runs) {
        // With an old size of 0, mremap() maps the same shared pages a second time.
        if (mremap(run.data(), 0, run.size(), MREMAP_MAYMOVE | MREMAP_FIXED, next) == MAP_FAILED) {
            device::refuse(Error::no_resources, "backend-refused",
                           "the region's {} separate runs of pages cannot be mapped: {}; see sysctl vm.max_map_count",
                           runs.size(), std::string_view(std::strerror(errno)));
        }
        next += run.size();
    }
    return pages;
}

std::shared_ptr<ibv_mr> Registrar::have_owner_pin(ibv_pd* pd, const Extent& extent, std::uint64_t iova,
                                                  unsigned access) {
    const auto [backing, offset] = memory_.backing_at(extent.address);
    auto* owner = dynamic_cast<bridges::PinningOwner*>(backing);
    if (owner == nullptr) refuse_address(extent.address);
    const int device = pd->context->cmd_fd;
    const std::uint32_t driver_id = driver_id_of(pd->context);
    const PinResult pinned = owner->pin(device, {offset, extent.length, iova, pd->handle, access, driver_id});
    require_success(pinned.error, registering(extent.length));
    const auto unpin = [device, driver_id](const ibv_mr* mr) {
        call_uverbs(device, driver_id, IB_USER_VERBS_CMD_DEREG_MR, bytes_of(ib_uverbs_dereg_mr{mr->handle}), {});
        delete mr;
    };
    return {new ibv_mr{pd->context, pd, nullptr, extent.length, pinned.handle, pinned.lkey, pinned.rkey}, unpin};
}

/// libibverbs keeps it to itself, and the kernel answers only to the right one.
std::uint32_t Registrar::driver_id_of(ibv_context* context) {
    for (std::uint32_t id = 0; !driver_id_ && id < 64; ++id) {
        ib_uverbs_query_port_resp answer{};
        if (call_uverbs(context->cmd_fd, id, IB_USER_VERBS_CMD_QUERY_PORT,
                        bytes_of(ib_uverbs_query_port{.port_num = 1}), writable_bytes_of(answer)) == 0)
            driver_id_ = id;
    }
    if (!driver_id_) refuse_action("take a call from another process", EOPNOTSUPP);
    return *driver_id_;
}

} // namespace rnicsim::verbs
