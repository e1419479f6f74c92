#include <rnicsim/net/routing_policy.hpp>
#include <rnicsim/net/switch.hpp>
#include <rnicsim/roce/load_meter.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/random.hpp>

#include <set>

namespace rnicsim::net {
namespace {

constexpr std::size_t most_learnt = 65536;

std::uint64_t address_key(const std::uint8_t* mac) {
    return load<std::uint32_t>(mac) | std::uint64_t{load<std::uint16_t>(mac + 4)} << 32;
}

bool is_group_address(const std::uint8_t* mac) { return (mac[0] & 1) != 0; }

} // namespace

void Switch::Parameters::declare(ParameterList& list) {
    list.add("latency", latency, {0ns, 1ms}, "From a frame's last bit in to its first bit out, when the way is free");
    list.add_choice("routing", routing, routing_policy_names(), "How a switch chooses among equal-cost paths");
    list.add("flowlet_gap", flowlet_gap, {0ns, 1s}, "For flowlet: the gap after which a flow may take another path");
    list.add_size("queue_limit", queue_limit, {longest_frame, 4 * GiB},
                  "Longest output queue, for traffic without flow control");
    list.add("pfc", pfc, "Priority flow control: pause a sender in place of dropping");
    list.add_size("pause_above", pause_above, {KiB, 4 * GiB},
                  "Bytes queued from one input and priority that pause it; it resumes at three quarters");
    list.add_size("headroom", headroom, {0, 4 * GiB},
                  "Room beyond pause_above for what is still under way; auto is enough for each port's link");
    list.add_size("shared_buffer", shared_buffer, {0, 4 * GiB},
                  "A pool for all of a switch's queues, in place of pause_above and queue_limit; 0 is none");
    list.add("alpha", alpha, {0.001, 1024}, "With shared_buffer: an input or a queue may hold this times what is free");
    list.add("ecn", ecn, "Mark ECN-capable frames that leave a long queue");
    list.add_size("ecn_min", ecn_min, {0, 4 * GiB}, "Queue length at which marking starts (Kmin)");
    list.add_size("ecn_max", ecn_max, {0, 4 * GiB}, "Queue length beyond which every frame is marked (Kmax)");
    list.add("ecn_probability", ecn_probability, {0, 1}, "Chance of a mark at ecn_max (Pmax)");
}

void Switch::Parameters::validate() const {
    if (ecn_min > ecn_max) throw InputError("switch.ecn_min is above switch.ecn_max");
    const Parameters usual;
    if (shared_buffer == 0) return;
    if (shared_buffer < longest_frame) throw InputError("switch.shared_buffer must be 0, or hold a frame of 16 KiB");
    if (pause_above != usual.pause_above || queue_limit != usual.queue_limit) {
        throw InputError(fmt::format("switch.{} has no effect with switch.shared_buffer, where switch.alpha sets it",
                                     pause_above != usual.pause_above ? "pause_above" : "queue_limit"));
    }
}

class Switch::SwitchPort final : public EthernetPort {
public:
    SwitchPort(const sc_core::sc_module_name& name, Switch& owner, std::size_t number, const PortSpec& spec)
        : EthernetPort(name, {spec.rate, spec.framing}), number(static_cast<std::uint16_t>(number)),
          faces_switch(spec.faces_switch), owner_(owner), parameters_(owner.parameters_),
          pause_delay_(spec.pause_delay),
          headroom_(parameters_.headroom.value_or(
              std::max(least_headroom, bytes_in_flight(spec.rate, spec.pause_delay + parameters_.latency)))),
          random_(settings().seed, this->name()), pipeline_([this, &owner](Buffer& frame) {
              pipeline_bytes_ -= frame.bytes().size();
              owner.forward(*this, std::move(frame));
          }) {}

    /// A frame with an `ingress` is under flow control, and counts against that port's share of the buffer.
    void enqueue(Buffer frame, SwitchPort* ingress) {
        const unsigned priority = priority_of(frame.bytes());
        const std::size_t size = frame.bytes().size();
        const bool fits = ingress != nullptr ? ingress->reserve(priority, size)
                                             : owner_.buffer_.admit_lossy(queued_bytes(priority), size);
        if (!fits) {
            ++dropped_;
            if (logging()) log("buffer full: dropped {}", describe_frame(frame.bytes()));
            return;
        }
        transmit({std::move(frame), now(), ingress}, priority);
        longest_queue_ = std::max(longest_queue_, queued_bytes(priority));
        show_queue();
    }

    /// Gives the input and the size of each waiting frame that is under flow control.
    template <typename Visit>
    void for_each_queued(unsigned priority, const Visit& visit) const {
        const Fifo<Frame>& frames = queue(priority);
        for (std::size_t i = 0; i < frames.size(); ++i) {
            if (const auto* input = static_cast<const SwitchPort*>(frames[i].origin))
                visit(*input, frames[i].buffer.bytes().size());
        }
    }

    /// Whether those are all of its bytes, and it has paused a switch for so long that no frame is still on the way.
    bool is_blocked_by(unsigned priority, std::uint64_t blocked_bytes) const {
        return faces_switch && holding_peer(priority) && accounts_[priority].bytes == blocked_bytes &&
               now() - last_arrival_[priority] >
                   2 * (pause_delay_ + parameters_.latency + rate().time_for(longest_frame));
    }

    std::vector<Statistic> statistics() const override {
        std::vector<Statistic> result = EthernetPort::statistics();
        result.push_back({"longest_queue", "B", static_cast<double>(longest_queue_)});
        return result;
    }

    using EthernetPort::holding_peer;
    const std::uint16_t number;
    const bool faces_switch;
    std::uint64_t last_source = 0;

private:
    void frame_received(Buffer frame, Time at, Timing /*timing*/) override {
        pipeline_bytes_ += frame.bytes().size();
        pipeline_.push(at + parameters_.latency, std::move(frame));
    }

    bool may_fill_up(std::uint64_t bytes) const override {
        if (!parameters_.pfc) return false;
        const std::uint64_t fullest = std::ranges::max(accounts_, {}, &SwitchBuffer::Account::bytes).bytes;
        return owner_.buffer_.may_pause_at(fullest + pipeline_bytes_ + bytes);
    }

    void frame_committed(Frame& frame, unsigned priority, Time end) override {
        if (auto* ingress = static_cast<SwitchPort*>(frame.origin))
            ingress->release(priority, frame.buffer.bytes().size());
        else
            owner_.buffer_.release_lossy(frame.buffer.bytes().size());
        if (congested(queued_bytes(priority))) {
            if (frame.buffer.shared()) frame.buffer = Buffer::copy_of(frame.buffer.bytes());
            if (roce::mark_congestion(frame.buffer.bytes())) ++marked_;
        }
        load_.count(end - now());
        if (const auto telemetry = roce::telemetry_of(frame.buffer.bytes())) {
            if (frame.buffer.shared()) frame.buffer = Buffer::copy_of(frame.buffer.bytes());
            load_.stamp(frame.buffer.bytes(), *telemetry, end, rate().time_for(queued_bytes(priority)));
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
        const SwitchBuffer::Admission admission = owner_.buffer_.admit(accounts_[priority], size, headroom_);
        if (admission == SwitchBuffer::Admission::accept) return true;
        last_arrival_[priority] = now();
        if (faces_switch && !holding_peer(priority)) owner_.pauses_switch();
        hold_peer(priority, true);
        return admission != SwitchBuffer::Admission::drop;
    }

    void release(unsigned priority, std::size_t size) {
        if (owner_.buffer_.release(accounts_[priority], size) && holding_peer()) hold_peer(priority, false);
    }

    void show_queue() {
        if (!queue_probe_.attached()) return;
        std::uint64_t total = 0;
        for (unsigned priority = 0; priority < priorities; ++priority) total += queued_bytes(priority);
        queue_probe_.set(total);
    }

    Switch& owner_;
    const Parameters& parameters_;
    const Duration pause_delay_;
    const std::uint64_t headroom_;
    Random random_;
    TimedQueue<Buffer> pipeline_;
    std::uint64_t pipeline_bytes_ = 0;
    std::array<SwitchBuffer::Account, priorities> accounts_{}; ///< came in here, and wait in some output queue
    std::array<Time, priorities> last_arrival_{};              ///< of a frame beyond the threshold
    std::uint64_t longest_queue_ = 0;
    roce::LoadMeter load_;
    Probe queue_probe_{*this, "queue_bytes", 32};
    Counter dropped_{*this, "buffer_drops"};
    Counter marked_{*this, "ecn_marks"};
};

Switch::Switch(const sc_core::sc_module_name& name, const Parameters& parameters, std::span<const PortSpec> ports,
               const Routes& routes)
    : Module(name), parameters_(parameters), routes_(routes), hash_seed_(Random(settings().seed, this->name()).next()),
      policy_(make_routing_policy(parameters.routing, {hash_seed_, parameters.flowlet_gap})),
      buffer_({parameters.queue_limit, parameters.pause_above, parameters.shared_buffer, parameters.alpha}) {
    for (const PortSpec& spec : ports) {
        const std::size_t number = ports_.size();
        ports_.push_back(std::make_unique<SwitchPort>(fmt::format("port{}", number).c_str(), *this, number, spec));
        policy_ports_.push_back(ports_.back().get());
    }
}

Switch::~Switch() {
    while (!ports_.empty()) ports_.pop_back(); // SystemC finds the newest socket soonest
}

EthernetPort& Switch::port(std::size_t number) { return *ports_.at(number); }

void Switch::forget_addresses() {
    learnt_.clear();
    for (const auto& each : ports_) each->last_source = 0;
}

bool Switch::is_pausing_a_switch() const {
    return std::ranges::any_of(ports_, [](const auto& each) { return each->faces_switch && each->holding_peer(); });
}

std::vector<Switch::Blockage> Switch::blockages() const {
    std::vector<Blockage> found;
    for (std::uint8_t priority = 0; priority < priorities; ++priority) {
        std::vector<std::uint64_t> blocked_bytes(ports_.size());
        std::set<std::pair<std::uint16_t, std::uint16_t>> waits;
        for (const auto& output : ports_) {
            if (!output->faces_switch || !output->paused(priority)) continue;
            output->for_each_queued(priority, [&](const SwitchPort& input, std::size_t size) {
                blocked_bytes[input.number] += size;
                waits.emplace(input.number, output->number);
            });
        }
        for (const auto& [input, output] : waits) {
            if (ports_[input]->is_blocked_by(priority, blocked_bytes[input]))
                found.push_back({input, output, priority});
        }
    }
    return found;
}

std::vector<Statistic> Switch::statistics() const {
    std::vector<Statistic> result = Module::statistics();
    result.push_back({"shared_buffer_peak", "B", static_cast<double>(buffer_.most_used())});
    return result;
}

void Switch::forward(SwitchPort& ingress, Buffer frame) {
    const ConstBytes bytes = frame.bytes();
    const std::uint64_t source = address_key(&bytes[6]);
    if (std::exchange(ingress.last_source, source) != source) learn(ingress, bytes);

    const std::optional<Routes::Ports> candidates = routes_.ports_to(bytes.data());
    if (!candidates) return forward_unrouted(ingress, std::move(frame));
    if (candidates->empty()) return ++unroutable_;
    SwitchPort& egress = *ports_[choose_port(*candidates, bytes)];
    // When routes have just changed, a frame's way may lead back to the switch that it came from.
    if (&egress != &ingress || egress.faces_switch)
        egress.enqueue(std::move(frame), parameters_.pfc ? &ingress : nullptr);
}

void Switch::forward_unrouted(SwitchPort& ingress, Buffer frame) {
    if (const auto known = learnt_.find(address_key(frame.bytes().data())); known != learnt_.end()) {
        if (known->second != ingress.number)
            ports_[known->second]->enqueue(std::move(frame), parameters_.pfc ? &ingress : nullptr);
        return;
    }
    if (!routes_.floods(ingress.number)) return;
    ++flooded_;
    for (const auto& egress : ports_) {
        if (routes_.floods(egress->number) && egress.get() != &ingress) egress->enqueue(frame, nullptr);
    }
}

void Switch::learn(const SwitchPort& ingress, ConstBytes frame) {
    if (routes_.ports_to(&frame[6]) || !routes_.floods(ingress.number)) return;
    if (is_group_address(&frame[6]) || learnt_.size() >= most_learnt) return;
    std::uint16_t& port = learnt_.try_emplace(address_key(&frame[6]), ingress.number).first->second;
    if (port == ingress.number) return;
    ports_[port]->last_source = 0; // so that a move back is noticed
    port = ingress.number;
}

std::size_t Switch::choose_port(Routes::Ports candidates, ConstBytes frame) {
    if (candidates.size() == 1) return candidates[0];
    std::uint64_t hash = hash_seed_;
    const auto mix = [&hash](std::uint64_t value) { hash = Random(hash ^ value, {}).next(); };
    mix(address_key(frame.data()));
    mix(address_key(&frame[6]));
    if (const std::optional<std::uint64_t> entropy = roce::entropy_of(frame)) mix(*entropy);
    const std::size_t index = policy_->choose({frame, hash, now(), candidates, policy_ports_});
    if (index >= candidates.size()) throw std::out_of_range("a routing policy must return an index into `candidates`");
    return candidates[index];
}

} // namespace rnicsim::net
