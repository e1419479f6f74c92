#include <rnicsim/interfaces/mailbox/mailbox_interface.hpp>

#include <rnicsim/adapter/event_ring_engine.hpp>
#include <rnicsim/interfaces/codec_parts.hpp>
#include <rnicsim/interfaces/mailbox/command_processor.hpp>
#include <rnicsim/support/input_error.hpp>

namespace rnicsim::interfaces {
namespace {

class MailboxControlPlane final : public adapter::ControlPlane {
public:
    MailboxControlPlane(const MailboxInterface& parts, const adapter::Setup& setup, const adapter::DataPath& path)
        : format_(parts.mailbox) {
        using adapter::EventRingBlock, adapter::EventRingEngine;
        const adapter::Parameters& own = setup.parameters;
        adapter::Factories& blocks = path.factories;
        {
            const ParentScope beside_the_cqs(&path.completions);
            notification_ring_ = blocks.make<EventRingBlock, EventRingEngine>(
                "notification_ring", setup, own.notification_ring, InterruptCause::completion);
        }
        async_ring_ = blocks.make<EventRingBlock, EventRingEngine>("async_ring", setup, own.async_ring,
                                                                   InterruptCause::async_event);
        commands_ = blocks.make<CommandProcessor>("firmware", setup, own.command_time, *format_);
        registers_ = blocks.make<RegisterBlock, RegisterFile>(
            "registers", setup,
            RegisterFile::Parameters{format_->version(), setup.mac, own.registers, own.posted_writes,
                                     parts.extra_registers, setup.identity.bar_sizes[register_bar]});
        if (!parts.extra_registers.empty() && path.factories.replaces<RegisterBlock>())
            throw InputError(
                "a register block of your own must have the extra registers itself: leave them out of the interface");
        bind_bars(path);
        bind_ports(path);
    }

    std::vector<const sc_core::sc_object*> modules() const override {
        return {async_ring_.get(), commands_.get(), registers_.get()};
    }

    std::vector<adapter::Omission> omissions(const adapter::Peek& peek) const override {
        using enum adapter::Omission::Kind;
        std::vector<adapter::Omission> all;
        const auto add = [&](auto kind, const Module& block, std::string subject, std::string detail,
                             std::uint64_t progress) {
            all.push_back({kind, &block, std::move(subject), std::move(detail), progress});
        };
        if (const auto mask = registers_->mask_holding(InterruptCause::command)) {
            add(interrupt, *registers_, commands_->last_operation(),
                "the interrupt for its answer is held back by " + *mask, commands_->commands());
        } else if (const auto unread = registers_->unread_answer()) {
            add(answer, *commands_, commands_->last_operation(),
                fmt::format("it has ended with {}, and {} has not been read",
                            *unread == "ERR" ? "no interrupt" : "INTx", *unread),
                commands_->commands());
        }
        for (const auto& [ring, cause] : {std::pair{async_ring_.get(), InterruptCause::async_event},
                                          {notification_ring_.get(), InterruptCause::completion}}) {
            const auto [count, taken] = ring->unconsumed(peek);
            if (count == 0) continue;
            if (const auto mask = registers_->mask_holding(cause)) {
                add(interrupt, *registers_, ring->basename(),
                    fmt::format("the interrupt for its {} entries is held back by {}", count, *mask), taken);
            } else {
                add(events, *ring, ring->basename(), fmt::format("{} entries have not been consumed", count), taken);
            }
        }
        return all;
    }

    std::optional<std::string> name_of_place(unsigned bar, std::uint64_t offset) const override {
        if (bar == doorbell_bar) return name_of_doorbell(offset);
        const auto* row = std::ranges::find(control_registers, offset, &Register::offset);
        if (bar != register_bar || row == control_registers.end()) return std::nullopt;
        return std::string(row->name);
    }

private:
    void bind_bars(const adapter::DataPath& path) {
        const auto bars = path.endpoint.sockets().bars;
        bind_sockets(*bars[pcie::msix_bar], path.msix.sockets().table);
        bind_sockets(*bars[register_bar], registers_->sockets().registers);
        bind_sockets(*bars[doorbell_bar], path.doorbells.sockets().pages);
        path.endpoint.listeners.bind(*commands_);
        path.endpoint.listeners.bind(*registers_);
    }

    void bind_ports(const adapter::DataPath& path) {
        registers_->operations.bind(*commands_);
        registers_->function.bind(path.endpoint);
        registers_->msix.bind(path.msix);
        commands_->firmware.bind(path.firmware);
        commands_->async_ring.bind(*async_ring_);
        commands_->notification_ring.bind(*notification_ring_);
        path.events.bind(*async_ring_);
        path.completions.notifications.bind(*notification_ring_);

        commands_->interrupts.bind(path.interrupt_requests);
        async_ring_->interrupts.bind(path.interrupt_requests);
        notification_ring_->interrupts.bind(path.interrupt_requests);
        path.interrupts.bind(*registers_);

        path.attach_dma("firmware", commands_->dma.socket);
        path.attach_dma("notifications", notification_ring_->sockets().dma);
        path.attach_dma("events", async_ring_->sockets().dma);
        if (AnyInitiator* fences = registers_->sockets().dma) path.attach_dma("intx", *fences);
    }

    std::shared_ptr<MailboxFormat> format_;
    std::unique_ptr<adapter::EventRingBlock> notification_ring_;
    std::unique_ptr<adapter::EventRingBlock> async_ring_;
    std::unique_ptr<CommandProcessor> commands_;
    std::unique_ptr<RegisterBlock> registers_;
};

} // namespace

adapter::HostInterface host_interface_of(MailboxInterface parts) {
    if (!parts.mailbox) throw InputError("a mailbox interface needs the mailbox's format");
    if (parts.identity.msix_vectors < interrupt_vectors) throw InputError("a mailbox interface needs 3 MSI-X vectors");
    adapter::HostInterface halves{.formats = parts.formats};
    halves.identity = [identity = parts.identity](const Capabilities& capabilities) {
        pcie::Identity sized = identity;
        std::uint64_t& doorbells = sized.bar_sizes[doorbell_bar];
        doorbells = std::bit_ceil(std::max(doorbells, capabilities.max_contexts * page_size));
        return sized;
    };
    halves.make_control_plane = [parts = std::move(parts)](const adapter::Setup& setup, const adapter::DataPath& path) {
        return std::make_unique<MailboxControlPlane>(parts, setup, path);
    };
    return halves;
}

} // namespace rnicsim::interfaces
