/// timerfd and POSIX timers. They stay the kernel's, but are never armed there: the simulator makes them expire.
#pragma once

namespace rnicsim::exec {

/// Takes over those that the process has armed before it joined.
void adopt_timers();
/// Precedes a close(). The simulator's copy would keep a timerfd in the program's epoll sets.
void release_timerfd(int descriptor);

} // namespace rnicsim::exec
