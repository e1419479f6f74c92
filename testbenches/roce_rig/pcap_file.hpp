#pragma once

#include <roce_rig/node.hpp>

namespace rnicsim::rig {

/// The numbers are those of the file formats.
enum class LinkType : std::uint16_t { ethernet = 1, raw_ip = 101, linux_cooked = 113, linux_cooked_v2 = 276 };

struct CaptureFormat {
    bool pcapng = false;
    LinkType link = LinkType::ethernet;
    std::uint32_t snap_length = 65535;
};

/// The bytes of a capture file.
Data pcap_file(const std::vector<Frame>& frames, const CaptureFormat& format = {});

} // namespace rnicsim::rig
