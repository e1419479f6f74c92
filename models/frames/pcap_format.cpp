#include <rnicsim/frames/pcap_format.hpp>

namespace rnicsim::net {
namespace {

struct PcapFileHeader {
    std::uint32_t nanosecond_magic = 0xa1b23c4d;
    std::uint16_t major_version = 2;
    std::uint16_t minor_version = 4;
    std::array<std::uint32_t, 2> reserved{};
    std::uint32_t snap_length = longest_frame;
    std::uint32_t ethernet_link_type = 1;
};

struct PcapRecordHeader {
    std::uint32_t seconds;
    std::uint32_t nanoseconds;
    std::uint32_t captured_length;
    std::uint32_t original_length;
};

void append_bytes(std::string& text, ConstBytes bytes) {
    text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

} // namespace

void append_pcap_header(std::string& file) { append_bytes(file, bytes_of(PcapFileHeader{})); }

void append_pcap_record(std::string& file, ConstBytes frame, Time at) {
    const auto length = static_cast<std::uint32_t>(frame.size());
    const PcapRecordHeader header{static_cast<std::uint32_t>(at / 1s), static_cast<std::uint32_t>(at % 1s / 1ns),
                                  length, length};
    append_bytes(file, bytes_of(header));
    append_bytes(file, frame);
}

} // namespace rnicsim::net
