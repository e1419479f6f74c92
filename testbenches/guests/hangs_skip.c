// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A kernel module that plants a bug in a running driver: it skips some of a function's instructions, or all of them.
#include <linux/kprobes.h>
#include <linux/module.h>

#define MOST_GAPS 4

static char* function;
static unsigned offsets[MOST_GAPS];
static unsigned lengths[MOST_GAPS];
static unsigned gaps;
module_param(function, charp, 0);
module_param_array(offsets, uint, &gaps, 0);
module_param_array(lengths, uint, NULL, 0);

static struct kprobe probes[MOST_GAPS];
static struct kprobe* registered[MOST_GAPS];

static long return_zero(void) { return 0; }

// A length of 0, at the function's start, stands for all of it.
static int skip(struct kprobe* probe, struct pt_regs* registers) {
    const unsigned length = lengths[probe - probes];
    instruction_pointer_set(registers, length != 0 ? (unsigned long)probe->addr + length : (unsigned long)return_zero);
    return 1;
}

// Without a second handler the probe is optimised into a jump, which ignores the new instruction pointer.
static void do_nothing(struct kprobe* probe, struct pt_regs* registers, unsigned long flags) {}

static int __init plant(void) {
    unsigned i;
    for (i = 0; i < gaps; ++i) {
        probes[i].symbol_name = function;
        probes[i].offset = offsets[i];
        probes[i].pre_handler = skip;
        probes[i].post_handler = do_nothing;
        registered[i] = &probes[i];
    }
    return register_kprobes(registered, gaps);
}

static void __exit heal(void) { unregister_kprobes(registered, gaps); }

module_init(plant);
module_exit(heal);
MODULE_LICENSE("Dual MIT/GPL");
