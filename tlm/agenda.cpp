#include <rnicsim/tlm/agenda.hpp>

#include <utility>

namespace rnicsim {

inline void Agenda::place(std::size_t position, const Slot& slot) {
    heap_[position] = slot;
    positions_[slot.ticket] = static_cast<std::uint32_t>(position);
}

inline void Agenda::sift_up(std::size_t position, const Slot& slot) {
    for (; position > 0 && slot.before(heap_[(position - 1) / 2]); position = (position - 1) / 2) {
        place(position, heap_[(position - 1) / 2]);
    }
    place(position, slot);
}

void Agenda::push_on_heap(Entry& entry) {
    if (free_tickets_.empty()) {
        free_tickets_.push_back(static_cast<std::uint32_t>(holders_.size()));
        holders_.emplace_back();
        positions_.emplace_back();
    }
    entry.ticket_ = free_tickets_.back();
    free_tickets_.pop_back();
    holders_[entry.ticket_] = &entry;
    heap_.emplace_back();
    sift_up(heap_.size() - 1, {entry.due_, entry.rank_, entry.ticket_});
}

void Agenda::remove_from_heap(Entry& entry) {
    std::size_t hole = positions_[entry.ticket_];
    free_tickets_.push_back(std::exchange(entry.ticket_, Entry::listed));
    const std::size_t last = heap_.size() - 1;
    const Slot filler = heap_[last];
    if (hole != last) {
        // The filler most likely belongs near the bottom, so the hole goes all the way down first.
        for (std::size_t child = 2 * hole + 1; child < last; hole = child, child = 2 * child + 1) {
            child += child + 1 < last && heap_[child + 1].before(heap_[child]) ? 1 : 0;
            place(hole, heap_[child]);
        }
        sift_up(hole, filler);
    }
    heap_.pop_back();
    if (!heap_.empty()) __builtin_prefetch(holders_[heap_.front().ticket]);
}

} // namespace rnicsim
