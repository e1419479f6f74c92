#pragma once

#include <rnicsim/support/bytes.hpp>
#include <rnicsim/support/time.hpp>
#include <rnicsim/system/split/partition.hpp>
#include <rnicsim/system/split/ranks.hpp>

#include <functional>

namespace rnicsim::split {

/// Keeps the ranks of a run in step. Each simulates as far as it safely can, and then all exchange their news.
class Lockstep {
public:
    Lockstep(Ranks& ranks, Partition partition);

    std::size_t ranks() const { return ranks_.count(); }
    std::size_t own_rank() const { return ranks_.own(); }
    std::size_t rank_of(Topology::Device device) const { return partition_.rank_of(device); }

    /// Makes a channel for news. Every rank makes the same ones, in the same order.
    std::uint32_t listen(std::function<void(ConstBytes)> hear);
    /// That rank hears `head` and `rest` as one, at the next exchange.
    void tell(std::size_t rank, std::uint32_t channel, ConstBytes head, ConstBytes rest = {});
    void tell_others(std::uint32_t channel, ConstBytes news);
    /// Whether that has been called since the last exchange.
    bool has_news() const { return has_news_; }

    /// `next_event` is the earliest at which this rank's stages, or what it has told, can take effect. Returns that of
    /// all ranks.
    Time exchange(Time next_event) { return exchange({next_event, never, 1}).next_event; }
    /// Whether a rank has left at an earlier time than the others would go on with.
    bool ended() const { return ended_; }
    /// In place of exchange(), for a rank whose simulation has ended `at` that time, for whatever reason. It must go on
    /// calling this until all have left, which is what it returns.
    bool leave(Time next_event, Time at) { return exchange({next_event, at, 0}).staying == 0; }
    /// When all have left: passes on the news told since.
    void flush() { exchange(Header{}); }

private:
    struct Header {
        Time next_event = never;
        Time left_at = never;
        std::uint64_t staying = 0;
    };
    struct Item {
        std::uint32_t channel;
        std::uint32_t size;
    };

    Header exchange(const Header& own);

    Ranks& ranks_;
    const Partition partition_;
    std::vector<std::function<void(ConstBytes)>> channels_;
    std::vector<Ranks::Message> out_;
    std::vector<Ranks::Message> in_;
    bool has_news_ = false;
    bool ended_ = false;
};

/// Tells a value to every rank: to its own at once. Without a lockstep there is only that one.
template <typename News>
class Broadcast {
public:
    Broadcast(Lockstep* lockstep, std::function<void(const News&)> hear) : lockstep_(lockstep), hear_(std::move(hear)) {
        if (lockstep == nullptr) return;
        channel_ = lockstep->listen([hear = hear_](ConstBytes bytes) { hear(load<News>(bytes.data())); });
    }

    void tell(const News& news) const {
        if (lockstep_ != nullptr) lockstep_->tell_others(channel_, bytes_of(news));
        hear_(news);
    }

private:
    Lockstep* lockstep_;
    std::function<void(const News&)> hear_;
    std::uint32_t channel_ = 0;
};

} // namespace rnicsim::split
