#include <rnicsim/adapter/outstanding_work.hpp>
#include <rnicsim/support/text.hpp>

namespace rnicsim::adapter {
namespace {

std::string waiting(std::uint64_t count, const char* what) {
    return " " + counted(count, what) + (count == 1 ? " waits" : " wait");
}

} // namespace

std::pair<std::uint64_t, std::uint64_t> send_tally(const Adapter& adapter) {
    std::uint64_t unfinished = 0;
    for (const QpHandle handle : adapter.firmware().qps())
        unfinished += adapter.work_queues().backlog_of(QueueId::sends_of(handle)).unfinished_requests;
    return {adapter.work_queues().sends_taken(), unfinished};
}

std::vector<std::string> outstanding_work(const Adapter& adapter, bool idle_too) {
    std::vector<std::string> lines;
    for (const QpHandle handle : adapter.firmware().qps()) {
        const QpInfo& qp = *adapter.qp_table().find(handle);
        const auto sends = adapter.work_queues().backlog_of(QueueId::sends_of(handle));
        const auto receives = adapter.work_queues().backlog_of(QueueId::feeding(qp));
        if (sends.unissued_slots + sends.unfinished_requests + (idle_too ? receives.unfinished_requests : 0) == 0)
            continue;
        const QpAttributes attributes = adapter.backend().control().query_qp(handle);
        std::string line = fmt::format("QP {} in {}:", raw(qp.number), name_of(attributes.state));
        if (sends.unissued_slots != 0) line += waiting(sends.unissued_slots, "send slot") + " to be fetched;";
        if (sends.unfinished_requests != 0) {
            line += waiting(sends.unfinished_requests, "send request");
            line += attributes.state != QpState::rts
                        ? " for RTS;"
                        : fmt::format(" for QP {} to answer{};", raw(attributes.destination_qp),
                                      attributes.timeout == 0 ? ", with no time-out" : "");
        }
        if (receives.unfinished_requests != 0) {
            line += waiting(receives.unfinished_requests, "receive request") + " for messages;";
        }
        line.pop_back();
        lines.push_back(std::move(line));
    }
    return lines;
}

} // namespace rnicsim::adapter
