#pragma once

#include <rnicsim/tlm/sockets.hpp>

#include <unordered_map>

namespace rnicsim {

/// Checks the calls through one socket against the TLM-2.0 base protocol (IEEE 1666, clauses 11, 14 and 15).
class ProtocolChecker : public SocketMonitor {
public:
    using Report = std::function<void(const std::string& violation)>;

    ProtocolChecker(tlm::tlm_fw_transport_if<>& target, tlm::tlm_bw_transport_if<>& initiator, Report report)
        : target_(target), initiator_(initiator), report_(std::move(report)) {}

    void b_transport(Payload& payload, sc_core::sc_time& delay) override;
    tlm::tlm_sync_enum nb_transport_fw(Payload& payload, tlm::tlm_phase& phase, sc_core::sc_time& delay) override;
    tlm::tlm_sync_enum nb_transport_bw(Payload& payload, tlm::tlm_phase& phase, sc_core::sc_time& delay) override;
    bool get_direct_mem_ptr(Payload& payload, tlm::tlm_dmi& dmi) override;
    unsigned transport_dbg(Payload& payload) override;
    void invalidate_direct_mem_ptr(sc_dt::uint64 first, sc_dt::uint64 last) override;

private:
    enum class Path : std::uint8_t { none, forward, backward };
    /// What only the initiator may set.
    struct Attributes {
        tlm::tlm_command command;
        const unsigned char* data;
        unsigned length;
        const unsigned char* byte_enables;
        unsigned byte_enable_length;
        unsigned streaming_width;
        std::size_t written_data_hash;

        static Attributes of(const Payload& payload);
        bool operator==(const Attributes&) const = default;
    };
    struct Flight {
        Attributes attributes;
        sc_core::sc_time time;
        tlm::tlm_phase phase;
    };

    tlm::tlm_sync_enum transport(Path path, Payload& payload, tlm::tlm_phase& phase, sc_core::sc_time& delay);
    void begin(Payload& payload, const sc_core::sc_time& time);
    void advance(Path sender, Payload& payload, const tlm::tlm_phase& phase, const sc_core::sc_time& time);
    void complete(Payload& payload, const sc_core::sc_time& time);
    void check_request(const Payload& payload) const;
    void check_response(const Payload& payload, const Attributes& requested) const;
    void check_time(Flight& flight, const sc_core::sc_time& time) const;
    void require(bool holds, const char* violation) const;

    tlm::tlm_fw_transport_if<>& target_;
    tlm::tlm_bw_transport_if<>& initiator_;
    Report report_;
    std::unordered_map<const Payload*, Flight> flights_;
    const Payload* open_request_ = nullptr;
    const Payload* open_response_ = nullptr;
    Path calling_ = Path::none;
};

} // namespace rnicsim
