#include <rnicsim/system/split/lockstep.hpp>

namespace rnicsim::split {

Lockstep::Lockstep(Ranks& ranks, Partition partition)
    : ranks_(ranks), partition_(std::move(partition)), out_(ranks.count(), Ranks::Message(sizeof(Header))),
      in_(ranks.count()) {}

std::uint32_t Lockstep::listen(std::function<void(ConstBytes)> hear) {
    channels_.push_back(std::move(hear));
    return static_cast<std::uint32_t>(channels_.size() - 1);
}

void Lockstep::tell(std::size_t rank, std::uint32_t channel, ConstBytes head, ConstBytes rest) {
    const Item item{channel, static_cast<std::uint32_t>(head.size() + rest.size())};
    for (const ConstBytes part : {bytes_of(item), head, rest})
        out_[rank].insert(out_[rank].end(), part.begin(), part.end());
}

void Lockstep::tell_others(std::uint32_t channel, ConstBytes news) {
    for (std::size_t rank = 0; rank < ranks(); ++rank) {
        if (rank != own_rank()) tell(rank, channel, news);
    }
    has_news_ = true;
}

Lockstep::Header Lockstep::exchange(const Header& own) {
    for (Ranks::Message& message : out_) store(message.data(), own);
    ranks_.exchange(out_, in_);
    for (Ranks::Message& message : out_) message.resize(sizeof(Header));
    has_news_ = false;

    Header all = own;
    for (std::size_t rank = 0; rank < ranks(); ++rank) {
        if (rank == own_rank()) continue;
        const auto header = load<Header>(in_[rank].data());
        all = {std::min(all.next_event, header.next_event), std::min(all.left_at, header.left_at),
               all.staying + header.staying};
        for (ConstBytes items = ConstBytes(in_[rank]).subspan(sizeof(Header)); !items.empty();) {
            const auto item = load<Item>(items.data());
            channels_.at(item.channel)(items.subspan(sizeof(Item), item.size));
            items = items.subspan(sizeof(Item) + item.size);
        }
    }
    ended_ = ended_ || all.left_at < all.next_event;
    return all;
}

} // namespace rnicsim::split
