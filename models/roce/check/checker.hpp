#pragma once

#include <rnicsim/check/selective_sorter.hpp>
#include <rnicsim/check/stream_sorter.hpp>
#include <rnicsim/check/verdicts.hpp>

#include <map>

namespace rnicsim::check {

/// Checks RoCE traffic against the transport's rules. The frames may have been captured anywhere on a path that loses,
/// repeats, reorders and damages them.
class Checker {
public:
    Checker() = default;
    explicit Checker(const Options& options) : options_(options) {}

    void add(const CapturedFrame& frame);
    Report finish() &&;

private:
    struct Sender {
        std::uint64_t sound = 0;
        std::uint64_t bad_icrcs = 0;
        std::uint64_t first_bad_frame = 0;
    };

    void add_faulty(const CapturedFrame& frame, const roce::Packet& packet, roce::FrameFault fault);
    void add_sound(const CapturedFrame& frame, const roce::Packet& packet);
    void check_stream(const Stream& requests, const std::vector<const Stream*>& answers, Verdicts& verdicts);
    void check_senders();

    Options options_;
    Totals totals_;
    Findings findings_;
    std::vector<ManagementMessage> management_;
    StreamSorter sorter_{!options_.no_reconnections};
    SelectiveSorter selective_;
    std::chrono::nanoseconds start_{}; ///< the first frame's time
    std::map<StreamKey, std::vector<Record>> damaged_;
    std::map<Gid, Sender> senders_;
    std::map<StreamKey, const Stream*> unasked_; ///< a QP's first responses, if the capture lacks their requests
};

/// Checks a pcap or pcapng file, and closes it. Throws InputError if it cannot be read.
Report check_capture(std::FILE* file, const Options& options = {});

} // namespace rnicsim::check
