#pragma once

#include <rnicsim/abi/exec_mailbox.hpp>
#include <rnicsim/exec/result.hpp>

#include <functional>

namespace rnicsim::exec {

/// The simulator's end of one thread's Mailbox. The thread may write anything there at any time.
class ThreadMailbox {
public:
    explicit ThreadMailbox(std::function<void()> on_mail) : on_mail(std::move(on_mail)) {}
    ThreadMailbox(const ThreadMailbox&) = delete;
    ThreadMailbox& operator=(const ThreadMailbox&) = delete;
    ~ThreadMailbox();

    /// Answers Call::mailbox, which a thread may make once.
    Result create(int thread_id);
    bool exists() const { return shared_ != nullptr; }

    /// Invites the next request. Until stop_expecting(), nothing on the socket will tell of it.
    void expect(int own_core);
    /// Whether the thread has neither used that invitation nor turned it down.
    bool is_awaited() const { return is_expecting_ && shared_->request.is_open(); }
    /// Returns whether there is a request to take().
    bool stop_expecting();
    /// False if the request is malformed.
    bool take(Request& request);
    /// Has the request taken.
    const std::function<void()> on_mail;

    /// False if the reply must take the socket.
    bool deliver(const ReplyHeader& header, const Result& result);
    /// Whether the thread was spinning when its latest reply came.
    bool was_awake() const { return was_awake_; }
    bool has_untaken_reply() const { return was_awake_ && shared_->reply.is_filled(); }

    /// For a thread that spins for its reply: another's turn has come, which may need its core.
    void ask_to_give_way() { set_hint(shared_->others_run, 1); }
    void ask_to_sleep() { shared_->reply.close(); }
    /// Where the thread says that it last ran.
    int core() const { return shared_->thread_core; }
    /// Moves the thread to another core, if it may use one, and leaves its affinity as it was.
    void move_from(int core) const;

private:
    Mailbox* shared_ = nullptr;
    int thread_id_ = 0;
    bool is_expecting_ = false;
    bool has_request_ = false;
    bool was_awake_ = false;
};

} // namespace rnicsim::exec
