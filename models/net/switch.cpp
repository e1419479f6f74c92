#include <rnicsim/net/switch.hpp>
#include <rnicsim/roce/packet.hpp>

namespace rnicsim::net {
namespace {

constexpr std::size_t most_routes = 65536;

std::uint64_t address_key(const std::uint8_t* mac) {
    return load<std::uint32_t>(mac) | std::uint64_t{load<std::uint16_t>(mac + 4)} << 32;
}

bool is_group_address(const std::uint8_t* mac) { return (mac[0] & 1) != 0; }

} // namespace

void Switch::Parameters::declare(ParameterList& list) {
    list.add("latency", latency, {0ns, 1ms}, "From a frame's last bit in to its first bit out, when the way is free");
    list.add_size("queue_limit", queue_limit, {longest_frame, 4 * GiB},
                  "Longest output queue, for traffic without flow control");
    list.add("pfc", pfc, "Priority flow control: pause a sender in place of dropping");
    list.add_size("pause_above", pause_above, {KiB, 4 * GiB},
                  "Bytes queued from one input and priority that pause it; it resumes at three quarters");
    list.add_size("headroom", headroom, {0, 4 * GiB},
                  "Room beyond pause_above for what is still under way; auto is enough for each port's link");
    list.add("ecn", ecn, "Mark ECN-capable frames that leave a long queue");
    list.add_size("ecn_min", ecn_min, {0, 4 * GiB}, "Queue length at which marking starts (Kmin)");
    list.add_size("ecn_max", ecn_max, {0, 4 * GiB}, "Queue length beyond which every frame is marked (Kmax)");
    list.add("ecn_probability", ecn_probability, {0, 1}, "Chance of a mark at ecn_max (Pmax)");
}

class Switch::SwitchPort final : public EthernetPort {
public:
    SwitchPort(const sc_core::sc_module_name& name, Switch& owner, std::size_t number, const PortSpec& spec)
        : EthernetPort(name, {spec.rate, spec.framing}), number(number), floods(spec.floods),
          parameters_(owner.parameters_),
          headroom_(parameters_.headroom.value_or(
              std::max(least_headroom, bytes_in_flight(spec.rate, spec.pause_delay + parameters_.latency)))),
          random_(settings().seed, this->name()),
          pipeline_([this, &owner](Buffer& frame) { owner.forward(*this, std::move(frame)); }) {}

    /// A frame with an `ingress` is under flow control, and counts against that port's share of the buffer.
    void enqueue(Buffer frame, SwitchPort* ingress) {
        const unsigned priority = priority_of(frame.bytes());
        const std::size_t size = frame.bytes().size();
        const bool fits = ingress != nullptr ? ingress->reserve(priority, size)
                                             : queued_bytes(priority) + size <= parameters_.queue_limit;
        if (!fits) {
            ++dropped_;
            if (logging()) log("buffer full: dropped {}", describe_frame(frame.bytes()));
            return;
        }
        transmit({std::move(frame), now(), ingress}, priority);
        longest_queue_ = std::max(longest_queue_, queued_bytes(priority));
        show_queue();
    }

    std::vector<Statistic> statistics() const override {
        std::vector<Statistic> result = EthernetPort::statistics();
        result.push_back({"longest_queue", "B", static_cast<double>(longest_queue_)});
        return result;
    }

    const std::size_t number;
    const bool floods;
    std::uint64_t last_source = 0;

private:
    void frame_received(Buffer frame, Time at, Timing /*timing*/) override {
        pipeline_.push(at + parameters_.latency, std::move(frame));
    }

    void frame_committed(Frame& frame, unsigned priority, Time /*end*/) override {
        if (auto* ingress = static_cast<SwitchPort*>(frame.origin))
            ingress->release(priority, frame.buffer.bytes().size());
        if (congested(queued_bytes(priority))) {
            if (frame.buffer.shared()) frame.buffer = Buffer::copy_of(frame.buffer.bytes());
            if (roce::mark_congestion(frame.buffer.bytes())) ++marked_;
        }
        show_queue();
    }

    bool congested(std::uint64_t queue) {
        if (!parameters_.ecn || queue <= parameters_.ecn_min) return false;
        if (queue > parameters_.ecn_max) return true;
        return random_.chance(parameters_.ecn_probability * static_cast<double>(queue - parameters_.ecn_min) /
                              static_cast<double>(parameters_.ecn_max - parameters_.ecn_min));
    }

    bool reserve(unsigned priority, std::size_t size) {
        std::uint64_t& held = held_bytes_[priority];
        if (held > parameters_.pause_above + headroom_) return false;
        held += size;
        if (held > parameters_.pause_above) hold_peer(priority, true);
        return true;
    }

    void release(unsigned priority, std::size_t size) {
        held_bytes_[priority] -= size;
        if (holding_peer() && held_bytes_[priority] <= parameters_.pause_above * 3 / 4) hold_peer(priority, false);
    }

    void show_queue() {
        if (!queue_probe_.attached()) return;
        std::uint64_t total = 0;
        for (unsigned priority = 0; priority < priorities; ++priority) total += queued_bytes(priority);
        queue_probe_.set(total);
    }

    const Parameters& parameters_;
    const std::uint64_t headroom_;
    Random random_;
    TimedQueue<Buffer> pipeline_;
    std::array<std::uint64_t, priorities> held_bytes_{}; ///< came in here, and wait in some output queue
    std::uint64_t longest_queue_ = 0;
    Probe queue_probe_{*this, "queue_bytes", 32};
    Counter dropped_{*this, "buffer_drops"};
    Counter marked_{*this, "ecn_marks"};
};

Switch::Switch(const sc_core::sc_module_name& name, const Parameters& parameters, std::span<const PortSpec> ports)
    : Module(name), parameters_(parameters), hash_seed_(Random(settings().seed, this->name()).next()) {
    for (const PortSpec& spec : ports) {
        const std::size_t number = ports_.size();
        ports_.push_back(std::make_unique<SwitchPort>(fmt::format("port{}", number).c_str(), *this, number, spec));
    }
}

Switch::~Switch() = default;

EthernetPort& Switch::port(std::size_t number) { return *ports_.at(number); }

void Switch::add_route(const MacAddress& address, std::size_t first, std::size_t count) {
    if (count == 0 || first + count > ports_.size()) throw std::out_of_range("a route names a port that is not there");
    routes_[address_key(address.data())] = {static_cast<std::uint16_t>(first), static_cast<std::uint16_t>(count),
                                            false};
}

void Switch::forward(SwitchPort& ingress, Buffer frame) {
    const ConstBytes bytes = frame.bytes();
    const std::uint64_t source = address_key(&bytes[6]);
    if (ingress.floods && std::exchange(ingress.last_source, source) != source) learn(ingress, bytes);

    const auto route = routes_.find(address_key(bytes.data()));
    if (route == routes_.end()) return flood(ingress, frame);
    SwitchPort& egress = *ports_[choose_port(route->second, bytes)];
    if (&egress != &ingress) egress.enqueue(std::move(frame), parameters_.pfc ? &ingress : nullptr);
}

void Switch::learn(const SwitchPort& ingress, ConstBytes frame) {
    if (is_group_address(&frame[6]) || routes_.size() >= most_routes) return;
    const Route here{static_cast<std::uint16_t>(ingress.number), 1, true};
    Route& route = routes_.try_emplace(address_key(&frame[6]), here).first->second;
    if (!route.learnt || route.first == here.first) return;
    ports_[route.first]->last_source = 0; // so that a move back is noticed
    route = here;
}

void Switch::flood(const SwitchPort& ingress, const Buffer& frame) {
    if (!ingress.floods) return;
    ++flooded_;
    for (const auto& egress : ports_) {
        if (egress->floods && egress.get() != &ingress) egress->enqueue(frame, nullptr);
    }
}

std::size_t Switch::choose_port(const Route& route, ConstBytes frame) const {
    if (route.count == 1) return route.first;
    std::uint64_t hash = hash_seed_;
    const auto mix = [&hash](std::uint64_t value) { hash = Random(hash ^ value, {}).next(); };
    mix(address_key(frame.data()));
    mix(address_key(&frame[6]));
    if (roce::Packet packet; roce::parse_headers(frame, packet) == roce::FrameFault::none) {
        mix(std::uint64_t{packet.route.flow_label} << 16 | packet.route.source_port);
    }
    return route.first + hash % route.count;
}

} // namespace rnicsim::net
