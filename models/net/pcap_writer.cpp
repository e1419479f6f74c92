#include <rnicsim/frames/pcap_format.hpp>
#include <rnicsim/net/pcap_writer.hpp>

namespace rnicsim::net {

PcapWriter::PcapWriter(const std::string& path) : file_(path) {
    append_pcap_header(file_.buffer);
    file_.flush();
}

void PcapWriter::write(std::span<const Captured> frames) {
    for (const auto& [at, frame] : frames) {
        append_pcap_record(file_.buffer, frame.bytes(), at);
        file_.end_record();
    }
}

void PcapWriter::close() {
    frames_.write_before(never);
    file_.close();
}

} // namespace rnicsim::net
