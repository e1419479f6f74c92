#include <rnicsim/interfaces/mlx5/control/vendor_gateway.hpp>

namespace rnicsim::interfaces::hca {
namespace {

struct GatewayRegister {
    static constexpr std::uint32_t control = 4, counter = 8, semaphore = 12, address = 16, data = 20;
};

constexpr std::uint16_t semaphore_space = 0xa;
constexpr std::uint32_t reset_semaphore = 0x20;
constexpr std::uint32_t space_exists = 1U << 29;
/// Software sets it to write and clears it to read. The adapter flips it when done.
constexpr std::uint32_t transfer_flag = 1U << 31;

/// A semaphore takes an owner only while it has none.
void claim(std::uint32_t& owner, std::uint32_t value) {
    if (owner == 0 || value == 0) owner = value;
}

} // namespace

std::uint32_t VendorGateway::read(std::uint32_t offset) const {
    switch (offset) {
    case GatewayRegister::control: return space_ | (space_ == semaphore_space ? space_exists : 0);
    case GatewayRegister::counter: return ticket_;
    case GatewayRegister::semaphore: return gateway_owner_;
    case GatewayRegister::address: return address_;
    default: return data_;
    }
}

void VendorGateway::write(std::uint32_t offset, std::uint32_t value) {
    switch (offset) {
    case GatewayRegister::control: space_ = static_cast<std::uint16_t>(value); break;
    case GatewayRegister::semaphore:
        claim(gateway_owner_, value);
        ticket_ = std::max(ticket_ + 1, 1U);
        break;
    case GatewayRegister::address: transfer(value); break;
    case GatewayRegister::data: data_ = value; break;
    default: break;
    }
}

void VendorGateway::transfer(std::uint32_t request) {
    const bool exists = space_ == semaphore_space && (request & ~transfer_flag) == reset_semaphore;
    address_ = request ^ transfer_flag;
    if ((request & transfer_flag) == 0) {
        data_ = exists ? reset_owner_ : 0;
    } else if (exists) {
        claim(reset_owner_, data_);
    }
}

} // namespace rnicsim::interfaces::hca
