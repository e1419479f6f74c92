#pragma once

#include <rnicsim/host/memory.hpp>
#include <rnicsim/roce/control.hpp>
#include <rnicsim/verbs/work_request.hpp>

namespace rnicsim::verbs {

/// Registers the simulated host's pages with the real device, through second mappings of them.
class MemoryRegions {
public:
    /// All of the memory must be shared mappings.
    void use_memory(host::Memory& memory) { memory_ = &memory; }

    roce::Outcome<roce::RegionKeys> create(MrHandle mr, ibv_pd* pd, const roce::RegionSpec& spec);
    void destroy(MrHandle mr) { regions_.erase(mr); }

    /// The real SGEs, valid until the next call, or nothing if one lies outside memory.
    std::optional<std::span<ibv_sge>> translate(std::span<const Sge> sges, ibv_pd* pd, WorkRequest& request);

private:
    /// Stands for all of memory by bus address, which no process can register.
    static constexpr MemoryKey physical_key{0xffffff7e};

    struct Unmapper {
        std::size_t size;
        void operator()(std::uint8_t* start) const;
    };
    struct Region {
        std::unique_ptr<std::uint8_t, Unmapper> pages;
        RealMr real;
    };

    Bytes host_bytes_from(BusAddress address) const;

    host::Memory* memory_ = nullptr;
    std::map<MrHandle, Region> regions_;
    std::vector<ibv_sge> sges_;
};

} // namespace rnicsim::verbs
