#include <rnicsim/exec/processes/program.hpp>

#include <rnicsim/abi/exec_hints.hpp>
#include <rnicsim/exec/processes/keeper.hpp>
#include <rnicsim/exec/sysfs/device_tree.hpp>
#include <rnicsim/support/own_files.hpp>

#include <cstdio>
#include <fstream>
#include <set>

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

namespace rnicsim::exec {
namespace {

std::filesystem::path find_library() {
    auto library = own_file(library_name);
    if (!exists(library)) {
        throw std::runtime_error(fmt::format("cannot find {} (it is built on x86-64 only)", library.string()));
    }
    return library;
}

std::filesystem::path make_private_directory() {
    const char* given = getenv("TMPDIR");
    std::string name =
        absolute(std::filesystem::path(given != nullptr && *given != 0 ? given : "/tmp") / "rnicsim-XXXXXX");
    checked(mkdtemp(name.data()) == nullptr ? -1 : 0, "create " + name + ", in TMPDIR");
    return name;
}

std::string prepended(const std::string& value, const char* variable) {
    const char* rest = getenv(variable);
    return rest != nullptr && *rest != 0 ? value + ":" + rest : value;
}

/// Each thread, context and event channel of the program takes descriptors here.
void raise_descriptor_limit() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

/// The simulator and the program take turns many thousand times a second, and a spinning program does not give way.
/// Since Linux 6.12 a shorter slice wakes sooner, for the same share of the CPU.
void ask_for_prompt_wake_ups() {
    prctl(PR_SET_TIMERSLACK, 1);
    struct {
        std::uint32_t size, policy;
        std::uint64_t flags;
        std::int32_t nice;
        std::uint32_t priority;
        std::uint64_t slice_nanoseconds, deadline, period;
    } attributes{};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 || attributes.policy != SCHED_OTHER)
        return;
    attributes.slice_nanoseconds = 100'000;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

} // namespace

Program::Program(bridges::EventLoop& event_loop, std::vector<std::string> command)
    : event_loop_(event_loop), command_(std::move(command)), library_(find_library()) {
    sigset_t handled;
    sigemptyset(&handled);
    for (const int number : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT}) sigaddset(&handled, number);
    signals_ = FileDescriptor(checked(signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK), "watch for signals"));
    directory_ = make_private_directory();
    sigaddset(&handled, SIGPIPE);
    sigprocmask(SIG_BLOCK, &handled, &original_mask_);
    signal(SIGCHLD, SIG_DFL);
    event_loop_.watch(signals_.get(), [this] { take_signal(); });
}

Program::~Program() {
    event_loop_.unwatch(signals_.get());
    if (child_ != 0) kill_descendants();
    std::error_code ignored;
    remove_all(directory_, ignored);
}

FileDescriptor Program::open_socket() const {
    const std::string action = "listen in " + directory_.string();
    FileDescriptor listener(checked(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), action));
    // Going through a descriptor lifts the limit of 108 bytes on a socket's path.
    const FileDescriptor directory(checked(open(directory_.c_str(), O_PATH | O_CLOEXEC), action));
    sockaddr_un address{.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", directory.get(), socket_name);
    checked(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), action);
    checked(listen(listener.get(), SOMAXCONN), action);
    return listener;
}

void Program::start(const Nodes& nodes, std::function<void()> on_end) {
    on_end_ = std::move(on_end);
    write_device_trees(directory_, nodes);
    cluster_.emplace(directory_, nodes);
    // LD_PRELOAD has no way to quote its separators.
    if (library_.string().find_first_of(" :") != std::string::npos) {
        create_symlink(library_, directory_ / library_.filename());
        library_ = directory_ / library_.filename();
    }
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    fflush(nullptr);
    hint_if_out_of_reach(command_.front().c_str(), true, true, directory_.c_str());
    child_ = start_kept(command_, launch_options(), directory_);
    ask_for_prompt_wake_ups();
    raise_descriptor_limit();
}

LaunchOptions Program::launch_options() const {
    LaunchOptions options{.signal_mask = original_mask_, .error_prefix = "rnicsim exec", .cannot_execute_status = 126};
    options.environment.emplace_back(directory_variable, directory_.string());
    options.environment.emplace_back("LD_PRELOAD", prepended(library_, "LD_PRELOAD"));
    // A program built with AddressSanitizer would insist that its runtime be loaded first.
    options.environment.emplace_back("ASAN_OPTIONS", prepended("verify_asan_link_order=0", "ASAN_OPTIONS"));
    options.environment.emplace_back("SYSFS_PATH", std::nullopt);
    cluster_->add_to(options);
    return options;
}

void Program::take_signal() {
    signalfd_siginfo signal{};
    if (read(signals_.get(), &signal, sizeof signal) != sizeof signal) return;
    if (signal.ssi_signo == SIGCHLD) return reap();
    if (exit_status_) return event_loop_.stop();
    if (on_interruption) on_interruption();
    if (child_ == 0) {
        exit_status_ = 128 + static_cast<int>(signal.ssi_signo);
        return event_loop_.stop();
    }
    // What comes from the terminal has reached the command already, and a debugger lives through any number of those.
    if (signal.ssi_code != SI_KERNEL)
        kill(child_, ++requests_to_end_ > 2 ? SIGKILL : static_cast<int>(signal.ssi_signo));
}

void Program::reap() {
    int status = 0;
    for (int ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (ended != child_ || exit_status_) continue;
        exit_status_ = exit_status_of(status);
        kill_descendants();
        show_hints();
        on_end_();
    }
}

void Program::show_hints() const {
    if (exit_status_ == 0 || !users.empty()) return;
    constexpr std::size_t most_hints = 5;
    std::ifstream file(directory_ / hints_name);
    std::set<std::string> shown;
    for (std::string line; shown.size() < most_hints && std::getline(file, line);) {
        if (shown.insert(line).second) fmt::print(stderr, "{}\n", line);
    }
}

} // namespace rnicsim::exec
