#pragma once

#include <rnicsim/support/time.hpp>

#include <vector>

namespace rnicsim {

/// Orders entries by time, and then by rank. Two hosts have a dozen entries and a new one mostly comes near the front,
/// for which a sorted list is fastest. What a larger fabric adds goes into a heap.
class Agenda {
public:
    class Entry {
    public:
        explicit Entry(std::uint32_t rank) : rank_(rank) {}
        /// `never` unless the entry is on the agenda.
        Time due() const { return due_; }
        std::uint32_t rank() const { return rank_; }
        bool before(Time due, std::uint32_t rank) const { return due_ < due || (due_ == due && rank_ < rank); }

    private:
        friend class Agenda;
        static constexpr std::uint32_t listed = ~0U;

        Time due_ = never;
        Entry* next_ = nullptr;
        std::uint32_t rank_;
        std::uint32_t ticket_ = listed; ///< of its place in the heap
    };

    Agenda() = default;
    Agenda(const Agenda&) = delete;
    Agenda& operator=(const Agenda&) = delete;

    /// Is due `never` when there is none.
    Entry& first() const {
        return heap_.empty() || list_->before(heap_.front().due, heap_.front().rank) ? *list_
                                                                                     : *holders_[heap_.front().ticket];
    }

    /// Adds an entry, or moves it to an earlier time.
    void put(Entry& entry, Time due) {
        if (entry.due_ != never) remove(entry);
        entry.due_ = due;
        if (list_size_ >= short_list && (list_size_ == longest_list || list_->before(due, entry.rank_))) [[unlikely]]
            return push_on_heap(entry);
        Entry** link = &list_;
        while ((*link)->before(due, entry.rank_)) link = &(*link)->next_;
        entry.next_ = *link;
        *link = &entry;
        ++list_size_;
    }

    void set_rank(Entry& entry, std::uint32_t rank) {
        const Time due = entry.due_;
        if (due != never) remove(entry);
        entry.rank_ = rank;
        if (due != never) put(entry, due);
    }

    void remove(Entry& entry) {
        entry.due_ = never;
        if (entry.ticket_ != Entry::listed) return remove_from_heap(entry);
        Entry** link = &list_;
        while (*link != &entry) link = &(*link)->next_;
        *link = entry.next_;
        --list_size_;
    }

private:
    static constexpr std::size_t short_list = 20; ///< a longer one takes only entries that go to its front
    static constexpr std::size_t longest_list = 32;
    struct Slot {
        Time due;
        std::uint32_t rank;
        std::uint32_t ticket;
        /// Without a branch, because which of two children comes first cannot be predicted.
        bool before(const Slot& other) const { return due.count() < other.due.count() + (rank < other.rank ? 1 : 0); }
    };

    void push_on_heap(Entry& entry);
    void remove_from_heap(Entry& entry);
    void sift_up(std::size_t position, const Slot& slot);
    void place(std::size_t position, const Slot& slot);

    Entry* list_ = &end_;
    std::size_t list_size_ = 0;
    std::vector<Slot> heap_;
    Entry end_{0};
    // By ticket. Moving a slot then touches no entry, which would miss the cache.
    std::vector<Entry*> holders_;
    std::vector<std::uint32_t> positions_;
    std::vector<std::uint32_t> free_tickets_;
};

} // namespace rnicsim
