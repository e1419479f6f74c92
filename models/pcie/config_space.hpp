#pragma once

#include <rnicsim/pcie/link_parameters.hpp>

#include <array>
#include <memory>
#include <optional>

namespace rnicsim::pcie {

inline constexpr unsigned bar_count = 3;
inline constexpr unsigned msix_bar = 0;
inline constexpr std::uint32_t msix_pending_offset = 0x2000;
inline constexpr std::uint64_t msix_bar_size = 0x4000;
inline constexpr std::uint32_t most_msix_vectors = 64;

/// The registers of a vendor-specific capability, 32 bits each, from offset 4 on.
class VendorCapability {
public:
    virtual ~VendorCapability() = default;
    /// In bytes, with its header; up to 64.
    virtual std::uint8_t size() const = 0;
    virtual std::uint32_t read(std::uint32_t offset) const = 0;
    virtual void write(std::uint32_t offset, std::uint32_t value) = 0;
    virtual void reset() = 0;
};

struct Identity {
    std::uint16_t vendor = 0;
    std::uint16_t device = 0;
    std::uint16_t subsystem = 0;
    std::uint8_t revision = 1;
    std::uint32_t class_code = 0x028000; ///< network controller, other
    std::uint32_t msix_vectors = 3;
    /// Memory; powers of two, or 0 for a BAR that is absent.
    std::array<std::uint64_t, bar_count> bar_sizes{msix_bar_size, 4096, 4096};
    std::uint32_t msix_table = 0; ///< where it lies in BAR 0, like the next
    std::uint32_t msix_pending = msix_pending_offset;
    std::shared_ptr<VendorCapability> vendor_capability{};
    /// A 64-bit BAR is prefetchable, so that a bridge can pass it on above 4 GiB.
    std::array<bool, bar_count> bar64{};
    /// For recordings of formats 1 and 2, in which a function-level reset kept nothing.
    bool resets_as_in_format_2 = false;

    bool is_64_bit(unsigned bar) const { return bar64.at(bar) && bar_sizes.at(bar) != 0; }
    /// The model counts BARs from 0 to 2. Software numbers their registers, of which a 64-bit BAR takes two.
    unsigned number_of(unsigned bar) const;
};

/// The type 0 configuration space of one function, with power management, PCI Express and MSI-X capabilities.
class ConfigSpace {
public:
    static constexpr std::size_t size = 4096;
    struct BarHit {
        unsigned bar;
        std::uint64_t offset;
    };

    ConfigSpace(const Identity& identity, const LinkParameters& link);

    /// A conventional reset.
    void reset();
    /// Keeps what belongs to the link, which does not go down: PCI Express Base Specification, section 6.6.2.
    void reset_function();
    void read(std::size_t offset, Bytes data) const;
    /// Returns whether the write asks for a function-level reset.
    bool write(std::size_t offset, ConstBytes data);

    /// The BAR that holds the whole access, whether or not memory decoding is on.
    std::optional<BarHit> find_bar(std::uint64_t address, std::uint64_t length) const;
    bool powered() const;
    bool memory_enabled() const;
    bool bus_master_enabled() const;
    bool intx_disabled() const;
    bool msix_enabled() const;
    bool msix_function_masked() const;

    void set_interrupt_status(bool pending);
    void note_master_abort();

private:
    /// Only the first 256 bytes hold anything: there are no extended capabilities.
    using Image = std::array<std::uint8_t, 256>;

    template <typename T>
    void define(std::size_t offset, T value, T writable = 0, T cleared_by_one = 0);
    void define_header();
    void define_bar(unsigned bar);
    void define_express_capability();
    /// Null unless `offset` is among its registers.
    VendorCapability* vendor_registers_at(std::size_t offset) const;
    std::uint16_t word(std::size_t offset) const { return load<std::uint16_t>(&bytes_[offset]); }

    Identity identity_;
    LinkParameters link_;
    std::array<std::uint8_t, bar_count> bar_registers_{}; ///< their offsets
    Image bytes_{};
    Image writable_{};
    Image cleared_by_one_{};
};

} // namespace rnicsim::pcie
