/// The messages are those of QEMU's multi-process link (include/hw/remote/mpqemu-link.h).
#include <rnicsim/bridges/qemu/pci_proxy.hpp>

#include <sys/mman.h>
#include <sys/socket.h>

namespace rnicsim::qemu {
namespace {

constexpr std::size_t most_regions = 8;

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

PciProxy::PciProxy(const sc_core::sc_module_name& name, bridges::Outside& outside, host::Host& host, Descriptor device,
                   Descriptor qtest)
    : Module(name), outside_(outside), host_(host), device_(std::move(device)), qtest_(std::move(qtest)) {
    outside_.watch(device_.get(), [this] { receive(); });
    outside_.watch(qtest_.get(), [this] {
        std::array<char, 4096> answers;
        if (read(qtest_.get(), answers.data(), answers.size()) <= 0) outside_.unwatch(qtest_.get());
    });
    host_.cpu.spawn("guest", [this] { serve(); });
    host_.cpu.on_interrupt([this](const host::Cpu::Interrupt& interrupt) { forward(interrupt); });
}

PciProxy::~PciProxy() {
    outside_.unwatch(device_.get());
    outside_.unwatch(qtest_.get());
}

void PciProxy::receive() {
    Request& request = requests_.emplace_back();
    if (!read_request(request)) {
        request = {};
        outside_.unwatch(device_.get());
        shutdown(device_.get(), SHUT_RDWR);
    }
    if (!std::exchange(serving_, true)) server_.wake_at(outside_.arrival());
}

bool PciProxy::read_request(Request& request) {
    MessageHeader header{};
    iovec vector{&header, sizeof header};
    alignas(cmsghdr) std::array<std::uint8_t, CMSG_SPACE(most_regions * sizeof(int))> control{};
    msghdr message{
        .msg_iov = &vector, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
    if (recvmsg(device_.get(), &message, MSG_WAITALL | MSG_CMSG_CLOEXEC) != sizeof header) return false;
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&message)) {
        for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
            request.descriptors.emplace_back(load<int>(CMSG_DATA(rights) + at));
        }
    }
    if (header.code >= raw(Code::hang_up) || header.size > sizeof(MemoryMap)) {
        error_ = fmt::format("QEMU sent an unknown message: code {}, {} bytes", header.code, header.size);
        return false;
    }
    request.code = Code{header.code};
    request.body.resize(header.size);
    return header.size == 0 ||
           recv(device_.get(), request.body.data(), header.size, MSG_WAITALL) == static_cast<ssize_t>(header.size);
}

void PciProxy::serve() {
    for (;; requests_.pop_front()) {
        while (requests_.empty()) {
            serving_ = false;
            host_.cpu.sleep_until(server_.sleep_until(never));
        }
        if (requests_.front().code == Code::hang_up) break;
        const std::optional<std::uint64_t> value = perform(requests_.front());
        if (!value) continue;
        const std::array<std::uint64_t, 3> reply{raw(Code::reply), sizeof *value, *value};
        send(device_.get(), reply.data(), sizeof reply, MSG_NOSIGNAL);
    }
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
    case Code::reset: reset_function(); return 0;
    case Code::map_memory: map_memory(request); return std::nullopt;
    default: return std::nullopt;
    }
}

std::uint64_t PciProxy::access_config(const Request& request) {
    const auto access = body_as<ConfigAccess>(request.body);
    const std::uint64_t address = pcie::device_config_base + access.offset;
    if (access.size == 0) return 0;
    if (request.code == Code::read_config) return host_.cpu.read_config(address, access.size);
    host_.cpu.write_config(address, access.size, access.value);
    return 0;
}

std::uint64_t PciProxy::access_bar(const Request& request) {
    auto access = body_as<BarAccess>(request.body);
    const Bytes data = writable_bytes_of(access.value).first(std::clamp(access.size, 1U, 8U));
    if (request.code == Code::write_bar) {
        host_.cpu.write_mmio_and_wait(access.address, data);
        return 0;
    }
    access.value = 0;
    host_.cpu.read_mmio(access.address, data);
    return access.value;
}

void PciProxy::map_memory(const Request& request) {
    const auto map = body_as<MemoryMap>(request.body);
    unmap_memory();
    for (std::size_t i = 0; i < std::min(request.descriptors.size(), most_regions); ++i) {
        void* start = mmap(nullptr, map.sizes[i], PROT_READ | PROT_WRITE, MAP_SHARED, request.descriptors[i].get(),
                           static_cast<off_t>(map.offsets[i]));
        const Bytes bytes{static_cast<std::uint8_t*>(start), map.sizes[i]};
        if (start != MAP_FAILED && host_.memory.map(map.addresses[i], bytes)) {
            regions_[map.addresses[i]] = bytes;
            continue;
        }
        if (start != MAP_FAILED) munmap(start, bytes.size());
        error_ = fmt::format("cannot map {} bytes of the guest's memory at {:#x}", bytes.size(), map.addresses[i]);
        shutdown(device_.get(), SHUT_RDWR);
    }
}

void PciProxy::unmap_memory() {
    for (const auto& [address, bytes] : std::exchange(regions_, {})) {
        host_.memory.unmap(address);
        munmap(bytes.data(), bytes.size());
    }
}

void PciProxy::reset_function() {
    constexpr std::uint32_t express_capability = 0x10;
    constexpr std::uint32_t device_control = 8;
    constexpr std::uint32_t function_level_reset = 1U << 15;
    const auto byte_at = [this](std::uint32_t offset) {
        return host_.cpu.read_config(pcie::device_config_base + offset, 1);
    };
    std::uint32_t capability = byte_at(0x34);
    while (capability != 0 && byte_at(capability) != express_capability) capability = byte_at(capability + 1);
    host_.cpu.write_config(pcie::device_config_base + capability + device_control, 2, function_level_reset);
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
