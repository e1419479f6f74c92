#pragma once

#include <rnicsim/tlm/agenda.hpp>

#include <systemc>

namespace rnicsim {

/// No part of a simulation is ever further ahead of another. So a common stage comes in time if a part arranges it for
/// this far in its own future.
inline constexpr Duration longest_lead = 4us;

/// Gives parts of a simulation an agenda each, and says whose turn it is. A part runs its stages for as long as nothing
/// from another can reach it, so that its state stays in the processor's caches. What belongs to no part stays on the
/// scheduler's common agenda.
class TurnOrder {
public:
    struct Turn {
        Agenda* agenda = nullptr; ///< null if nobody can run
        Time start{};
        /// Its stages run while they come before this time and rank.
        Time end{};
        std::uint32_t end_rank = 0;
    };

    virtual ~TurnOrder() = default;

    /// Null for a module of no part.
    virtual Agenda* agenda_of(const sc_core::sc_object* module) = 0;
    /// Ends the present turn, and finds one that ends by `limit`.
    virtual Turn next_turn(Time limit) = 0;
    /// Called when the clock stands at that turn's start.
    virtual void begin_turn() = 0;
    /// A stage has been put on a part's agenda by something that is not one of its stages.
    virtual void note_change(Agenda& agenda) = 0;
    /// No stage of any agenda will run earlier.
    virtual Time next_due() const = 0;
};

} // namespace rnicsim
