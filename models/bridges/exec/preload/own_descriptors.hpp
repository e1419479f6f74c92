/// This library's descriptors, which a program that closes all of its own must leave open.
#pragma once

namespace rnicsim::exec {

/// Moves it clear of the low numbers, which programs count on, and returns the new one.
int keep_descriptor(long descriptor);
void close_kept(int descriptor);

} // namespace rnicsim::exec
