#include "c_boundary.hpp"

using namespace rnicsim;
using namespace rnicsim::c_boundary;

namespace {

using Call = conformance::Relay::Call;
static_assert(RNICSIM_POLL - RNICSIM_CONNECT == raw(Call::Kind::poll) &&
              RNICSIM_NOT_OFFERED == raw(conformance::Verdict::not_offered));

struct SuiteState {
    SuiteState(std::shared_ptr<PeerState> peer, std::string_view offer)
        : owner(std::move(peer)), relay(owner->peer, offer) {
        owner->has_suite = true;
    }
    ~SuiteState() { owner->has_suite = false; }

    std::shared_ptr<PeerState> owner;
    conformance::Relay relay;
    std::array<std::string, 3> texts; ///< of the last result or report
};

SuiteState& state_of(rnicsim_suite* suite) { return *content_of<SuiteState>(suite, "suite"); }

conformance::Data& data_of_call(rnicsim_suite* suite) {
    Call& call = state_of(suite).relay.pending();
    if (call.kind != Call::Kind::write_memory && call.kind != Call::Kind::read_memory)
        throw InputError("this call has no data");
    return call.data;
}

std::uint8_t& byte_of_call(rnicsim_suite* suite, std::uint32_t index) {
    conformance::Data& data = data_of_call(suite);
    if (index >= data.size()) throw InputError(fmt::format("there is no byte {} among {}", index, data.size()));
    return data[index];
}

rnicsim_call call_to_c(const Call& call) {
    const conformance::Connection& to = call.connection;
    rnicsim_call result{.qp = raw(call.qp), .address = call.request.address, .length = call.request.length};
    if (call.kind == Call::Kind::post_send || call.kind == Call::Kind::post_receive)
        result.request = to_c(call.request);
    if (call.kind == Call::Kind::connect) {
        result.connection = {raw(to.peer_qp), to.mtu,          to.send_psn,      to.receive_psn, to.timeout,
                             to.retry_count,  to.rnr_retry,    to.min_rnr_timer, to.max_reads,   to.access,
                             to.bytes,        to.peer_address, raw(to.peer_key)};
    }
    return result;
}

} // namespace

rnicsim_suite* rnicsim_suite_create(rnicsim_peer* peer, const char* offer) {
    return guarded<rnicsim_suite*>(__func__, nullptr, [&] {
        const std::shared_ptr<PeerState>& owner = content_of<PeerState>(peer, "peer");
        if (owner->has_suite) throw InputError("the peer has a suite already");
        return make_handle<rnicsim_suite>(std::make_shared<SuiteState>(owner, present(offer, "offer")));
    });
}

int rnicsim_suite_destroy(rnicsim_suite* suite) {
    return guarded(__func__, -1, [&] { content_of<SuiteState>(suite, "suite").reset(); });
}

int rnicsim_suite_next(rnicsim_suite* suite, rnicsim_call* call) {
    return guarded(__func__, -1, [&]() -> int {
        conformance::Relay& relay = state_of(suite).relay;
        present(call, "call");
        const Call* next = relay.next();
        if (next == nullptr) return relay.has_finished() ? RNICSIM_FINISHED : RNICSIM_WAIT;
        *call = call_to_c(*next);
        return RNICSIM_CONNECT + raw(next->kind);
    });
}

int rnicsim_suite_answer(rnicsim_suite* suite, const rnicsim_call* call) {
    return guarded(__func__, -1, [&] {
        conformance::Relay& relay = state_of(suite).relay;
        Call& pending = relay.pending();
        present(call, "call");
        if (pending.kind == Call::Kind::connect)
            pending.endpoint = {QpNumber{narrow(call->qp, "qp")}, call->address, MemoryKey{narrow(call->key, "key")}};
        if (pending.kind == Call::Kind::poll && call->has_completion != 0)
            pending.completion = from_c(call->completion);
        relay.answer();
    });
}

int rnicsim_suite_refuse(rnicsim_suite* suite, const char* cause) {
    return guarded(__func__, -1, [&] {
        conformance::Relay& relay = state_of(suite).relay;
        relay.pending().failure = present(cause, "cause");
        relay.answer();
    });
}

uint8_t* rnicsim_suite_data(rnicsim_suite* suite) {
    return guarded<uint8_t*>(__func__, nullptr, [&] { return data_of_call(suite).data(); });
}

int rnicsim_suite_get_byte(rnicsim_suite* suite, uint32_t index) {
    return guarded(__func__, -1, [&] { return byte_of_call(suite, index); });
}

int rnicsim_suite_set_byte(rnicsim_suite* suite, uint32_t index, uint8_t value) {
    return guarded(__func__, -1, [&] { byte_of_call(suite, index) = value; });
}

int rnicsim_suite_count(rnicsim_suite* suite, int verdict) {
    return guarded(__func__, -1, [&] {
        if (verdict < RNICSIM_PASS || verdict > RNICSIM_NOT_OFFERED)
            throw InputError(fmt::format("{} is no verdict", verdict));
        return state_of(suite).relay.suite().count(static_cast<conformance::Verdict>(verdict));
    });
}

int rnicsim_suite_result(rnicsim_suite* suite, uint32_t index, rnicsim_result* result) {
    return guarded(__func__, -1, [&] {
        SuiteState& state = state_of(suite);
        present(result, "result");
        const std::vector<conformance::Result>& results = state.relay.suite().results();
        if (index >= results.size()) return 0;
        const conformance::Result& found = results[index];
        state.texts = {std::string(found.title), found.detail, found.frames};
        *result = {found.number, raw(found.verdict), state.texts[0].c_str(), state.texts[1].c_str(),
                   state.texts[2].c_str()};
        return 1;
    });
}

const char* rnicsim_suite_report(rnicsim_suite* suite) {
    return guarded<const char*>(__func__, "", [&] {
        SuiteState& state = state_of(suite);
        return (state.texts[0] = state.relay.suite().report()).c_str();
    });
}
