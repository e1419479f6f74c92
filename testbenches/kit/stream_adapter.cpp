#include <rnicsim/kit/stream_adapter.hpp>

namespace rnicsim::kit {

void BeatPort::frame_received(Buffer frame, Time at, Timing /*timing*/) { arrived_.emplace_back(at, std::move(frame)); }

ConstBytes BeatPort::next_beat(std::size_t most, bool& is_last) {
    if (!arrived_.empty() && given_ == arrived_.front().second.bytes().size()) {
        arrived_.pop_front();
        given_ = 0;
    }
    if (arrived_.empty() || arrived_.front().first > kernel_time()) return {};
    const ConstBytes rest = arrived_.front().second.bytes().subspan(given_);
    is_last = rest.size() <= most;
    given_ += std::min(rest.size(), most);
    return rest.first(std::min(rest.size(), most));
}

void BeatPort::take_beat(ConstBytes bytes, bool is_last) {
    leaving_.insert(leaving_.end(), bytes.begin(), bytes.end());
    if (!is_last && leaving_.size() <= net::longest_frame) return;
    const std::vector<std::uint8_t> frame = std::exchange(leaving_, {});
    if (frame.size() >= net::shortest_frame && frame.size() <= net::longest_frame)
        return departures_.push(now(), Buffer::copy_of(frame));
    SC_REPORT_ERROR(
        "rnicsim/frame-length",
        fmt::format("{}: a frame has 14 to 16384 bytes, and the RTL has sent {}", name(), frame.size()).c_str());
}

} // namespace rnicsim::kit
