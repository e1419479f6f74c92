#include <rnicsim/observe/rules/catalogue.hpp>

#include <rnicsim/support/text.hpp>

namespace rnicsim {
namespace {

// Under exec the kernel's part is the reference driver's, so a program cannot break the kernel's rules. A guest has
// pvrdma, or mlx5 with its firmware; neither offers windows.
constexpr std::string_view any = "driver, exec, vm";
constexpr std::string_view kernel = "driver, vm";
constexpr std::string_view no_guest = "driver, exec";
// Only mlx5's firmware interface has it, which the reference driver does not speak.
constexpr std::string_view firmware = "vm";
constexpr std::string_view driver_only = "driver";
// An adapter never lets it get that far; a user of the transport library can.
constexpr std::string_view transport_only = "transport";
// Our own host never does it; a platform around a Nic can.
constexpr std::string_view platform_only = "platform";
// Only the adapters' settings can break it, whatever drives them.
constexpr std::string_view settings_only = "settings";

// clang-format off
constexpr Rule rules[] = {
    {"config-access", "configuration", kernel, "A configuration access is not within one aligned 32-bit register"},
    {"mmio-unmapped", "configuration", kernel, "An access to the device falls in no BAR"},
    {"mmio-disabled", "configuration", kernel, "A BAR is accessed with Memory Space Enable clear"},
    {"mmio-powered-down", "configuration", kernel, "A BAR is accessed while the function is in D3"},
    {"dma-bus-master-off", "configuration", kernel, "The device needs DMA with Bus Master Enable clear"},
    {"bus-deadlock", "configuration", platform_only,
     "The platform keeps DMA waiting while an access that needs that DMA is unanswered"},
    {"msix-access", "configuration", kernel,
     "An access to the MSI-X BAR is misaligned, outside the table, or writes the pending bits"},
    {"register-unknown", "registers", kernel, "There is no register at the offset"},
    {"register-width", "registers", kernel, "A register is accessed with other than 4 bytes"},
    {"register-direction", "registers", kernel, "A read-only register is written, or a write-only one read"},
    {"register-value", "registers", kernel, "CTL or REQUEST is given a value that means nothing"},
    {"region-not-loaded", "registers", kernel,
     "The device is activated or given a command before the shared region is loaded"},
    {"device-inactive", "registers", kernel, "A command comes before activation"},
    {"reset-with-resources", "registers", kernel, "The device is reset while objects exist"},
    {"driver-version", "registers", kernel, "The driver speaks another version of the interface"},
    {"command-unknown", "commands", kernel, "The command's code is unknown"},
    {"command-delivery", "commands", firmware,
     "A slot of mlx5's command queue, or a mailbox in its chain, is malformed"},
    {"command-input-length", "commands", firmware, "A command's input is shorter than its fields"},
    {"command-output-length", "commands", firmware, "A command has too little room for its output"},
    {"firmware-pages", "commands", firmware, "The firmware lacks the pages that it asked for, or is given bad ones"},
    {"object-in-use", "commands", firmware, "One of mlx5's own objects is destroyed while another refers to it"},
    {"unknown-handle", "commands", kernel, "A command names an object that does not exist"},
    {"port-number", "commands", kernel, "A command names a port other than 1"},
    {"privileged-command", "commands", kernel, "A user's PD is given what only the kernel's may have"},
    {"context-mismatch", "commands", kernel, "An object would join objects of two user contexts"},
    {"context-in-use", "commands", kernel, "A user context is destroyed while it has objects"},
    {"doorbell-page-range", "commands", kernel, "A context's doorbell pages are outside the BAR"},
    {"doorbell-page-shared", "commands", kernel, "Two contexts are given one doorbell page"},
    {"page-directory", "commands", kernel,
     "A page directory or table cannot be read, or has an entry that is no page's address"},
    {"mr-pages", "commands", kernel, "A region's directory has too few pages"},
    {"ring-pages", "commands", kernel, "A ring's directory has too few pages"},
    {"ring-geometry", "commands", kernel, "A ring's size or stride is not one that the interface has"},
    {"command-field", "commands", any, "A command's field has a value that means nothing"},
    {"table-index", "commands", kernel, "A GID or P_Key index is past its table"},
    {"gid-unbound", "commands", any, "A GID index has no GID"},
    {"feature-not-offered", "commands", any, "A command asks for something that the capabilities do not offer"},
    {"size-limit", "commands", any, "A size is above its published limit"},
    {"resource-limit", "commands", any, "There are already as many such objects as the published limit allows"},
    {"mr-range", "commands", any, "A region is empty, or wraps around the address space"},
    {"mr-access", "commands", any, "A region allows remote writes or atomics but not local writes"},
    {"pd-in-use", "commands", any, "A PD is destroyed while it has objects"},
    {"cq-in-use", "commands", any, "A CQ is destroyed while a QP uses it"},
    {"srq-in-use", "commands", any, "An SRQ is destroyed while a QP uses it"},
    {"qp-transition", "commands", any, "The QP state diagram has no such move"},
    {"qp-attribute-missing", "commands", any, "A QP's move lacks an attribute that it needs"},
    {"qp-attribute-forbidden", "commands", any, "A QP's move sets an attribute that it cannot"},
    {"qp-attribute-range", "commands", any, "A QP attribute's value is out of range"},
    {"static-rate", "commands", any, "An address has a static rate that means nothing"},
    {"mr-in-use", "commands", no_guest, "A region is destroyed or changed while a window is bound to it"},
    {"qp-in-use", "commands", any, "A QP is destroyed while attached to a multicast group"},
    {"backend-refused", "commands", kernel, "The real device of --backend verbs refuses a command or a request"},
    {"multicast-group", "commands", any, "An attach or detach names a QP or GID that is not fit for it"},
    {"doorbell-format", "doorbells", any, "A write to a doorbell page is no doorbell"},
    {"doorbell-unknown-queue", "doorbells", any, "A doorbell names a queue that does not exist"},
    {"doorbell-wrong-context", "doorbells", any, "A doorbell names another context's queue"},
    {"doorbell-page-unowned", "doorbells", kernel, "A doorbell page that no context has is written"},
    {"doorbell-early", "doorbells", any, "A descriptor, or the producer index, is written after its doorbell"},
    {"producer-index", "rings", any, "A producer index is past what the ring can hold"},
    {"consumer-index", "rings", any, "A consumer index is ahead of the producer's"},
    {"cq-overrun", "rings", any, "A completion finds its CQ full"},
    {"dma-unmapped", "rings", any, "A ring, a slot or a buffer is at an address with no memory"},
    {"dma-read", "rings", any, "A payload cannot be read"},
    {"ring-overrun", "rings", kernel, "An event ring stays full"},
    {"page-freed", "rings", no_guest, "Memory is freed while a region or a ring still has it"},
    {"descriptor-changed", "descriptors", any, "A descriptor is changed before its request is complete"},
    {"descriptor-opcode", "descriptors", any, "A descriptor's opcode is unknown, or not this QP's to use"},
    {"sge-count", "descriptors", any, "A descriptor has more SGEs than its queue was created for"},
    {"send-before-rts", "descriptors", any, "A send request is posted before RTS"},
    {"receive-in-reset", "descriptors", any, "A receive request is posted in RESET"},
    {"opcode-for-qp-type", "descriptors", any, "The QP's type cannot do the operation"},
    {"message-length", "descriptors", any, "A message is longer than 2 GiB, or no frame can be made of it"},
    {"datagram-length", "descriptors", any, "A datagram is longer than the MTU"},
    {"atomic-length", "descriptors", any, "An atomic's buffer is not 8 bytes long"},
    {"atomic-alignment", "descriptors", any, "An atomic's target is not aligned to 8 bytes"},
    {"read-depth", "descriptors", any, "A READ or atomic is posted on a QP that allows none outstanding"},
    {"gid-family", "descriptors", any, "The source and destination GIDs are of different IP versions"},
    {"descriptor-size", "descriptors", any, "A descriptor claims no slots, or more than the ring has"},
    {"inline-size", "descriptors", any, "A descriptor has more inline data than its queue was created for"},
    {"inline-length", "descriptors", no_guest, "An mlx5 descriptor has more inline data than its QP was created for"},
    {"receive-with-srq", "descriptors", transport_only, "A receive request is posted on a QP that has an SRQ"},
    {"receiver-not-ready", "peers", any, "The peer had no receive request through every retry"},
    {"receive-length", "peers", any, "A message is longer than the receive request's buffers"},
    {"qp-rights", "peers", any, "The responder's QP does not allow the operation"},
    {"responder-depth", "peers", any, "More READs and atomics are outstanding than the responder allows"},
    {"qkey-mismatch", "peers", any, "A datagram's Q_Key is not the QP's"},
    {"request-opcode", "peers", any, "A request's opcode is reserved, or does not follow from the packet before"},
    {"response-opcode", "peers", any, "A response is not of the kind that its request asks for"},
    {"request-length", "peers", any, "A request's payload does not suit its opcode or the path MTU"},
    {"response-length", "peers", any, "A response's payload does not suit its request or the path MTU"},
    {"recovery-mismatch", "peers", settings_only, "One end of a connection uses go-back-N, the other selective repeat"},
    {"lkey-unknown", "keys", any, "A local key names no region"},
    {"lkey-pd", "keys", any, "A local key is of another PD"},
    {"lkey-rights", "keys", any, "A local key's region does not allow writing"},
    {"lkey-range", "keys", any, "An SGE is not within its region"},
    {"rkey-unknown", "keys", any, "A remote key names no region or window"},
    {"rkey-pd", "keys", any, "A remote key is of another PD"},
    {"rkey-rights", "keys", any, "A remote key does not allow the operation"},
    {"rkey-range", "keys", any, "A remote access is not within its region or window"},
    {"rkey-invalidated", "keys", any, "A remote key has been invalidated, or never made valid"},
    {"rkey-qp", "keys", no_guest, "A type 2 window is used through another QP than the one that bound it"},
    {"invalidate-qp", "keys", no_guest, "A peer invalidates a type 2 window that another QP has bound"},
    {"invalidate-busy", "keys", driver_only, "A fast registration is invalidated while a window is bound to it"},
    {"fast-register-privilege", "keys", kernel, "A user's QP does a fast registration"},
    {"invalidate-key", "keys", any, "A key to invalidate names nothing"},
    {"invalidate-kind", "keys", any, "A key to invalidate is neither a fast registration's nor a type 2 window's"},
    {"invalidate-pd", "keys", any, "A key to invalidate is of another PD"},
    {"lkey-invalidated", "keys", kernel, "A local key has been invalidated, or never made valid"},
    {"fast-register-key", "keys", kernel, "A fast registration names no region made for it"},
    {"fast-register-pd", "keys", kernel, "A fast registration's region is of another PD"},
    {"fast-register-state", "keys", kernel, "A fast registration's region is still valid"},
    {"fast-register-rights", "keys", kernel, "A fast registration allows remote writes but not local ones"},
    {"fast-register-pages", "keys", kernel, "A fast registration's pages do not suit its region or its length"},
    {"bind-key", "keys", no_guest, "A bind names no window"},
    {"bind-region", "keys", no_guest, "A bind names no valid region"},
    {"bind-pd", "keys", no_guest, "A bind's window or region is of another PD"},
    {"bind-rights", "keys", no_guest, "A bind's region does not allow it"},
    {"bind-range", "keys", no_guest, "A bind is not within its region"},
    {"bind-state", "keys", no_guest, "A type 2 window is bound while still bound"},
    {"doorbell-missing", "hangs", any, "A producer index has moved, and no doorbell follows"},
    {"cq-unpolled", "hangs", any, "Completions that software needs wait in a CQ that is neither polled nor armed"},
    {"interrupt-held", "hangs", kernel, "An interrupt stays held back by IMR, an MSI-X mask or an unarmed event queue"},
    {"answer-uncollected", "hangs", kernel, "A command has ended, and nobody collects its answer"},
};
// clang-format on

} // namespace

std::span<const Rule> rule_catalogue() { return rules; }

std::vector<std::string_view> rules_matching(const std::string& pattern) {
    std::vector<std::string_view> names;
    for (const Rule& rule : rule_catalogue()) {
        if (name_matches(pattern, rule.name)) names.push_back(rule.name);
    }
    return names;
}

} // namespace rnicsim
