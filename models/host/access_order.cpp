#include <rnicsim/host/access_order.hpp>

namespace rnicsim::host {

Time AccessOrder::place_among_relaxed(const Payload& payload, bool may_pass, Time ready, const Module& memory) {
    if (barrier_ == never) barrier_ = last_done_;
    while (!unfinished_.empty() && unfinished_.front().done < memory.now()) unfinished_.drop_front();
    Access own{payload.get_address(), payload.get_data_length(), std::max(ready, may_pass ? barrier_ : last_done_)};
    for (std::size_t i = 0; own.done < last_done_ && i < unfinished_.size(); ++i) {
        const Access& earlier = unfinished_[i];
        if (earlier.address - own.address < own.size || own.address - earlier.address < earlier.size)
            own.done = std::max(own.done, earlier.done);
    }
    unfinished_.push(own);
    last_done_ = std::max(last_done_, own.done);
    return own.done;
}

} // namespace rnicsim::host
