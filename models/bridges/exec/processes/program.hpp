#pragma once

#include <rnicsim/bridges/event_loop.hpp>
#include <rnicsim/exec/hosts/cluster.hpp>
#include <rnicsim/support/child_process.hpp>

#include <filesystem>
#include <set>

#include <signal.h>

namespace rnicsim::exec {

/// Whatever makes requests of the stand-in kernel.
class UserSpace {
public:
    /// A signal has asked the run to end.
    std::function<void()> on_interruption;

    virtual ~UserSpace() = default;

    /// A listening socket, to which each thread connects.
    virtual FileDescriptor open_socket() const = 0;
    /// The adapters are up. `on_end` is called once there is an exit status.
    virtual void start(const Nodes& nodes, std::function<void()> on_end) = 0;
    virtual std::optional<int> exit_status() const = 0;

    /// The ids of the processes that have opened an adapter.
    std::set<int> users;
};

/// The command under `rnicsim exec`, with all that it starts, and the private directory through which they find the
/// simulator. Neither a process nor a file outlives this object.
class Program : public UserSpace {
public:
    /// Throws if the preloaded library is not installed.
    Program(bridges::EventLoop& event_loop, std::vector<std::string> command);
    Program(const Program&) = delete;
    Program& operator=(const Program&) = delete;
    ~Program() override;

    FileDescriptor open_socket() const override;
    /// `on_end` is called once the command has ended and whatever it left behind has been killed.
    void start(const Nodes& nodes, std::function<void()> on_end) override;

    /// As a shell reports it: 128 plus the number of a fatal signal; 127 or 126 if it could not be run.
    std::optional<int> exit_status() const override { return exit_status_; }

private:
    LaunchOptions launch_options() const;
    void take_signal();
    void reap();
    void show_hints() const;

    bridges::EventLoop& event_loop_;
    std::vector<std::string> command_;
    std::filesystem::path library_;
    std::filesystem::path directory_;
    std::optional<Cluster> cluster_;
    sigset_t original_mask_{};
    FileDescriptor signals_;
    int child_ = 0; ///< the command's keeper
    unsigned requests_to_end_ = 0;
    std::optional<int> exit_status_;
    std::function<void()> on_end_;
};

} // namespace rnicsim::exec
