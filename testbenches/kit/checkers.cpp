#include <rnicsim/kit/checkers.hpp>

#include <rnicsim/check/checker.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/tlm/protocol_checker.hpp>
#include <rnicsim/tlm/trace_file.hpp>

#include <fmt/core.h>

#include <set>

namespace rnicsim::kit {

constexpr auto covered_answers =
    std::to_array({roce::Syndrome::ack, roce::Syndrome::rnr_nak, roce::Syndrome::sequence_error,
                   roce::Syndrome::invalid_request, roce::Syndrome::remote_access_error});

/// Hears the frames that adapters send, and those that they get from anything else.
class WireChecker {
public:
    explicit WireChecker(Coverage* coverage) : coverage_(coverage) {
        if (coverage_ == nullptr) return;
        for (unsigned operation = 0; operation <= raw(roce::Operation::fetch_add); ++operation)
            coverage_->add_point("packet",
                                 {name_of(opcode_of(roce::Service::rc, static_cast<roce::Operation>(operation)))});
        for (const roce::Syndrome syndrome : covered_answers)
            coverage_->add_point("acknowledgement", {std::string(name_of(syndrome))});
    }

    void take(ConstBytes frame, Time at, bool sent) {
        roce::Packet packet;
        const roce::FrameFault fault = roce::parse_frame(frame, packet);
        if (sent) own_addresses_.insert(packet.route.source);
        // A damaged frame's address cannot be trusted, and its damage is the link's doing.
        if (!sent && (own_addresses_.contains(packet.route.source) || fault == roce::FrameFault::bad_icrc ||
                      fault == roce::FrameFault::bad_ip_header))
            return;
        if (fault == roce::FrameFault::none && coverage_ != nullptr) sample(packet);
        frames_.push({at, {frame.begin(), frame.end()}});
    }

    void finish(const Checkers::Report& report) {
        frames_.write_before(never);
        const check::Report found = std::exchange(checker_, {}).finish();
        for (const check::Finding& finding : found.findings) {
            // The taps miss nothing, so there is doubt only about traffic that was under way at the last check.
            const bool is_doubtful = found.began_late && finding.doubt == check::Doubt::late_start;
            if (finding.rule->severity != check::Severity::error || is_doubtful) continue;
            report(fmt::format("RoCE rule {}, in the frame of {:.3f} us: {}", finding.rule->name,
                               to_microseconds(times_.at(finding.frame - 1)), finding.detail));
        }
        times_.clear();
    }

private:
    struct Frame {
        Time at;
        std::vector<std::uint8_t> bytes;
    };

    void sample(const roce::Packet& packet) {
        if (service_of(packet.opcode) != roce::Service::rc || operation_of(packet.opcode) > roce::Operation::fetch_add)
            return;
        coverage_->hit("packet", name_of(packet.opcode));
        for (const roce::Syndrome syndrome : covered_answers) {
            if (packet.info().kind == roce::PacketKind::ack && name_of(packet.syndrome) == name_of(syndrome))
                coverage_->hit("acknowledgement", std::string(name_of(syndrome)));
        }
    }

    void add(std::span<const Frame> frames) {
        for (const Frame& frame : frames) {
            times_.push_back(frame.at);
            checker_.add({times_.size(), std::chrono::floor<std::chrono::nanoseconds>(frame.at), frame.bytes,
                          frame.bytes.size()});
        }
    }

    Coverage* coverage_;
    std::set<Gid> own_addresses_;
    TimeSorter<Frame> frames_{256, [this](std::span<const Frame> frames) { add(frames); }};
    std::vector<Time> times_; ///< by frame
    check::Checker checker_;
};

/// Also hands the frames that pass to the wire's checker.
class WireMonitor final : public ProtocolChecker {
public:
    WireMonitor(tlm::tlm_fw_transport_if<>& target, tlm::tlm_bw_transport_if<>& initiator, Report report,
                WireChecker& wire, bool sends)
        : ProtocolChecker(target, initiator, std::move(report)), wire_(wire), sends_(sends) {}

    void b_transport(Payload& payload, sc_core::sc_time& delay) override {
        tap(payload, delay);
        ProtocolChecker::b_transport(payload, delay);
    }
    tlm::tlm_sync_enum nb_transport_fw(Payload& payload, tlm::tlm_phase& phase, sc_core::sc_time& delay) override {
        if (phase == tlm::BEGIN_REQ) tap(payload, delay);
        return ProtocolChecker::nb_transport_fw(payload, phase, delay);
    }

private:
    void tap(const Payload& payload, const sc_core::sc_time& delay) {
        if (payload.is_write() && payload.get_data_ptr() != nullptr)
            wire_.take(data_of(payload), kernel_time() + from_sc_time(delay), sends_);
    }

    WireChecker& wire_;
    bool sends_;
};

struct Checkers::State {
    State(Report report, Coverage* coverage) : report(std::move(report)), wire(coverage) {}

    std::unique_ptr<SocketMonitor> monitor(std::string_view socket, tlm::tlm_fw_transport_if<>& target,
                                           tlm::tlm_bw_transport_if<>& initiator) {
        const auto violated = [this, socket](const std::string& violation) {
            report(fmt::format("TLM base protocol, at {}: {}", socket, violation));
        };
        const bool sends = socket.ends_with(".mac.wire_out");
        if (sends || socket.ends_with(".mac.wire_in"))
            return std::make_unique<WireMonitor>(target, initiator, violated, wire, sends);
        return std::make_unique<ProtocolChecker>(target, initiator, violated);
    }

    Report report;
    WireChecker wire;
};

Checkers::Checkers(Report report, Coverage* coverage) : state_(std::make_unique<State>(std::move(report), coverage)) {
    if (sc_core::sc_start_of_simulation_invoked()) throw InputError("the checkers must be made before sc_start()");
    SimulationContext::outermost().set_monitor_factory(std::bind_front(&State::monitor, state_.get()));
}

Checkers::~Checkers() { SimulationContext::outermost().set_monitor_factory({}); }

void Checkers::check_wire() { state_->wire.finish(state_->report); }

} // namespace rnicsim::kit
