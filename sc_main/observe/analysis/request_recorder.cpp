#include <rnicsim/observe/analysis/request_recorder.hpp>

#include <rnicsim/system/node.hpp>

namespace rnicsim {
namespace {

RequestRecord* take_oldest(std::deque<RequestRecord*>& queue) {
    if (queue.empty()) return nullptr;
    RequestRecord* oldest = queue.front();
    queue.pop_front();
    return oldest;
}

/// Whether `psn` comes after `last`, which then becomes it: a packet that is sent again does not count.
bool advance_psn(std::optional<roce::Psn>& last, roce::Psn psn) {
    if (last && ((psn.value() - last->value() - 1) & 0xffffff) >= 0x800000) return false;
    last = psn;
    return true;
}

bool gets_answer(Opcode opcode) { return opcode >= Opcode::read && opcode <= Opcode::fetch_add; }

} // namespace

const sc_core::sc_object* host_of(const sc_core::sc_object& module) {
    const sc_core::sc_object* top = &module;
    while (top->get_parent_object() != nullptr) top = top->get_parent_object();
    return top;
}

Milestone RequestRecord::last_milestone() const {
    std::size_t last = milestone_count - 1;
    while (last > 0 && times[last] == never) --last;
    return static_cast<Milestone>(last);
}

std::array<Duration, milestone_count> RequestRecord::stage_times(Milestone last) const {
    std::array<Duration, milestone_count> result{};
    Time reached = start();
    for (std::size_t i = 1; i <= raw(last); ++i) {
        if (times[i] == never) continue;
        const Time end = std::max(reached, std::min(times[i], at(last)));
        result[i] = end - std::exchange(reached, end);
    }
    return result;
}

RequestRecorder::RequestRecorder() {
    for (Module* module : all_modules()) subscribe_to(*module);
}

void RequestRecorder::subscribe_to(Module& module) {
    const auto hear = [&](auto& point, auto member) {
        subscriptions_.push_back(point.subscribe(std::bind_front(member, this, std::cref(module))));
    };
    if (auto* node = dynamic_cast<Node*>(&module)) {
        hear(node->machine().posted, &RequestRecorder::posted);
    } else if (auto* queues = dynamic_cast<adapter::WorkQueueBlock*>(&module)) {
        hear(queues->doorbell_rung, &RequestRecorder::doorbell_rung);
        hear(queues->descriptor_arrived, &RequestRecorder::descriptor_arrived);
        hear(queues->request_issued, &RequestRecorder::issued);
        subscriptions_.push_back(queues->queue_reset.subscribe(
            [this, queues](adapter::QueueId id, std::uint32_t, const adapter::WorkQueueCodec&) {
                if (id.kind == adapter::Doorbell::Kind::send) queue_reset(*queues, QpHandle{id.handle});
            }));
    } else if (auto* backend = dynamic_cast<adapter::Backend*>(&module)) {
        hear(backend->packet_sent, &RequestRecorder::packet_sent);
        hear(backend->packet_received, &RequestRecorder::packet_received);
    } else if (auto* cqs = dynamic_cast<adapter::CqBlock*>(&module)) {
        hear(cqs->entries_held, &RequestRecorder::entries_held);
    } else if (auto* dma = dynamic_cast<adapter::DmaBlock*>(&module)) {
        hear(dma->write_posted, &RequestRecorder::write_posted);
        hear(dma->write_landed, &RequestRecorder::write_landed);
    } else if (auto* router = dynamic_cast<adapter::CompletionRouter*>(&module)) {
        subscriptions_.push_back(router->completed.subscribe([this, router](const Completion& completion) {
            if (!completion.is_receive()) completed(*router, completion.qp);
        }));
    }
}

RequestRecorder::HostTrack& RequestRecorder::track(const Module& module) { return hosts_[host_of(module)]; }

RequestRecord* RequestRecorder::add_request(const Module& at) {
    if (full()) return nullptr;
    requests_.emplace_back().host = host_of(at);
    return &requests_.back();
}

void RequestRecorder::posted(const Module& at, QpHandle qp, std::size_t count, Time start) {
    if (full()) return;
    QpTrack& own = track(at).qps[qp];
    auto& batch = own.unrung.emplace_back();
    for (std::size_t i = 0; i < count && !full(); ++i) {
        batch.push_back(add_request(at));
        batch.back()->at(Milestone::posted) = start;
        own.unfetched.push_back(batch.back());
    }
}

void RequestRecorder::doorbell_rung(const Module& at, QpHandle qp) {
    QpTrack& own = track(at).qps[qp];
    own.last_doorbell = now();
    if (own.unrung.empty()) return;
    for (RequestRecord* request : own.unrung.front()) request->at(Milestone::doorbell) = now();
    own.unrung.pop_front();
}

void RequestRecorder::descriptor_arrived(const Module& at, QpHandle qp) {
    QpTrack& own = track(at).qps[qp];
    ++own.unfinished;
    if (unfinished_++ == 0 && on_activity) on_activity(true);
    RequestRecord* request = take_oldest(own.unfetched);
    if (request == nullptr && (request = add_request(at)) != nullptr)
        request->at(Milestone::doorbell) = own.last_doorbell;
    if (request == nullptr) return;
    request->at(Milestone::fetched) = now();
    own.unissued.push_back(request);
}

void RequestRecorder::issued(const Module& at, QpHandle qp, QpNumber number, const SendRequest& request) {
    QpTrack& own = track(at).qps[qp];
    RequestRecord* record = take_oldest(own.unissued);
    if (record == nullptr) return;
    record->at(Milestone::issued) = now();
    record->id = request.id;
    record->qp = number;
    record->opcode = request.opcode;
    record->bytes = request.inline_data.size();
    for (const Sge& sge : request.sges) record->bytes += sge.length;
    if (request.opcode <= Opcode::send_with_invalidate) own.unsent.push_back(record);
    own.uncompleted.push_back(record);
    if (on_issued) on_issued(*record);
}

void RequestRecorder::packet_sent(const Module& at, const roce::OutgoingPacket& packet, Time taken, Time leaves) {
    const roce::Packet& header = packet.header;
    const roce::OpcodeInfo& info = header.info();
    const bool acknowledges = info.kind == roce::PacketKind::ack || info.kind == roce::PacketKind::atomic_ack;
    if (!info.has(roce::trait::last) && !acknowledges) return;
    if (info.is_response()) return response_sent(header, leaves);
    if (!info.is_request() || (info.kind == roce::PacketKind::read && header.selective.offset != 0)) return;

    QpTrack& own = track(at).qps[packet.qp];
    RequestRecord* request = advance_psn(own.last_sent, header.psn) ? first_try(own, header.psn, taken)
                                                                    : further_try(own, header.psn, taken);
    if (request == nullptr) return;
    request->at(Milestone::gathered) = now();
    request->at(Milestone::sent) = leaves;
    on_the_wire_[{header.route.destination, header.destination_qp, header.psn.value(), false}] = request;
    requesters_[{header.route.source, request->qp}] = &own;
}

RequestRecord* RequestRecorder::first_try(QpTrack& qp, roce::Psn psn, Time taken) {
    RequestRecord* request = take_oldest(qp.unsent);
    if (request == nullptr) return nullptr;
    request->at(Milestone::taken) = taken;
    qp.unaccepted.emplace_back(psn, request);
    if (gets_answer(request->opcode)) qp.unanswered.push_back(request);
    return request;
}

RequestRecord* RequestRecorder::further_try(QpTrack& qp, roce::Psn psn, Time taken) {
    const auto found =
        std::ranges::partition_point(qp.unaccepted, [psn](const auto& each) { return each.first.before(psn); });
    if (found == qp.unaccepted.end() || found->first != psn) return nullptr;
    found->second->at(Milestone::taken_again) = taken;
    return found->second;
}

void RequestRecorder::response_sent(const roce::Packet& packet, Time leaves) {
    const auto requester = requesters_.find({packet.route.destination, packet.destination_qp});
    if (requester == requesters_.end()) return;
    QpTrack& qp = *requester->second;
    // A NAK names the first packet that was not accepted.
    const roce::Psn expected = roce::is_ack(packet.syndrome) ? packet.psn + 1 : packet.psn;
    while (!qp.unaccepted.empty() && qp.unaccepted.front().first.before(expected)) qp.unaccepted.pop_front();

    if (packet.info().kind == roce::PacketKind::ack || !advance_psn(qp.last_answer, packet.psn)) return;
    RequestRecord* request = take_oldest(qp.unanswered);
    if (request == nullptr) return;
    request->at(Milestone::answered) = leaves;
    on_the_wire_[{packet.route.destination, packet.destination_qp, packet.psn.value(), true}] = request;
}

void RequestRecorder::packet_received(const Module& at, const roce::Packet& packet, Time arrived) {
    if (packet.info().kind == roce::PacketKind::ack) return;
    const bool is_answer = packet.info().is_response();
    const auto found =
        on_the_wire_.find({packet.route.destination, packet.destination_qp, packet.psn.value(), is_answer});
    if (found == on_the_wire_.end()) return;
    RequestRecord& request = *found->second;
    on_the_wire_.erase(found);
    request.at(is_answer ? Milestone::answer_arrived : Milestone::arrived) = arrived;
    if (is_answer) return;
    request.target = host_of(at);
    request.at(Milestone::processed) = now();
    if (!gets_answer(request.opcode)) note_when_writes_land(at, request.at(Milestone::delivered));
}

void RequestRecorder::completed(const Module& at, QpHandle qp) {
    QpTrack& own = track(at).qps[qp];
    finish(own, std::min<std::uint64_t>(own.unfinished, 1));
    RequestRecord* request = take_oldest(own.uncompleted);
    if (request == nullptr) return;
    if (!own.unaccepted.empty() && own.unaccepted.front().second == request) own.unaccepted.pop_front();
    request->at(Milestone::completed) = now();
    HostTrack& host = track(at);
    if (host.entries_due <= now()) return note_when_writes_land(at, request->at(Milestone::visible));
    host.awaiting_entries.emplace_back(host.entries_due, &request->at(Milestone::visible));
}

void RequestRecorder::entries_held(const Module& at, Time until) { track(at).entries_due = until; }

void RequestRecorder::queue_reset(const Module& at, QpHandle qp) {
    QpTrack& own = track(at).qps[qp];
    finish(own, own.unfinished);
    own = {};
}

void RequestRecorder::finish(QpTrack& qp, std::uint64_t count) {
    qp.unfinished -= count;
    unfinished_ -= count;
    if (count != 0 && unfinished_ == 0 && on_activity) on_activity(false);
}

void RequestRecorder::note_when_writes_land(const Module& at, Time& time) {
    HostTrack& host = track(at);
    if (host.writes_landed == host.writes_posted) {
        time = std::max(now(), host.last_landing);
    } else {
        host.awaiting_writes.emplace_back(host.writes_posted, &time);
    }
}

void RequestRecorder::write_posted(const Module& at) { ++track(at).writes_posted; }

void RequestRecorder::write_landed(const Module& at, Time time) {
    HostTrack& host = track(at);
    for (auto& held = host.awaiting_entries; !held.empty() && held.front().first <= now(); held.pop_front())
        host.awaiting_writes.emplace_back(host.writes_posted, held.front().second);
    ++host.writes_landed;
    host.last_landing = std::max(host.last_landing, time);
    for (auto& waiting = host.awaiting_writes; !waiting.empty() && waiting.front().first <= host.writes_landed;) {
        *waiting.front().second = host.last_landing;
        waiting.pop_front();
    }
    if (on_write_landed) on_write_landed();
}

} // namespace rnicsim
