#pragma once

#include <rnicsim/bridges/event_loop.hpp>
#include <rnicsim/bridges/fence.hpp>
#include <rnicsim/host/host.hpp>

#include <deque>

namespace rnicsim::qemu {

/// Makes a QEMU guest the software of a simulated host. Its accesses to QEMU's x-pci-proxy-dev become the CPU's, its
/// memory is mapped into the host's, and interrupt messages return through QEMU's qtest interface.
class PciProxy : public Module {
public:
    /// QEMU resets its machine, as it does just before the guest starts.
    std::function<void()> on_reset = [] {};
    /// QEMU has gone, the function has been reset, and the guest's memory is unmapped.
    std::function<void()> on_release;
    /// If set, the guest's processor waits for it after each store to the adapter, which may have been a doorbell.
    bridges::Fence fence;

    /// `device` and `qtest` are connected stream sockets.
    PciProxy(const sc_core::sc_module_name& name, bridges::EventLoop& event_loop, host::Host& host,
             FileDescriptor device, FileDescriptor qtest);
    ~PciProxy() override;

    /// After on_release, serves another guest.
    void connect(FileDescriptor device, FileDescriptor qtest);

    /// Why the proxy hung up on QEMU, or empty.
    const std::string& error() const { return error_; }

private:
    enum class Code : std::uint32_t {
        map_memory,
        reply,
        write_config,
        read_config,
        write_bar,
        read_bar,
        set_interrupt_descriptors,
        reset,
        hang_up, ///< our own
    };
    struct Request {
        Code code = Code::hang_up;
        std::vector<std::uint8_t> body;
        std::vector<FileDescriptor> descriptors;
    };

    void receive();
    bool read_some();
    void hang_up(std::string cause);
    void queue(Request request);
    void serve();
    std::optional<std::uint64_t> perform(const Request& request);
    std::uint64_t access_config(const Request& request);
    std::uint64_t access_bar(const Request& request);
    void wait_for_fence();
    void map_memory(const Request& request);
    bool map_region(std::uint64_t address, std::uint64_t size, int file, std::uint64_t offset);
    void unmap_memory();
    void refuse_high_bars();
    std::uint32_t read_config(std::uint32_t offset, unsigned size);
    void write_config(std::uint32_t offset, unsigned size, std::uint32_t value);
    /// 0 for a function that has been removed.
    std::uint32_t find_express_capability();
    void save_power_on_state();
    void reset_function();
    void forward(const host::Cpu::Interrupt& interrupt);

    bridges::EventLoop& event_loop_;
    host::Host& host_;
    FileDescriptor device_;
    FileDescriptor qtest_;
    std::vector<std::uint8_t> arrived_;    ///< of the next message
    std::vector<FileDescriptor> attached_; ///< to it
    std::deque<Request> requests_;
    Sleeper server_;
    Sleeper fenced_store_;
    bool serving_ = true;
    bool connected_ = false;
    std::map<std::uint64_t, Bytes> regions_;
    /// By offset: the registers that a function-level reset leaves alone, in whole or in part.
    std::map<std::uint32_t, std::uint32_t> power_on_state_;
    std::string error_;

    Counter resets_{*this, "resets"};
};

} // namespace rnicsim::qemu
