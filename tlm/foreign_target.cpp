#include <rnicsim/tlm/foreign_target.hpp>

#include <rnicsim/tlm/deadlock_watch.hpp>

namespace rnicsim {

ForeignTarget::ForeignTarget(InitiatorSocket& socket)
    : socket_(socket), scheduler_(socket.context_.scheduler), blocking_(socket.context_.settings.timing == Timing::lt),
      deadlock_watch_(socket.context_.deadlock_watch()), deliver_(socket.on_response_) {
    if (socket.ordering == Ordering::none) return;
    socket.on_response_ = [this](Payload& payload, Time at) { take_response(payload, at); };
}

void ForeignTarget::send(Payload& payload, Time at) {
    waiting_.push({&payload, at});
    if (!blocking_) return start_what_may();
    if (!caller_.valid()) {
        sc_core::sc_spawn_options options;
        options.set_stack_size(1 << 20);
        caller_ = sc_core::sc_spawn([this] { make_blocking_calls(); }, sc_core::sc_gen_unique_name("calls"), &options);
    }
    call_wanted_.notify();
    // The answer may belong before the next stage. If an earlier call is still waiting, there will be none yet.
    if (waiting_.size() == 1) scheduler_.suspend_quantum();
}

// A blocking call has taken effect when it returns, so one after another they are in order.
void ForeignTarget::make_blocking_calls() {
    for (;; sc_core::wait(call_wanted_)) {
        for (; !waiting_.empty(); waiting_.drop_front()) start(Request(waiting_.front()));
        scheduler_.resume_quantum();
    }
}

void ForeignTarget::start_what_may() {
    if (std::exchange(starting_, true)) return; // a response has led back here
    const Time instant = scheduler_.now();
    while (!waiting_.empty()) {
        std::erase_if(accesses_, [instant](const Access& access) { return access.answered <= instant; });
        if (const Time ready = may_start_at(*waiting_.front().payload); ready > instant) {
            starter_.wake_at(ready);
            break;
        }
        const Request request = waiting_.pop();
        start({request.payload, std::max(request.at, instant)});
    }
    starting_ = false;
}

Time ForeignTarget::may_start_at(const Payload& payload) const {
    const std::uint64_t first = payload.get_address();
    const std::uint64_t end = first + payload.get_data_length();
    const bool is_fence = first == end;
    Time ready{};
    if (socket_.ordering == Ordering::by_target && !is_fence) return ready;
    for (const Access& earlier : accesses_) {
        if (is_fence || earlier.is_write || (earlier.first < end && first < earlier.end))
            ready = std::max(ready, earlier.answered);
    }
    return ready;
}

void ForeignTarget::start(const Request& request) {
    Payload& payload = *request.payload;
    if (socket_.ordering != Ordering::none) {
        if (!payload.is_read() && !payload.is_write()) {
            payload.set_response_status(tlm::TLM_OK_RESPONSE);
            const bool is_fence = payload.get_data_length() == 0;
            return deliver_(payload, is_fence ? std::max(request.at, last_answer_) : request.at + read_time_);
        }
        if (blocking_) accesses_.clear();
        const std::uint64_t first = payload.get_address();
        accesses_.push_back({&payload, first, first + payload.get_data_length(), payload.is_write(), request.at});
        deadlock_watch_.begin(DeadlockWatch::Direction::outbound, socket_, payload);
    }
    blocking_ ? socket_.call_blocking(payload, request.at) : socket_.send_in_phases(payload, request.at);
}

void ForeignTarget::take_response(Payload& payload, Time at) {
    Access& access = *std::ranges::find(accesses_, &payload, &Access::payload);
    access.payload = nullptr;
    access.answered = at;
    last_answer_ = std::max(last_answer_, at);
    if (!access.is_write) read_time_ = std::max(at - access.started, Duration{});
    // An interconnect may have changed it, and the blocks on the way back go by it.
    payload.set_address(access.first);
    deadlock_watch_.end(DeadlockWatch::Direction::outbound, payload);
    if (!blocking_ && !waiting_.empty()) starter_.wake_at(at);
    deliver_(payload, at);
}

} // namespace rnicsim
