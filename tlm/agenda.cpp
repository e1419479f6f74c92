#include <rnicsim/tlm/agenda.hpp>

namespace rnicsim {

inline void Agenda::place(std::size_t position, const Slot& slot) {
    heap_[position] = slot;
    slot.entry->position_ = static_cast<std::uint32_t>(position);
}

inline void Agenda::sift_up(std::size_t position, const Slot& slot) {
    for (; position > 0 && slot.before(heap_[(position - 1) / 2]); position = (position - 1) / 2) {
        place(position, heap_[(position - 1) / 2]);
    }
    place(position, slot);
}

void Agenda::push_on_heap(Entry& entry) {
    heap_.emplace_back();
    sift_up(heap_.size() - 1, {entry.due_, entry.rank_, &entry});
}

void Agenda::remove_from_heap(Entry& entry) {
    std::size_t hole = entry.position_;
    entry.position_ = Entry::listed;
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
}

} // namespace rnicsim
