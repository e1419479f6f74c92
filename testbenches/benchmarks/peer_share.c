/* Preloaded into a testbench, it samples the main thread, and prints how often librnicsim_peer was on its stack. */
#define _GNU_SOURCE
#include <execinfo.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>

static ElfW(Addr) peer_start, peer_end;
static unsigned long samples, in_peer;

static int find_peer(struct dl_phdr_info* object, size_t size, void* unused) {
    (void)size, (void)unused;
    if (strstr(object->dlpi_name, "librnicsim_peer") == NULL) return 0;
    peer_start = object->dlpi_addr;
    for (int i = 0; i < object->dlpi_phnum; ++i) {
        const ElfW(Addr) end = peer_start + object->dlpi_phdr[i].p_vaddr + object->dlpi_phdr[i].p_memsz;
        if (end > peer_end) peer_end = end;
    }
    return 1;
}

static void sample(int number) {
    (void)number;
    void* stack[64];
    int found = 0;
    for (int depth = backtrace(stack, 64); depth-- > 0;)
        found |= (ElfW(Addr))stack[depth] >= peer_start && (ElfW(Addr))stack[depth] < peer_end;
    ++samples;
    in_peer += found;
}

__attribute__((constructor)) static void start(void) {
    dl_iterate_phdr(find_peer, NULL);
    sample(0); /* the first backtrace() loads a library, which a handler must not */
    samples = 0;
    const struct sigaction action = {.sa_handler = sample, .sa_flags = SA_RESTART};
    const struct itimerval every = {{0, 1000}, {0, 1000}};
    sigaction(SIGPROF, &action, NULL);
    setitimer(ITIMER_PROF, &every, NULL);
}

__attribute__((destructor)) static void report(void) { printf("%lu of %lu samples in the peer\n", in_peer, samples); }
