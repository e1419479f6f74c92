#pragma once

#include <rnicsim/ethernet/ethernet_bridge.hpp>
#include <rnicsim/ethernet/shared_mac.hpp>
#include <rnicsim/qemu/job.hpp>
#include <rnicsim/qemu/pci_proxy.hpp>
#include <rnicsim/support/child_process.hpp>

namespace rnicsim::qemu {

/// One QEMU process and its connections. With a `host` it has that host's adapter, beside a vmxnet3 unless the adapter
/// has a netdev; with a `bridge` it has a plain network card on the fabric, and runs Soft-RoCE.
class Guest {
public:
    struct Place {
        std::size_t number = 0;
        MacAddress mac{};
        host::Host* host = nullptr;
        bridges::EthernetBridge* bridge = nullptr;
        bridges::SharedMac* shared_mac = nullptr; ///< takes the vmxnet3's frames, in place of the hub
        bridges::Fence fence{};                   ///< if set, all that leaves the guest waits for it
    };

    /// QEMU has accepted its options, and the guest runs.
    std::function<void()> on_start = [] {};
    /// QEMU has ended, and all that the guest held is released.
    std::function<void()> on_end;

    /// Starts QEMU. Call it during elaboration.
    Guest(const Job& job, const Place& place, bridges::EventLoop& event_loop, bridges::Hub& hub);
    ~Guest();

    pid_t process_id() const { return process_->id(); }
    void stop();
    /// After on_end: whether QEMU ended without an error.
    bool ended_in_order() { return process_->wait() == 0; }
    /// After on_end: what ended the guest, with the last of its console.
    std::string describe_exit();

private:
    /// Returns our end of a new socket pair; `option` goes to QEMU with the number of the other end in place of {}.
    FileDescriptor connect(const std::string& flag, std::string_view option);
    void add(std::initializer_list<std::string> words) { command_.insert(command_.end(), words); }
    void add_machine();
    std::unique_ptr<bridges::FrameChannel> channel_on(FileDescriptor frames);
    std::unique_ptr<bridges::FrameChannel> add_card(const std::string& name, const std::string& device,
                                                    const MacAddress& mac);
    void join(bridges::Hub& hub, std::unique_ptr<bridges::FrameChannel> card);
    void add_network(bridges::Hub& hub);
    void add_management_network(bridges::Hub& hub);
    void fence_network(const std::string& id);
    void add_adapter();
    void add_system();
    void add_console();
    void add_output(const std::string& name, int destination);
    void read_from(FileDescriptor source, std::function<void(std::string_view)> take);
    void after_fence(std::function<void()> action);
    void take_console(std::string_view text);
    void note_end();

    const Job& job_;
    const Settings& settings_;
    Place place_;
    bridges::EventLoop& event_loop_;
    std::vector<std::string> command_;
    std::vector<FileDescriptor> far_ends_;
    std::vector<FileDescriptor> sources_;
    std::size_t open_connections_ = 0;
    std::unique_ptr<bridges::FrameChannel> card_on_hub_;
    std::vector<std::unique_ptr<bridges::FrameChannel>> detours_;
    std::unique_ptr<PciProxy> proxy_;
    std::unique_ptr<ChildProcess> process_;
    std::deque<std::string> console_{""};
    bool panicked_ = false;
};

} // namespace rnicsim::qemu
