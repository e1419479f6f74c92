#include <rnicsim/conformance/suite.hpp>

#include <rnicsim/support/input_error.hpp>

namespace rnicsim::conformance {
namespace {

/// Those that lead up to the one which is blamed, or else to the end.
std::string describe_frames(const std::deque<Seen>& frames, std::uint64_t blamed) {
    constexpr std::size_t most_shown = 16;
    const std::size_t end = std::min<std::size_t>(
        std::ranges::upper_bound(frames, blamed, {}, &Seen::number) - frames.begin() + 2, frames.size());
    const std::size_t first = end - std::min(end, most_shown);
    std::string text = first != 0 ? fmt::format("    ({} frames before these)\n", first) : "";
    for (std::size_t index = first; index < end; ++index) {
        const Seen& seen = frames[index];
        roce::Packet packet;
        const roce::FrameFault fault = roce::parse_frame(seen.frame, packet);
        const std::string line = net::describe_packet(seen.frame);
        // The addresses are the same in all.
        const std::size_t start = line.find(" > ") != std::string::npos ? line.find(' ', line.find(" > ") + 3) + 1 : 0;
        text += fmt::format("    {:6} {:12.3f} us  {:6}  {}{}\n", seen.number, to_microseconds(seen.time),
                            seen.from_design ? "design" : "peer", line.substr(start),
                            fault == roce::FrameFault::bad_icrc ? " (bad ICRC)" : "");
    }
    return text;
}

} // namespace

Suite::Suite(golden::Peer& peer, std::string_view offer) : peer_(peer), offer_(Offer::parse(offer)) {
    // The design never sees an ICRC then.
    if (peer.settings().framing == golden::Framing::no_icrc) offer_.features &= ~feature::icrc;
    std::set<std::uint32_t> unknown = offer_.cases;
    for (const std::span<const Case> group : {write_responder_cases(), other_responder_cases(), requester_cases()}) {
        for (const Case& test : group) {
            if (offer_.cases.empty() || unknown.erase(test.number) != 0) cases_.push_back(&test);
        }
    }
    std::ranges::sort(cases_, {}, &Case::number);
    if (!unknown.empty()) throw InputError(fmt::format("cases: there is no case {}", *unknown.begin()));
    if (std::ranges::none_of(cases_, [this](const Case* test) { return offer_.has(test->needs); }))
        throw InputError("cases: the design offers none of these");
}

void Suite::run(Design& design, const Wait& wait) {
    for (const Case* test : cases_) results_.push_back(run_case(*test, design, wait));
}

Result Suite::run_case(const Case& test, Design& design, const Wait& wait) {
    if (!offer_.has(test.needs))
        return {test.number, test.title, Verdict::not_offered, "needs " + offer_.missing(test.needs)};
    Trial trial(peer_, design, offer_, wait, test.number);
    Result result{test.number, test.title, Verdict::pass};
    try {
        test.run(trial);
        trial.close();
        return result;
    } catch (const std::exception& failure) {
        result.verdict = Verdict::fail;
        result.detail = failure.what();
    }
    if (!trial.broken_rule().empty() && result.detail != trial.broken_rule())
        result.detail = trial.broken_rule() + "; and " + result.detail;
    if (peer_.unended_bytes() != 0)
        result.detail += fmt::format("; the design has not ended a frame, of {} bytes so far", peer_.unended_bytes());
    result.frames = describe_frames(trial.frames(), trial.blamed_frame());
    try {
        trial.abandon();
        trial.settle();
    } catch (const std::exception& failure) {
        result.detail += fmt::format("; afterwards, {}", failure.what());
    }
    return result;
}

std::size_t Suite::count(Verdict verdict) const { return std::ranges::count(results_, verdict, &Result::verdict); }

std::string Suite::report() const {
    constexpr auto verdicts = std::to_array<std::string_view>({"pass", "FAIL", "not offered"});
    std::string table = "case  verdict      title\n";
    std::string failures;
    for (const Result& result : results_) {
        table += fmt::format("{:4}  {:11}  {}{}\n", result.number, verdicts[raw(result.verdict)], result.title,
                             result.verdict == Verdict::not_offered ? " (" + result.detail + ")" : "");
        if (result.verdict == Verdict::fail)
            failures +=
                fmt::format("\ncase {}: {}\n  {}\n{}", result.number, result.title, result.detail, result.frames);
    }
    return fmt::format("{}{}\n{} passed, {} failed, {} not offered{}\n", table, failures, count(Verdict::pass),
                       count(Verdict::fail), count(Verdict::not_offered),
                       results_.size() < cases_.size() ? fmt::format(", {} not run", cases_.size() - results_.size())
                                                       : "");
}

} // namespace rnicsim::conformance
