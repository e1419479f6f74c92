#include <rnicsim/exec/cm/id_table.hpp>

namespace rnicsim::exec {

CmId& IdTable::add(EventChannel& channel) {
    require(!is_full(), ENOMEM);
    while (++last_number_ == 0 || last_number_ == id_mask_ || ids_.contains(last_number_)) {
    }
    return ids_[last_number_] = {.number = last_number_,
                                 .channel = &channel,
                                 .local_id = last_number_ ^ id_mask_,
                                 .psn = static_cast<std::uint32_t>(random_.below(1U << 24))};
}

CmId* IdTable::find(std::uint32_t number) {
    const auto found = ids_.find(number);
    return found != ids_.end() ? &found->second : nullptr;
}

CmId* IdTable::first_on(const EventChannel& channel, std::uint32_t after) {
    const auto found = std::find_if(ids_.upper_bound(after), ids_.end(),
                                    [&](const auto& entry) { return entry.second.channel == &channel; });
    return found != ids_.end() ? &found->second : nullptr;
}

} // namespace rnicsim::exec
