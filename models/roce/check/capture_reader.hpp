#pragma once

#include <rnicsim/support/bytes.hpp>

#include <chrono>
#include <cstdio>
#include <memory>
#include <optional>
#include <vector>

struct pcap;

namespace rnicsim::check {

struct CapturedFrame {
    std::uint64_t number = 0;
    std::chrono::nanoseconds time{}; ///< since the second in which the capture began
    ConstBytes bytes;                ///< an Ethernet frame of the original length, zeros in place of what was cut off
    std::size_t captured = 0;        ///< how many of them are real
};

/// Reads pcap and pcapng, and gives every frame an Ethernet header with zeros for addresses.
class CaptureReader {
public:
    /// Takes the file over. Throws InputError, like next(), for one that it cannot read.
    explicit CaptureReader(std::FILE* file);

    /// The frame is good until the next call.
    std::optional<CapturedFrame> next();
    bool ended_in_mid_frame() const { return ended_in_mid_frame_; }

private:
    struct LinkLayer {
        int type;
        std::size_t header_bytes;
        std::optional<std::size_t> ethertype_offset; ///< without one, the IP version tells
    };

    static LinkLayer link_layer_of(int type);
    void convert(ConstBytes data);

    std::unique_ptr<pcap, void (*)(pcap*)> capture_;
    LinkLayer link_;
    std::vector<std::uint8_t> frame_;
    std::uint64_t count_ = 0;
    std::int64_t first_second_ = 0;
    bool ended_in_mid_frame_ = false;
};

} // namespace rnicsim::check
