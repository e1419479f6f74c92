/// gcov writes its counters in exit(). This makes a process that leaves by _exit(), as shells and forked children do,
/// write them too.
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier)
void __gcov_dump(void);
void __gcov_reset(void);

/// The counters start again, for the child of a vfork() shares them with its parent.
void rnicsim_write_counters(void) {
    __gcov_dump();
    __gcov_reset();
}

__attribute__((visibility("default"))) void _exit(int status) {
    rnicsim_write_counters();
    for (;;) syscall(SYS_exit_group, status);
}
// NOLINTEND(bugprone-reserved-identifier)
