#include <rnicsim/adapter/parameters.hpp>

namespace rnicsim::adapter {
namespace {

void declare_limits(ParameterList& list, Capabilities& limits) {
    constexpr Range<std::uint32_t> handles{2, 1 << 24};
    list.enter("limits");
    list.add("contexts", limits.max_contexts, {2, 16384}, "Doorbell pages, the kernel's included; 8192 under exec");
    list.add("pds", limits.max_pds, handles,
             "Protection domains; a limit of N allows N - 1, here and for the other objects");
    list.add("mrs", limits.max_mrs, {2, 1 << 22}, "Memory regions");
    list.add("windows", limits.max_windows, {2, 1 << 22}, "Memory windows");
    list.add("cqs", limits.max_cqs, handles, "Completion queues");
    list.add("qps", limits.max_qps, {2, 1 << 23}, "Queue pairs");
    list.add("srqs", limits.max_srqs, handles, "Shared receive queues");
    list.add("address_handles", limits.max_address_handles, handles, "Address handles, which the driver counts");
    list.add_size("mr_size", limits.max_mr_size, {4 * KiB, 16384 * GiB},
                  "Length of one memory region; 1 TiB under exec");
    list.add("cq_entries", limits.max_cq_entries, {1, 1 << 22}, "Entries of one completion queue; 4194304 under exec");
    list.add("queue_requests", limits.max_queue_requests, {1, 32768}, "Requests in one send or receive queue");
    list.add("sges", limits.max_sges, {1, 64}, "Scatter-gather entries of one request");
    list.add("inline_bytes", limits.max_inline_bytes, {0, 2048}, "Inline data of one request");
    list.add("reads", limits.max_reads, {1, 255}, "Outstanding READs and atomics of one QP, each way");
    list.add("multicast_groups", limits.max_multicast_groups, {1, 65536}, "Multicast groups");
    list.add("gids", limits.gid_table_size, {2, 256}, "Entries of the GID table");
    list.leave();
}

} // namespace

void Parameters::declare(ParameterList& list) {
    list.add_hex("pci_device_id", pci_device_id, {0, 0xfffe}, "The PCI device id; 0 takes the host interface's");
    list.add("check_ownership", check_ownership,
             "Report descriptors changed and pages freed while the adapter has them; on under exec and vm");
    declare_limits(list, limits);
    list.group("msix", msix);
    list.group("doorbells", doorbells);
    list.enter("registers");
    registers.declare(list, "access");
    list.add("posted_writes", posted_writes,
             "A write is answered at once; if not, when it has taken effect, as under a hypervisor");
    list.leave();
    list.enter("firmware");
    list.add("command_time", command_time, {0ns, 1s}, "How long the firmware works on a command, apart from its DMA");
    list.leave();
    list.group("dma", dma);
    list.group("work_queues", work_queues);
    list.group("completions", completions);
    for (const auto& [name, ring] : {std::pair{"notification_ring", &notification_ring}, {"async_ring", &async_ring}}) {
        list.enter(name);
        ring->declare(list, "entry");
        list.leave();
    }
    list.group("qp_cache", qp_cache);
    list.group("translation_cache", translation_cache);
    list.group("wqe_cache", wqe_cache);
    list.group("roce", roce);
    list.group("mac", mac);
    list.group("fault", faults);
}

} // namespace rnicsim::adapter
