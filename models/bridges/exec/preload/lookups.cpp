#include "lookups.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#include <dlfcn.h>
#include <link.h>

// The linker puts these around this library's code.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], __etext[];

namespace rnicsim::exec {
namespace {

/// Not strcmp(), which a sanitizer displaces, and cannot carry out while it is still looking its functions up.
bool is_same(const char* one, const char* other) {
    while (*one != 0 && *one == *other) ++one, ++other;
    return *one == *other;
}

std::uint32_t gnu_hash(const char* name) {
    std::uint32_t hash = 5381;
    for (; *name != 0; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
    return hash;
}

void* find_in(const link_map& object, const char* name) {
    const auto table = [&object](Elf64_Sxword tag) -> std::uintptr_t {
        for (const Elf64_Dyn* entry = object.l_ld; entry->d_tag != DT_NULL; ++entry) {
            // The loader leaves a read-only section's addresses as they are.
            if (entry->d_tag == tag) return entry->d_un.d_ptr + (entry->d_un.d_ptr < object.l_addr ? object.l_addr : 0);
        }
        return 0;
    };
    const auto* symbols = reinterpret_cast<const Elf64_Sym*>(table(DT_SYMTAB));
    const auto* names = reinterpret_cast<const char*>(table(DT_STRTAB));
    const auto function_if_named = [&](const Elf64_Sym& symbol) -> void* {
        if (symbol.st_shndx == SHN_UNDEF || !is_same(names + symbol.st_name, name)) return nullptr;
        void* function = reinterpret_cast<void*>(object.l_addr + symbol.st_value);
        return ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC ? reinterpret_cast<void* (*)()>(function)() : function;
    };
    const auto* hashes = reinterpret_cast<const std::uint32_t*>(table(DT_GNU_HASH));
    if (hashes == nullptr) {
        // The second word of the older kind of table counts the symbols.
        const auto* older = reinterpret_cast<const std::uint32_t*>(table(DT_HASH));
        for (std::uint32_t index = 0; older != nullptr && index < older[1]; ++index) {
            if (void* function = function_if_named(symbols[index])) return function;
        }
        return nullptr;
    }
    const std::uint32_t bucket_count = hashes[0];
    const std::uint32_t first_hashed = hashes[1];
    const std::uint32_t* buckets = hashes + 4 + std::size_t{2} * hashes[2];
    for (std::uint32_t index = buckets[gnu_hash(name) % bucket_count]; index >= first_hashed && index != 0; ++index) {
        if (void* function = function_if_named(symbols[index])) return function;
        if ((buckets[bucket_count + index - first_hashed] & 1) != 0) break;
    }
    return nullptr;
}

void* displaced_lookup(bool has_version) {
    static void* plain = nullptr;
    static void* versioned = nullptr;
    void*& function = has_version ? versioned : plain;
    if (function == nullptr) function = find_displaced(has_version ? "dlvsym" : "dlsym");
    return function;
}

bool maps_memory(const char* name) {
    constexpr std::array functions{"mmap", "munmap", "mremap", "madvise", "shmdt", "brk", "sbrk"};
    return std::ranges::any_of(functions, [name](const char* each) { return is_same(name, each); });
}

void* look_up_displaced(void* /*library*/, const char* name) { return real_lookup(RTLD_NEXT, name); }

void* look_up_hook(void* library, const char* name) {
    return real_lookup(library, name) != nullptr ? verbs_hook_named(name) : nullptr;
}

void* look_up_versioned_hook(void* library, const char* name, const char* version) {
    void* found = reinterpret_cast<decltype(&dlvsym)>(displaced_lookup(true))(library, name, version);
    // A hook calls the default version, and an older one may take other arguments.
    return found != nullptr && found == real_lookup(library, name) ? verbs_hook_named(name) : found;
}

} // namespace

void* find_displaced(const char* name) {
    const link_map* object = _r_debug.r_map;
    while (object->l_ld != _DYNAMIC) object = object->l_next;
    void* found = nullptr;
    while (found == nullptr && (object = object->l_next) != nullptr) found = find_in(*object, name);
    return found;
}

bool is_in_this_library(const void* code) { return code >= __ehdr_start && code < __etext; }

void* real_lookup(void* library, const char* name) {
    void* found = reinterpret_cast<decltype(&dlsym)>(displaced_lookup(false))(library, name);
    asm volatile(""); // no tail call, so that RTLD_NEXT counts from this library
    return found;
}

extern "C" [[gnu::used]] void* rnicsim_choose_lookup(void* library, const char* name, bool has_version) {
    // UCX overwrites the function that it finds, and ours must stay in front of that.
    if (library == RTLD_DEFAULT && maps_memory(name)) return reinterpret_cast<void*>(look_up_displaced);
    if (library == RTLD_NEXT || library == RTLD_DEFAULT || verbs_hook_named(name) == nullptr)
        return displaced_lookup(has_version);
    return has_version ? reinterpret_cast<void*>(look_up_versioned_hook) : reinterpret_cast<void*>(look_up_hook);
}

// Both go by their caller's address, so they are reached by a jump.
asm(R"(
    .macro lookup name, has_version
    .pushsection .text
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
    endbr64
    .irp register, %rdi, %rsi, %rdx
    push \register
    .cfi_adjust_cfa_offset 8
    .endr
    mov $\has_version, %edx
    call rnicsim_choose_lookup
    .irp register, %rdx, %rsi, %rdi
    pop \register
    .cfi_adjust_cfa_offset -8
    .endr
    jmp *%rax
    .cfi_endproc
    .size \name, . - \name
    .popsection
    .endm
    lookup dlsym, 0
    lookup dlvsym, 1
)");

} // namespace rnicsim::exec
