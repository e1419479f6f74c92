#pragma once

#include <rnicsim/verbs/registration.hpp>

namespace rnicsim::verbs {

/// A PD as the driver and the real device know it.
struct Domain {
    PdHandle handle{};
    ibv_pd* real = nullptr;
};

/// One driver's keys. Each that a peer may use is the real device's own; a local one is checked here, and the real
/// device sees only what has passed. All that can fail throws a device::Refusal.
class MemoryRegions {
public:
    /// Makes a type 1 window stand for a region, under a key with the given lowest byte.
    using Binder = std::function<void(ibv_mw*, const ibv_mw_bind_info&, std::uint8_t)>;

    /// All of the memory must be shared mappings, or have a bridges::PinningOwner.
    void use_memory(host::Memory& memory) { registrar_.emplace(memory); }

    MemoryKey create(MrHandle mr, Domain pd, roce::RegionSpec spec);
    MemoryKey create_key(MrHandle mr, Domain pd, const roce::KeySpec& spec, const Binder& bind);
    void destroy(MrHandle mr);
    std::uint32_t keys_in(PdHandle pd) const { return keys_.keys_in(pd); }

    /// Adds to `temporary` what must last as long as the request. The bytes of a physical key are registered for it.
    std::vector<ibv_sge> translate(std::span<const Sge> sges, Domain pd, std::uint32_t rights,
                                   std::vector<Registration>& temporary);
    /// Each moves the first bytes of the message.
    void gather(std::span<const Sge> sges, PdHandle pd, Bytes into);
    void scatter(std::span<const Sge> sges, PdHandle pd, ConstBytes data);

    /// A fast registration is a real type 2 window over a real region. Returns the request that binds it, if one must.
    std::optional<ibv_send_wr> fast_register(const KeyBinding& binding, std::span<const BusAddress> pages, Domain pd);
    /// That request has succeeded. A real QP cannot be destroyed before its windows, so they hold on to it.
    void note_bound(MemoryKey key, std::shared_ptr<void> real_qp);
    /// If so, it takes a real request to invalidate the key.
    bool is_bound(MemoryKey key, Domain pd) const;
    /// Once the real window is free.
    roce::Verdict invalidate(MemoryKey key, PdHandle pd);

private:
    static void destroy_window(ibv_mw* window) { ibv_dealloc_mw(window); }
    // In this order, so that the window goes first.
    struct Region {
        std::shared_ptr<void> bound_qp;
        Registration registration;
        Owned<ibv_mw, destroy_window> window;
    };

    static std::uint32_t index_of(MemoryKey key) { return raw(key) >> 8; }
    /// Finishes a region that the table has just made, or else removes it again.
    MemoryKey adopt(MrHandle mr, const std::function<MemoryKey(const roce::KeyEntry&, Region&)>& make_real);
    MemoryKey key_for_physical(const roce::KeyEntry& entry);
    Registration register_all(const roce::KeyEntry& entry, ibv_pd* pd, unsigned access);
    void copy(std::span<const Sge> sges, PdHandle pd, Bytes data, bool into_memory);

    std::optional<Registrar> registrar_;
    roce::KeyTable keys_;
    std::map<std::uint32_t, Region> regions_; ///< by their keys' indices
    std::uint32_t physical_keys_made_ = 0;
};

} // namespace rnicsim::verbs
