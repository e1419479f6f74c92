#pragma once

#include <rnicsim/adapter/blocks.hpp>
#include <rnicsim/adapter/read_credits.hpp>
#include <rnicsim/pcie/link_parameters.hpp>

#include <map>

namespace rnicsim::adapter {

/// The model's own DmaBlock, under PCI Express's rules: a read needs tags, reads and writes need credits, and writes
/// may pass reads. In `lt` it uses DMI where memory grants it.
class DmaEngine : public DmaBlock {
public:
    InitiatorSocket upstream;

    struct Parameters {
        Duration latency = 30ns;
        Duration request_time = 0ns;
        std::uint64_t burst_size = 128;
        Duration burst_time = 0ns;
        void declare(ParameterList& list);

        /// How long data occupies the on-chip bus.
        Duration bus_time(std::uint64_t bytes) const {
            return static_cast<Duration::rep>(divide_rounding_up(bytes, burst_size)) * burst_time;
        }
    };

    DmaEngine(const sc_core::sc_module_name& name, const Parameters& parameters, const pcie::LinkParameters& link);

    Sockets sockets() override { return {upstream}; }
    void attach(const char* client_name, AnyInitiator& client) override;
    std::vector<Limit> limits() const override;

private:
    struct Request {
        Payload* payload = nullptr;
        TargetSocket* client = nullptr;
        std::uint64_t writes_before = 0;
        std::uint32_t packets = 0; ///< tags or header credits
        std::uint32_t bytes = 0;   ///< data credits
        Payload* whole = nullptr;  ///< the client's burst, if `payload` is only a piece of it
    };
    /// Tags or credits: taken when a request leaves, and back at the time of its response.
    struct Pool {
        struct Return {
            Time at{};
            std::uint32_t packets = 0;
            std::uint32_t bytes = 0;
        };
        bool take(const Request& request, Time now);

        std::uint32_t packets = 0;
        std::uint32_t bytes = 0;
        Fifo<Request> waiting;
        Fifo<Request> in_flight;
        Fifo<Return> returning;
        Stopwatch out_of_packets;
        Stopwatch out_of_bytes;
    };

    /// The two ways between the adapter's own memory and the link.
    struct Bus {
        explicit Bus(Module& owner) : outbound(owner, "outbound"), inbound(owner, "inbound") {}
        Resource outbound;
        Resource inbound;
    };

    void accept(TargetSocket& client, Payload& payload, Time at);
    Request request_for(TargetSocket& client, Payload& payload);
    /// The longest burst from `address` on for which there are enough tags and credits.
    std::uint64_t longest_at(std::uint64_t address, bool write) const;
    void queue_read(TargetSocket& client, Payload& payload);
    /// A burst that needs more tags or credits than there are goes in pieces.
    [[gnu::cold]] void queue_in_pieces(TargetSocket& client, Payload& whole);
    /// Says whether it was the last.
    [[gnu::cold]] bool finish_piece(Payload& piece, Payload& whole);
    void issue();
    bool issue_from(Pool& pool);
    void launch(Pool& pool, const Request& request, Time at);
    static Request take_answered(Fifo<Request>& requests, const Payload& payload);
    void finish(Payload& payload, Time at);
    void note_end(const Payload& payload, Time answered, Time landed);
    [[gnu::cold]] void report_fault(const Payload& payload, const TargetSocket& client);
    void transfer_loosely(TargetSocket& client, Payload& payload, Time at);
    void finish_loosely(Payload& payload, Time at);
    bool transfer_directly(Payload& payload, Time& at);

    Parameters parameters_;
    pcie::LinkParameters link_;
    std::vector<std::unique_ptr<TargetSocket>> clients_;
    Pool reads_;
    Pool writes_;
    std::unique_ptr<ReadCredits> read_credits_; ///< null unless the link has any
    std::unique_ptr<Bus> bus_;                  ///< null if it takes no time
    std::uint64_t longest_read_;
    std::uint64_t longest_write_;
    std::map<const Payload*, std::uint32_t> pieces_left_;
    std::uint64_t writes_accepted_ = 0;
    std::uint64_t writes_issued_ = 0;
    Timer retry_{[this] { issue(); }};
    bool issuing_ = false;

    struct DirectRange {
        tlm::tlm_dmi dmi;
        bool for_write = false;
        bool granted = false;
        Duration latency{};
    };
    std::vector<DirectRange> direct_ranges_;
    Fifo<Request> loose_transfers_; ///< unanswered; DMI would pass them
    std::uint64_t last_fault_page_ = ~0ULL;

    Counter read_count_{*this, "reads"};
    Counter write_count_{*this, "writes"};
    Counter bytes_read_{*this, "bytes_read", "B"};
    Counter bytes_written_{*this, "bytes_written", "B"};
    Counter direct_count_{*this, "dmi_transfers"};
    Counter tag_stalls_{*this, "tag_stalls"};
    Counter credit_stalls_{*this, "credit_stalls"};
    Counter faults_{*this, "faults"};
    Probe read_{*this, "read", 1};
    Probe write_{*this, "write", 1};
    Probe read_done_{*this, "read_done", 1};
    Probe address_{*this, "address", 64};
    Probe length_{*this, "length", 32};
};

} // namespace rnicsim::adapter
