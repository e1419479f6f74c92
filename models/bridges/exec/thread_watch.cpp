/// Deciding whether a thread that makes no request is still computing.
#include <rnicsim/exec/threads.hpp>

#include <cstdio>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

namespace rnicsim::exec {
namespace {

using bridges::RealClock;

/// CPU time, so a loaded machine changes nothing, after which a thread that makes no call stops holding time.
constexpr std::chrono::milliseconds patience = 50ms;
/// How often the adapter's writes make a silent thread hold time again for a moment.
constexpr unsigned most_graces = 256;

// These set only how soon something is noticed, not what is simulated. Short timeouts are costly, so they are kept
// for threads that have lately blocked or spun.
constexpr unsigned calls_until_trusted = 24;
constexpr RealClock::duration first_look_at_doubtful = 40us;
constexpr RealClock::duration first_look_at_trusted = 2ms;
constexpr RealClock::duration longest_look_gap = 10ms;
constexpr RealClock::duration review_interval = 1ms;

/// A thread stopped by a debugger holds time, so the simulation stands still at a breakpoint.
bool is_busy(char kernel_state) { return kernel_state == 'R' || kernel_state == 'D' || kernel_state == 't'; }

template <std::size_t size>
std::string_view read_text(int descriptor, std::array<char, size>& room) {
    const ssize_t length = std::max<ssize_t>(pread(descriptor, room.data(), size - 1, 0), 0);
    room[length] = 0;
    return {room.data(), static_cast<std::size_t>(length)};
}

} // namespace

Thread::KernelView Thread::ask_kernel() const {
    std::array<char, 512> room;
    const std::string_view text = read_text(status_.get(), room);
    const std::size_t name_end = text.rfind(')');
    KernelView view;
    long user_ticks = 0;
    long system_ticks = 0;
    if (name_end != std::string_view::npos) {
        sscanf(&text[name_end], ") %c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %ld %ld", &view.state, &user_ticks,
               &system_ticks);
    }
    view.cpu_time = 1000ms * (user_ticks + system_ticks) / sysconf(_SC_CLK_TCK);
    return view;
}

bool Thread::is_traced() const {
    const std::string path = fmt::format("/proc/{}/task/{}/status", process_->id(), id_);
    const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    std::array<char, 512> room;
    return read_text(file.get(), room).find("TracerPid:\t0\n") == std::string_view::npos;
}

void Thread::begin_watching() {
    state_ = State::running;
    signalled_ = false;
    graces_ = 0;
    cpu_time_at_first_look_.reset();
    calls_since_quiet_ = std::min(calls_since_quiet_ + 1, calls_until_trusted);
    look_gap_ = calls_since_quiet_ < calls_until_trusted ? first_look_at_doubtful : first_look_at_trusted;
    next_look_ = RealClock::now() + look_gap_;
}

void Thread::hold_time() {
    if (state_ == State::spinning) {
        begin_watching();
    } else if (++graces_ <= most_graces) {
        state_ = State::running;
        next_look_ = RealClock::now() + 5 * first_look_at_doubtful;
    } else {
        return;
    }
    threads_.publish_time();
    threads_.event_loop_.settle_soon();
}

void Thread::look() {
    const KernelView view = ask_kernel();
    look_gap_ = std::min(look_gap_ * 3 / 2, longest_look_gap);
    next_look_ = RealClock::now() + look_gap_;
    if (!is_busy(view.state)) {
        state_ = State::blocked;
        calls_since_quiet_ = 0;
        // Its last act may have been to wake another.
        threads_.next_review_ = {};
        return wake_spinning_siblings();
    }
    if (view.state != 'R' || !bridges::EventLoop::time_is_wanted()) return;
    if (!cpu_time_at_first_look_) cpu_time_at_first_look_ = view.cpu_time;
    if (view.cpu_time - *cpu_time_at_first_look_ > patience) {
        if (graces_ == 0) ++threads_.silences_;
        state_ = State::silent;
    } else if (!is_traced()) {
        ++threads_.probes_;
        tgkill(process_->id(), id_, probe_signal);
    }
}

void Thread::review() {
    if (!process_ || (state_ != State::blocked && state_ != State::silent && state_ != State::spinning)) return;
    if (!is_busy(ask_kernel().state)) {
        state_ = State::blocked;
    } else if (state_ == State::blocked) {
        begin_watching();
    }
}

std::optional<Thread::RealTime> Thread::hold(RealTime real_now) {
    if (signalled_) {
        signalled_ = state_ == State::calling && !interrupted_ && ask_kernel().state == 'R';
        if (signalled_) return real_now + first_look_at_doubtful;
    }
    if (state_ == State::running && real_now >= next_look_) look();
    return state_ == State::running ? std::optional{next_look_} : std::nullopt;
}

std::string_view Thread::activity() const {
    if (awaits_ == Awaits::completions || awaits_ == Awaits::any_write) return "polls for completions";
    if (awaits_ == Awaits::spin || state_ == State::spinning) return "spins on memory";
    if (awaits_ == Awaits::time) return request_.call == Call::idle ? "polls for completions" : "sleeps";
    if (state_ == State::blocked) return "is blocked in a system call";
    return state_ == State::calling ? "is in a verbs call" : "computes";
}

std::vector<std::string> Threads::describe() const {
    std::vector<std::string> lines;
    for (const Thread& thread : threads_) {
        if (!thread.process_ || thread.state_ == Thread::State::gone) continue;
        lines.push_back(fmt::format("process {}: thread {} {}", thread.process_->id(), thread.id_, thread.activity()));
    }
    return lines;
}

Threads::Threads(const sc_core::sc_module_name& name, bridges::EventLoop& event_loop, Services& services,
                 bool real_clocks)
    : Module(name), event_loop_(event_loop), services_(services), real_clocks_(real_clocks),
      shared_file_(checked(memfd_create("rnicsim-clock", MFD_CLOEXEC | MFD_ALLOW_SEALING), "share memory")) {
    checked(ftruncate(shared_file_.get(), sizeof(SharedPage)), "share memory");
    fcntl(shared_file_.get(), F_ADD_SEALS, F_SEAL_SHRINK);
    void* page = mmap(nullptr, sizeof(SharedPage), PROT_READ | PROT_WRITE, MAP_SHARED, shared_file_.get(), 0);
    checked(page == MAP_FAILED ? -1 : 0, "share memory");
    shared_ = new (page) SharedPage{};
    event_loop_.add(*this);
}

Threads::~Threads() {
    event_loop_.remove(*this);
    event_loop_.unwatch(listener_.get());
    threads_.clear();
    munmap(shared_, sizeof(SharedPage));
}

void Threads::listen(FileDescriptor socket) {
    listener_ = std::move(socket);
    event_loop_.watch(listener_.get(), [this] { accept(); });
}

void Threads::accept() {
    FileDescriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket && (errno == EMFILE || errno == ENFILE)) checked(-1, "accept another thread of the program");
    if (!socket) return;
    const auto thread = threads_.emplace(threads_.end(), *this, std::move(socket));
    services_.cpu_of(0).spawn("program", [this, thread] {
        thread->serve();
        threads_.erase(thread);
    });
}

std::shared_ptr<Process> Threads::find_process(int id, Hello& hello, FileDescriptor memory) {
    if (hello.process != 0 && hello.process <= processes_.size()) {
        auto known = processes_[hello.process - 1].lock();
        if (known && known->id() == id) return known;
    }
    const auto vacant = std::ranges::find_if(processes_, &std::weak_ptr<Process>::expired);
    const auto slot = static_cast<std::uint32_t>(vacant - processes_.begin());
    if (slot == Process::slots) return nullptr;
    auto process = std::make_shared<Process>(id, hello.host, std::move(memory), slot);
    processes_.resize(std::max<std::size_t>(processes_.size(), slot + 1));
    processes_[slot] = process;
    hello.process = slot + 1;
    return process;
}

void Threads::publish_time() {
    // Loosely timed stages run ahead of the threads.
    present_ = std::max(present_, simulation_settings().timing == Timing::lt ? kernel_time() : now());
    shared_->now = present_.count();
}

void Threads::note_wake_up() {
    next_review_ = {};
    event_loop_.settle_soon();
}

std::optional<RealClock::time_point> Threads::hold() {
    publish_time();
    for (;;) {
        const RealClock::time_point real_now = RealClock::now();
        std::optional<RealClock::time_point> limit;
        for (Thread& thread : threads_) {
            if (const auto held = thread.hold(real_now)) limit = std::min(*held, limit.value_or(*held));
        }
        const std::uint64_t transfers = shared_->transfers;
        if (limit || (transfers == transfers_seen_ && real_now < next_review_)) return limit;
        transfers_seen_ = transfers;
        for (Thread& thread : threads_) thread.review();
        next_review_ = RealClock::now() + review_interval;
    }
}

} // namespace rnicsim::exec
