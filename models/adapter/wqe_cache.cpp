#include <rnicsim/adapter/wqe_cache.hpp>

#include <rnicsim/tlm/range_check.hpp>

namespace rnicsim::adapter {

void WqeCache::Parameters::declare(ParameterList& list) {
    list.add("entries", entries, {0, 1 << 24}, "Outstanding send requests that stay on chip; 0 keeps them all");
    list.add_size("entry_size", entry_size, {8, 4 * KiB}, "What a miss reads from host memory");
    list.add("concurrent_misses", concurrent_misses, {1, 1024}, "Misses that can be served at once");
}

WqeCache::WqeCache(const sc_core::sc_module_name& name, const Parameters& parameters)
    : OnChipCache(name, in_range(parameters).entry_size, parameters.concurrent_misses),
      free_entries_(parameters.entries) {}

void WqeCache::issue(QpNumber qp) {
    const bool kept = free_entries_ != 0;
    if (kept) --free_entries_;
    qps_[qp].kept.push(kept);
}

void WqeCache::retire(QpNumber qp) {
    Outstanding& requests = qps_[qp];
    if (requests.kept.empty()) return;
    if (requests.kept.pop()) ++free_entries_;
    if (requests.answered != 0) --requests.answered;
}

void WqeCache::reset(QpNumber qp) {
    while (!qps_[qp].kept.empty()) retire(qp);
    qps_.erase(qp);
}

bool WqeCache::holds(std::uint64_t key) {
    const auto found = qps_.find(static_cast<QpNumber>(key));
    if (loosely_timed() || found == qps_.end()) return true;
    Outstanding& requests = found->second;
    return requests.answered == requests.kept.size() || count(requests.kept[requests.answered++]);
}

} // namespace rnicsim::adapter
