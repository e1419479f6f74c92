/* A small driver for the native interface, in plain C. It polls, and so needs no interrupts. */
#ifndef DRIVER_H
#define DRIVER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* All that the driver needs of a machine. Each function gets `context` first. */
struct machine {
    void* context;
    uint32_t mmio_window; /* where the BARs may be placed */
    uint32_t (*read_config)(void* context, uint32_t offset);
    void (*write_config)(void* context, uint32_t offset, uint32_t value);
    void (*read_mmio)(void* context, uint64_t address, void* data, size_t size);
    void (*write_mmio)(void* context, uint64_t address, const void* data, size_t size);
    /* A zeroed page that the adapter can reach, which is never given back. It must not fail. */
    void* (*allocate_page)(void* context, uint64_t* bus_address);
    void (*sleep)(void* context, uint32_t nanoseconds);
};

struct driver {
    struct machine machine; /* the caller sets this, and zeroes the rest */
    uint64_t bars[6];
    struct control_page* control;
    const char* failure; /* the first thing that went wrong, or NULL */
};

/* Finds the adapter, places its BARs and enables it. Like the next two, it returns `failure`. */
const char* driver_probe(struct driver* driver);
/* Loads the shared region, activates the adapter and gives it an address. */
const char* driver_start(struct driver* driver);
/* Sends `size` bytes, at most 2048, between two new QPs, checks what arrives, and destroys all that it made. */
const char* driver_loop_back(struct driver* driver, const void* message, uint32_t size);
/* Resets the adapter, which then touches no memory. */
void driver_stop(struct driver* driver);

/* Beyond the exported header: the extra register of own_interface.cpp. */
#define DRIVER_REG_DOORBELLS 0x40
/* Reads it and clears it. */
uint32_t driver_take_doorbell_count(struct driver* driver);

/* These work from driver_probe() on. */
uint32_t driver_read_register(struct driver* driver, uint32_t offset);
void driver_write_register(struct driver* driver, uint32_t offset, uint32_t value);

#ifdef __cplusplus
}
#endif

#endif
