/// dlsym() and dlvsym() look into the library that they are given, and would pass our hooks by.
#pragma once

namespace rnicsim::exec {

/// Our hook for a function of libibverbs or a provider, or null.
void* verbs_hook_named(const char* name);

/// The C library's own dlsym().
void* real_lookup(void* library, const char* name);

/// What RTLD_NEXT would give, found without dlsym(), which is hooked and may allocate.
void* find_displaced(const char* name);

bool is_in_this_library(const void* code);

} // namespace rnicsim::exec
