#pragma once

#include <fuzz/forwarding_machine.hpp>

#include <rnicsim/driver/family.hpp>
#include <rnicsim/driver/verbs.hpp>

namespace rnicsim::bench {

/// Moves the reference driver's doorbells from the kernel's page to any other.
class PagedMachine final : public fuzz::ForwardingMachine {
public:
    using ForwardingMachine::ForwardingMachine;
    void write_mmio(BusAddress address, ConstBytes data) override {
        ForwardingMachine::write_mmio(moved(address), data);
    }
    void write_combined(BusAddress address, ConstBytes data) override {
        ForwardingMachine::write_combined(moved(address), data);
    }

    BusAddress kernel_page{};
    std::uint32_t page = 0;

private:
    BusAddress moved(BusAddress address) const {
        return raw(address) - raw(kernel_page) < page_size ? address + page * page_size : address;
    }
};

/// A user context's objects, made by bare commands from any interface's own rings. Nothing is destroyed by itself, and
/// a test may edit a command before it is run.
struct Tenant {
    using Edit = std::function<void(command::CreateQp&)>;
    struct Qp {
        std::unique_ptr<driver::QpRings> rings;
        QpHandle handle;
        QpNumber number;
    };

    Tenant(driver::Device& adapter, std::uint32_t doorbell_page) : device(adapter), page(doorbell_page) {
        cq_ring->created(cq);
    }

    command::CreateMr region_command() const {
        return {tables.directory(), raw(buffer.address()), buffer.size(), 0, pd, rights::local_write | rights::remote};
    }
    command::CreateQp qp_command(QpType type = QpType::rc) const {
        return {.pd = pd, .send_cq = cq, .receive_cq = cq, .capacity = {31, 31, 2, 2, 0}, .type = type};
    }

    /// In RTS, and connected to itself.
    Qp make_qp(const Edit& edit = {}, QpType type = QpType::rc) {
        using namespace qp_mask;
        command::CreateQp create = qp_command(type);
        auto rings = device.family().make_qp(create);
        if (edit) edit(create);
        const Reply reply = device.require(create);
        rings->created(reply);
        const auto move = [&](QpState to, std::uint32_t if_connected, std::uint32_t if_datagram) {
            device.require(command::ModifyQp{
                QpHandle{reply.handle},
                state | (type == QpType::rc ? if_connected : if_datagram),
                {.address = to_self(), .access = rights::remote, .destination_qp = reply.qp_number, .state = to}});
        };
        move(QpState::init, pkey_index | port | qp_mask::access, pkey_index | port | qkey);
        move(QpState::rtr, address | path_mtu | destination_qp | receive_psn | max_reads_incoming | min_rnr_timer, 0);
        move(QpState::rts, send_psn | timeout | retry_count | rnr_retry | max_reads_outgoing, send_psn);
        return {std::move(rings), QpHandle{reply.handle}, reply.qp_number};
    }

    AddressVector to_self() const { return {.destination = device.gids().at(0).gid, .destination_mac = device.mac()}; }
    Sge sge(std::uint32_t offset = 0) const { return {raw(buffer.address()) + offset, 8, region.local_key}; }
    /// Copies to the second page of `target`'s buffer.
    static SendRequest write(std::span<const Sge> from, const Tenant& target) {
        return {.opcode = Opcode::write,
                .sges = from,
                .remote_address = raw(target.buffer.address()) + page_size,
                .remote_key = target.region.remote_key};
    }
    bool was_written() const { return buffer.bytes()[page_size] != 0; }

    std::optional<Status> outcome() {
        device.machine().sleep_until(device.machine().now() + 50us);
        Completion completion;
        return cq_ring->poll({&completion, 1}) != 0 ? std::optional(completion.status) : std::nullopt;
    }
    QpState state_of(const Qp& qp) { return device.require(command::QueryQp{qp.handle}).qp.state; }

    driver::Device& device;
    std::uint32_t page;
    ContextHandle context{device.require(command::CreateContext{page}).handle};
    PdHandle pd{device.require(command::CreatePd{context}).handle};
    command::CreateCq cq_command{.context = context};
    std::unique_ptr<driver::CqRing> cq_ring = device.family().make_cq(64, cq_command.ring);
    CqHandle cq{device.require(cq_command).handle};
    driver::HostBuffer buffer{device.machine(), 2 * page_size};
    driver::PageTables tables{device.machine(), buffer.pages()};
    Reply region = device.require(region_command());
};

} // namespace rnicsim::bench
