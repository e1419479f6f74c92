#include <rnicsim/observe/waves/request_follower.hpp>

#include <rnicsim/support/text.hpp>

namespace rnicsim {
namespace {

/// `stages`, in words that fit a wave.
constexpr std::array<std::string_view, milestone_count> stage_wave_names{
    "none", "DOORBELL", "FETCH",         "PROCESS", "QUEUED",      "RECOVERY",     "READ_PAYLOAD", "TRANSMIT",
    "WIRE", "RECEIVE",  "WRITE_PAYLOAD", "ANSWER",  "ANSWER_WIRE", "AWAIT_ANSWER", "COMPLETE"};

} // namespace

RequestFollower::RequestFollower(const WaveOptions& options, RequestRecorder& recorder)
    : Module(sc_core::sc_module_name("request")), id_(options.follow.value()), recorder_(recorder),
      stage_(*this, "stage", 4, stage_wave_names) {
    const sc_core::sc_object* host = sc_core::sc_find_object(options.follow_host.c_str());
    if (!options.follow_host.empty() && (host == nullptr || host->get_parent_object() != nullptr))
        throw InputError("--follow: there is no host " + in_quotes(options.follow_host));
    recorder.on_issued = [this, host, from = options.from](const RequestRecord& request) {
        if (found() || request.id != id_ || request.start() < from) return;
        if (host == nullptr || request.host == host) request_ = &request;
    };
}

std::string RequestFollower::why_not_found() const {
    return fmt::format("--follow: no send request had the id {:#x}{}", id_,
                       recorder_.full() ? fmt::format(" among the first {}", RequestRecorder::most_requests) : "");
}

std::vector<RequestFollower::Stay> RequestFollower::stays() const {
    std::vector<Stay> result;
    if (!found()) return result;
    const auto lengths = request_->stage_times(request_->last_milestone());
    Time at = request_->start();
    for (std::size_t stage = 1; stage < milestone_count; at += lengths[stage++]) {
        if (lengths[stage] != 0ns) result.push_back({stage, at, lengths[stage]});
    }
    return result;
}

VcdWriter::Window RequestFollower::draw(VcdWriter& trace) const {
    constexpr Duration margin = 1us;
    for (const Stay& stay : stays()) trace.set_in_hindsight(stage_, stay.from, stay.stage);
    const Time end = request_->at(request_->last_milestone());
    trace.set_in_hindsight(stage_, end, 0);
    return {request_->start() - margin, completed() ? end + margin : never};
}

Table RequestFollower::stages_table() const {
    Table table{{{"start_us"}, {"length_ns"}, {"stage"}, {"module"}}, {}, "request"};
    for (const auto& [stage, from, length] : stays()) {
        const bool at_target = stages[stage].at_target && request_->target != nullptr;
        table.rows.push_back(
            {to_microseconds(from), to_nanoseconds(length), std::string(stages[stage].name),
             fmt::format("{}.{}", (at_target ? request_->target : request_->host)->name(), stages[stage].module)});
    }
    return table;
}

} // namespace rnicsim
