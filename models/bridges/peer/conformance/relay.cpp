#include <rnicsim/conformance/relay.hpp>

#include <rnicsim/support/input_error.hpp>

namespace rnicsim::conformance {

Relay::~Relay() {
    is_cancelled_ = true;
    if (!cases_.joinable()) return;
    if (!has_finished_) hand_over(true);
    cases_.join();
}

void Relay::hand_over(bool to_cases) {
    std::unique_lock lock(mutex_);
    is_turn_of_cases_ = to_cases;
    if (to_cases && !cases_.joinable()) cases_ = std::thread(&Relay::run_cases, this);
    turn_changed_.notify_one();
    turn_changed_.wait(lock, [&] { return is_turn_of_cases_ != to_cases; });
    if (!to_cases && is_cancelled_) throw Cancelled{};
}

void Relay::run_cases() {
    // The lock is free only once the caller waits.
    std::unique_lock lock(mutex_);
    lock.unlock();
    try {
        suite_.run(*this, std::bind_front(&Relay::wait, this));
    } catch (...) { // cancelled, or out of memory; the report then has cases that were not run
        is_cancelled_ = true;
    }
    lock.lock();
    has_finished_ = true;
    is_turn_of_cases_ = false;
    turn_changed_.notify_one();
}

Relay::Call* Relay::next() {
    if (is_pending_) throw InputError("the last call has not been answered");
    if (has_finished_ && is_cancelled_) throw std::bad_alloc();
    if (!has_finished_ && (peer_.now() >= deadline_ || peer_.witness().frames() != frames_)) hand_over(true);
    return is_pending_ ? &call_ : nullptr;
}

Relay::Call& Relay::pending() {
    if (!is_pending_) throw InputError("no call is waiting for its answer");
    return call_;
}

void Relay::answer() {
    pending();
    is_pending_ = false;
    deadline_ = {};
}

void Relay::wait(Time deadline) {
    if (deadline <= peer_.now()) return;
    deadline_ = deadline;
    frames_ = peer_.witness().frames();
    hand_over(false);
}

const Relay::Call& Relay::ask(Call call) {
    call_ = std::move(call);
    is_pending_ = true;
    hand_over(false);
    if (call_.failure) throw Failure(*call_.failure);
    return call_;
}

Endpoint Relay::connect(const Connection& connection) { return ask({Call::Kind::connect, {}, connection}).endpoint; }
void Relay::disconnect(QpNumber qp) { ask({Call::Kind::disconnect, qp}); }
void Relay::post_send(QpNumber qp, const Request& request) { ask({Call::Kind::post_send, qp, {}, request}); }
void Relay::post_receive(QpNumber qp, const Request& request) { ask({Call::Kind::post_receive, qp, {}, request}); }
std::optional<Completion> Relay::poll(QpNumber qp) { return ask({Call::Kind::poll, qp}).completion; }

void Relay::write_memory(QpNumber qp, std::uint64_t address, ConstBytes data) {
    const Request range{.address = address, .length = static_cast<std::uint32_t>(data.size())};
    ask({Call::Kind::write_memory, qp, {}, range, {data.begin(), data.end()}});
}

void Relay::read_memory(QpNumber qp, std::uint64_t address, Bytes data) {
    const Request range{.address = address, .length = static_cast<std::uint32_t>(data.size())};
    std::ranges::copy(ask({Call::Kind::read_memory, qp, {}, range, Data(data.size())}).data, data.begin());
}

} // namespace rnicsim::conformance
