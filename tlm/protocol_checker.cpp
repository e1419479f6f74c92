#include <rnicsim/tlm/protocol_checker.hpp>

namespace rnicsim {

using sc_core::sc_time;
using sc_core::sc_time_stamp;

ProtocolChecker::Attributes ProtocolChecker::Attributes::of(const Payload& payload) {
    const bool has_data = payload.is_write() && payload.get_data_ptr() != nullptr;
    const std::string_view data{reinterpret_cast<const char*>(payload.get_data_ptr()),
                                has_data ? payload.get_data_length() : 0};
    return {payload.get_command(),
            payload.get_data_ptr(),
            payload.get_data_length(),
            payload.get_byte_enable_ptr(),
            payload.get_byte_enable_length(),
            payload.get_streaming_width(),
            std::hash<std::string_view>{}(data)};
}

void ProtocolChecker::require(bool holds, const char* violation) const {
    if (!holds) report_(violation);
}

void ProtocolChecker::check_request(const Payload& payload) const {
    require(!flights_.contains(&payload), "the transaction is already in flight");
    require(payload.get_response_status() == tlm::TLM_INCOMPLETE_RESPONSE, "a request has a response status");
    require(!payload.is_dmi_allowed(), "a request has the DMI hint set");
    if (payload.get_command() == tlm::TLM_IGNORE_COMMAND) return;
    require(payload.get_data_ptr() != nullptr && payload.get_data_length() > 0, "a read or write has no data");
    require(payload.get_streaming_width() > 0, "the streaming width is 0");
    require(payload.get_byte_enable_ptr() == nullptr || payload.get_byte_enable_length() > 0,
            "byte enables have no length");
}

void ProtocolChecker::check_response(const Payload& payload, const Attributes& requested) const {
    require(payload.get_response_status() != tlm::TLM_INCOMPLETE_RESPONSE, "a response has no status");
    require(Attributes::of(payload) == requested, "an attribute or the written data changed in flight");
}

void ProtocolChecker::check_time(Flight& flight, const sc_time& time) const {
    require(time >= flight.time, "the transaction's time went backwards");
    flight.time = time;
}

void ProtocolChecker::b_transport(Payload& payload, sc_time& delay) {
    require(sc_core::sc_get_current_process_handle().proc_kind() != sc_core::SC_METHOD_PROC_,
            "b_transport was called from a method process");
    check_request(payload);
    Flight flight{Attributes::of(payload), sc_time_stamp() + delay, tlm::UNINITIALIZED_PHASE};
    flights_.insert({&payload, flight});
    target_.b_transport(payload, delay);
    flights_.erase(&payload);
    check_time(flight, sc_time_stamp() + delay);
    check_response(payload, flight.attributes);
}

tlm::tlm_sync_enum ProtocolChecker::nb_transport_fw(Payload& payload, tlm::tlm_phase& phase, sc_time& delay) {
    return transport(Path::forward, payload, phase, delay);
}

tlm::tlm_sync_enum ProtocolChecker::nb_transport_bw(Payload& payload, tlm::tlm_phase& phase, sc_time& delay) {
    return transport(Path::backward, payload, phase, delay);
}

tlm::tlm_sync_enum ProtocolChecker::transport(Path path, Payload& payload, tlm::tlm_phase& phase, sc_time& delay) {
    const Path opposite = path == Path::forward ? Path::backward : Path::forward;
    require(calling_ != opposite, "nb_transport was called from within nb_transport on the opposite path");
    const bool counted = payload.has_mm() && payload.get_ref_count() > 0;
    require(counted, "a non-blocking transaction has no memory manager or no reference");
    if (counted) payload.acquire();
    advance(path, payload, phase, sc_time_stamp() + delay);

    const tlm::tlm_phase sent_phase = phase;
    const sc_time sent_delay = delay;
    const auto delta = sc_core::sc_delta_count();
    const Path outer = std::exchange(calling_, path);
    const tlm::tlm_sync_enum status = path == Path::forward ? target_.nb_transport_fw(payload, phase, delay)
                                                            : initiator_.nb_transport_bw(payload, phase, delay);
    calling_ = outer;
    require(sc_core::sc_delta_count() == delta, "nb_transport waited");

    if (status == tlm::TLM_ACCEPTED) {
        require(phase == sent_phase && delay == sent_delay, "TLM_ACCEPTED came with a changed phase or delay");
    } else if (status == tlm::TLM_UPDATED) {
        advance(opposite, payload, phase, sc_time_stamp() + delay);
    } else if (sent_phase != tlm::END_RESP) {
        complete(payload, sc_time_stamp() + delay);
    }
    if (counted) payload.release();
    return status;
}

void ProtocolChecker::begin(Payload& payload, const sc_time& time) {
    require(open_request_ == nullptr, "BEGIN_REQ came before the previous END_REQ");
    check_request(payload);
    flights_.insert_or_assign(&payload, Flight{Attributes::of(payload), time, tlm::BEGIN_REQ});
    open_request_ = &payload;
}

void ProtocolChecker::advance(Path sender, Payload& payload, const tlm::tlm_phase& phase, const sc_time& time) {
    if (phase > tlm::END_RESP) return; // an ignorable phase
    const bool from_initiator = phase == tlm::BEGIN_REQ || phase == tlm::END_RESP;
    if (from_initiator != (sender == Path::forward)) return report_("a phase came from the wrong side");
    if (phase == tlm::BEGIN_REQ) return begin(payload, time);

    const auto found = flights_.find(&payload);
    if (found == flights_.end()) return report_("a phase came for a transaction that is not in flight");
    Flight& flight = found->second;
    const bool in_order = phase == tlm::END_RESP ? flight.phase == tlm::BEGIN_RESP
                                                 : flight.phase != tlm::UNINITIALIZED_PHASE && flight.phase < phase;
    require(in_order, "a phase came out of order");
    if (phase == tlm::END_RESP) return complete(payload, time);

    check_time(flight, time);
    flight.phase = phase;
    if (open_request_ == &payload) open_request_ = nullptr;
    if (phase == tlm::END_REQ) return;
    require(open_response_ == nullptr, "BEGIN_RESP came before the previous END_RESP");
    check_response(payload, flight.attributes);
    open_response_ = &payload;
}

void ProtocolChecker::complete(Payload& payload, const sc_time& time) {
    const auto found = flights_.find(&payload);
    if (found == flights_.end()) return;
    Flight& flight = found->second;
    check_time(flight, time);
    if (flight.phase == tlm::BEGIN_REQ) {
        require(open_response_ == nullptr, "TLM_COMPLETED answered a request before the previous END_RESP");
        check_response(payload, flight.attributes);
    }
    if (open_request_ == &payload) open_request_ = nullptr;
    if (open_response_ == &payload) open_response_ = nullptr;
    flights_.erase(found);
}

bool ProtocolChecker::get_direct_mem_ptr(Payload& payload, tlm::tlm_dmi& dmi) {
    const sc_dt::uint64 address = payload.get_address();
    const bool granted = target_.get_direct_mem_ptr(payload, dmi);
    const bool covers = dmi.get_start_address() <= address && address <= dmi.get_end_address();
    require(!granted || (covers && dmi.get_dmi_ptr() != nullptr), "a DMI grant does not cover the address");
    return granted;
}

unsigned ProtocolChecker::transport_dbg(Payload& payload) {
    const unsigned done = target_.transport_dbg(payload);
    require(done <= payload.get_data_length(), "a debug access did more than was asked");
    return done;
}

void ProtocolChecker::invalidate_direct_mem_ptr(sc_dt::uint64 first, sc_dt::uint64 last) {
    require(first <= last, "a DMI invalidation ends before it starts");
    initiator_.invalidate_direct_mem_ptr(first, last);
}

} // namespace rnicsim
