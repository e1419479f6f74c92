#include <rnicsim/adapter/on_chip_cache.hpp>

namespace rnicsim::adapter {

void OnChipCache::read_entry(std::function<void()> done) {
    waiting_.push(std::move(done));
    start_fills();
}

void OnChipCache::start_fills() {
    filling_.set(std::min<std::size_t>(waiting_.size(), 0xffff));
    missing_.set(!waiting_.empty(), now());
    misses_queue_.set(waiting_.size() > concurrent_misses_, now());
    while (fills_in_flight_ < std::min<std::size_t>(waiting_.size(), concurrent_misses_)) {
        ++fills_in_flight_;
        dma.read_for_timing(entry_size_, [this](Transaction&) {
            const std::function<void()> done = waiting_.pop();
            --fills_in_flight_;
            start_fills();
            done();
        });
    }
}

} // namespace rnicsim::adapter
