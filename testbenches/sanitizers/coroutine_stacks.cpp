/// Tells AddressSanitizer where the stacks of SystemC 2.3.4's threads are. That version announces the main stack as
/// empty and says nothing when a thread ends, so exceptions leave false marks, and whatever a waiting thread owns looks
/// leaked. These functions take the place of the library's own, and call them.
#include <sanitizer/common_interface_defs.h>
#include <sanitizer/lsan_interface.h>

#include <cstddef>

#include <dlfcn.h>
#include <pthread.h>

namespace {

struct Stack {
    std::size_t size;
    void* bottom;
};

/// The start of sc_core::sc_cor_qt, whose header is not installed.
struct Coroutine {
    void* virtual_table;
    Stack stack;
};

Stack stack_of(const Coroutine& coroutine) {
    static const Stack main_stack = [] {
        Stack stack{};
        pthread_attr_t attributes;
        pthread_getattr_np(pthread_self(), &attributes);
        pthread_attr_getstack(&attributes, &stack.bottom, &stack.size);
        pthread_attr_destroy(&attributes);
        return stack;
    }();
    return coroutine.stack.bottom != nullptr ? coroutine.stack : main_stack;
}

void announce(const Stack& stack) {
    __sanitizer_start_switch_fiber(nullptr, stack.bottom, stack.size);
    __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
}

} // namespace

/// Switches to another coroutine, and returns when `self` has its turn again.
extern "C" void* qt_block(void* helper, Coroutine* self, void* argument, void* next) {
    static const auto original = reinterpret_cast<decltype(&qt_block)>(dlsym(RTLD_NEXT, "qt_block"));
    const Stack stack = stack_of(*self);
    const char* const used = static_cast<char*>(__builtin_frame_address(0)) - 256; // with the saved registers
    const std::size_t size = static_cast<char*>(stack.bottom) + stack.size - used;
    __lsan_register_root_region(used, size);
    void* const result = original(helper, self, argument, next);
    announce(stack);
    __lsan_unregister_root_region(used, size);
    return result;
}

/// Where a coroutine begins.
extern "C" void sc_cor_qt_wrapper(void* argument, Coroutine* self, void* function) {
    static const auto original = reinterpret_cast<decltype(&sc_cor_qt_wrapper)>(dlsym(RTLD_NEXT, "sc_cor_qt_wrapper"));
    announce(stack_of(*self));
    original(argument, self, function);
}
