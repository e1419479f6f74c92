/// Lets a program under `rnicsim exec` state how long it computes. It needs no library, and does nothing elsewhere.
#ifndef RNICSIM_ABI_COMPUTE_H
#define RNICSIM_ABI_COMPUTE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

__attribute__((weak)) void rnicsim_exec_compute(uint64_t nanoseconds);

/// The calling thread is busy for this much simulated time, while the adapters and all other threads go on.
static inline void rnicsim_compute(uint64_t nanoseconds) {
    if (rnicsim_exec_compute) rnicsim_exec_compute(nanoseconds);
}

#ifdef __cplusplus
}
#endif

#endif
