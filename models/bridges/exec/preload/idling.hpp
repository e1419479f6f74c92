/// Notices a thread that does nothing but poll or read the clock, and lets its time pass in longer steps.
#pragma once

#include <rnicsim/support/time.hpp>

namespace rnicsim::exec {

/// The thread has done something other than wait.
void note_progress();
/// Whether the thread has already polled it without result, ringing the same doorbell, and has done nothing since.
bool repeats_last_poll(const void* source);

/// A poll of `source`, begun at `began`, found nothing. Once the thread has found all its sources empty, it
/// sleeps here until the adapter writes, or for a fraction of the time that it has waited so far.
void note_nothing_found(const void* source, Time began);

/// Charges for a reading and returns it.
Time read_clock();

} // namespace rnicsim::exec
