#include <rnicsim/check/capture_reader.hpp>
#include <rnicsim/roce/wire.hpp>
#include <rnicsim/support/input_error.hpp>

#include <fmt/core.h>
#include <pcap/pcap.h>

#include <algorithm>

namespace rnicsim::check {
namespace {

pcap* open_capture(std::FILE* file) {
    std::array<char, PCAP_ERRBUF_SIZE> error{};
    pcap* capture = pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, error.data());
    if (capture != nullptr) return capture;
    std::fclose(file);
    throw InputError(fmt::format("not a pcap or pcapng file: {}", error.data()));
}

} // namespace

CaptureReader::CaptureReader(std::FILE* file)
    : capture_(open_capture(file), pcap_close), link_(link_layer_of(pcap_datalink(capture_.get()))) {}

CaptureReader::LinkLayer CaptureReader::link_layer_of(int type) {
    static constexpr std::array<LinkLayer, 8> layers{{{DLT_EN10MB, 14, 12},
                                                      {DLT_LINUX_SLL, 16, 14},
                                                      {DLT_LINUX_SLL2, 20, 0},
                                                      {DLT_RAW, 0, {}},
                                                      {DLT_IPV4, 0, {}},
                                                      {DLT_IPV6, 0, {}},
                                                      {DLT_NULL, 4, {}},
                                                      {DLT_LOOP, 4, {}}}};
    for (const LinkLayer& layer : layers)
        if (layer.type == type) return layer;
    throw InputError(fmt::format("its link type is {}; only Ethernet, Linux cooked, loopback and raw IP can be read",
                                 pcap_datalink_val_to_description_or_dlt(type)));
}

void CaptureReader::convert(ConstBytes data) {
    namespace wire = roce::wire;
    frame_.assign(wire::ethernet_bytes, 0);
    if (data.size() <= link_.header_bytes) return;
    const ConstBytes carried = data.subspan(link_.header_bytes);
    const std::uint16_t by_version = carried[0] >> 4 == 6 ? wire::ethertype_ipv6 : wire::ethertype_ipv4;
    store(&frame_[12],
          link_.ethertype_offset ? load<std::uint16_t>(&data[*link_.ethertype_offset]) : big_endian(by_version));
    frame_.insert(frame_.end(), carried.begin(), carried.end());
}

std::optional<CapturedFrame> CaptureReader::next() {
    pcap_pkthdr* header = nullptr;
    const std::uint8_t* data = nullptr;
    const int result = pcap_next_ex(capture_.get(), &header, &data);
    if (result == PCAP_ERROR_BREAK) return {};
    if (result != 1) {
        ended_in_mid_frame_ = std::feof(pcap_file(capture_.get())) != 0;
        if (ended_in_mid_frame_) return {};
        throw InputError(fmt::format("frame {}: {}", count_ + 1, pcap_geterr(capture_.get())));
    }

    constexpr std::int64_t last_second = std::int64_t{1} << 32; // keeps differences within 64 bits of nanoseconds
    constexpr std::uint32_t most_cut_off = 65535;
    const std::int64_t second = std::clamp<std::int64_t>(header->ts.tv_sec, 0, last_second);
    if (++count_ == 1) first_second_ = second;
    convert({data, header->caplen});
    const std::size_t captured = frame_.size();
    if (header->len > header->caplen) frame_.resize(captured + std::min(header->len - header->caplen, most_cut_off));
    return CapturedFrame{count_,
                         std::chrono::seconds{second - first_second_} + std::chrono::nanoseconds{header->ts.tv_usec},
                         frame_, captured};
}

} // namespace rnicsim::check
