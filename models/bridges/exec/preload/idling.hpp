/// Notices a thread that does nothing but poll or read the clock, and lets its time pass in longer steps.
#pragma once

#include <rnicsim/support/time.hpp>

namespace rnicsim::exec {

/// The thread has done something other than wait.
void note_progress();

/// A poll of `source`, begun at `began`, found nothing. Once the thread has found all its sources empty, it
/// sleeps here until the adapter writes, or for a fraction of the time that it has waited so far.
void note_nothing_found(const void* source, Time began);
/// Likewise for a poll that begins now, and charges for it.
void poll_in_vain(const void* source);

/// Whether a call is free: one of the first few since a helper thread, which uses no device, has woken. How many it
/// makes depends on how the machine batches its real I/O.
bool is_housekeeping();

/// Returns when the poll begins.
Time begin_poll();
void end_poll(const void* cq, Time began, int wanted, int found);

/// Charges for a poll of a CQ. `poll_cq` returns how many completions it has found.
int time_poll(const void* cq, int wanted, const auto& poll_cq) {
    const Time began = begin_poll();
    const int found = poll_cq();
    end_poll(cq, began, wanted, found);
    return found;
}

/// Charges for a reading and returns it.
Time read_clock();

} // namespace rnicsim::exec
