#include <rnicsim/net/mac.hpp>

#include <rnicsim/tlm/range_check.hpp>

namespace rnicsim::net {

void Mac::Parameters::declare(ParameterList& list) {
    list.add("rate", rate, {gigabits_per_second(0.001), gigabits_per_second(3200)},
             "Data rate of the port and its link, after line coding");
    list.add_choice("framing", framing, {"ethernet", "infiniband"}, "Whose header sizes a frame's time is based on");
    list.add_size("receive_buffer", receive_buffer, {32 * KiB, GiB},
                  "Room for frames that the engine has not consumed; auto is 512 KiB, or what the link needs");
    list.add("pfc", pfc, "Pause the peer while the receive buffer is more than half full (auto: 256 KiB)");
    list.add("pause_response", pause_response, {0ns, 100us}, "How long frames may still start after a pause arrives");
}

std::uint64_t Mac::Parameters::buffer_size() const {
    // Our own pause waits behind the frames that are already committed.
    const std::uint64_t needed = pfc ? bytes_in_flight(rate, pause_delay + pause_response) : 0;
    return receive_buffer.value_or(pause_above() + std::max(least_headroom, needed));
}

Mac::Mac(const sc_core::sc_module_name& name, const Parameters& parameters)
    : EthernetPort(name, {parameters.rate, parameters.wire_framing(), parameters.pause_response}),
      from_engine("from_engine",
                  [this](Payload& payload, Time at, Timing timing) { take_from_engine(payload, at, timing); }),
      to_engine("to_engine", [this](Payload& payload, Time at) { consumed(payload, at); }),
      buffer_size_(in_range(parameters).buffer_size()), pause_above_(parameters.pause_above()), pfc_(parameters.pfc) {}

void Mac::take_from_engine(Payload& payload, Time at, Timing timing) {
    if (refuse_unless_frame(payload)) return from_engine.respond(payload, at);
    const bool blocking = timing == Timing::lt;
    transmit({keep_data(payload), at, blocking ? nullptr : &payload}, priority_of(data_of(payload)), timing);
    if (blocking) from_engine.respond(payload, std::max(at, drained_at()));
}

void Mac::frame_committed(Frame& frame, unsigned /*priority*/, Time end) {
    if (frame.origin != nullptr) from_engine.respond(*static_cast<Payload*>(frame.origin), end);
}

void Mac::frame_received(Buffer frame, Time at, Timing timing) {
    // If the frame fits now, it will when it arrives, and then needs no event. While the peer is paused it gets one,
    // because counting it early would put off the release by however early the call has come.
    if (!holding_peer()) free_buffer_space();
    if (!holding_peer() && arrivals_.empty() && buffered_ + frame.bytes().size() <= pause_above_) {
        deliver(std::move(frame), at, timing);
    } else {
        arrivals_.push(at, std::move(frame));
    }
}

void Mac::admit(Buffer frame) {
    free_buffer_space();
    const std::uint64_t fill = buffered_ + frame.bytes().size();
    if (fill > buffer_size_) {
        ++dropped_;
        log("receive buffer full: dropped {}", logging() ? describe_frame(frame.bytes()) : "");
        return;
    }
    if (pfc_ && fill > pause_above_) hold_peer(priority_of(frame.bytes()), true);
    deliver(std::move(frame), now(), settings().timing);
    free_buffer_space();
}

void Mac::deliver(Buffer frame, Time at, Timing timing) {
    buffered_ += frame.bytes().size();
    to_engine.send(make_frame(std::move(frame)), at, timing);
}

void Mac::consumed(Payload& payload, Time at) {
    releases_.push({at, payload.get_data_length()});
    payload.release();
    if (holding_peer()) space_freed_.wake_at(at);
}

void Mac::free_buffer_space() {
    const Time instant = now();
    while (!releases_.empty() && releases_.front().at <= instant) buffered_ -= releases_.pop().bytes;
    if (!holding_peer()) return;
    if (buffered_ <= pause_above_ * 3 / 4) {
        for (unsigned priority = 0; priority < priorities; ++priority) hold_peer(priority, false);
    } else if (!releases_.empty()) {
        space_freed_.wake_at(releases_.front().at);
    }
}

void Mac::link_changed() {
    if (link_state.size() != 0) link_state->set_link_up(link_up());
}

} // namespace rnicsim::net
