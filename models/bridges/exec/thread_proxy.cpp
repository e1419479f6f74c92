/// A thread's connection, and the proxy that serves it.
#include <rnicsim/exec/threads.hpp>

#include <fcntl.h>
#include <sys/socket.h>

namespace rnicsim::exec {
namespace {

/// After this many vain rounds a polling thread is no longer woken for each packet of a long message.
constexpr std::uint32_t rounds_woken_by_data = 8;

/// The time nearest to `wanted` that a request at `from` may ask for. Many long waits must not overflow the clock.
Time within_reach(Time wanted, Time from) {
    constexpr Time last_instant{2 * longest_delay};
    return std::max(from, std::min({wanted, from + longest_delay, last_instant}));
}

template <typename T>
std::optional<T> payload_as(const Request& request) {
    return request.size == sizeof(T) ? std::optional{load<T>(request.payload.data())} : std::nullopt;
}

} // namespace

Costs costs_of(const host::Cpu& cpu) {
    const host::Cpu::Parameters& costs = cpu.parameters();
    return {costs.post_call,       costs.post_request, costs.poll_call,
            costs.poll_completion, costs.clock_read,   costs.mmio_write};
}

Thread::Thread(Threads& threads, FileDescriptor socket) : threads_(threads), socket_(std::move(socket)) {
    threads_.event_loop_.watch(socket_.get(), [this] { receive(); });
}

Thread::~Thread() {
    threads_.event_loop_.unwatch(socket_.get());
    if (process_) std::erase(process_->threads, this);
}

void Thread::receive() {
    Request incoming;
    iovec whole{&incoming, sizeof incoming};
    Attachment control;
    msghdr message{.msg_iov = &whole, .msg_iovlen = 1};
    control.receive_with(message);
    const ssize_t size = recvmsg(socket_.get(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (const cmsghdr* attachment = size > 0 ? CMSG_FIRSTHDR(&message) : nullptr) {
        for (std::size_t at = 0; CMSG_LEN(at) < attachment->cmsg_len; at += sizeof(int)) {
            attached_ = FileDescriptor(load<int>(CMSG_DATA(attachment) + at));
        }
    }

    constexpr ssize_t header_size = sizeof(RequestHeader);
    const bool well_formed = size >= header_size && incoming.size == size - header_size;
    if (well_formed && incoming.call == Call::interrupt) {
        interrupted_ = true;
        return wake();
    }
    if (!well_formed || state_ == State::calling) return hang_up();
    std::memcpy(static_cast<void*>(&request_), &incoming, size);
    // A greeting takes no time, and the thread that created this one waits for it.
    if (!process_) return reply(greet());

    state_ = State::calling;
    interrupted_ = false;
    // A spin is reported at once, lest the write that ends it be missed.
    const Time present = threads_.present_;
    const Time reached = within_reach(request_.time, present);
    if (last_cpu_ != nullptr && request_.worked > 0ns && reached > present)
        last_cpu_->note_work(reached - std::min(request_.worked, reached - present), reached);
    call_proxy(request_.call == Call::spin ? present : reached);
    wake_spinning_siblings();
}

void Thread::hang_up() {
    threads_.event_loop_.unwatch(socket_.get());
    threads_.next_review_ = {};
    if (std::exchange(state_, State::gone) != State::calling) call_proxy(now());
    wake();
}

void Thread::call_proxy(Time due) {
    due_ = due;
    threads_.event_loop_.hurry_to(due);
    if (awaits_ == Awaits::request) sleeper_.wake_at(due);
}

void Thread::serve() {
    for (;;) {
        awaits_ = Awaits::request;
        time_ = std::max(time_, sleeper_.sleep_until(due_));
        awaits_ = Awaits::nothing;
        due_ = never;
        if (state_ == State::gone) return;
        ++threads_.calls_;
        cpu_ = nullptr;
        const Result result = carry_out();
        if (cpu_ != nullptr) time_ = cpu_->time();
        if (state_ == State::gone) return;
        reply(result);
        threads_.event_loop_.settle();
    }
}

void Thread::run_on(host::Cpu& cpu) {
    cpu_ = &cpu;
    last_cpu_ = &cpu;
    if (cpu.time() < time_) cpu.sleep_until(time_);
}

Result Thread::greet() {
    auto hello = payload_as<Hello>(request_);
    ucred peer{};
    socklen_t length = sizeof peer;
    getsockopt(socket_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length);
    if (request_.call != Call::hello || !hello || hello->version != protocol_version || !attached_) return {EPROTO};
    if (hello->host != any_host && hello->host >= threads_.services_.host_count()) return {ENODEV};

    id_ = hello->thread_id;
    const std::string status = fmt::format("/proc/{}/task/{}/stat", peer.pid, id_);
    status_ = FileDescriptor(open(status.c_str(), O_RDONLY | O_CLOEXEC));
    if (!status_) return {errno};
    process_ = threads_.find_process(peer.pid, *hello, std::move(attached_));
    if (!process_) return {EAGAIN};
    process_->threads.push_back(this);

    const Welcome welcome{.costs = costs_of(threads_.services_.cpu_of(hello->host == any_host ? 0 : hello->host)),
                          .process = hello->process,
                          .simulator_id = getpid(),
                          .real_clocks = threads_.real_clocks_ ? 1U : 0U};
    return {.descriptor = FileDescriptor(fcntl(threads_.shared_file_.get(), F_DUPFD_CLOEXEC, 0)),
            .payload = payload_of(welcome)};
}

Result Thread::carry_out() {
    switch (request_.call) {
    case Call::catch_up: return {};
    case Call::sleep: {
        const auto sleep = payload_as<Sleep>(request_);
        if (sleep) await(Awaits::time, within_reach(sleep->until, time_));
        return {sleep ? 0 : EINVAL};
    }
    case Call::idle: {
        const auto idle = payload_as<Idle>(request_);
        return idle ? await_news(*idle) : Result{EINVAL};
    }
    case Call::spin: {
        const auto spin = payload_as<Spin>(request_);
        if (!spin || spin->count > spin->addresses.size()) return {EINVAL};
        await_spin(*spin);
        return {};
    }
    case Call::alarm: {
        const auto alarm = payload_as<Alarm>(request_);
        return alarm ? Result{.payload = payload_of(process_->set_alarm(time_, *alarm))} : Result{EINVAL};
    }
    default:
        return threads_.services_.carry_out(*this, request_.call, request_.file,
                                            {request_.payload.data(), request_.size});
    }
}

void Thread::await(Awaits what, Time until) {
    if (interrupted_) return;
    awaits_ = what;
    time_ = std::max(time_, sleeper_.sleep_until(until));
    awaits_ = Awaits::nothing;
}

Result Thread::await_news(const Idle& idle) {
    Result result;
    if (idle.store.size != 0)
        result = threads_.services_.carry_out(*this, Call::store, request_.file, bytes_of(idle.store));
    cpu_ = nullptr;
    const Time earliest = within_reach(idle.earliest, time_);
    if (earliest > time_) await(Awaits::time, earliest);

    const Time until = within_reach(idle.until, time_);
    if (idle.overdue != 0) threads_.event_loop_.hurry_to(until);
    const bool minds_data = idle.rounds < rounds_woken_by_data && idle.overdue == 0;
    const Time news =
        std::max(process_->last_write(Use::completions), minds_data ? process_->last_write(Use::data) : Time::min());
    if (news >= idle.since) {
        time_ = std::max(time_, news);
    } else if (until > time_) {
        await(minds_data ? Awaits::any_write : Awaits::completions, until);
    }
    return result;
}

void Thread::await_spin(const Spin& spin) {
    ++threads_.spins_;
    spin_ = spin;
    if (spin.stuck == 0) return;
    spin_values_ = read_spin_values();
    await(Awaits::spin, never);
}

Thread::SpinValues Thread::read_spin_values() const {
    SpinValues values{};
    for (std::uint32_t i = 0; i < spin_.count; ++i)
        process_->copy_from(spin_.addresses[i], writable_bytes_of(values[i]));
    return values;
}

void Thread::wake_spinning_siblings() const {
    for (Thread* sibling : process_->threads) {
        if (sibling->awaits_ == Awaits::spin && sibling->read_spin_values() != sibling->spin_values_) sibling->wake();
    }
}

void Thread::wake(Time at) {
    if (awaits_ != Awaits::nothing && awaits_ != Awaits::request) sleeper_.wake_at(at);
}

void Thread::resume() {
    const bool counts_as_it_spins = request_.call == Call::spin && spin_.stuck == 0;
    const auto is_pinned = [this](std::uint64_t address) { return process_->is_pinned(address); };
    if (!counts_as_it_spins) {
        begin_watching();
    } else if (std::any_of(spin_.addresses.begin(), spin_.addresses.begin() + spin_.count, is_pinned)) {
        state_ = State::spinning;
    } else {
        state_ = State::running;
    }
}

void Thread::reply(const Result& result) {
    if (process_) resume();
    threads_.publish_time();

    ReplyHeader header{result.error, static_cast<std::uint32_t>(result.payload.size()), time_, result.value};
    if (process_) header.last_completion = process_->last_write(Use::completions);
    std::array parts{iovec{&header, sizeof header},
                     iovec{const_cast<std::uint8_t*>(result.payload.data()), result.payload.size()}};
    msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    Attachment control;
    if (result.descriptor) control.send_with(message, result.descriptor.get());
    // A peer that does not read its replies is cut off, which receive() then notices.
    if (sendmsg(socket_.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) shutdown(socket_.get(), SHUT_RDWR);
}

void Thread::note_write(std::uint64_t address, std::uint64_t length, Use use, Time at) {
    const auto hits_spin = [&] {
        constexpr std::uint64_t widest_load = 64;
        return std::any_of(spin_.addresses.begin(), spin_.addresses.begin() + spin_.count,
                           [&](std::uint64_t read) { return read < address + length && address < read + widest_load; });
    };
    switch (awaits_) {
    case Awaits::completions: return use == Use::completions ? wake(at) : void();
    case Awaits::any_write: return use != Use::work_queue ? wake(at) : void();
    case Awaits::spin: return hits_spin() ? wake(at) : void();
    default: break;
    }
    if (state_ == State::spinning ? hits_spin() : state_ == State::silent && use != Use::work_queue) hold_time();
}

void Thread::note_signal() {
    if (awaits_ != Awaits::time) wake();
    if (state_ == State::spinning || state_ == State::silent) hold_time();
    signalled_ = awaits_ == Awaits::time;
    threads_.note_wake_up();
}

} // namespace rnicsim::exec
