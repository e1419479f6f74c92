#include "driver.h"

#include "rnicsim_native.h"

#include <string.h>

enum { PCI_ID = 0x00, PCI_COMMAND = 0x04, PCI_FIRST_BAR = 0x10, PCI_MEMORY_AND_BUS_MASTER = 0x6 };
enum { RING_SLOTS = 16, RECEIVE_STRIDE = 32, LONGEST_MESSAGE = RNICSIM_PAGE_SIZE / 2 };

/* All that the driver and the adapter share but for rings and payload. */
struct control_page {
    struct rnicsim_shared_region region;
    uint8_t capabilities[RNICSIM_CAPABILITIES_ROOM];
    uint8_t command[RNICSIM_COMMAND_SLOT_SIZE];
    uint8_t reply[RNICSIM_REPLY_SLOT_SIZE];
    uint32_t async_indices[2];
    uint32_t notification_indices[2];
};

struct ring {
    struct rnicsim_ring_spec spec;
    uint8_t* slots;
    uint32_t index; /* counts the slots that the driver has filled, or for a CQ emptied */
};

struct cq {
    uint32_t handle;
    struct ring ring;
    uint32_t* consumer_index;
};

struct qp {
    uint32_t handle, number;
    struct ring send, receive;
};

static const char* fail(struct driver* driver, const char* failure) {
    if (driver->failure == NULL) driver->failure = failure;
    return driver->failure;
}

/* ---- Registers and commands ---- */

uint32_t driver_read_register(struct driver* driver, uint32_t offset) {
    uint32_t value = 0;
    driver->machine.read_mmio(driver->machine.context, driver->bars[RNICSIM_REG_BAR] + offset, &value, sizeof value);
    return value;
}

void driver_write_register(struct driver* driver, uint32_t offset, uint32_t value) {
    driver->machine.write_mmio(driver->machine.context, driver->bars[RNICSIM_REG_BAR] + offset, &value, sizeof value);
}

/* Reading ERR waits until the adapter has done what the write asked for. */
static void request(struct driver* driver, uint32_t offset, uint32_t value, const char* failure) {
    driver_write_register(driver, offset, value);
    if (driver_read_register(driver, RNICSIM_REG_ERR) != RNICSIM_ERROR_OK) fail(driver, failure);
}

/* Does nothing after a failure, so that a run of commands needs only one check. */
static struct rnicsim_reply execute(struct driver* driver, uint32_t code, const void* body, size_t size,
                                    const char* failure) {
    const struct rnicsim_command_header header = {.code = code};
    struct rnicsim_reply reply = {0};
    if (driver->failure != NULL) return reply;
    memcpy(driver->control->command, &header, sizeof header);
    memcpy(driver->control->command + sizeof header, body, size);
    request(driver, RNICSIM_REG_REQUEST, 0, failure);
    memcpy(&reply, driver->control->reply, sizeof reply);
    return reply;
}

#define EXECUTE(driver, name, body) execute(driver, RNICSIM_CMD_##name, &(body), sizeof(body), #name " was refused")

/* ---- Memory ---- */

static void* allocate_page(struct driver* driver, uint64_t* bus_address) {
    return driver->machine.allocate_page(driver->machine.context, bus_address);
}

/* One page, behind a directory of one table. */
static uint8_t* allocate_listed_page(struct driver* driver, struct rnicsim_page_directory* directory) {
    uint64_t* tables = allocate_page(driver, &directory->address);
    uint64_t* pages = allocate_page(driver, &tables[0]);
    directory->pages = 1;
    return allocate_page(driver, &pages[0]);
}

static struct ring make_ring(struct driver* driver, uint32_t stride, uint64_t record) {
    struct ring ring = {.spec = {.record = record, .slots = RING_SLOTS, .stride = stride}};
    ring.slots = allocate_listed_page(driver, &ring.spec.directory);
    return ring;
}

static uint8_t* next_slot(const struct ring* ring) {
    return ring->slots + ring->index % RING_SLOTS * ring->spec.stride;
}

/* ---- Bring-up ---- */

static void read_mac(struct driver* driver, uint8_t mac[6]) {
    const uint32_t low = driver_read_register(driver, RNICSIM_REG_MACL);
    const uint32_t high = driver_read_register(driver, RNICSIM_REG_MACH);
    memcpy(mac, &low, 4);
    memcpy(mac + 4, &high, 2);
}

/* 10.0.0.1, mapped into IPv6. */
static const uint8_t own_gid[16] = {[10] = 0xff, 0xff, 10, 0, 0, 1};

const char* driver_probe(struct driver* driver) {
    const struct machine* machine = &driver->machine;
    if (machine->read_config(machine->context, PCI_ID) != (RNICSIM_DEVICE_ID << 16 | RNICSIM_VENDOR_ID)) {
        return fail(driver, "there is no adapter with the native interface");
    }
    uint32_t next = machine->mmio_window;
    for (uint32_t bar = 0; bar < 6; ++bar) {
        const uint32_t offset = PCI_FIRST_BAR + 4 * bar;
        machine->write_config(machine->context, offset, 0xffffffff);
        const uint32_t size = ~(machine->read_config(machine->context, offset) & ~0xfu) + 1;
        if (size == 0) continue;
        next = (next + size - 1) & ~(size - 1);
        machine->write_config(machine->context, offset, next);
        driver->bars[bar] = next;
        next += size;
    }
    machine->write_config(machine->context, PCI_COMMAND, PCI_MEMORY_AND_BUS_MASTER);
    return driver->failure;
}

const char* driver_start(struct driver* driver) {
    uint64_t page = 0;
    driver->control = allocate_page(driver, &page);
    struct rnicsim_shared_region* region = &driver->control->region;
    region->driver_version = RNICSIM_INTERFACE_VERSION;
    region->command_slot = page + offsetof(struct control_page, command);
    region->reply_slot = page + offsetof(struct control_page, reply);
    region->async_ring =
        make_ring(driver, sizeof(struct rnicsim_async_event), page + offsetof(struct control_page, async_indices)).spec;
    region->notification_ring =
        make_ring(driver, sizeof(uint32_t), page + offsetof(struct control_page, notification_indices)).spec;

    driver_write_register(driver, RNICSIM_REG_DSRLOW, (uint32_t)page);
    request(driver, RNICSIM_REG_DSRHIGH, (uint32_t)(page >> 32), "the shared region was refused");
    request(driver, RNICSIM_REG_CTL, RNICSIM_CTL_ACTIVATE, "the adapter did not activate");

    struct rnicsim_bind_gid bind = {.index = 0, .entry = {.vlan = RNICSIM_NO_VLAN, .type = RNICSIM_GID_TYPE_ROCE_V2}};
    memcpy(bind.entry.gid, own_gid, sizeof own_gid);
    EXECUTE(driver, BIND_GID, bind);
    return driver->failure;
}

void driver_stop(struct driver* driver) {
    request(driver, RNICSIM_REG_CTL, RNICSIM_CTL_RESET, "the adapter did not reset");
}

/* ---- Queues ---- */

static struct cq create_cq(struct driver* driver) {
    uint64_t record = 0;
    struct cq cq = {.consumer_index = allocate_page(driver, &record)};
    cq.ring = make_ring(driver, sizeof(struct rnicsim_completion_entry), record);
    const struct rnicsim_create_cq create = {.ring = cq.ring.spec, .context = RNICSIM_KERNEL_CONTEXT};
    cq.handle = EXECUTE(driver, CREATE_CQ, create).handle;
    return cq;
}

static struct qp create_qp(struct driver* driver, uint32_t pd, const struct cq* cq) {
    struct qp qp = {0};
    qp.send = make_ring(driver, RNICSIM_SEND_SLOT_SIZE, 0);
    qp.receive = make_ring(driver, RECEIVE_STRIDE, 0);
    const struct rnicsim_create_qp create = {
        .send_ring = qp.send.spec,
        .receive_ring = qp.receive.spec,
        .pd = pd,
        .send_cq = cq->handle,
        .receive_cq = cq->handle,
        .srq = RNICSIM_NO_SRQ,
        .capacity = {.send_requests = RING_SLOTS, .receive_requests = RING_SLOTS, .send_sges = 1, .receive_sges = 1},
        .type = RNICSIM_QP_TYPE_RC};
    const struct rnicsim_reply reply = EXECUTE(driver, CREATE_QP, create);
    qp.handle = reply.handle;
    qp.number = reply.qp_number;
    return qp;
}

/* Each move takes from the attributes only what its mask names. */
static void connect_qp(struct driver* driver, const struct qp* qp, const struct qp* peer) {
    struct rnicsim_modify_qp modify = {.qp = qp->handle,
                                       .attributes = {.address = {.source_gid_index = 0, .hop_limit = 64},
                                                      .destination_qp = peer->number,
                                                      .path_mtu = 1024,
                                                      .port = 1,
                                                      .timeout = 14,
                                                      .retry_count = 7,
                                                      .rnr_retry = 7,
                                                      .min_rnr_timer = 12}};
    memcpy(modify.attributes.address.destination, own_gid, sizeof own_gid);
    read_mac(driver, modify.attributes.address.destination_mac);

    modify.attributes.state = RNICSIM_QP_STATE_INIT;
    modify.mask = RNICSIM_QP_MASK_STATE | RNICSIM_QP_MASK_PKEY_INDEX | RNICSIM_QP_MASK_PORT | RNICSIM_QP_MASK_ACCESS;
    EXECUTE(driver, MODIFY_QP, modify);

    modify.attributes.state = RNICSIM_QP_STATE_RTR;
    modify.mask = RNICSIM_QP_MASK_STATE | RNICSIM_QP_MASK_ADDRESS | RNICSIM_QP_MASK_PATH_MTU |
                  RNICSIM_QP_MASK_DESTINATION_QP | RNICSIM_QP_MASK_RECEIVE_PSN | RNICSIM_QP_MASK_MAX_READS_INCOMING |
                  RNICSIM_QP_MASK_MIN_RNR_TIMER;
    EXECUTE(driver, MODIFY_QP, modify);

    modify.attributes.state = RNICSIM_QP_STATE_RTS;
    modify.mask = RNICSIM_QP_MASK_STATE | RNICSIM_QP_MASK_SEND_PSN | RNICSIM_QP_MASK_TIMEOUT |
                  RNICSIM_QP_MASK_RETRY_COUNT | RNICSIM_QP_MASK_RNR_RETRY | RNICSIM_QP_MASK_MAX_READS_OUTGOING;
    EXECUTE(driver, MODIFY_QP, modify);
}

/* A header and one SGE fit in one slot of either ring. */
static void post(struct driver* driver, uint32_t kind, uint32_t qp, struct ring* ring, const void* header,
                 size_t header_size, struct rnicsim_sge sge) {
    memcpy(next_slot(ring), header, header_size);
    memcpy(next_slot(ring) + header_size, &sge, sizeof sge);
    const struct rnicsim_doorbell doorbell = {kind << RNICSIM_DOORBELL_KIND_SHIFT | qp, ++ring->index};
    driver->machine.write_mmio(driver->machine.context, driver->bars[RNICSIM_DOORBELL_BAR], &doorbell, sizeof doorbell);
}

static void post_receive(struct driver* driver, struct qp* qp, struct rnicsim_sge sge) {
    const struct rnicsim_receive_header header = {.sges = 1};
    post(driver, RNICSIM_DOORBELL_FOR_RECEIVE, qp->handle, &qp->receive, &header, sizeof header, sge);
}

static void post_send(struct driver* driver, struct qp* qp, struct rnicsim_sge sge) {
    const struct rnicsim_send_header header = {
        .opcode = RNICSIM_OPCODE_SEND, .flags = RNICSIM_SEND_FLAG_SIGNALLED, .tail_bytes = sizeof sge};
    post(driver, RNICSIM_DOORBELL_FOR_SEND, qp->handle, &qp->send, &header, sizeof header, sge);
}

/* An entry is new when its phase is that of this pass through the ring. */
static struct rnicsim_completion wait_for_completion(struct driver* driver, struct cq* cq) {
    const uint8_t phase = (cq->ring.index & RING_SLOTS) == 0;
    struct rnicsim_completion_entry entry;
    for (int polls = 0; polls < 10000; ++polls) {
        driver->machine.sleep(driver->machine.context, 100);
        memcpy(&entry, next_slot(&cq->ring), sizeof entry);
        if (entry.phase != phase) continue;
        *cq->consumer_index = ++cq->ring.index;
        if (entry.completion.status != RNICSIM_STATUS_SUCCESS) fail(driver, "a request failed");
        return entry.completion;
    }
    fail(driver, "no completion came within a millisecond");
    return entry.completion;
}

/* ---- One message ---- */

const char* driver_loop_back(struct driver* driver, const void* message, uint32_t size) {
    if (size > LONGEST_MESSAGE) return fail(driver, "the message is too long");
    const struct rnicsim_create_pd create_pd = {RNICSIM_KERNEL_CONTEXT};
    const uint32_t pd = EXECUTE(driver, CREATE_PD, create_pd).handle;

    /* The region starts at address 0 as SGEs name it. Its first half is sent to its second. */
    struct rnicsim_create_mr create_mr = {
        .length = RNICSIM_PAGE_SIZE, .pd = pd, .access = RNICSIM_ACCESS_LOCAL_WRITE, .kind = RNICSIM_MR_KIND_PAGED};
    uint8_t* buffer = allocate_listed_page(driver, &create_mr.directory);
    const struct rnicsim_reply mr = EXECUTE(driver, CREATE_MR, create_mr);

    struct cq cq = create_cq(driver);
    struct qp sender = create_qp(driver, pd, &cq);
    struct qp receiver = create_qp(driver, pd, &cq);
    connect_qp(driver, &sender, &receiver);
    connect_qp(driver, &receiver, &sender);
    if (driver->failure != NULL) return driver->failure;

    memcpy(buffer, message, size);
    post_receive(driver, &receiver, (struct rnicsim_sge){LONGEST_MESSAGE, LONGEST_MESSAGE, mr.local_key});
    post_send(driver, &sender, (struct rnicsim_sge){0, size, mr.local_key});
    int arrived = 0;
    for (int count = 0; count < 2; ++count) {
        const struct rnicsim_completion completion = wait_for_completion(driver, &cq);
        if (completion.opcode != RNICSIM_OPCODE_RECV) continue;
        arrived = completion.length == size && memcmp(buffer + LONGEST_MESSAGE, message, size) == 0;
    }
    if (!arrived) fail(driver, "the message did not arrive as it was sent");

    EXECUTE(driver, DESTROY_QP, (struct rnicsim_destroy_qp){sender.handle});
    EXECUTE(driver, DESTROY_QP, (struct rnicsim_destroy_qp){receiver.handle});
    EXECUTE(driver, DESTROY_CQ, (struct rnicsim_destroy_cq){cq.handle});
    EXECUTE(driver, DESTROY_MR, (struct rnicsim_destroy_mr){mr.handle});
    EXECUTE(driver, DESTROY_PD, (struct rnicsim_destroy_pd){pd});
    return driver->failure;
}

uint32_t driver_take_doorbell_count(struct driver* driver) {
    const uint32_t count = driver_read_register(driver, DRIVER_REG_DOORBELLS);
    driver_write_register(driver, DRIVER_REG_DOORBELLS, 0);
    return count;
}
