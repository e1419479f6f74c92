#include <rnicsim/roce/packet.hpp>
#include <rnicsim/system/split/border.hpp>

namespace rnicsim::split {

Border::Border(Fabric& fabric, Lookahead& lookahead, Lockstep& lockstep, Arrival arrival)
    : lookahead_(lookahead), lockstep_(lockstep), arrival_(std::move(arrival)), outward_(lockstep.ranks()),
      inward_(lockstep.ranks()) {
    for (std::size_t hop = 0; hop < fabric.hops().size(); ++hop) {
        const std::size_t from = lockstep.rank_of(fabric.hops()[hop].from);
        const std::size_t to = lockstep.rank_of(fabric.hops()[hop].to);
        if (from == to) continue;
        if (to == lockstep.own_rank()) {
            inward_[from].push_back(hop);
            lookahead.cut(hop);
        } else if (from == lockstep.own_rank()) {
            outward_[to].push_back(hop);
            fabric.hops()[hop].lane->diversion = [this, to, hop](const Buffer& frame, Time at) {
                send(to, hop, frame.bytes(), at);
            };
        }
    }
    PfcWatch& watch = fabric.pfc_watch();
    const std::uint32_t waits =
        lockstep.listen([&watch](ConstBytes news) { watch.hear(load<PfcWatch::Wait>(news.data())); });
    watch.tell_others = [&lockstep, waits](const PfcWatch::Wait& wait) { lockstep.tell_others(waits, bytes_of(wait)); };
}

void Border::send(std::size_t rank, std::size_t hop, ConstBytes frame, Time at) {
    const bool whole = SimulationContext::outermost().settings.payload || roce::telemetry_of(frame);
    const FrameHead head{at, static_cast<std::uint32_t>(hop), static_cast<std::uint32_t>(frame.size())};
    lockstep_.tell(rank, frames_, bytes_of(head),
                   whole ? frame : frame.first(std::min(frame.size(), Buffer::longest_headers)));
    first_effect_ = std::min(first_effect_, lookahead_.note_frame(hop, frame, at));
}

void Border::take_frame(ConstBytes news) {
    const auto head = load<FrameHead>(news.data());
    const ConstBytes bytes = news.subspan(sizeof head);
    arrival_(head.hop,
             bytes.size() == head.size ? Buffer::copy_of(bytes)
                                       : Buffer::outline_of(bytes.first<Buffer::longest_headers>(), head.size),
             head.at);
}

Time Border::promise(Time floor, Time end) {
    const std::size_t own = lockstep_.own_rank();
    for (std::size_t rank = 0; rank < outward_.size(); ++rank) {
        if (outward_[rank].empty()) continue;
        scratch_.clear();
        for (const std::size_t hop : outward_[rank]) scratch_.push_back(lookahead_.promise_for(hop, floor, end));
        lockstep_.tell(rank, promises_, bytes_of(own),
                       {reinterpret_cast<const std::uint8_t*>(scratch_.data()), scratch_.size() * sizeof scratch_[0]});
    }
    return std::exchange(first_effect_, never);
}

void Border::take_promises(ConstBytes news) {
    const std::uint8_t* next = news.data() + sizeof(std::size_t);
    for (const std::size_t hop : inward_.at(load<std::size_t>(news.data())))
        lookahead_.take_promise(hop, load<Lookahead::Promise>(std::exchange(next, next + sizeof(Lookahead::Promise))));
}

Time Border::next_effect() const {
    Time first = never;
    for (const std::vector<std::size_t>& hops : inward_) {
        for (const std::size_t hop : hops) first = std::min(first, lookahead_.next_effect_of_cut(hop));
    }
    return first;
}

} // namespace rnicsim::split
