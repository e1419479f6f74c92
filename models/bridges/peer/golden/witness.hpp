#pragma once

#include <rnicsim/check/live_checker.hpp>
#include <rnicsim/golden/settings.hpp>
#include <rnicsim/support/output_file.hpp>

#include <utility>

namespace rnicsim::golden {

inline constexpr check::Rule misaddressed{"misaddressed", check::Severity::error,
                                          "The peer must drop the packet for an address, its QP, service or P_Key"};

/// Something wrong with a frame of the design's.
struct Finding {
    std::uint64_t frame = 0; ///< from 1, as in the capture
    Time time{};
    std::string_view rule; ///< a literal
    bool is_error = false;
    std::string detail;

    std::string text() const;
};

/// Stands at the design's pins. It captures the frames of both ends, and checks the design's.
class Witness {
public:
    /// If set, it gets the findings, which are then neither printed, counted nor kept.
    std::function<void(const Finding&)> on_finding;
    /// With the frame's number, and whether it is the design's.
    std::function<void(std::uint64_t, ConstBytes, bool)> on_frame;

    explicit Witness(const Settings& settings) : settings_(settings) {}

    /// Throws InputError.
    void start_capture(const std::string& path);
    void add_qp(QpNumber qp, QpType type) { qps_[qp] = {type}; }
    /// Throws InputError if another QP is connected to the same one.
    void connect(QpNumber qp, const QpAttributes& attributes);
    void remove_qp(QpNumber qp, Time now);

    void see_design(ConstBytes frame, Time now);
    /// Unless it `counts`, the design must act as if it had not come.
    void see_peer(ConstBytes frame, Time now, bool counts);
    void report(std::string_view rule, bool is_error, std::string detail, Time now);
    /// Judges what only the end can show. Throws std::runtime_error if the capture is not whole.
    void finish(Time now);

    std::optional<Finding> next_finding();
    std::uint64_t errors() const { return errors_; }
    std::uint64_t frames() const { return frames_; }

private:
    struct Qp {
        QpType type{};
        bool exists = true;
        std::optional<QpNumber> design_qp{};
        std::uint16_t mtu = 0;
        std::unique_ptr<check::LiveConnection> of_design{}; ///< as the requester, like the next
        std::unique_ptr<check::LiveConnection> of_peer{};
    };

    check::CapturedFrame capture(ConstBytes frame, Time now, bool from_design);
    void check_sound(const check::CapturedFrame& frame, const roce::Packet& packet);
    std::string misaddressing_of(const roce::Packet& packet, const Qp* qp) const;
    void end_connection(Qp& qp, Time now);
    void pass_findings_on(Time now);
    void keep(Finding finding);

    const Settings& settings_;
    std::unique_ptr<OutputFile> pcap_;
    std::string pcap_error_;
    std::uint64_t frames_ = 0;
    std::map<QpNumber, Qp> qps_;
    std::map<QpNumber, Qp*> by_design_qp_;
    check::Findings found_;
    std::deque<Finding> unread_;
    std::uint64_t errors_ = 0;
    std::uint64_t printed_ = 0;
};

} // namespace rnicsim::golden
