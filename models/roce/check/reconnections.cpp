#include <rnicsim/check/history.hpp>
#include <rnicsim/check/reconnections.hpp>

#include <algorithm>
#include <utility>

namespace rnicsim::check {
namespace {

class ReconnectionFinder {
public:
    ReconnectionFinder(std::vector<const Record*> packets, bool answered)
        : packets_(std::move(packets)), answered_(answered), budget_(64 * packets_.size() + 10'000) {}

    std::vector<std::uint64_t> find() {
        std::vector<std::uint64_t> frames;
        for (std::size_t start = next_connection(0); start != 0; start = next_connection(start))
            frames.push_back(packets_[start]->frame);
        return frames;
    }

private:
    using Fit = History::Fit;
    /// How far the packets fit, and whether a NAK for the very first is among them.
    using Explanation = std::pair<std::size_t, bool>;
    static constexpr std::size_t most_openings = 16;
    /// How many packets a new connection must fit, once it has shown itself, to be taken as certain.
    static constexpr std::size_t horizon = 64;

    /// A request that could be the first of a connection.
    struct Opening {
        std::size_t index;
        std::uint64_t requests_before;
        bool jumps; ///< or else it has the very PSN that the old connection would have used next
        bool steps_back;
        bool changes_port; ///< the first to have another UDP port than the old connection's
    };

    /// Where the connection after that at `start` begins, or 0.
    std::size_t next_connection(std::size_t start) {
        History history(false);
        std::vector<Opening> openings;
        std::uint64_t requests = 0;
        Position previous = 0;
        bool has_one_port = true;
        for (std::size_t index = start; index < packets_.size(); ++index) {
            const Record& packet = *packets_[index];
            if (packet.info().is_response()) {
                std::erase_if(openings, [&](const Opening& opening) {
                    return !opening.changes_port && packet.message_number > requests - opening.requests_before;
                });
            } else {
                const bool jumps = !history.continues(packet);
                const bool may_open = requests > 0 && (jumps || packets_[index - 1]->info().is_response());
                const bool changes_port = has_one_port && packet.source_port != packets_[start]->source_port;
                has_one_port = has_one_port && !changes_port;
                if (changes_port || (may_open && !history.is_retransmission(packet)))
                    openings.push_back({index, requests, jumps, packet.position <= previous, changes_port});
                if (openings.size() > most_openings) openings.erase(openings.begin());
                ++requests;
                previous = packet.position;
            }
            const Record* first = history.first();
            if (history.see(packet) != Fit::impossible || first == nullptr) continue;
            if (start == 0 && goes_back_before_capture(index, history)) continue;
            if (const std::size_t next = best_of(openings, index, history, first->position)) return next;
            openings.clear();
        }
        return 0;
    }

    /// Whether the request lies before all that were captured, and leads up to a copy of one of them.
    bool goes_back_before_capture(std::size_t index, const History& old) {
        const Position lowest = old.first()->position;
        if (packets_[index]->info().is_response() || packets_[index]->position >= lowest) return false;
        constexpr Position most_lost = 8;
        Position reach = packets_[index]->position;
        for (; index < packets_.size() && budget_ != 0; ++index, --budget_) {
            const Record& packet = *packets_[index];
            if (packet.info().is_response()) continue;
            if (packet.position > reach + most_lost) return false;
            if (packet.position >= lowest) return old.has_copy_of(packet);
            reach = std::max(reach, furthest_reach_of(packet));
        }
        return false;
    }

    /// Of those that explain most, the last: a stray packet of the old connection may come just before the new one.
    std::size_t best_of(const std::vector<Opening>& openings, std::size_t misfit, const History& old, Position lowest) {
        std::size_t best = 0;
        Explanation furthest{1, false};
        for (const Opening& opening : openings) {
            Trial trial;
            const std::size_t reach = explained_from(opening, misfit, old, lowest, trial);
            const Explanation explanation{reach, trial.first_was_lost};
            if (explanation >= furthest) std::tie(best, furthest) = std::pair(opening.index, explanation);
        }
        if (packets_[misfit]->info().is_response()) return best;
        if (best == 0 && !openings.empty() && gets_no_answer(openings.back(), lowest)) return openings.back().index;
        for (auto opening = openings.rbegin(); best == 0 && opening != openings.rend(); ++opening) {
            if (opening->steps_back && counts_despite_faults(*opening, misfit)) best = opening->index;
        }
        return best;
    }

    /// What a new connection from an opening on would make of the packets.
    struct Trial {
        History history{true};
        std::size_t requests = 0;
        std::size_t counts = 0; ///< different MSNs that count from the opening
        std::uint32_t last_count = UINT32_MAX;
        bool first_was_lost = false;

        Fit see(const Record& packet) {
            const Fit fit = history.see(packet);
            if (fit != Fit::impossible && !packet.info().is_response()) ++requests;
            if (fit == Fit::counted && std::exchange(last_count, packet.message_number) != packet.message_number)
                ++counts;
            first_was_lost = first_was_lost || (packet.syndrome == roce::Syndrome::sequence_error && counts == 0);
            return fit;
        }
    };

    /// The index of the first packet that a connection from `opening` on cannot have. 0 if there is no such connection.
    std::size_t explained_from(const Opening& opening, std::size_t misfit, const History& old, Position lowest,
                               Trial& trial) {
        const Record& first = *packets_[opening.index];
        // One count in the midst of running PSNs may as well be a responder's mistake.
        const std::size_t counts_needed = opening.jumps ? 1 : 2;
        // A packet may come before the first if the network lost or delayed that, but a NAK or ACK must show it.
        const auto is_shown = [&] {
            if (trial.first_was_lost) return trial.counts != 0;
            return trial.counts >= counts_needed &&
                   (trial.history.first() == &first || trial.history.has_accepted(first.position));
        };
        std::size_t stop = std::min(packets_.size(), answered_ ? SIZE_MAX : misfit + horizon);
        std::size_t index = opening.index;
        for (; index < stop && trial.see(*packets_[index]) != Fit::impossible; ++index) {
            if (budget_ == 0) return 0;
            --budget_;
            if (index >= misfit && is_shown()) stop = std::min(stop, index + horizon);
        }
        if (index <= misfit) return 0;
        const std::size_t reach = index == stop ? SIZE_MAX : index;
        const bool old_one_answers =
            index < stop && packets_[index]->info().is_response() && old.spans(packets_[index]->position);
        if (old_one_answers && !trial.history.spans(packets_[index]->position)) return 0;
        if (opening.changes_port) return reach;
        if (trial.counts != 0) return is_shown() ? reach : 0;

        // With no response to go by, it takes a second packet and, as RC also steps back to retransmit, the old start.
        const bool restarts =
            trial.history.first()->position <= lowest || service_of(first.opcode) == roce::Service::uc;
        return opening.jumps && trial.requests >= 2 && restarts && !old_one_answers ? reach : 0;
    }

    /// Whether a request below all of the old connection's is sent again and again, and never answered.
    bool gets_no_answer(const Opening& opening, Position lowest) const {
        const Record& first = *packets_[opening.index];
        const auto is_copy = [&](const Record* packet) {
            return packet->position == first.position && packet->headers() == first.headers();
        };
        const auto rest = std::span(packets_).subspan(opening.index);
        constexpr std::size_t tries_needed = 3;
        return first.is_first() && first.position < lowest && rest.size() >= tries_needed &&
               std::ranges::all_of(rest.first(tries_needed), is_copy);
    }

    /// A new connection that breaks a rule at once must not have all its packets blamed on the old one.
    bool counts_despite_faults(const Opening& opening, std::size_t misfit) {
        constexpr std::size_t counts_needed = 2;
        Trial trial;
        const Position start = packets_[opening.index]->position;
        for (std::size_t index = opening.index; index < std::min(packets_.size(), misfit + horizon); ++index) {
            const Record& packet = *packets_[index];
            if (budget_ == 0 || (index > opening.index && packet.position <= start && !packet.info().is_response()))
                return false;
            --budget_;
            if (trial.see(packet) == Fit::counted && index > misfit && trial.counts >= counts_needed) return true;
        }
        return false;
    }

    const std::vector<const Record*> packets_;
    const bool answered_;
    std::size_t budget_; ///< keeps the work linear, whatever the capture holds
};

/// In the order captured. Responses before the first request are of no connection here.
std::vector<const Record*> interleave(std::span<const Record> requests, std::span<const Record> responses) {
    std::vector<const Record*> packets;
    packets.reserve(requests.size() + responses.size());
    for (const Record& request : requests) packets.push_back(&request);
    for (const Record& response : in_frames(responses, requests[0].frame, UINT64_MAX)) packets.push_back(&response);
    std::ranges::inplace_merge(packets, packets.begin() + std::ssize(requests), {}, &Record::frame);
    return packets;
}

/// Whether `later` may be a new connection's first packets. PSNs that carry on within a message of `earlier` are taken
/// for the old one's, unless an MSN counts from there.
bool fits_new_connection(std::span<const Record* const> earlier, std::span<const Record* const> later) {
    History history(true);
    bool is_counted = false;
    for (const Record* packet : later) {
        const History::Fit fit = history.see(*packet);
        if (fit == History::Fit::impossible) return false;
        is_counted = is_counted || fit == History::Fit::counted;
    }
    if (is_counted) return true;
    const Record& first = *history.first();
    if (service_of(first.opcode) == roce::Service::uc) {
        // A lost packet is not sent again, so a few PSNs in a row may be a short connection and the rest of the next.
        constexpr Position beyond_chance = 5;
        if (std::ssize(earlier) < beyond_chance || (earlier.back()->is_last() && first.is_first())) return true;
        Position due = first.position - beyond_chance;
        return std::ranges::any_of(earlier.last(beyond_chance),
                                   [&](auto* packet) { return packet->position != due++; });
    }
    const auto requests = [](auto condition) {
        return [condition](const Record* packet) { return packet->info().is_request() && condition(*packet); };
    };
    const auto leads_to_first = requests([&](const Record& old) {
        return old.position < first.position && first.position <= furthest_reach_of(old) + 1;
    });
    const auto runs_into_first = requests([&](const Record& old) {
        return old.position >= first.position || (old.position + 1 == first.position && !old.is_last());
    });
    return std::ranges::none_of(earlier, leads_to_first) ||
           (first.is_first() && std::ranges::none_of(earlier, runs_into_first));
}

} // namespace

void align_positions(std::span<const Record> requests, std::span<Record> responses) {
    auto request = requests.begin();
    Position latest = request->position;
    for (Record& response : responses) {
        for (; request != requests.end() && request->frame < response.frame; ++request) latest = request->position;
        response.position = position_near(latest, psn_at(response.position));
    }
}

std::vector<std::uint64_t> find_reconnections(std::span<const Record> requests, std::span<const Record> responses) {
    return ReconnectionFinder(interleave(requests, responses), !responses.empty()).find();
}

std::vector<std::uint64_t> find_possible_reconnections(std::span<const Record> requests,
                                                       std::span<const Record> responses, std::uint64_t suspect) {
    constexpr std::size_t furthest_back = 256;
    constexpr std::size_t most_found = 32;
    const std::vector<const Record*> packets = interleave(requests, responses);
    History history(false);
    auto misfit = std::ranges::find_if(packets, [&](const Record* packet) {
        return history.see(*packet) == History::Fit::impossible && packet->frame >= suspect;
    });
    std::vector<std::uint64_t> frames;
    const auto search_back_from = [&](std::size_t last) {
        std::size_t found = 0;
        for (std::size_t index = last; index > 0 && last - index < furthest_back && found < most_found; --index) {
            const Record& packet = *packets[index];
            if (packet.info().is_response() ||
                !fits_new_connection(std::span(packets).first(index),
                                     std::span(packets).subspan(index, last + 1 - index)))
                continue;
            ++found;
            if (std::ranges::find(frames, packet.frame) == frames.end()) frames.push_back(packet.frame);
        }
    };
    const auto at_suspect = std::ranges::lower_bound(packets, suspect, {}, &Record::frame);
    if (at_suspect != packets.end()) search_back_from(at_suspect - packets.begin());
    // History overlooks some errors, so the misfit may be of yet another connection than the suspect.
    if (misfit != packets.end() && misfit != at_suspect) search_back_from(misfit - packets.begin());
    return frames;
}

} // namespace rnicsim::check
