#include <rnicsim/workloads/flow_engine.hpp>
#include <rnicsim/workloads/test_pattern.hpp>

namespace rnicsim {
namespace {

std::uint32_t page_number(std::uint64_t address) { return static_cast<std::uint32_t>(address / page_size); }

} // namespace

FlowEngine::FlowEngine(TrafficRun& run, std::uint32_t host, HostEnds& ends, Time origin)
    : run_(run), parameters_(run.system.scenario().traffic), flows_(run.workload.flows()), ends_(ends),
      machine_(run.system.node(host).machine()), origin_(origin) {
    for (const std::uint32_t number : run.plan.connections_of(host))
        completions_due_ += run.plan[number].completions_at(host);
}

void FlowEngine::start(TaskId flow) {
    End& end = ends_[flows_[flow].connection];
    end.flows.push(flow);
    if (end.failed) return fail_flows(end, Status::flushed);
    if (end.connected) return post_messages(end);
    if (run_.workload.needs(flow) != 0) run_.channel.send({Notice::Kind::open, 0, flow}, machine_.now());
}

void FlowEngine::resume(std::uint32_t connection) {
    if (End* end = ends_.find(connection); end != nullptr && !end->failed) post_messages(*end);
}

void FlowEngine::post_messages(End& end) {
    if (std::exchange(end.lacks_room, false)) --ends_without_room_;
    for (; end.flows_posted < end.flows.size(); ++end.outstanding) {
        if (end.outstanding == parameters_.depth) {
            end.lacks_room = true;
            ++ends_without_room_;
            return;
        }
        const TaskId flow = end.flows[end.flows_posted];
        if (end.bytes_posted == 0) {
            run_.deliveries.expect(flow);
            if (run_.plan.pooled() && !run_.workload.dependencies().empty())
                run_.channel.send({Notice::Kind::began, 0, flow}, machine_.now());
        }
        const std::uint64_t length = std::min(parameters_.message_size, flows_[flow].bytes - end.bytes_posted);
        end.bytes_posted += length;
        const bool last = end.bytes_posted == flows_[flow].bytes;
        post_message(end, flow, static_cast<std::uint32_t>(length), last);
        if (!last) continue;
        ++end.flows_posted;
        end.bytes_posted = 0;
    }
}

void FlowEngine::post_message(End& end, TaskId flow, std::uint32_t length, bool last) {
    constexpr std::array<std::array<Opcode, 2>, 3> opcodes{{{Opcode::write, Opcode::write_with_immediate},
                                                            {Opcode::send, Opcode::send_with_immediate},
                                                            {Opcode::read, Opcode::read}}};
    const std::uint64_t offset = source_offset(end.messages_posted++);
    const Sge sge = ends_.buffer_of(end).region.sge(end.is_source ? offset : 0, length);
    require_posted(end.qp->post_send({.id = std::uint64_t{length} << 32 | end.number(),
                                      .opcode = opcodes[raw(flows_[flow].operation)][last ? 1 : 0],
                                      .sges = {&sge, length == 0 ? 0U : 1U},
                                      .remote_address = end.peer.address + (end.is_source ? 0 : offset),
                                      .remote_key = end.peer.key,
                                      .immediate = flow}));
}

void FlowEngine::take(const Completion& completion) {
    End* end = ends_.find(static_cast<std::uint32_t>(completion.id));
    if (end == nullptr || end->failed) return;
    if (completion.status != Status::success) {
        // Whatever has failed a responder's QP fails the requester's too, which knows the flows that it concerns.
        end->failed = true;
        if (end->is_requester) fail_flows(*end, completion.status);
        return;
    }
    --completions_due_;
    if (end->is_requester) return take_request(*end, static_cast<std::uint32_t>(completion.id >> 32));
    if (end->flows_ended == end->connection.flows) return; // all have been abandoned, and the QP may be taken back
    HostEnds::post_receive(*end);
    if ((completion.flags & completion_flags::has_immediate) == 0 || run_.results.at(completion.immediate).abandoned)
        return;
    note_arrival(*end, completion.immediate);
    count_ended(*end);
}

void FlowEngine::take_request(End& end, std::uint32_t length) {
    --end.outstanding;
    run_.bytes_done += length;
    if ((end.bytes_done += length) < flows_[end.flows.front()].bytes) return post_messages(end);

    const TaskId flow = end.flows.pop();
    --end.flows_posted;
    end.bytes_done = 0;
    FlowResult& result = run_.results[flow];
    result.completed = elapsed();
    const std::uint64_t own = ends_.buffer_of(end).region.address();
    result.source_page = page_number(end.is_source ? own : end.peer.address);
    result.destination_page = page_number(end.is_source ? end.peer.address : own);
    ++run_.flows_done;
    run_.on_flow_done();
    if (!end.is_source) note_arrival(end, flow);
    on_outcome(flow, TaskEvent::done, true);
    post_messages(end);
    count_ended(end);
}

void FlowEngine::note_arrival(End& end, TaskId number) {
    const Flow& flow = flows_[number];
    FlowResult& result = run_.results[number];
    result.arrived = elapsed();
    if (std::optional<ConcurrentShares>& shares = run_.deliveries.shares; shares && flow.bytes != 0)
        shares->note_arrival(machine_.now());
    if (end.flows_ended + 1 == end.connection.flows && !end.buffer_is_common &&
        SimulationContext::outermost().settings.payload) {
        const Bytes message =
            end.buffer->memory.bytes().first(flow.bytes == 0 ? 0 : (flow.bytes - 1) % parameters_.message_size + 1);
        result.wrong_bytes = !holds_pattern(message, flow.source, source_offset(end.connection.messages - 1));
        std::ranges::fill(message, 0); // or they might pass for those of the buffer's next flow
    }
    on_outcome(number, TaskEvent::arrived, !result.wrong_bytes);
}

void FlowEngine::fail_flows(End& end, Status status) {
    if (std::exchange(end.lacks_room, false)) --ends_without_room_;
    for (; !end.flows.empty(); status = Status::flushed) {
        const TaskId flow = end.flows.pop();
        run_.results[flow].status = status;
        run_.results[flow].completed = elapsed();
        if (end.is_source) {
            run_.channel.send({Notice::Kind::failure, flows_[flow].destination, flow}, machine_.now());
        } else {
            on_outcome(flow, TaskEvent::arrived, false);
        }
        on_outcome(flow, TaskEvent::done, false);
        count_ended(end);
    }
}

void FlowEngine::abandon(TaskId flow) {
    if (run_.results[flow].arrived) return;
    run_.results[flow].abandoned = true;
    on_outcome(flow, TaskEvent::arrived, false);
    count_ended(ends_[flows_[flow].connection]);
}

void FlowEngine::count_ended(End& end) {
    if (++end.flows_ended == end.connection.flows) ends_.finish(end);
}

} // namespace rnicsim
