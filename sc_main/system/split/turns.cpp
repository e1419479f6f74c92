#include <rnicsim/system/split/turns.hpp>

namespace rnicsim::split {

Turns::Turns(System& system, Duration lead, const Meeting& meeting, Lockstep* lockstep)
    : hops_(system.fabric().hops()), lead_(lead), meeting_(meeting), lookahead_(system),
      devices_(system.fabric().topology().devices()),
      common_(SimulationContext::outermost().scheduler.take_turns(*this)), lockstep_(lockstep) {
    for (Topology::Device number = 0; number < devices_.size(); ++number) {
        if (number >= system.size()) owners_[&system.fabric().switch_at(number)] = &devices_[number];
        devices_[number].has_program = system.simulates(number);
        if (system.simulates(number)) owners_[&system.node(number)] = &devices_[number];
    }
    for (std::size_t hop = 0; hop < hops_.size(); ++hop) {
        owners_[hops_[hop].lane] = &devices_[hops_[hop].to];
        hops_[hop].lane->diversion = [this, hop](Buffer frame, Time at) { post(hop, std::move(frame), at); };
    }
    if (lockstep == nullptr) return;
    border_.emplace(system.fabric(), lookahead_, *lockstep, std::bind_front(&Turns::post, this));
    first_from_elsewhere_ = border_->next_effect();
    step_ += std::min(first_from_elsewhere_, lead);
}

Agenda* Turns::agenda_of(const sc_core::sc_object* module) {
    for (; module != nullptr; module = module->get_parent_object()) {
        if (const auto owner = owners_.find(module); owner != owners_.end()) return owner->second;
    }
    return nullptr;
}

void Turns::post(std::size_t hop, Buffer frame, Time at) {
    Device& device = devices_[hops_[hop].to];
    const Time effect = lookahead_.note_frame(hop, frame.bytes(), at);
    device.inbox.push_back({std::move(frame), at, hop});
    if (effect >= device.first_effect) return;
    device.first_effect = effect;
    if (effect <= lookahead_.due(number_of(device))) take_place(device);
}

void Turns::deliver(Device& device) {
    device.first_effect = never;
    for (Frame& frame : device.inbox) {
        lookahead_.note_reception(frame.hop);
        hops_[frame.hop].lane->carry(std::move(frame.bytes), frame.at, Timing::at);
    }
    device.inbox.clear();
}

void Turns::take_place(Device& device) {
    const Agenda::Entry& stage = device.first();
    const bool stage_is_first = stage.due() < device.first_effect;
    const Time due = stage_is_first ? stage.due() : device.first_effect;
    lookahead_.set_due(number_of(device), due);
    if (device.waits) {
        first_waiting_ = std::min(first_waiting_, due);
        return;
    }
    if (device.due() != never) order_.remove(device);
    order_.set_rank(device, stage_is_first ? stage.rank() : 0);
    if (due != never) order_.put(device, due);
}

void Turns::note_change(Agenda& agenda) {
    if (&agenda != running_) take_place(static_cast<Device&>(agenda));
}

void Turns::begin_turn() {
    if (running_ != nullptr) deliver(*running_);
}

void Turns::end_turn() {
    if (running_ == nullptr) return;
    Device& device = *std::exchange(running_, nullptr);
    const Topology::Device number = number_of(device);
    lookahead_.review(number);
    take_place(device);
    if (!device.has_program || meeting_.attends(number)) return;
    const Time next_activity = std::min({lookahead_.due(number), lookahead_.safe_until(number), common_.first().due()});
    last_arrival_ = std::max(last_arrival_, next_activity);
}

Time Turns::first_surprise() const {
    return std::min(common_floor_ + lead_, std::max(common_floor_, last_arrival_) + meeting_time);
}

Time Turns::floor() const {
    const Time own = std::min({order_.first().due(), common_.first().due(), first_waiting_});
    return border_ ? std::min({own, first_from_elsewhere_, first_surprise()}) : own;
}

Time Turns::next_due() const {
    if (border_) return common_floor_;
    return running_ != nullptr ? std::min(floor(), running_->first().due()) : floor();
}

TurnOrder::Turn Turns::next_turn(Time limit) {
    end_turn();
    if (!border_) common_floor_ = floor();
    while (common_floor_ < limit && !(border_ && lockstep_->ended())) {
        const Time end = std::min(limit, first_surprise());
        Agenda::Entry& next = order_.first();
        const Agenda::Entry& common = common_.first();
        if (next.due() < end && next.before(common.due(), common.rank())) {
            if (const Turn turn = turn_of(static_cast<Device&>(next), end); turn.agenda != nullptr) return turn;
        } else if (common.due() < std::min(end, first_from_elsewhere_) && waiting_.empty()) {
            return {&common_, common.due(), common.due(), common.rank() + 1};
        } else {
            exchange();
        }
    }
    return {};
}

TurnOrder::Turn Turns::turn_of(Device& device, Time end) {
    const Topology::Device number = number_of(device);
    if (border_) {
        // A device that went all the way in one round would have to sit out the next, while its neighbours on other
        // ranks catch up. The ranks would then work by turns.
        if (std::exchange(device.round, round_) != round_)
            device.round_end = std::max(lookahead_.safe_until(number), common_floor_) + step_;
        end = std::min(end, device.round_end);
    }
    const Agenda::Entry& common = common_.first();
    const Time start = device.due();
    const Time safe = lookahead_.extend(number, floor(), std::min(end - Duration{1}, common.due()) + Duration{1},
                                        device.inbox.size());
    order_.remove(device);
    if (start >= safe) {
        device.waits = true;
        waiting_.push_back(&device);
        first_waiting_ = std::min(first_waiting_, start);
        return {};
    }
    running_ = &device;
    return safe > common.due() ? Turn{&device, start, common.due(), common.rank()} : Turn{&device, start, safe, 0};
}

Time Turns::prepare_exchange() {
    const Time news_effect = first_surprise();
    const Time frame_effect = border_->promise(floor(), std::min(common_.first().due(), news_effect));
    return lockstep_->has_news() ? std::min(frame_effect, news_effect) : frame_effect;
}

void Turns::exchange() {
    const Time first_effect = prepare_exchange();
    common_floor_ =
        lockstep_->exchange(std::min({first_effect, order_.first().due(), common_.first().due(), first_waiting_}));
    ++round_;
    first_waiting_ = never;
    for (Device* device : waiting_) {
        device->waits = false;
        take_place(*device);
    }
    waiting_.clear();
    if (lockstep_->ended()) {
        SimulationContext::outermost().scheduler.yield();
        sc_core::sc_pause();
    } else if (common_floor_ != never) {
        lookahead_.set_floor_elsewhere(common_floor_);
        first_from_elsewhere_ = border_->next_effect();
    }
}

void Turns::finish() {
    end_turn();
    if (border_) {
        common_floor_ = std::min(common_floor_, now());
        while (!lockstep_->leave(prepare_exchange(),
                                 std::min({now(), order_.first().due(), common_.first().due(), first_waiting_}))) {
        }
    }
    for (Device& device : devices_) deliver(device);
}

} // namespace rnicsim::split
