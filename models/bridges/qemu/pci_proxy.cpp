/// The messages are those of QEMU's multi-process link (include/hw/remote/mpqemu-link.h).
#include <rnicsim/qemu/pci_proxy.hpp>

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

namespace rnicsim::qemu {
namespace {

constexpr std::size_t most_regions = 8;
constexpr std::size_t most_waiting = 4096;

constexpr std::uint32_t command_register = 0x04;
constexpr std::uint32_t memory_enable = 1U << 1;
// Within the PCI Express capability.
constexpr std::uint32_t device_control = 0x08;
constexpr std::uint32_t link_control = 0x10;
constexpr std::uint32_t link_control_2 = 0x30;

struct MessageHeader {
    std::uint32_t code;
    std::uint32_t padding;
    std::uint64_t size;
};
struct MemoryMap {
    std::array<std::uint64_t, most_regions> addresses, sizes, offsets;
};
struct ConfigAccess {
    std::uint32_t offset, value, size;
};
struct BarAccess {
    std::uint64_t address, value;
    std::uint32_t size;
};

template <typename Body>
Body body_as(const std::vector<std::uint8_t>& bytes) {
    Body body{};
    std::copy_n(bytes.begin(), std::min(bytes.size(), sizeof body), writable_bytes_of(body).begin());
    return body;
}

} // namespace

PciProxy::PciProxy(const sc_core::sc_module_name& name, bridges::EventLoop& event_loop, host::Host& host,
                   FileDescriptor device, FileDescriptor qtest)
    : Module(name), event_loop_(event_loop), host_(host) {
    connect(std::move(device), std::move(qtest));
    host_.cpu.on_interrupt([this](const host::Cpu::Interrupt& interrupt) { forward(interrupt); });
}

void PciProxy::connect(FileDescriptor device, FileDescriptor qtest) {
    event_loop_.unwatch(qtest_.get());
    device_ = std::move(device);
    qtest_ = std::move(qtest);
    error_.clear();
    connected_ = serving_ = true;
    event_loop_.watch(device_.get(), [this] { receive(); });
    event_loop_.watch(qtest_.get(), [this] {
        std::array<char, 4096> answers;
        if (read(qtest_.get(), answers.data(), answers.size()) <= 0) event_loop_.unwatch(qtest_.get());
    });
    host_.cpu.spawn("guest", [this] { serve(); });
}

PciProxy::~PciProxy() {
    event_loop_.unwatch(device_.get());
    event_loop_.unwatch(qtest_.get());
}

// A message may come in parts, and the simulation must not wait for the rest.
void PciProxy::receive() {
    if (!read_some()) return hang_up({});
    if (attached_.size() > most_regions) return hang_up("QEMU sent a message with more than 8 descriptors");
    if (arrived_.size() < sizeof(MessageHeader)) return;
    const auto header = load<MessageHeader>(arrived_.data());
    if (header.code >= raw(Code::hang_up) || header.size > sizeof(MemoryMap)) {
        return hang_up(fmt::format("QEMU sent an unknown message: code {}, {} bytes", header.code, header.size));
    }
    if (arrived_.size() == sizeof header && header.size != 0 && !read_some()) return hang_up({});
    if (arrived_.size() < sizeof header + header.size) return;
    if (requests_.size() == most_waiting) return hang_up("QEMU sends messages without waiting for their answers");
    queue({Code{header.code}, {arrived_.begin() + sizeof header, arrived_.end()}, std::exchange(attached_, {})});
    arrived_.clear();
}

/// Reads no further than the end of the header or the body. False at the end of the stream.
bool PciProxy::read_some() {
    const std::size_t start = arrived_.size();
    arrived_.resize(sizeof(MessageHeader) +
                    (start < sizeof(MessageHeader) ? 0 : load<MessageHeader>(arrived_.data()).size));
    iovec vector{&arrived_[start], arrived_.size() - start};
    alignas(cmsghdr) std::array<std::uint8_t, CMSG_SPACE(most_regions * sizeof(int))> control{};
    msghdr message{
        .msg_iov = &vector, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
    const ssize_t size = recvmsg(device_.get(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    arrived_.resize(start + std::max<ssize_t>(size, 0));
    if (size <= 0) return size < 0 && (errno == EAGAIN || errno == EINTR);
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&message)) {
        for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
            attached_.emplace_back(load<int>(CMSG_DATA(rights) + at));
        }
    }
    return true;
}

/// What has arrived whole is still carried out.
void PciProxy::hang_up(std::string cause) {
    if (error_.empty()) error_ = std::move(cause);
    if (!std::exchange(connected_, false)) return;
    event_loop_.unwatch(device_.get());
    shutdown(device_.get(), SHUT_RDWR);
    arrived_.clear();
    attached_.clear();
    queue({});
}

void PciProxy::queue(Request request) {
    requests_.push_back(std::move(request));
    if (!std::exchange(serving_, true)) server_.wake_at(event_loop_.arrival());
}

void PciProxy::serve() {
    if (power_on_state_.empty()) save_power_on_state();
    for (;; requests_.pop_front()) {
        while (requests_.empty()) {
            serving_ = false;
            host_.cpu.sleep_until(server_.sleep_until(never));
        }
        if (requests_.front().code == Code::hang_up) break;
        const std::optional<std::uint64_t> value = perform(requests_.front());
        if (!value) continue;
        const std::array<std::uint64_t, 3> reply{raw(Code::reply), sizeof *value, *value};
        if (send(device_.get(), reply.data(), sizeof reply, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 && errno == EAGAIN) {
            hang_up("QEMU does not read its answers");
        }
    }
    requests_.clear();
    reset_function();
    unmap_memory();
    if (on_release) on_release();
}

std::optional<std::uint64_t> PciProxy::perform(const Request& request) {
    switch (request.code) {
    case Code::write_config:
    case Code::read_config: return access_config(request);
    case Code::write_bar:
    case Code::read_bar: return access_bar(request);
    case Code::reset:
        on_reset();
        reset_function();
        return 0;
    case Code::map_memory: map_memory(request); return std::nullopt;
    default: return std::nullopt;
    }
}

std::uint64_t PciProxy::access_config(const Request& request) {
    const auto access = body_as<ConfigAccess>(request.body);
    if (access.size == 0) return 0;
    if (request.code == Code::read_config) return read_config(access.offset, access.size);
    write_config(access.offset, access.size, access.value);
    if (access.offset == command_register && (access.value & memory_enable) != 0) refuse_high_bars();
    return 0;
}

std::uint64_t PciProxy::access_bar(const Request& request) {
    auto access = body_as<BarAccess>(request.body);
    const Bytes data = writable_bytes_of(access.value).first(std::clamp(access.size, 1U, 8U));
    if (request.code == Code::write_bar) {
        host_.cpu.write_mmio_and_wait(access.address, data);
        if (fence) wait_for_fence();
        return 0;
    }
    access.value = 0;
    host_.cpu.read_mmio(access.address, data);
    return access.value;
}

void PciProxy::wait_for_fence() {
    fence(host_.cpu.time(), [this] { fenced_store_.wake_at(now()); });
    host_.cpu.sleep_until(fenced_store_.sleep_until(never));
}

void PciProxy::map_memory(const Request& request) {
    const auto map = body_as<MemoryMap>(request.body);
    unmap_memory();
    for (std::size_t i = 0; i < std::min(request.descriptors.size(), most_regions); ++i) {
        if (map_region(map.addresses[i], map.sizes[i], request.descriptors[i].get(), map.offsets[i])) continue;
        return hang_up(
            fmt::format("cannot map {} bytes of the guest's memory at {:#x}", map.sizes[i], map.addresses[i]));
    }
}

bool PciProxy::map_region(std::uint64_t address, std::uint64_t size, int file, std::uint64_t offset) {
    // mmap() would allow pages past the file's end, and the first DMA there would kill us.
    struct stat status {};
    const std::uint64_t file_size = fstat(file, &status) == 0 ? status.st_size : 0;
    if (offset > file_size || size > file_size - offset) return false;
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, static_cast<off_t>(offset));
    if (start == MAP_FAILED) return false;
    const Bytes bytes{static_cast<std::uint8_t*>(start), size};
    if (host_.memory.map(address, bytes)) {
        regions_[address] = bytes;
        return true;
    }
    munmap(start, size);
    return false;
}

void PciProxy::unmap_memory() {
    for (const auto& [address, bytes] : std::exchange(regions_, {})) {
        host_.memory.unmap(address);
        munmap(bytes.data(), bytes.size());
    }
}

/// QEMU's device takes every BAR for a 32-bit one, so accesses above 4 GiB would be lost without a word.
void PciProxy::refuse_high_bars() {
    constexpr std::uint32_t first_bar = 0x10;
    constexpr std::uint32_t type_bits = 0b111;
    constexpr std::uint32_t memory_64_bit = 0b100;
    for (std::uint32_t number = 0; number < 5; ++number) {
        const std::uint32_t offset = first_bar + 4 * number;
        const std::uint32_t lower = read_config(offset, 4);
        if ((lower & type_bits) != memory_64_bit) continue;
        if (const std::uint64_t upper = read_config(offset + 4, 4); upper != 0) {
            return hang_up(fmt::format("the guest has put BAR {} at {:#x}, but QEMU passes on no access above 4 GiB; "
                                       "turn adapter.bar64 off",
                                       number, upper << 32 | (lower & ~0xfU)));
        }
        ++number;
    }
}

std::uint32_t PciProxy::read_config(std::uint32_t offset, unsigned size) {
    return host_.cpu.read_config(pcie::device_config_base + offset, size);
}

void PciProxy::write_config(std::uint32_t offset, unsigned size, std::uint32_t value) {
    host_.cpu.write_config(pcie::device_config_base + offset, size, value);
}

std::uint32_t PciProxy::find_express_capability() {
    constexpr std::uint32_t express_id = 0x10;
    std::uint32_t capability = read_config(0x34, 1);
    // A function that has been removed reads as all ones.
    for (; read_config(capability, 1) != express_id; capability = read_config(capability + 1, 1)) {
        if (capability == 0 || capability == 0xff) return 0;
    }
    return capability;
}

void PciProxy::save_power_on_state() {
    const std::uint32_t capability = find_express_capability();
    if (capability == 0) return;
    for (const std::uint32_t offset : {device_control, link_control, link_control_2})
        power_on_state_[capability + offset] = read_config(capability + offset, 2);
}

/// A machine's reset is a conventional one. It is made of configuration writes, so that a recording holds it.
void PciProxy::reset_function() {
    constexpr std::uint32_t function_level_reset = 1U << 15;
    const std::uint32_t capability = find_express_capability();
    if (capability == 0) return;
    write_config(capability + device_control, 2, function_level_reset);
    for (const auto& [offset, value] : power_on_state_) write_config(offset, 2, value);
    ++resets_;
    log("the function has been reset");
}

void PciProxy::forward(const host::Cpu::Interrupt& interrupt) {
    // INTx cannot reach the guest. The line stays high, and looking at it again at once would never end.
    if (interrupt.legacy) return host_.cpu.sleep_until(now() + 10ms);
    log("interrupt {:#x} to {:#x}", interrupt.data, interrupt.address);
    const std::string command = fmt::format("writel {:#x} {:#x}\n", interrupt.address, interrupt.data);
    send(qtest_.get(), command.data(), command.size(), MSG_NOSIGNAL);
}

} // namespace rnicsim::qemu
