/* A scrap of a driver in C, written against the generated header. */
#include "rnicsim_regs.h"

#include <stdint.h>

uint32_t read_register(uint32_t offset);

const unsigned register_bar = RNICSIM_REG_BAR;

uint64_t read_mac_address(void) {
    const uint64_t low = read_register(RNICSIM_REG_MACL);
    return (uint64_t)read_register(RNICSIM_REG_MACH) << 32 | low;
}
