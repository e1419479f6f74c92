#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace rnicsim {

/// A queue on a growing ring. Unlike std::deque it owns no memory until used, and none is allocated in steady state.
template <typename T>
class Fifo {
public:
    bool empty() const { return size_ == 0; }
    std::size_t size() const { return size_; }

    T& operator[](std::size_t index) { return slots_[(head_ + index) & (capacity_ - 1)]; }
    const T& operator[](std::size_t index) const { return slots_[(head_ + index) & (capacity_ - 1)]; }
    T& front() { return slots_[head_]; }
    const T& front() const { return slots_[head_]; }
    T& back() { return (*this)[size_ - 1]; }

    /// Appends a slot that still holds whatever last used it, so that an element's own buffers are used again.
    T& push_recycled() {
        if (size_ == capacity_) [[unlikely]]
            grow();
        ++size_;
        return back();
    }
    void push(T value) { push_recycled() = std::move(value); }

    /// Takes back a push_recycled().
    void drop_back() { --size_; }

    /// Removes the front element and leaves it in its slot for push_recycled().
    void drop_front() {
        head_ = (head_ + 1) & (capacity_ - 1);
        --size_;
    }
    T pop() {
        T value = std::move(front());
        drop_front();
        return value;
    }

    /// Empties the queue and frees its memory.
    void clear() { *this = Fifo{}; }

private:
    [[gnu::cold, gnu::noinline]] void grow() {
        const std::uint32_t capacity = capacity_ == 0 ? 2 : capacity_ * 2;
        auto slots = std::make_unique<T[]>(capacity);
        for (std::uint32_t i = 0; i < size_; ++i) slots[i] = std::move((*this)[i]);
        slots_ = std::move(slots);
        capacity_ = capacity;
        head_ = 0;
    }

    std::unique_ptr<T[]> slots_;
    std::uint32_t capacity_ = 0;
    std::uint32_t head_ = 0;
    std::uint32_t size_ = 0;
};

} // namespace rnicsim
