#include <rnicsim/verbs/memory_regions.hpp>

#include <rnicsim/verbs/errors.hpp>

#include <sys/mman.h>

namespace rnicsim::verbs {

void MemoryRegions::Unmapper::operator()(std::uint8_t* start) const { munmap(start, size); }

Bytes MemoryRegions::host_bytes_from(BusAddress address) const {
    Payload payload;
    payload.set_read();
    payload.set_address(raw(address));
    tlm::tlm_dmi dmi;
    if (!memory_->port.on_dmi_request(payload, dmi)) return {};
    return {dmi.get_dmi_ptr() + (raw(address) - dmi.get_start_address()), dmi.get_end_address() - raw(address) + 1};
}

roce::Outcome<roce::RegionKeys> MemoryRegions::create(MrHandle mr, ibv_pd* pd, const roce::RegionSpec& spec) {
    if (spec.kind == roce::RegionKind::physical && (spec.access & rights::remote) == 0) {
        return {Error::none, {physical_key, physical_key}};
    }
    if (spec.kind != roce::RegionKind::paged) return {Error::unsupported};

    const std::size_t size = spec.pages.size() * page_size;
    void* start = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return {last_error()};
    Region region{{static_cast<std::uint8_t*>(start), Unmapper{size}}};
    for (std::size_t first = 0, count = 0; first < spec.pages.size(); first += count) {
        const Bytes bytes = host_bytes_from(spec.pages[first]);
        const std::size_t most = std::min(spec.pages.size() - first, bytes.size() / page_size);
        for (count = 0; count < most && spec.pages[first + count] == spec.pages[first] + count * page_size;) ++count;
        if (count == 0) return {Error::bad_address};
        // With an old size of 0, mremap() maps the same shared pages a second time.
        if (mremap(bytes.data(), 0, count * page_size, MREMAP_MAYMOVE | MREMAP_FIXED,
                   region.pages.get() + first * page_size) == MAP_FAILED) {
            return {last_error()};
        }
    }
    region.real.reset(ibv_reg_mr_iova2(pd, region.pages.get() + spec.first_byte_offset, spec.length, spec.address,
                                       spec.access & (rights::local_write | rights::remote)));
    if (!region.real) return {last_error()};
    const roce::RegionKeys keys{MemoryKey{region.real->lkey}, MemoryKey{region.real->rkey}};
    regions_.emplace(mr, std::move(region));
    return {Error::none, keys};
}

std::optional<std::span<ibv_sge>> MemoryRegions::translate(std::span<const Sge> sges, ibv_pd* pd,
                                                           WorkRequest& request) {
    sges_.clear();
    for (const Sge& sge : sges) {
        if (sge.key != physical_key) {
            sges_.push_back({sge.address, sge.length, raw(sge.key)});
        } else if (sge.length != 0) {
            const Bytes bytes = host_bytes_from(BusAddress{sge.address});
            if (bytes.size() < sge.length) return std::nullopt;
            const auto start = reinterpret_cast<std::uintptr_t>(bytes.data());
            RealMr region(ibv_reg_mr_iova2(pd, bytes.data(), sge.length, start, IBV_ACCESS_LOCAL_WRITE));
            if (!region) return std::nullopt;
            sges_.push_back({start, sge.length, region->lkey});
            request.temporary_mrs.push_back(std::move(region));
        }
    }
    return sges_;
}

} // namespace rnicsim::verbs
