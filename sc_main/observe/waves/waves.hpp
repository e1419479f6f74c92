#pragma once

#include <rnicsim/observe/waves/fst.hpp>
#include <rnicsim/observe/waves/layout.hpp>
#include <rnicsim/observe/waves/queue_signals.hpp>
#include <rnicsim/observe/waves/request_follower.hpp>
#include <rnicsim/observe/waves/user_signals.hpp>

namespace rnicsim {

/// Serves WaveOptions for one run. Build it last during elaboration.
class Waves {
public:
    /// `recorder` is needed only to follow a request. Throws InputError.
    Waves(WaveOptions options, RequestRecorder* recorder);
    Waves(const Waves&) = delete;
    Waves& operator=(const Waves&) = delete;

    void note_error(Time at);
    /// Unless this is cleared, a QP that runs out of retries counts as an error too.
    bool notes_retries = true;

    bool failed() const { return trace_ && !trace_->error().empty(); }

    Table followed_request() const { return follower_->stages_table(); }

    struct Outcome {
        std::vector<std::string> errors;
        std::string notes; ///< whole lines
    };
    /// Completes the files. Must come before the modules are destroyed.
    Outcome close();
    /// In place of close(), for a trace that has not been written yet: leaves the files as they were.
    void discard();

private:
    void check_options() const;
    void watch_for_exhausted_retries();
    void release_followed_request();
    const std::string& vcd_path() const { return fst_ ? fst_->vcd_path() : options_.vcd; }
    std::string convert(Outcome& outcome) const;
    void write_layout(const std::string& trace_path, Outcome& outcome) const;

    WaveOptions options_;
    std::unique_ptr<RequestFollower> follower_;
    std::unique_ptr<UserSignals> user_signals_;
    std::optional<QueueSignals> queue_signals_;
    std::vector<Module*> modules_;
    std::unique_ptr<FstFile> fst_;
    std::unique_ptr<WaveLayout> layout_;
    std::unique_ptr<VcdWriter> trace_;
    std::vector<Subscription> subscriptions_;
    Time first_error_ = never;
};

} // namespace rnicsim
