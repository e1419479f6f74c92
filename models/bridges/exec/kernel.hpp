#pragma once

#include <rnicsim/exec/cm/connection_manager.hpp>
#include <rnicsim/exec/processes/program.hpp>
#include <rnicsim/exec/sysfs/inspector.hpp>
#include <rnicsim/exec/uverbs/verbs_device.hpp>

namespace rnicsim::exec {

/// Runs a command whose processes use the hosts' adapters through unmodified libibverbs and librdmacm, by
/// standing in for the part of Linux that lies between those libraries and a driver. It brings the adapters up,
/// starts the command, and stops the simulation once that has ended and its resources are freed.
class Kernel : public Module, private KernelServices {
public:
    struct Host {
        host::Host& hardware;
        driver::Machine& machine;
        std::uint32_t ipv4 = 0; ///< in host byte order
        const adapter::Adapter& adapter;
    };

    struct Settings {
        std::vector<std::string> command;
        TimeSettings time;
        std::vector<bridges::Station> peers;
        std::optional<RealPortAddresses> real_port; ///< under the verbs backend
        std::shared_ptr<UserSpace> user_space;      ///< if set, takes the place of the command
    };

    /// A process asks for one of the device files.
    std::function<void(std::string_view name)> on_open = [](std::string_view) {};

    Kernel(const sc_core::sc_module_name& name, bridges::EventLoop& event_loop, std::vector<Host> hosts,
           Settings settings);

    /// Empty if the command has not ended.
    std::optional<int> exit_status() const { return program_->exit_status(); }
    /// Whether every file has been closed, and its resources freed.
    bool is_idle() const { return !files_.busy(); }
    /// How many processes have opened an adapter.
    std::size_t users() const { return program_->users.size(); }
    /// Throws what kept the command from starting, if anything did.
    void check_start() const;
    std::vector<std::string> describe_threads() const { return threads_.describe(); }
    /// Whether every thread waits of its own accord.
    bool is_at_rest() const { return threads_.all_at_rest(); }
    /// If a process can do nothing until this CQ's completion channel has an event: all the CQs of that channel.
    std::vector<CqHandle> awaited_with(std::uint32_t host, CqHandle cq) const;
    void on_interruption(std::function<void()> handler) { program_->on_interruption = std::move(handler); }

private:
    std::uint32_t host_count() const override { return static_cast<std::uint32_t>(hosts_.size()); }
    host::Cpu& cpu_of(std::uint32_t host) override { return hosts_.at(host).hardware.cpu; }
    Result carry_out(Thread& caller, Call call, std::uint64_t file, ConstBytes payload) override;

    void run_driver(std::uint32_t host);
    Node describe(std::uint32_t host, driver::Device& device, const ProviderKind& provider) const;
    void stop_when_clean();
    Result dispatch(Thread& caller, Call call, std::uint64_t file, ConstBytes payload);
    Result open(Process& process, std::string_view name);
    std::span<const Node> visible_to(const Process& process) const;

    bridges::EventLoop& event_loop_;
    std::vector<Host> hosts_;
    std::vector<bridges::Station> peers_;
    std::optional<RealPortAddresses> real_port_;
    Nodes nodes_;
    std::vector<VerbsDevice*> devices_;
    std::size_t drivers_running_ = 0;
    sc_core::sc_event shut_down_;
    std::exception_ptr failure_;
    Threads threads_;
    FileTable files_;
    ConnectionManager connections_;
    Inspector inspector_{nodes_, devices_, connections_};
    std::shared_ptr<UserSpace> program_;
};

} // namespace rnicsim::exec
