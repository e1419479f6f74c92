#include <rnicsim/adapter/setup.hpp>
#include <rnicsim/interfaces/mlx5/control/bar_decoder.hpp>
#include <rnicsim/interfaces/mlx5/control/command_queue.hpp>
#include <rnicsim/interfaces/mlx5/control/command_sets.hpp>
#include <rnicsim/interfaces/mlx5/control/event_queues.hpp>
#include <rnicsim/interfaces/mlx5/control/firmware_interface.hpp>
#include <rnicsim/interfaces/mlx5/control/hca_formats.hpp>
#include <rnicsim/interfaces/mlx5/control/init_segment.hpp>
#include <rnicsim/interfaces/mlx5/control/vendor_gateway.hpp>
#include <rnicsim/interfaces/mlx5/ethernet/ethernet_commands.hpp>
#include <rnicsim/support/input_error.hpp>

namespace rnicsim::interfaces {
namespace hca {
namespace {

void refuse_unpublished_limits(const Capabilities& wanted) {
    const Capabilities usual;
    for (const auto& [name, changed] : {std::pair{"sges", wanted.max_sges != usual.max_sges},
                                        {"inline_bytes", wanted.max_inline_bytes != usual.max_inline_bytes},
                                        {"windows", wanted.max_windows != usual.max_windows},
                                        {"address_handles", wanted.max_address_handles != usual.max_address_handles},
                                        {"mr_size", wanted.max_mr_size != usual.max_mr_size}}) {
        if (changed) throw InputError(fmt::format("mlx5's firmware cannot tell its driver of adapter.limits.{}", name));
    }
}

class FirmwareControlPlane final : public adapter::ControlPlane {
public:
    FirmwareControlPlane(HcaFormats& formats, const adapter::Setup& setup, const adapter::DataPath& path)
        : events_("event_queues", formats.routes, setup.parameters.async_ring, setup.parameters.notification_ring),
          hca_{path.firmware, events_, formats.routes, setup.mac, setup.capabilities, setup.parameters.mac.pfc},
          dispatcher_(hca_, make_command_sets(setup, path)),
          commands_("firmware", setup.parameters.command_time, dispatcher_),
          segment_("registers", setup.parameters.registers, setup.parameters.posted_writes) {
        refuse_unpublished_limits(setup.parameters.limits);
        formats.pkeys = setup.parameters.roce.transport.pkeys;
        path.doorbells.assign_pages(kernel_context, mlx5::bar::first_uar, setup.capabilities.max_contexts);
        bind_bar(path);
        bind_ports(path);
    }

    std::vector<const sc_core::sc_object*> modules() const override { return {&events_, &commands_, &segment_}; }
    std::vector<adapter::Omission> omissions(const adapter::Peek& peek) const override {
        return events_.omissions(peek);
    }
    bool serves_software() const override { return segment_.running(); }
    bool is_programs(CqHandle cq) const override { return events_.is_programs(cq); }

    std::optional<std::string> name_of_place(unsigned /*bar*/, std::uint64_t offset) const override {
        if (offset >= mlx5::bar::first_uar * page_size) return name_of_doorbell(offset);
        const auto* row = std::ranges::find(mlx5::segment_registers, offset, &Register::offset);
        if (row == mlx5::segment_registers.end()) return std::nullopt;
        return std::string(row->name);
    }

private:
    CommandSets make_command_sets(const adapter::Setup& setup, const adapter::DataPath& path) {
        CommandSets sets;
        sets.push_back(make_identity_commands(hca_));
        sets.push_back(make_domain_commands(hca_));
        sets.push_back(make_eq_commands(hca_, events_, setup.identity.msix_vectors));
        sets.push_back(make_key_commands(hca_));
        sets.push_back(make_cq_commands(hca_, events_, path.completions));
        sets.push_back(make_srq_commands(hca_));
        sets.push_back(make_qp_commands(hca_));
        sets.push_back(make_address_commands(hca_));
        std::ranges::move(make_ethernet_commands(hca_), std::back_inserter(sets));
        return sets;
    }

    void bind_bar(const adapter::DataPath& path) {
        bind_sockets(*path.endpoint.sockets().bars[0], bar_.bar);
        bind_sockets(bar_.segment, segment_.registers);
        bind_sockets(bar_.msix, path.msix.sockets().table);
        bind_sockets(bar_.eq_doorbells, events_.doorbells);
        bind_sockets(bar_.pages, path.doorbells.sockets().pages);
        bar_.health.bind(segment_);
        path.endpoint.listeners.bind(segment_);
    }

    void bind_ports(const adapter::DataPath& path) {
        segment_.commands.bind(commands_);
        commands_.firmware.bind(path.firmware);
        commands_.events.bind(events_);
        events_.health.bind(segment_);
        events_.msix.bind(path.msix);
        events_.interrupt_requests.bind(path.interrupt_requests);
        path.interrupts.bind(events_);
        path.events.bind(events_);
        path.completions.notifications.bind(events_);
        path.attach_dma("firmware", commands_.dma.socket);
        path.attach_dma("events", events_.dma.socket);
    }

    EventQueues events_;
    Hca hca_;
    Dispatcher dispatcher_;
    CommandQueue commands_;
    InitSegment segment_;
    BarDecoder bar_{"bar"};
};

} // namespace
} // namespace hca

adapter::HostInterface mlx5_firmware_interface() {
    const auto formats = std::make_shared<hca::HcaFormats>();
    const auto identity = [](const Capabilities& capabilities) {
        pcie::Identity function = Mlx5Formats::identity();
        function.msix_vectors = pcie::most_msix_vectors;
        function.msix_table = mlx5::bar::msix_table;
        function.msix_pending = mlx5::bar::msix_pending;
        function.bar_sizes = {std::bit_ceil((mlx5::bar::first_uar + capabilities.max_contexts) * page_size), 0, 0};
        function.vendor_capability = std::make_shared<hca::VendorGateway>();
        return function;
    };
    return {identity, formats, [formats](const adapter::Setup& setup, const adapter::DataPath& path) {
                return std::make_unique<hca::FirmwareControlPlane>(*formats, setup, path);
            }};
}

} // namespace rnicsim::interfaces
