#include <rnicsim/pcie/config_space.hpp>

namespace rnicsim::pcie {
namespace {

constexpr std::size_t command_register = 0x04;
constexpr std::size_t status_register = 0x06;
constexpr std::size_t first_bar = 0x10;
constexpr std::size_t power_capability = 0x40;
constexpr std::size_t express_capability = 0x50;
constexpr std::size_t msix_capability = 0x90;
constexpr std::size_t vendor_capability = 0xc0;
constexpr std::size_t power_control = power_capability + 4;
constexpr std::size_t device_control = express_capability + 8;
constexpr std::size_t link_control = express_capability + 0x10;
constexpr std::size_t link_control_2 = express_capability + 0x30;
constexpr std::size_t msix_control = msix_capability + 2;

constexpr std::uint16_t command_memory = 1U << 1;
constexpr std::uint16_t command_bus_master = 1U << 2;
constexpr std::uint16_t command_error_reporting = 1U << 6 | 1U << 8;
constexpr std::uint16_t command_intx_disable = 1U << 10;
constexpr std::uint16_t status_interrupt = 1U << 3;
constexpr std::uint16_t status_capabilities = 1U << 4;
constexpr std::uint16_t status_master_abort = 1U << 13;
constexpr std::uint16_t msix_function_mask = 1U << 14;
constexpr std::uint16_t msix_enable = 1U << 15;
constexpr std::uint64_t bar_type_bits = 0xf;
constexpr std::uint64_t bar_64_bit_prefetchable = 0xc;
constexpr std::uint16_t device_max_payload = 7U << 5;
/// ASPM Control, Read Completion Boundary, Common Clock Configuration and Extended Synch.
constexpr std::uint16_t link_settings = 0x00cb;
constexpr std::uint16_t link_flit_mode_disable = 1U << 13;
constexpr std::uint16_t link_target_speed = 0x000f;

struct Field {
    std::size_t offset;
    std::uint16_t bits;
};
/// Those that software can write. What is HwInit never changes here.
constexpr std::array kept_by_function_reset{Field{device_control, device_max_payload},
                                            Field{link_control, link_settings | link_flit_mode_disable},
                                            Field{link_control_2, link_target_speed}};

/// Payload and request sizes are coded as powers of two from 128.
std::uint16_t size_code(std::uint64_t bytes) { return static_cast<std::uint16_t>(std::countr_zero(bytes) - 7); }

} // namespace

unsigned Identity::number_of(unsigned bar) const {
    unsigned number = bar;
    for (unsigned earlier = 0; earlier < bar; ++earlier) number += is_64_bit(earlier) ? 1 : 0;
    return number;
}

ConfigSpace::ConfigSpace(const Identity& identity, const LinkParameters& link) : identity_(identity), link_(link) {
    reset();
}

template <typename T>
void ConfigSpace::define(std::size_t offset, T value, T writable, T cleared_by_one) {
    store(&bytes_[offset], value);
    store(&writable_[offset], writable);
    store(&cleared_by_one_[offset], cleared_by_one);
}

void ConfigSpace::reset() {
    define_header();

    define<std::uint16_t>(power_capability, 0x01 | express_capability << 8);
    define<std::uint16_t>(power_capability + 2, 3);       // version 1.2; D0 and D3 only
    define<std::uint16_t>(power_control, 1U << 3, 0b11U); // no reset on leaving D3

    define_express_capability();

    define<std::uint16_t>(msix_capability, 0x11 | (identity_.vendor_capability ? vendor_capability << 8 : 0));
    define<std::uint16_t>(msix_control, identity_.msix_vectors - 1, msix_enable | msix_function_mask);
    define<std::uint32_t>(msix_capability + 4, identity_.msix_table | identity_.number_of(msix_bar));
    define<std::uint32_t>(msix_capability + 8, identity_.msix_pending | identity_.number_of(msix_bar));

    if (!identity_.vendor_capability) return;
    identity_.vendor_capability->reset();
    define<std::uint32_t>(vendor_capability, 0x09 | identity_.vendor_capability->size() << 16);
}

void ConfigSpace::reset_function() {
    const Image before = bytes_;
    reset();
    if (identity_.resets_as_in_format_2) return;
    for (const auto& [offset, bits] : kept_by_function_reset)
        store<std::uint16_t>(&bytes_[offset], (word(offset) & ~bits) | (load<std::uint16_t>(&before[offset]) & bits));
}

VendorCapability* ConfigSpace::vendor_registers_at(std::size_t offset) const {
    VendorCapability* registers = identity_.vendor_capability.get();
    const bool among =
        registers != nullptr && offset >= vendor_capability + 4 && offset < vendor_capability + registers->size();
    return among ? registers : nullptr;
}

void ConfigSpace::define_header() {
    define(0x00, identity_.vendor);
    define(0x02, identity_.device);
    define<std::uint16_t>(command_register, 0,
                          command_memory | command_bus_master | command_error_reporting | command_intx_disable);
    define<std::uint16_t>(status_register, status_capabilities, 0, status_master_abort);
    define<std::uint32_t>(0x08, identity_.class_code << 8 | identity_.revision);
    define<std::uint8_t>(0x0c, 0, 0xff); // cache line size
    for (unsigned bar = 0; bar < bar_count; ++bar) define_bar(bar);
    define(0x2c, identity_.vendor);
    define(0x2e, identity_.subsystem);
    define<std::uint8_t>(0x34, power_capability);
    define<std::uint8_t>(0x3c, 0, 0xff); // interrupt line
    define<std::uint8_t>(0x3d, 1);       // INTA
}

void ConfigSpace::define_bar(unsigned bar) {
    bar_registers_[bar] = static_cast<std::uint8_t>(first_bar + std::size_t{4} * identity_.number_of(bar));
    const std::uint64_t address_bits = ~(identity_.bar_sizes[bar] - 1);
    if (identity_.is_64_bit(bar)) {
        define<std::uint64_t>(bar_registers_[bar], bar_64_bit_prefetchable, address_bits);
    } else {
        define<std::uint32_t>(bar_registers_[bar], 0, static_cast<std::uint32_t>(address_bits));
    }
}

void ConfigSpace::define_express_capability() {
    constexpr std::uint32_t extended_tags = 1U << 5;
    constexpr std::uint32_t role_based_errors = 1U << 15;
    constexpr std::uint32_t function_level_reset = 1U << 28;
    constexpr std::uint16_t relaxed_ordering_enabled = 1U << 4;
    constexpr std::uint16_t extended_tags_enabled = 1U << 8;
    constexpr std::uint16_t version_2_endpoint = 2;
    constexpr std::uint16_t flit_mode_supported = 1U << 15;
    constexpr std::uint16_t flit_mode_status = 1U << 10;
    const bool flits = link_.has_flits();
    const auto speed_and_width = static_cast<std::uint16_t>(link_.generation | link_.lanes << 4);

    define<std::uint16_t>(express_capability, 0x10 | msix_capability << 8);
    define<std::uint16_t>(express_capability + 2, version_2_endpoint | (flits ? flit_mode_supported : 0));
    define<std::uint32_t>(express_capability + 4,
                          size_code(link_.max_payload) | extended_tags | role_based_errors | function_level_reset);
    // As the platform's firmware would leave it. Timing follows the link's parameters, not later writes.
    define<std::uint16_t>(device_control,
                          (link_.relaxed_ordering ? relaxed_ordering_enabled : 0) | size_code(link_.max_payload) << 5 |
                              extended_tags_enabled | size_code(link_.max_read_request) << 12,
                          0x79ff);
    define<std::uint32_t>(express_capability + 0x0c, speed_and_width);
    define<std::uint16_t>(link_control, link_.completion_boundary == 128 ? 1U << 3 : 0,
                          link_settings | (flits ? link_flit_mode_disable : 0));
    define<std::uint16_t>(express_capability + 0x12, speed_and_width);
    define<std::uint32_t>(express_capability + 0x2c, ((1U << link_.generation) - 1) << 1); // supported speeds
    define<std::uint16_t>(link_control_2, link_.generation, link_target_speed);
    define<std::uint16_t>(express_capability + 0x32, flits ? flit_mode_status : 0);
}

void ConfigSpace::read(std::size_t offset, Bytes data) const {
    for (std::uint8_t& byte : data) {
        if (const VendorCapability* registers = vendor_registers_at(offset)) {
            byte = static_cast<std::uint8_t>(registers->read((offset & ~3U) - vendor_capability) >> offset % 4 * 8);
        } else {
            byte = offset < bytes_.size() ? bytes_[offset] : 0;
        }
        ++offset;
    }
}

bool ConfigSpace::write(std::size_t offset, ConstBytes data) {
    if (VendorCapability* registers = vendor_registers_at(offset)) {
        const std::size_t start = (offset & ~3U) - vendor_capability;
        std::uint32_t value = registers->read(start);
        std::memcpy(&writable_bytes_of(value)[offset % 4], data.data(), std::min(data.size(), 4 - offset % 4));
        registers->write(start, value);
        return false;
    }
    bool reset_asked = false;
    for (const std::uint8_t value : data) {
        if (offset >= bytes_.size()) break;
        std::uint8_t& byte = bytes_[offset];
        const bool unsupported_power_state = offset == power_control && (value & 3) != 0 && (value & 3) != 3;
        if (!unsupported_power_state) byte = (byte & ~writable_[offset]) | (value & writable_[offset]);
        byte &= ~(value & cleared_by_one_[offset]);
        reset_asked |= offset == device_control + 1 && (value & 0x80) != 0;
        ++offset;
    }
    return reset_asked;
}

std::optional<ConfigSpace::BarHit> ConfigSpace::find_bar(std::uint64_t address, std::uint64_t length) const {
    // Doorbells are the commonest access, and are in the last BAR.
    for (unsigned bar = bar_count; bar-- > 0;) {
        const std::uint8_t* held = &bytes_[bar_registers_[bar]];
        const std::uint64_t base =
            identity_.bar64[bar] ? load<std::uint64_t>(held) & ~bar_type_bits : load<std::uint32_t>(held);
        const std::uint64_t bar_size = identity_.bar_sizes[bar];
        if (base != 0 && address - base < bar_size && length <= bar_size - (address - base)) {
            return BarHit{bar, address - base};
        }
    }
    return std::nullopt;
}

bool ConfigSpace::powered() const { return (word(power_control) & 3) == 0; }
bool ConfigSpace::memory_enabled() const { return (word(command_register) & command_memory) != 0; }
bool ConfigSpace::bus_master_enabled() const { return (word(command_register) & command_bus_master) != 0; }
bool ConfigSpace::intx_disabled() const { return (word(command_register) & command_intx_disable) != 0; }
bool ConfigSpace::msix_enabled() const { return (word(msix_control) & msix_enable) != 0; }
bool ConfigSpace::msix_function_masked() const { return (word(msix_control) & msix_function_mask) != 0; }

void ConfigSpace::set_interrupt_status(bool pending) {
    store<std::uint16_t>(&bytes_[status_register],
                         (word(status_register) & ~status_interrupt) | (pending ? status_interrupt : 0));
}

void ConfigSpace::note_master_abort() {
    store<std::uint16_t>(&bytes_[status_register], word(status_register) | status_master_abort);
}

} // namespace rnicsim::pcie
