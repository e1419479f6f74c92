#include <roce_rig/pcap_file.hpp>

namespace rnicsim::rig {
namespace {

void append_words(Data& file, std::initializer_list<std::uint32_t> words) {
    for (const std::uint32_t word : words) file.insert(file.end(), bytes_of(word).begin(), bytes_of(word).end());
}

Data with_link_header(const Data& frame, LinkType link) {
    Data result;
    switch (link) {
    case LinkType::ethernet: return frame;
    case LinkType::raw_ip: break;
    case LinkType::linux_cooked: result = {0, 0, 0, 1, 0, 6, 2, 0, 0, 0, 0, 1, 0, 0, frame[12], frame[13]}; break;
    case LinkType::linux_cooked_v2:
        result = {frame[12], frame[13], 0, 0, 0, 0, 0, 2, 0, 1, 0, 6, 2, 0, 0, 0, 0, 1, 0, 0};
        break;
    }
    result.insert(result.end(), frame.begin() + 14, frame.end());
    return result;
}

} // namespace

Data pcap_file(const std::vector<Frame>& frames, const CaptureFormat& format) {
    Data file;
    if (format.pcapng)
        append_words(file,
                     {0x0a0d0d0a, 28, 0x1a2b3c4d, 1, ~0U, ~0U, 28, 1, 20, raw(format.link), format.snap_length, 20});
    else
        append_words(file, {0xa1b23c4d, 0x00040002, 0, 0, format.snap_length, raw(format.link)});
    for (const Frame& frame : frames) {
        Data bytes = with_link_header(frame.bytes, format.link);
        const std::uint32_t length = bytes.size();
        const std::uint32_t kept = std::min(length, format.snap_length);
        const std::uint32_t block = 32 + round_up(kept, 4);
        if (format.pcapng)
            append_words(file, {6, block, 0, 0, static_cast<std::uint32_t>(frame.time / 1us), kept, length});
        else
            append_words(file, {static_cast<std::uint32_t>(frame.time / 1s),
                                static_cast<std::uint32_t>(frame.time % 1s / 1ns), kept, length});
        bytes.resize(format.pcapng ? round_up(kept, 4) : kept);
        file.insert(file.end(), bytes.begin(), bytes.end());
        if (format.pcapng) append_words(file, {block});
    }
    return file;
}

} // namespace rnicsim::rig
