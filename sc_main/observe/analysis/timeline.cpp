#include <rnicsim/observe/analysis/timeline.hpp>

#include <rnicsim/abi/names.hpp>

#include <nlohmann/json.hpp>

namespace rnicsim {
namespace {

class TimelineWriter {
public:
    void add(const RequestRecord& request) {
        const Milestone last = request.last_milestone();
        const Time start = request.start();
        const Track track = track_for(request, start, request.at(last));
        request_["args"]["id"] = fmt::format("{:#x}", request.id);
        request_["args"]["qp"] = raw(request.qp);
        add_slice(request_, track, fmt::format("{} {} B", name_of(request.opcode), request.bytes), start,
                  request.at(last) - start);
        Time at = start;
        const auto times = request.stage_times(last);
        for (std::size_t i = 1; i < milestone_count; at += times[i++]) {
            if (times[i] == 0ns) continue;
            const sc_core::sc_object* host =
                stages[i].at_target && request.target != nullptr ? request.target : request.host;
            stage_["args"]["module"] = fmt::format("{}.{}", host->name(), stages[i].module);
            add_slice(stage_, track, stages[i].name, at, times[i]);
        }
    }

    std::string finish() const {
        std::string text = Json{{"format", 1}, {"displayTimeUnit", "ns"}, {"traceEvents", Json::array()}}.dump();
        return text.insert(text.rfind(']'), events_ + '\n') + '\n';
    }

private:
    using Json = nlohmann::ordered_json;
    struct Track {
        std::size_t process;
        std::size_t thread;
    };
    struct Lane {
        std::size_t thread;
        Time free_at;
    };

    /// Slices of one track may not overlap, so a QP gets as many tracks as it has requests in flight.
    Track track_for(const RequestRecord& request, Time start, Time end) {
        const auto [host, is_new] = processes_.try_emplace(request.host, processes_.size() + 1);
        if (is_new) add_name("process", host->second, 0, request.host->name());
        std::vector<Lane>& lanes = lanes_[{host->second, request.qp}];
        auto lane =
            std::find_if(lanes.begin(), lanes.end(), [start](const Lane& other) { return other.free_at <= start; });
        if (lane == lanes.end()) {
            lane = lanes.insert(lanes.end(), {++threads_, {}});
            add_name("thread", host->second, lane->thread, fmt::format("QP {}", raw(request.qp)));
        }
        lane->free_at = end;
        return {host->second, lane->thread};
    }

    void add_name(std::string_view kind, std::size_t process, std::size_t thread, std::string_view name) {
        add_event({{"ph", "M"},
                   {"name", fmt::format("{}_name", kind)},
                   {"pid", process},
                   {"tid", thread},
                   {"args", {{"name", name}}}});
    }

    /// Viewers count whole nanoseconds. Rounding both ends keeps the slices nested.
    void add_slice(Json& event, Track track, std::string_view name, Time start, Duration length) {
        const auto from = std::chrono::round<std::chrono::nanoseconds>(start);
        const auto to = std::chrono::round<std::chrono::nanoseconds>(start + length);
        const auto microseconds = [](std::chrono::nanoseconds time) {
            return static_cast<double>(time.count()) / 1000;
        };
        event["pid"] = track.process;
        event["tid"] = track.thread;
        event["name"] = name;
        event["ts"] = microseconds(from);
        event["dur"] = microseconds(to - from);
        add_event(event);
    }

    void add_event(const Json& event) { events_.append(events_.empty() ? "\n" : ",\n").append(event.dump()); }

    // Events become text one by one, from these two: a tree of them all takes several times the time and memory.
    Json request_{{"ph", "X"}};
    Json stage_{{"ph", "X"}};
    std::string events_;
    std::map<const sc_core::sc_object*, std::size_t> processes_;
    std::map<std::pair<std::size_t, QpNumber>, std::vector<Lane>> lanes_;
    std::size_t threads_ = 1000; // apart from the process ids, which viewers take for main threads
};

} // namespace

std::string timeline_json(const std::deque<RequestRecord>& requests) {
    TimelineWriter writer;
    for (std::size_t i = 0; i < std::min(requests.size(), most_timeline_requests); ++i) {
        if (requests[i].at(Milestone::issued) != never) writer.add(requests[i]);
    }
    return writer.finish();
}

} // namespace rnicsim
