#include "session.hpp"

#include "clocks.hpp"
#include "direct_queues.hpp"
#include "hooks.hpp"
#include "lent_memory.hpp"
#include "mailbox.hpp"
#include "own_descriptors.hpp"
#include "signals.hpp"
#include "spin_locks.hpp"
#include "spin_probe.hpp"
#include "timers.hpp"
#include "waits.hpp"

#include <rnicsim/abi/uverbs_call.hpp>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

namespace rnicsim::exec {

namespace {

pthread_mutex_t join_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_key_t thread_exit_key;
std::atomic<int> memory_file = -1;

[[noreturn]] void give_up(const char* cause) {
    if (errno == EMFILE) cause = "it has too many open files";
    if (errno == ENFILE) cause = "the simulator has too many open files";
    dprintf(STDERR_FILENO, "rnicsim exec: %s (%d): %s: %s\n", program_invocation_short_name, getpid(), cause,
            errno == EMFILE || errno == ENFILE ? "raise the limit with ulimit -n" : strerror(errno));
    _exit(1);
}

// These use bare system calls, which are neither hooked nor points of cancellation.

void send_on_socket(RequestHeader header, ConstBytes payload, int descriptor) {
    std::array parts{iovec{&header, sizeof header}, iovec{const_cast<std::uint8_t*>(payload.data()), payload.size()}};
    msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    Attachment control;
    if (descriptor >= 0) control.send_with(message, descriptor);
    if (syscall(SYS_sendmsg, thread.socket, &message, MSG_NOSIGNAL) < 0) give_up("lost the simulator");
}

void send_request(Call what, ConstBytes payload, std::uint64_t file, int descriptor = -1, bool spins = false) {
    if (what != Call::sample) note_call();
    if (process.joined && process.welcome.cpu_scale != 0 && what != Call::interrupt && what != Call::sample)
        thread_time();
    RequestHeader header{what, static_cast<std::uint32_t>(payload.size()), thread.clock, file,
                         std::exchange(thread.worked, {})};
    if (what == Call::idle && file != 0) header.time = thread.held_at;
    if (!mail_request(header, payload, descriptor >= 0, spins)) send_on_socket(header, payload, descriptor);
}

Answer receive_from_socket(Bytes result) {
    Answer answer;
    std::array parts{iovec{static_cast<ReplyHeader*>(&answer), sizeof(ReplyHeader)},
                     iovec{result.data(), result.size()}};
    Attachment control;
    msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    control.receive_with(message);
    long received = 0;
    do {
        errno = ECONNRESET;
        received = syscall(SYS_recvmsg, thread.socket, &message, MSG_CMSG_CLOEXEC);
    } while (received < 0 && errno == EINTR);
    if (received < static_cast<long>(sizeof(ReplyHeader))) give_up("lost the simulator");
    if (const cmsghdr* attachment = CMSG_FIRSTHDR(&message)) answer.descriptor = load<int>(CMSG_DATA(attachment));
    if ((message.msg_flags & MSG_CTRUNC) != 0 && answer.error != pin_first) answer.error = EMFILE;
    return answer;
}

Answer receive_reply(Bytes result) {
    Answer answer;
    if (!collect_reply(answer, result)) answer = receive_from_socket(result);
    if (thread.clock < answer.time) thread.clock = answer.time;
    thread.last_completion = answer.last_completion;
    return answer;
}

/// A signal handler may make a call in the middle of a wait, or jump out of one.
void finish_wait(bool interrupt) {
    if (!thread.waiting) return;
    if (interrupt) send_request(Call::interrupt, {}, 0);
    receive_reply({});
    thread.waiting = false;
}

/// Setting one up takes as long as a few calls, so a thread that makes no more goes without.
void ask_for_mailbox_when_due() {
    constexpr unsigned calls_without_mailbox = 32;
    if (++thread.calls != calls_without_mailbox) return;
    send_on_socket({Call::mailbox}, {}, -1);
    const int page = receive_from_socket({}).descriptor;
    if (page < 0) return;
    map_mailbox(page);
    syscall(SYS_close, page);
}

void disconnect(void* /*unused*/ = nullptr) {
    close_kept(thread.socket);
    thread.socket = -1;
    thread.calls = 0;
    unmap_mailbox();
    forget_spins();
    thread.waiting = false;
}

/// The child keeps its parent's clocks, and connects by itself when it has something to ask.
void after_fork() {
    disconnect();
    join_lock = PTHREAD_MUTEX_INITIALIZER;
    process.id = getpid();
    process.welcome.process = 0;
    close_kept(memory_file.exchange(-1));
}

/// Returns the socket, or -1.
int connect_to_simulator() {
    // Going through a descriptor lifts the limit of 108 bytes on a socket's path.
    const long directory = syscall(SYS_open, run_directory(), O_PATH | O_CLOEXEC);
    if (directory < 0) return -1;
    sockaddr_un address{.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%ld/%s", directory, socket_name);
    long socket = syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (socket >= 0 && syscall(SYS_connect, socket, &address, sizeof address) != 0)
        syscall(SYS_close, std::exchange(socket, -1));
    syscall(SYS_close, directory);
    return static_cast<int>(socket);
}

Answer say_hello() {
    const auto memory = static_cast<int>(syscall(SYS_open, "/proc/self/mem", O_RDWR | O_CLOEXEC));
    if (memory < 0) give_up("cannot open /proc/self/mem");
    const Hello hello{.thread_id = gettid(), .host = confined_host(), .process = process.welcome.process};
    send_request(Call::hello, bytes_of(hello), 0, memory);
    syscall(SYS_close, memory);
    const Answer answer = receive_reply(writable_bytes_of(process.welcome));
    errno = answer.error;
    if (answer.error == ENODEV) give_up("RNICSIM_HOST names no host of the platform");
    if (answer.error != 0) give_up("the simulator refused the connection");
    return answer;
}

/// The last of `descriptors` becomes the thread's socket. Returns how many are ready, or -1 after a signal handler.
int wait_among(std::span<pollfd> descriptors, Call what, ConstBytes payload, const sigset_t* given_mask) {
    join();
    const KeepErrno keep;
    const SignalsHeld held;
    finish_wait(true);
    ask_for_mailbox_when_due();
    send_request(what, payload, 0);
    thread.waiting = true;
    thread.calls_since_wait = 0;
    descriptors.back() = {thread.socket, POLLIN, 0};
    sigset_t mask = given_mask != nullptr ? without_traps(*given_mask) : held.previous();
    sigaddset(&mask, probe_signal);
    const int ready = poll_for_real(descriptors, mask);
    finish_wait(ready <= 0 || descriptors.back().revents == 0);
    watch_new_cqs();
    skip_computing();
    return ready;
}

void join_process(int shared_page) {
    const long page =
        syscall(SYS_mmap, nullptr, sizeof(SharedPage), PROT_READ | PROT_WRITE, MAP_SHARED, shared_page, 0L);
    if (page == -1) give_up("cannot map the simulator's clock");
    process.shared = reinterpret_cast<SharedPage*>(page);
    process.id = getpid();
    pthread_key_create(&thread_exit_key, disconnect);
    pthread_atfork(nullptr, nullptr, after_fork);
    install_signal_handlers();
    if (process.welcome.real_clocks == 0) start_simulated_clocks();
    process.joined = true;
}

} // namespace

const char* run_directory() {
    // A copy, because the program may clear its environment.
    static std::array<char, 2048> directory;
    if (directory[0] == 0) {
        const char* value = getenv(directory_variable);
        if (value == nullptr) return nullptr;
        snprintf(directory.data(), directory.size(), "%s", value);
    }
    return directory.data();
}

std::uint32_t confined_host() {
    const char* text = getenv(host_variable);
    if (text == nullptr || *text == 0) return any_host;
    char* end = nullptr;
    const unsigned long host = strtoul(text, &end, 10);
    constexpr std::uint32_t no_such_host = any_host - 1;
    return *end == 0 && host < no_such_host ? static_cast<std::uint32_t>(host) : no_such_host;
}

void join() {
    if (thread.socket >= 0) return;
    const KeepErrno keep;
    bool is_first = false;
    {
        const SignalsHeld held;
        pthread_mutex_lock(&join_lock);
        const int socket = connect_to_simulator();
        if (socket < 0) give_up("cannot reach the simulator");
        thread.socket = keep_descriptor(socket);
        const int shared_page = say_hello().descriptor;
        is_first = !process.joined;
        if (is_first) join_process(shared_page);
        syscall(SYS_close, shared_page);
        pthread_setspecific(thread_exit_key, &thread);
        pthread_mutex_unlock(&join_lock);
    }
    accept_traps();
    skip_computing();
    trap_cycle_counter(true);
    if (!is_first || !process.simulated_clocks) return;
    adopt_alarm();
    adopt_timers();
}

int own_memory() {
    if (memory_file < 0) memory_file = keep_descriptor(syscall(SYS_open, "/proc/self/mem", O_RDONLY | O_CLOEXEC));
    return memory_file;
}

bool is_traced() {
    std::array<char, 512> text{};
    const long status = syscall(SYS_open, "/proc/self/status", O_RDONLY | O_CLOEXEC);
    syscall(SYS_read, status, text.data(), text.size() - 1);
    syscall(SYS_close, status);
    return strstr(text.data(), "TracerPid:\t0\n") == nullptr;
}

Answer call(Call what, ConstBytes payload, std::uint64_t file, Bytes result, int attached) {
    join();
    const KeepErrno keep;
    const SignalsHeld held;
    const SpinLockInCall lock;
    finish_wait(true);
    thread.uses_device = thread.uses_device || what == Call::write || what == Call::store;
    if (what != Call::sample) ask_for_mailbox_when_due();
    send_request(what, payload, file, attached, true);
    Answer answer = receive_reply(result);
    while (answer.error == pin_first && result.size() >= sizeof(PinRequest)) {
        const auto request = load<PinRequest>(result.data());
        const LentMemory lent(SYS_mlock, request.start, request.length);
        const PinResult pinned = pin_own_memory(answer.descriptor, request);
        syscall(SYS_close, answer.descriptor);
        send_request(Call::pinned, bytes_of(pinned), 0);
        answer = receive_reply(result);
    }
    if (what != Call::sample) watch_new_cqs();
    if (what != Call::sample || answer.value != 0) skip_computing();
    if (what != Call::sample) expect_spin();
    return answer;
}

void tell(Call what, ConstBytes payload) {
    if (thread.socket >= 0) {
        call(what, payload);
        return;
    }
    const KeepErrno keep;
    const SignalsHeld held;
    thread.socket = connect_to_simulator();
    if (thread.socket < 0) return;
    send_on_socket({what, static_cast<std::uint32_t>(payload.size())}, payload, -1);
    receive_from_socket({});
    syscall(SYS_close, std::exchange(thread.socket, -1));
}

void call_idle(Idle idle) {
    idle.store = std::exchange(thread.held_store, {});
    idle.earliest = thread.clock;
    call(Call::idle, bytes_of(idle), idle.store.size != 0 ? thread.held_file : 0);
}

bool wait(Call what, ConstBytes payload) {
    pollfd reply{};
    return wait_among({&reply, 1}, what, payload, nullptr) > 0;
}

int block(std::span<pollfd> descriptors, Time deadline, const sigset_t* mask) {
    thread.serves_descriptors = true;
    const bool only_sleeps = descriptors.size() == 1 && deadline != never;
    const int ready = wait_among(descriptors, only_sleeps ? Call::sleep : Call::block, bytes_of(Sleep{deadline}), mask);
    return ready < 0 ? fail_with(EINTR) : ready - (descriptors.back().revents != 0 ? 1 : 0);
}

} // namespace rnicsim::exec
