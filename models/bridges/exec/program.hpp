#pragma once

#include <rnicsim/bridges/exec/node.hpp>
#include <rnicsim/bridges/outside.hpp>

#include <filesystem>

#include <signal.h>

namespace rnicsim::exec {

/// The command under `rnicsim exec`, with all that it starts, and the private directory through which they find the
/// simulator. Neither a process nor a file outlives this object.
class Program {
public:
    /// Throws if the preloaded library is not installed.
    explicit Program(bridges::Outside& outside);
    Program(const Program&) = delete;
    Program& operator=(const Program&) = delete;
    ~Program();

    bridges::Descriptor open_socket() const;
    /// `on_end` is called once the command has ended and whatever it left behind has been killed.
    void start(const std::vector<std::string>& command, const Nodes& nodes, std::function<void()> on_end);

    /// As a shell reports it: 128 plus the number of a fatal signal; 127 or 126 if it could not be run.
    std::optional<int> exit_status() const { return exit_status_; }

private:
    [[noreturn]] void become(const std::vector<std::string>& command, const Nodes& nodes, int parent) const;
    void take_signal();
    void reap();
    void kill_remaining();

    bridges::Outside& outside_;
    std::filesystem::path library_;
    std::filesystem::path directory_;
    sigset_t original_mask_{};
    bridges::Descriptor signals_;
    int child_ = 0;
    unsigned requests_to_end_ = 0;
    std::optional<int> exit_status_;
    std::function<void()> on_end_;
};

} // namespace rnicsim::exec
