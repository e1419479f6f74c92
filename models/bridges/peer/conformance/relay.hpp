#pragma once

#include <rnicsim/conformance/suite.hpp>

#include <condition_variable>
#include <mutex>
#include <thread>

namespace rnicsim::conformance {

/// Runs a suite for a caller that cannot be called back, as a simulator of RTL cannot: the caller asks what to do
/// next. The cases run in a thread of their own, but only within next(), so results repeat.
class Relay final : private Design {
public:
    /// One of Design's calls, with room for its results.
    struct Call {
        enum class Kind : std::uint8_t {
            connect,
            disconnect,
            write_memory,
            read_memory,
            post_send,
            post_receive,
            poll
        };

        Kind kind{};
        QpNumber qp{};
        Connection connection{};
        Request request{}; ///< for the memory, only its address and length
        Data data{};
        Endpoint endpoint{};
        std::optional<Completion> completion{};
        std::optional<std::string> failure{}; ///< fails the case
    };

    /// Throws InputError, like next() and answer() when they come out of turn.
    Relay(golden::Peer& peer, std::string_view offer) : peer_(peer), suite_(peer, offer) {}
    ~Relay() override;

    /// Carries on as far as the peer's time allows. Returns a call that the design must carry out, or else null.
    Call* next();
    /// The call that has not been answered yet.
    Call& pending();
    void answer();
    bool has_finished() const { return has_finished_; }
    const Suite& suite() const { return suite_; }

private:
    struct Cancelled {};

    Endpoint connect(const Connection& connection) override;
    void disconnect(QpNumber qp) override;
    void write_memory(QpNumber qp, std::uint64_t address, ConstBytes data) override;
    void read_memory(QpNumber qp, std::uint64_t address, Bytes data) override;
    void post_send(QpNumber qp, const Request& request) override;
    void post_receive(QpNumber qp, const Request& request) override;
    std::optional<Completion> poll(QpNumber qp) override;

    void run_cases();
    const Call& ask(Call call);
    void wait(Time deadline);
    /// Lets the other thread run, and returns when it is this one's turn again.
    void hand_over(bool to_cases);

    golden::Peer& peer_;
    Suite suite_;
    Call call_;
    bool is_pending_ = false;
    Time deadline_{};
    std::uint64_t frames_ = 0; ///< when the wait began
    bool has_finished_ = false;
    bool is_cancelled_ = false;

    std::mutex mutex_;
    std::condition_variable turn_changed_;
    bool is_turn_of_cases_ = false;
    std::thread cases_;
};

} // namespace rnicsim::conformance
