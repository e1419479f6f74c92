#pragma once

#include "forgetful_machine.hpp"
#include "pair.hpp"

#include <rnicsim/abi/native.hpp>
#include <rnicsim/abi/pvrdma.hpp>
#include <rnicsim/abi/registers.hpp>
#include <rnicsim/observe/rules/hang_watch.hpp>

namespace rnicsim::bench::faulty {

using namespace driver;

inline constexpr BusAddress nowhere{0x1000};

/// A sound driver on each of two hosts, a registered buffer on each, and ways to go behind the first one's back.
struct Scene {
    Scene(Node& first, Node& second) : node(first), a(first, machine), b(second) {}

    void pause() const { machine.sleep_until(machine.now() + 100us); }
    void config(std::uint32_t offset, std::uint32_t value) const {
        machine.write_config(pcie::device_config_base + offset, 2, value);
    }
    BusAddress bar(unsigned index) const {
        return BusAddress{machine.read_config(pcie::device_config_base + 0x10 + 4 * index, 4)};
    }
    void poke(BusAddress address, auto value) const { machine.write_mmio(address, bytes_of(value)); }
    void set_register(std::uint32_t offset, std::uint32_t value) const {
        poke(bar(register_bar) + offset, value);
        pause();
    }
    /// On pvrdma the index goes where a bare queue keeps it.
    void ring(native::DoorbellKind kind, auto handle, std::uint32_t index, std::uint32_t page = 0) const {
        const BusAddress doorbells = a.device.doorbell_page(page);
        if (!is_pvrdma) {
            poke(doorbells, native::Doorbell{std::uint32_t{raw(kind)} << 24 | raw(handle), index});
        } else if (kind == native::DoorbellKind::send) {
            store(&buffer.bytes()[pvrdma::send_indices_offset], index);
            poke(doorbells + pvrdma::doorbell::qp_offset, pvrdma::doorbell::qp_send | raw(handle));
        } else {
            store(&buffer.bytes()[pvrdma::other_indices_offset], pvrdma::RingIndices{.consumer = index});
            poke(doorbells + pvrdma::doorbell::cq_offset, pvrdma::doorbell::cq_arm | raw(handle));
        }
        pause();
    }
    std::uint32_t run(const Command& command) { return a.device.execute(command).handle; }

    /// Loads a shared region of the scene's own, whose command slot is the second half of `buffer`.
    void load_region(std::uint32_t version = native::version) {
        const RingSpec ring{tables.directory(), buffer.address() + 1024, 0, 1, 8};
        RingSpec notifications = ring;
        notifications.stride = 4;
        store(buffer.bytes().data(), native::SharedRegion{version, 0, buffer.address() + page_size,
                                                          buffer.address() + 2048, ring, notifications});
        if (is_pvrdma) {
            const pvrdma::RingPages pages{2, 0, tables.directory().address};
            store(buffer.bytes().data(),
                  pvrdma::SharedRegion{pvrdma::qp_handle_version, 0, 0, buffer.address() + page_size,
                                       buffer.address() + 2048, pages, pages});
        }
        set_register(register_offset("DSRLOW"), static_cast<std::uint32_t>(raw(buffer.address())));
        set_register(register_offset("DSRHIGH"), raw(buffer.address()) >> 32);
    }

    RingSpec ring_spec(std::uint32_t slots = 4, std::uint32_t stride = 64) const {
        return {tables.directory(), buffer.address() + page_size, 0, slots, stride};
    }
    command::CreateMr region(std::uint64_t length, std::uint32_t access = 0) const {
        return {.directory = tables.directory(), .length = length, .pd = a.pd.handle(), .access = access};
    }
    command::CreateQp bare_qp() const {
        return {.send_ring = ring_spec(),
                .receive_ring = {.offset = 2 * page_size},
                .pd = a.pd.handle(),
                .send_cq = bare_cq,
                .receive_cq = bare_cq,
                .capacity = {4, 0, 1, 1, 0}};
    }
    void move_bare(QpHandle qp, QpState state, std::uint32_t mask = 0, std::uint8_t port = 1) {
        run(command::ModifyQp{qp, qp_mask::state | mask, {.state = state, .port = port}});
    }
    /// Rings for a descriptor that the driver would not write. In ERR, the transport has nothing to add.
    void post_bare(const auto& header, bool in_error_state = true) {
        const QpHandle qp{run(bare_qp())};
        move_bare(qp, QpState::init, for_init);
        if (in_error_state) move_bare(qp, QpState::error);
        store(&buffer.bytes()[is_pvrdma ? page_size : 0], header);
        ring(native::DoorbellKind::send, qp, 1);
    }

    void post(SendRequest request, std::initializer_list<Sge> sges = {}) {
        if (!std::exchange(connected, true)) connect(a, b);
        request.sges = {sges.begin(), sges.size()};
        EXPECT_EQ(a.qp.post_send(request), Error::none);
        pause();
    }
    void connect_with(const ConnectionOptions& here, const ConnectionOptions& there) {
        a.qp.connect(b.qp.address(), here);
        b.qp.connect(a.qp.address(), there);
        connected = true;
    }
    void access(Opcode opcode, MemoryKey key, std::uint64_t offset = 0, std::uint32_t length = 8) {
        post({.opcode = opcode, .remote_address = remote.address() + offset, .remote_key = key},
             {local.sge(0, length)});
    }
    void bind(MemoryKey window, MemoryKey region_key, std::uint64_t length = 8) {
        post({.opcode = Opcode::bind_window,
              .binding = {window, region_key, local.address(), length, rights::remote_read}});
    }
    void fast_register(MemoryKey key, std::uint32_t access = 0, std::uint64_t length = 8) {
        post({.opcode = Opcode::fast_register,
              .binding = {.key = key, .length = length, .access = access, .directory = tables.directory()}});
    }
    void invalidate(MemoryKey key) { post({.opcode = Opcode::local_invalidate, .invalidate_key = key}); }
    void send_datagram(Opcode opcode, std::uint32_t length, std::uint32_t qkey, std::uint8_t source_gid = 1) {
        QueuePair from(a.pd, a.cq, a.cq, {.type = QpType::ud});
        QueuePair to(b.pd, b.cq, b.cq, {.type = QpType::ud});
        from.connect({});
        to.connect({}, {.qkey = 1});
        AddressVector path = from.path_to(to.address());
        path.source_gid_index = source_gid;
        const Sge data = local.sge(0, length);
        from.post_send({.opcode = opcode, .sges = {&data, 1}, .datagram = {path, to.number(), qkey}});
        pause();
    }

    /// Binds a type 2 window through one QP of the second host, and then names it in a request to another.
    void use_window_of_other_qp(Opcode opcode) {
        MemoryWindow window(b.pd, WindowType::type2);
        QueuePair binder(b.pd, b.cq, b.cq, {});
        binder.connect(binder.address());
        binder.post_send(
            {.opcode = Opcode::bind_window,
             .binding = {window.next_key(), remote.local_key(), remote.address(), 8, rights::remote_write}});
        connect_with({}, {});
        b.qp.post_receive({.id = 1});
        post({.opcode = opcode,
              .remote_address = remote.address(),
              .remote_key = window.key(),
              .invalidate_key = window.key()},
             {local.sge(0, opcode == Opcode::write ? 8 : 0)});
    }
    /// Makes a QP of a user's in RTS, whose send ring is at the start of `buffer`.
    QpHandle user_qp() {
        const ContextHandle user{run(command::CreateContext{1})};
        command::CreateQp create = bare_qp();
        create.pd = PdHandle{run(command::CreatePd{user})};
        create.send_cq = create.receive_cq = CqHandle{
            run(command::CreateCq{{tables.directory(), buffer.address() + page_size + 1024, page_size, 4, 64}, user})};
        const QpHandle qp{run(create)};
        connect_with({}, {});
        QpAttributes like = a.qp.query();
        using namespace qp_mask;
        for (const auto& [next, mask] :
             {std::pair{QpState::init, for_init},
              {QpState::rtr, address | path_mtu | destination_qp | receive_psn | max_reads_incoming | min_rnr_timer},
              {QpState::rts, send_psn | timeout | retry_count | rnr_retry | max_reads_outgoing}}) {
            like.state = next;
            run(command::ModifyQp{qp, state | mask, like});
        }
        return qp;
    }
    /// Leaves a completion in the first host's CQ.
    void complete() { post({.opcode = Opcode::write, .flags = send_flags::signalled}); }
    /// Starts a thread that waits for that CQ's notification.
    void await_notification() {
        node.host.cpu.spawn("waiter", [this] { a.cq.wait_for_notification(); });
        pause();
    }
    /// The command is one that has no interrupt.
    void run_without_reading_err() {
        const PdHandle pd{run(command::CreatePd{})};
        machine.without_reads([&] { run(command::DestroyPd{pd}); });
    }
    /// Does as a run does when nothing is left to simulate.
    void hang() const {
        pause();
        HangWatch({{0, &node}}).look_ahead(never);
    }
    /// The first host's transport, as a user of that library would call it.
    adapter::Backend& transport() const { return node.adapter.backend(); }

    static constexpr std::uint32_t for_init = qp_mask::pkey_index | qp_mask::port | qp_mask::access;
    Node& node;
    mutable ForgetfulMachine machine{node.machine()};
    Side a;
    Side b;
    HostBuffer buffer{machine, 2 * page_size};
    PageTables tables{machine, buffer.pages()};
    MemoryRegion local{a.pd, buffer};
    ProtectionDomain other_pd{a.device};
    HostBuffer remote_buffer{b.device.machine(), 2 * page_size};
    MemoryRegion remote{b.pd, remote_buffer};
    bool is_pvrdma = a.device.interface_name() == "pvrdma";
    CqHandle bare_cq = a.cq.handle();
    bool connected = false;
};

} // namespace rnicsim::bench::faulty
