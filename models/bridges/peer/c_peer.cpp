#include "c_boundary.hpp"

using namespace rnicsim;
using namespace rnicsim::c_boundary;

namespace {

golden::Peer& peer_of(rnicsim_peer* peer) { return content_of<PeerState>(peer, "peer")->peer; }
std::string_view text_or_empty(const char* text) { return text != nullptr ? text : ""; }

Bytes bytes_at(const void* bytes, std::uint32_t count) {
    if (count == 0) return {};
    return {static_cast<std::uint8_t*>(const_cast<void*>(present(bytes, "bytes"))), count};
}

} // namespace

rnicsim_peer* rnicsim_peer_create(const char* settings) {
    return guarded<rnicsim_peer*>(__func__, nullptr, [&] {
        return make_handle<rnicsim_peer>(std::make_shared<PeerState>(golden::Settings::parse(text_or_empty(settings))));
    });
}

int64_t rnicsim_peer_destroy(rnicsim_peer* peer) {
    return guarded<int64_t>(__func__, -1, [&] {
        if (content_of<PeerState>(peer, "peer")->has_suite) throw InputError("destroy its suite first");
        const std::scoped_lock lock(shared_state());
        const std::shared_ptr<PeerState> state = std::move(content_of<PeerState>(peer, "peer"));
        state->peer.finish();
        return state->peer.witness().errors();
    });
}

int rnicsim_peer_capture(rnicsim_peer* peer, const char* path) {
    return guarded(__func__, -1, [&] {
        const std::scoped_lock lock(shared_state());
        peer_of(peer).witness().start_capture(present(path, "path"));
    });
}

int rnicsim_peer_step(rnicsim_peer* peer, int64_t now) {
    return guarded(__func__, -1, [&] {
        golden::Peer& own = peer_of(peer);
        own.step(Time{now});
        return own.has_output();
    });
}

int64_t rnicsim_peer_next_event(rnicsim_peer* peer) {
    return guarded<int64_t>(__func__, -1, [&] { return peer_of(peer).next_event().count(); });
}

int rnicsim_peer_give(rnicsim_peer* peer, const void* bytes, uint32_t count, int is_last) {
    return guarded(__func__, -1, [&] { peer_of(peer).give(bytes_at(bytes, count), is_last != 0); });
}

int rnicsim_peer_take(rnicsim_peer* peer, void* bytes, uint32_t room, int* is_last) {
    return guarded(__func__, -1, [&] {
        if (room == 0) throw InputError("there is no room");
        const Bytes to = bytes_at(bytes, room);
        present(is_last, "is_last");
        bool ends = false;
        const ConstBytes taken = peer_of(peer).take(room, ends);
        std::ranges::copy(taken, to.begin());
        *is_last = ends ? 1 : 0;
        return taken.size();
    });
}

int rnicsim_peer_add_fault(rnicsim_peer* peer, const char* rule) {
    return guarded(__func__, -1, [&] { peer_of(peer).add_fault(present(rule, "rule")); });
}

int rnicsim_peer_clear_faults(rnicsim_peer* peer) {
    return guarded(__func__, -1, [&] { peer_of(peer).clear_faults(); });
}

int rnicsim_peer_finding(rnicsim_peer* peer, rnicsim_finding* finding) {
    return guarded(__func__, -1, [&] {
        PeerState& state = *content_of<PeerState>(peer, "peer");
        present(finding, "finding");
        std::optional<golden::Finding> next = state.peer.witness().next_finding();
        if (!next) return 0;
        state.rule = next->rule;
        state.detail = std::move(next->detail);
        *finding = {next->frame, next->time.count(), next->is_error, state.rule.c_str(), state.detail.c_str()};
        return 1;
    });
}

int64_t rnicsim_peer_errors(rnicsim_peer* peer) {
    return guarded<int64_t>(__func__, -1, [&] { return peer_of(peer).witness().errors(); });
}

int64_t rnicsim_region_create(rnicsim_peer* peer, uint64_t address, uint64_t length, uint32_t access, int64_t key) {
    return guarded<int64_t>(__func__, -1, [&] {
        const auto chosen = key != RNICSIM_ANY_KEY ? std::optional(MemoryKey{narrow(key, "key")}) : std::nullopt;
        return raw(peer_of(peer).add_region(address, length, access, chosen));
    });
}

int rnicsim_region_destroy(rnicsim_peer* peer, uint64_t address) {
    return guarded(__func__, -1, [&] { peer_of(peer).remove_region(address); });
}

int rnicsim_memory_write(rnicsim_peer* peer, uint64_t address, const void* bytes, uint32_t count) {
    return guarded(__func__, -1,
                   [&] { std::ranges::copy(bytes_at(bytes, count), peer_of(peer).memory(address, count).begin()); });
}

int rnicsim_memory_read(rnicsim_peer* peer, uint64_t address, void* bytes, uint32_t count) {
    return guarded(__func__, -1,
                   [&] { std::ranges::copy(peer_of(peer).memory(address, count), bytes_at(bytes, count).begin()); });
}

int32_t rnicsim_qp_create(rnicsim_peer* peer, const char* settings) {
    return guarded(__func__, -1,
                   [&] { return raw(peer_of(peer).create_qp(golden::QpSettings::parse(text_or_empty(settings)))); });
}

int rnicsim_qp_connect(rnicsim_peer* peer, uint32_t qp, const char* settings) {
    return guarded(__func__, -1, [&] {
        const QpType type = peer_of(peer).type_of(QpNumber{qp});
        peer_of(peer).connect(QpNumber{qp}, golden::parse_attributes(text_or_empty(settings), type));
    });
}

int rnicsim_qp_destroy(rnicsim_peer* peer, uint32_t qp) {
    return guarded(__func__, -1, [&] { peer_of(peer).destroy_qp(QpNumber{qp}); });
}

int rnicsim_qp_state(rnicsim_peer* peer, uint32_t qp) {
    return guarded(__func__, -1, [&] { return raw(peer_of(peer).progress_of(QpNumber{qp}).state); });
}

int rnicsim_post_send(rnicsim_peer* peer, uint32_t qp, const rnicsim_request* request) {
    return guarded(__func__, -1, [&] { peer_of(peer).post_send(QpNumber{qp}, from_c(*present(request, "request"))); });
}

int rnicsim_post_receive(rnicsim_peer* peer, uint32_t qp, const rnicsim_request* request) {
    return guarded(__func__, -1,
                   [&] { peer_of(peer).post_receive(QpNumber{qp}, from_c(*present(request, "request"))); });
}

int rnicsim_poll(rnicsim_peer* peer, uint32_t qp, rnicsim_completion* completion) {
    return guarded(__func__, -1, [&] {
        present(completion, "completion");
        const std::optional<Completion> next = peer_of(peer).poll(QpNumber{qp});
        if (next) *completion = to_c(*next);
        return next.has_value();
    });
}
