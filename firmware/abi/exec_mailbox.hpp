/// A short cut past the socket between a thread under `rnicsim exec` and the simulator, for a message whose receiver is
/// awake and looking for it. Nobody sleeps on a mailbox, so it can lose no wake-up.
#pragma once

#include <rnicsim/abi/exec_protocol.hpp>

#include <algorithm>

namespace rnicsim::exec {

/// Room for one message. The receiver opens it, looks at it for a while, and closes it before it turns to the socket.
/// One exchange decides between that and the sender, whose message takes the socket if it loses.
template <typename Header, std::size_t room>
struct alignas(64) MailSlot {
    enum class State : std::uint32_t { closed, open, filled };

    std::atomic<State> state;
    Header header;
    std::array<std::uint8_t, room> payload;

    void open() { state.store(State::open, std::memory_order_release); }
    bool is_open() const { return state.load(std::memory_order_acquire) == State::open; }
    /// Either side may. Returns whether a message has come since the slot was opened.
    bool close() {
        State found = state.load(std::memory_order_acquire);
        if (found == State::open) state.compare_exchange_strong(found, State::closed);
        return found == State::filled;
    }

    void note_taken() { state.store(State::closed, std::memory_order_release); }
    bool is_filled() const { return state.load(std::memory_order_acquire) == State::filled; }

    /// False if the message must take the socket.
    bool offer(const Header& new_header, ConstBytes new_payload) {
        if (new_payload.size() > room || !is_open()) return false;
        header = new_header;
        std::ranges::copy(new_payload, payload.begin());
        State expected = State::open;
        return state.compare_exchange_strong(expected, State::filled);
    }
};

/// Leaves the cache line shared if nothing changes.
template <typename T>
void set_hint(std::atomic<T>& hint, std::type_identity_t<T> value) {
    if (hint.load(std::memory_order_relaxed) != value) hint.store(value, std::memory_order_relaxed);
}

/// A page that one thread shares with the simulator, which trusts nothing in it. Descriptors take the socket. So do an
/// interrupt, which has no reply, and the request after it, which must not overtake it.
struct Mailbox {
    MailSlot<RequestHeader, sizeof(Spin)> request;
    MailSlot<ReplyHeader, sizeof(Alarm)> reply;

    // Hints, so that neither side spins on a core that is wanted by the one whom it waits for.
    alignas(64) std::atomic<std::int32_t> thread_core;
    std::atomic<std::int32_t> simulator_core;
    std::atomic<std::uint32_t> others_run; ///< another thread has been answered since this one
};

} // namespace rnicsim::exec
