#pragma once

#include <rnicsim/golden/cable.hpp>
#include <rnicsim/golden/memory.hpp>
#include <rnicsim/golden/request.hpp>
#include <rnicsim/golden/witness.hpp>
#include <rnicsim/roce/transport.hpp>

namespace rnicsim::golden {

/// The adapter's transport with a memory of its own, as the other end of a design under test. It has no clock: its
/// owner tells it the time, gives it the design's bytes and takes its own. Misuse throws InputError and changes
/// nothing.
class Peer : private roce::Environment {
public:
    static constexpr std::size_t most_qps = 4096;
    static constexpr std::uint32_t most_unpolled = 65536; ///< requests of one QP, completed or not

    explicit Peer(Settings settings);

    const Settings& settings() const { return settings_; }
    Witness& witness() { return witness_; }

    Time now() const { return now_; }
    void step(Time now);
    /// When step() or take() next has something to do, unless the peer is called before; `never` if at no time.
    Time next_event();
    /// When a byte last passed, either way.
    Time last_activity() const { return last_activity_; }

    /// The next bytes of the design's frame.
    void give(ConstBytes bytes, bool is_last);
    /// Of a frame that the design has begun and not ended.
    std::size_t unended_bytes() const { return input_.size(); }
    bool has_output() { return !output_.empty() || start_output(); }
    /// Up to `most` bytes of one frame, good until the next call. Empty if there is none.
    ConstBytes take(std::size_t most, bool& is_last);

    /// Without a key, it chooses one.
    MemoryKey add_region(std::uint64_t address, std::uint64_t length, std::uint32_t access,
                         std::optional<MemoryKey> key = {});
    void remove_region(std::uint64_t address) { transport_.destroy_region(memory_.remove(address)); }
    Bytes memory(std::uint64_t address, std::uint64_t length) { return memory_.at(address, length); }

    QpNumber create_qp(const QpSettings& settings = {});
    QpType type_of(QpNumber qp) { return find(qp).type; }
    void connect(QpNumber qp, QpAttributes attributes);
    void destroy_qp(QpNumber qp);
    roce::QpProgress progress_of(QpNumber qp) { return transport_.progress_of(find(qp).handle); }
    void post_send(QpNumber qp, const Request& request);
    void post_receive(QpNumber qp, const Request& request);
    std::optional<Completion> poll(QpNumber qp);

    void add_fault(std::string_view rule) { cable_.add_rule(rule); }
    void clear_faults() { cable_.clear_rules(); }
    /// Sends a frame that the transport has not made. No fault hits it. Unless it `counts`, the design must drop it.
    void inject(Frame frame, bool counts);

    /// Judges what only the end can show, and names the fault rules that hit nothing. As Witness::finish(), it throws.
    void finish();

private:
    struct Qp {
        QpHandle handle{};
        QpType type{};
        std::optional<Datagram> destination{}; ///< once connected
        std::uint16_t mtu = 0;
        std::uint32_t unpolled = 0;
        std::deque<Completion> completions{};
    };

    void write_memory(BusAddress address, ConstBytes data) override;
    void complete(const Completion& completion, std::uint32_t slot, bool signalled) override;
    void raise(const AsyncEvent& /*event*/) override {}
    void diagnose(const Diagnosis& diagnosis) override;

    Qp& find(QpNumber qp);
    Sge claim_buffer(Qp& qp, const Request& request);
    void accept(const Frame& bytes);
    void deliver_due();
    void deliver(ConstBytes frame);
    bool declines(const roce::Packet& packet, ConstBytes frame);
    bool transmit();
    bool start_output();

    const Settings settings_;
    Witness witness_{settings_};
    Cable cable_{settings_.seed};
    Memory memory_;
    roce::Transport transport_;
    std::map<QpNumber, Qp> qps_;
    std::vector<Qp*> by_handle_;
    std::uint32_t last_qp_number_ = 16;
    std::uint32_t last_key_index_ = 0;

    Time now_{};
    Time last_activity_{};
    Frame input_;
    bool input_is_too_long_ = false;
    std::deque<std::pair<Frame, bool>> injected_;
    roce::OutgoingPacket outgoing_;
    Frame room_ = Frame(roce::max_frame_bytes);
    Frame output_frame_;
    ConstBytes output_; ///< what is left of that
};

} // namespace rnicsim::golden
