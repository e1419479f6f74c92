#pragma once

#include <rnicsim/system/split/border.hpp>
#include <rnicsim/system/split/meeting.hpp>

#include <unordered_map>

namespace rnicsim::split {

/// Gives each host and switch an agenda of its own. The one with the earliest stage has the next turn, which lasts as
/// far as its lookahead. Frames wait in their receiver's inbox until then, so a lane belongs to its receiver.
///
/// In a split run a device may have to wait for another rank. When none can go on, the ranks exchange their news.
class Turns final : public TurnOrder {
public:
    /// Whatever a device arranges for a common stage lies at least `lead` ahead, which is at most `longest_lead`; all
    /// but the end of the `meeting`.
    Turns(System& system, Duration lead, const Meeting& meeting, Lockstep* lockstep);

    /// After the simulation: waits for the other ranks, and delivers the frames that are still on their way.
    void finish();

    Agenda* agenda_of(const sc_core::sc_object* module) override;
    Turn next_turn(Time limit) override;
    void begin_turn() override;
    void note_change(Agenda& agenda) override;
    Time next_due() const override;

private:
    struct Frame {
        Buffer bytes;
        Time at;
        std::size_t hop;
    };
    /// Its entry is its place among the devices: at its first stage, or else at the first effect of its inbox.
    struct Device : Agenda::Entry, Agenda {
        Device() : Agenda::Entry(0) {}
        std::vector<Frame> inbox;
        Time first_effect = never;
        std::uint64_t round = 0; ///< in which `round_end` was set
        Time round_end{};
        bool has_program = false;
        bool waits = false; ///< for the next exchange
    };

    Topology::Device number_of(const Device& device) const {
        return static_cast<Topology::Device>(&device - devices_.data());
    }
    void post(std::size_t hop, Buffer frame, Time at);
    void deliver(Device& device);
    void take_place(Device& device);
    void end_turn();
    /// No common stage that is not yet known here can come earlier.
    Time first_surprise() const;
    /// No stage of this rank can come earlier.
    Time floor() const;
    /// Has no agenda if the device must wait.
    Turn turn_of(Device& device, Time end);
    /// Promises the other ranks what can be promised, and returns the first effect of what they have yet to hear.
    Time prepare_exchange();
    void exchange();

    const std::vector<Fabric::Hop>& hops_;
    const Duration lead_;
    const Meeting& meeting_;
    Time last_arrival_{}; ///< some host will come to the meeting no earlier
    Lookahead lookahead_;
    std::vector<Device> devices_;
    std::unordered_map<const sc_core::sc_object*, Device*> owners_;
    Agenda& common_;
    Agenda order_; ///< of the devices
    Device* running_ = nullptr;
    Time common_floor_{}; ///< no rank has anything to do earlier

    Lockstep* const lockstep_;
    std::optional<Border> border_;
    std::vector<Device*> waiting_;
    Time first_waiting_ = never;
    Time first_from_elsewhere_ = never; ///< that a frame can take effect
    std::uint64_t round_ = 1;
    Duration step_ = 500ns; ///< the most that a device advances between two exchanges
};

} // namespace rnicsim::split
