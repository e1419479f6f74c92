#pragma once

#include <rnicsim/host/memory.hpp>
#include <rnicsim/roce/memory_keys.hpp>
#include <rnicsim/verbs/real_port.hpp>

namespace rnicsim::verbs {

/// Bytes that the real device may reach, and that are locked, for as long as this lives.
struct Registration {
    struct Region {
        std::shared_ptr<ibv_mr> real;
        std::uint64_t iova = 0; ///< the real device's address of the first byte
    };

    /// The simulator's own view of them, which a request must hold on to: a provider may copy a short message there by
    /// itself, when its completion is polled. For that reason `local` has that view's addresses, and never a driver's.
    std::shared_ptr<void> mapping;
    Region local;
    Region remote; ///< for peers, under the driver's addresses

    ibv_sge sge(std::uint64_t offset, std::uint32_t length) const {
        return {local.iova + offset, length, local.real->lkey};
    }
};

/// Registers a simulated host's memory with the real device, and nothing but that memory. Throws a device::Refusal.
class Registrar {
public:
    explicit Registrar(host::Memory& memory) : memory_(memory) {}

    host::Memory& memory() const { return memory_; }
    /// Peers get a region only if `access` has more than local rights. It has the address `iova`, unless that has
    /// another offset within its page than the first byte.
    Registration of_host(ibv_pd* pd, const roce::Placement& bytes, std::uint64_t iova, unsigned access);
    /// For the device to read.
    static Registration of_copy(ibv_pd* pd, std::vector<std::uint8_t> bytes);

private:
    struct Extent {
        std::uint64_t address = 0;
        std::uint64_t length = 0;
    };

    Bytes host_bytes_from(std::uint64_t address) const;
    std::shared_ptr<std::uint8_t> map_again(std::span<const Extent> extents) const;
    std::shared_ptr<ibv_mr> have_owner_pin(ibv_pd* pd, const Extent& extent, std::uint64_t iova, unsigned access);
    std::uint32_t driver_id_of(ibv_context* context);

    host::Memory& memory_;
    std::optional<std::uint32_t> driver_id_;
};

} // namespace rnicsim::verbs
