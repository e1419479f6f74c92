#include <rnicsim/net/frame.hpp>
#include <rnicsim/net/pcap_writer.hpp>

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

PcapWriter::PcapWriter(const std::string& path) : file_(path) {
    append_bytes(file_.buffer, bytes_of(PcapFileHeader{}));
    file_.flush();
}

void PcapWriter::write(std::span<const Captured> frames) {
    for (const auto& [at, frame] : frames) {
        const auto length = static_cast<std::uint32_t>(frame.bytes().size());
        const PcapRecordHeader header{static_cast<std::uint32_t>(at / 1s), static_cast<std::uint32_t>(at % 1s / 1ns),
                                      length, length};
        append_bytes(file_.buffer, bytes_of(header));
        append_bytes(file_.buffer, frame.bytes());
        file_.end_record();
    }
}

void PcapWriter::close() {
    frames_.write_before(never);
    file_.close();
}

} // namespace rnicsim::net
