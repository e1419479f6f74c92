#pragma once

#include <rnicsim/tlm/trace_file.hpp>
#include <rnicsim/tlm/transaction.hpp>

namespace rnicsim::net {

/// Writes frames in the order of their times to a pcap file with nanosecond stamps. Simulated time 0 is the epoch.
class PcapWriter {
public:
    /// Throws InputError.
    explicit PcapWriter(const std::string& path);
    ~PcapWriter() { close(); }

    void capture(ConstBytes frame, Time at) { frames_.push({at, Buffer::copy_of(frame)}); }
    void close();
    const std::string& error() const { return file_.error(); }

private:
    struct Captured {
        Time at;
        Buffer frame;
    };
    void write(std::span<const Captured> frames);

    TraceFile file_;
    TimeSorter<Captured> frames_{256, [this](std::span<const Captured> frames) { write(frames); }};
};

} // namespace rnicsim::net
