#pragma once

#include "forwarding_machine.hpp"

#include <rnicsim/abi/exec_protocol.hpp>
#include <rnicsim/qemu/pci_proxy.hpp>

namespace rnicsim::fuzz {

/// QEMU's end of the link to a PciProxy, and a machine on which the reference driver can be its guest.
class QemuGuest final : public ForwardingMachine {
public:
    enum Code : std::uint32_t { map_memory, reply, config_write, config_read, bar_write, bar_read, interrupts, reset };
    static constexpr std::uint64_t memory_base = 1 * MiB;
    static constexpr std::uint64_t memory_size = 2 * MiB;

    /// `host` lends its clock.
    QemuGuest(driver::Machine& host, bridges::EventLoop& event_loop)
        : ForwardingMachine(host), event_loop_(event_loop) {}

    static std::pair<FileDescriptor, FileDescriptor> socket_pair() {
        std::array<int, 2> ends{};
        checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make sockets");
        return {FileDescriptor(ends[0]), FileDescriptor(ends[1])};
    }

    /// Returns the proxy's end.
    FileDescriptor plug_in() {
        auto [own, other] = socket_pair();
        link_ = std::move(own);
        lost_ = false;
        return std::move(other);
    }
    void unplug() { link_ = {}; }

    static std::vector<std::uint8_t> message(Code code, std::vector<std::uint64_t> body = {}) {
        body.insert(body.begin(), {code, body.size() * sizeof(body[0])});
        const auto* bytes = reinterpret_cast<const std::uint8_t*>(body.data());
        return {bytes, bytes + body.size() * sizeof(body[0])};
    }
    static std::vector<std::uint8_t> memory_map(std::uint64_t size = memory_size) {
        std::vector<std::uint64_t> addresses_sizes_offsets(24);
        addresses_sizes_offsets[0] = memory_base;
        addresses_sizes_offsets[8] = size;
        return message(map_memory, addresses_sizes_offsets);
    }

    void send(ConstBytes bytes, bool with_memory = false) {
        iovec whole{const_cast<std::uint8_t*>(bytes.data()), bytes.size()};
        msghdr header{.msg_iov = &whole, .msg_iovlen = 1};
        exec::Attachment control;
        if (with_memory) control.send_with(header, memory.descriptor());
        sendmsg(link_.get(), &header, MSG_DONTWAIT | MSG_NOSIGNAL);
        event_loop_.settle_soon();
    }

    bool has_answer() const {
        char first = 0;
        return recv(link_.get(), &first, 1, MSG_DONTWAIT | MSG_PEEK) == 1;
    }
    /// All ones if no answer comes, and from then on.
    std::uint64_t answer() {
        std::array<std::uint64_t, 3> words{};
        for (int round = 1; !lost_ && round < 60; ++round) {
            sleep_until(now() + round * 1us);
            const ssize_t size = recv(link_.get(), words.data(), sizeof words, MSG_DONTWAIT);
            if (size == sizeof words) return words[2];
            lost_ = size >= 0 || errno != EAGAIN;
        }
        lost_ = true;
        return ~0ULL;
    }

    std::uint32_t read_config(std::uint32_t address, unsigned size) override {
        if (address - pcie::device_config_base >= page_size) return ~0U;
        return ask(config_read, {address - pcie::device_config_base, size});
    }
    void write_config(std::uint32_t address, unsigned size, std::uint32_t value) override {
        ask(config_write, {std::uint64_t{value} << 32 | (address - pcie::device_config_base), size});
    }
    void read_mmio(BusAddress address, Bytes data) override {
        const std::uint64_t value = ask(bar_read, {raw(address), 0, data.size()});
        std::memcpy(data.data(), &value, std::min(data.size(), sizeof value));
    }
    void write_mmio(BusAddress address, ConstBytes data) override {
        for (std::size_t at = 0; at < data.size(); at += 8) {
            std::uint64_t value = 0;
            const std::size_t size = std::min(data.size() - at, sizeof value);
            std::memcpy(&value, &data[at], size);
            ask(bar_write, {raw(address) + at, value, size});
        }
    }
    void write_combined(BusAddress address, ConstBytes data) override { write_mmio(address, data); }

    driver::DmaRange allocate(std::size_t size) override {
        const std::optional<std::uint64_t> offset = memory.allocate(size);
        if (!offset) return {};
        return {BusAddress{memory_base + *offset}, memory.from(*offset).first(size)};
    }
    void free(const driver::DmaRange& range) override {
        memory.free(raw(range.address) - memory_base, range.bytes.size());
    }
    void set_interrupt_handler(InterruptHandler /*handler*/) override {}
    void watch(BusAddress /*address*/, std::size_t /*size*/) override {}

    host::Ram memory{memory_size, true};

private:
    std::uint64_t ask(Code code, std::vector<std::uint64_t> body) {
        if (!lost_) send(message(code, std::move(body)));
        return answer();
    }

    bridges::EventLoop& event_loop_;
    FileDescriptor link_;
    bool lost_ = false;
};

} // namespace rnicsim::fuzz
