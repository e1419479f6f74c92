#include <rnicsim/driver/family.hpp>

#include <rnicsim/abi/native.hpp>
#include <rnicsim/abi/ocrdma.hpp>
#include <rnicsim/abi/pvrdma.hpp>
#include <rnicsim/driver/ionic/ionic_family.hpp>
#include <rnicsim/driver/mlx5/mlx5_family.hpp>
#include <rnicsim/driver/native/native_family.hpp>
#include <rnicsim/driver/ocrdma/ocrdma_family.hpp>
#include <rnicsim/driver/pci.hpp>
#include <rnicsim/driver/pvrdma/pvrdma_family.hpp>

namespace rnicsim::driver {
namespace {

template <typename Concrete>
std::unique_ptr<Family> make_family(const FamilyContext& context) {
    return std::make_unique<Concrete>(context);
}

} // namespace

void require_within(std::uint32_t value, std::uint32_t limit, const std::string& what) {
    if (value <= limit) return;
    throw DriverError(Error::invalid, what + " is " + std::to_string(value) + ", above the adapter's limit of " +
                                          std::to_string(limit));
}

// The device id is a parameter of the model, so the vendor decides.
FamilyFactory family_for(const PciFunction& function) {
    switch (function.vendor()) {
    case pvrdma::vendor_id: return make_family<PvrdmaFamily>;
    case native::vendor_id: return make_family<NativeFamily>;
    case mlx5::vendor_id: return make_family<Mlx5Family>;
    case ionic::vendor_id: return make_family<IonicFamily>;
    case ocrdma::vendor_id: return make_family<OcrdmaFamily>;
    default: return nullptr;
    }
}

EventRing::EventRing(Machine& machine, std::uint32_t stride, std::uint32_t slots, std::uint32_t pages,
                     std::uint32_t indices_offset, std::uint64_t modulus)
    : memory(machine, pages * page_size), spec{memory.tables.directory(), memory.buffer.address() + indices_offset,
                                               page_size, slots, stride},
      index_modulus(modulus) {}

bool EventRing::take(Bytes entry) {
    std::uint8_t* indices = memory.at(raw(spec.record) % page_size);
    const auto consumer = load<std::uint32_t>(indices + 4);
    if (load<std::uint32_t>(indices) == consumer) return false;
    std::memcpy(entry.data(), memory.at(spec.offset + consumer % spec.slots * spec.stride), entry.size());
    store(indices + 4, static_cast<std::uint32_t>((consumer + 1ULL) % index_modulus));
    return true;
}

} // namespace rnicsim::driver
