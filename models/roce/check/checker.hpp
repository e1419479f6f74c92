#pragma once

#include <rnicsim/check/capture_reader.hpp>
#include <rnicsim/check/stream.hpp>

#include <map>

namespace rnicsim::check {

/// Checks RoCE traffic against the transport's rules. The frames may have been captured anywhere on a path that loses,
/// repeats, reorders and damages them.
class Checker {
public:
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
    Connection check_connection(const Stream& requests, const std::vector<const Stream*>& response_streams);
    std::uint32_t check_mtu(const std::vector<Record>& requests, const std::vector<Record>& responses);
    void check_senders();

    Totals totals_;
    Findings findings_;
    std::vector<Stream> streams_;
    std::map<StreamKey, std::size_t> latest_stream_;
    std::map<StreamKey, std::vector<Record>> damaged_;
    std::map<Gid, Sender> senders_;
};

/// Checks a pcap or pcapng file, and closes it. Throws InputError if it cannot be read.
Report check_capture(std::FILE* file);

} // namespace rnicsim::check
