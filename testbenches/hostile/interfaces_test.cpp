/// Each class of fault that has been found in other models of this kind of device, on each host interface.
#include "tenant.hpp"

#include <support/bench.hpp>

#include <rnicsim/abi/pvrdma.hpp>
#include <rnicsim/abi/registers.hpp>
#include <rnicsim/driver/pci.hpp>
#include <rnicsim/system/node.hpp>

namespace rnicsim::bench {
namespace {

using namespace driver;
using testing::Optional;

constexpr BusAddress unmapped{0x1000};
constexpr std::uint32_t handle_limit = 6;

struct Scene {
    explicit Scene(Node& node) : machine(node.machine()) {
        machine.kernel_page = device.doorbell_page(0);
        machine.page = own.page;
        own.buffer.bytes()[0] = other.buffer.bytes()[0] = 1;
    }
    bool has_srqs() const { return device.capabilities().max_srqs != 0; }

    PagedMachine machine;
    Device device{machine, {InterruptMode::polling}};
    Tenant own{device, 1};
    Tenant other{device, 2};
    Sge data = own.sge();
    SendRequest copy = Tenant::write({&data, 1}, own);
};

class Hostile : public Bench, public testing::WithParamInterface<std::string_view> {
protected:
    using Rules = std::initializer_list<std::string_view>;

    void play(const std::function<void(Scene&)>& body) {
        run([&] {
            // Never destroyed: its objects are still there, and a reset would say so.
            static auto* const scene = new Scene(node);
            body(*scene);
        });
    }

    /// The action must be reported under one of the rules, and under no other.
    void breaks(Rules rules, const std::function<void()>& action) {
        for (const std::string_view rule : rules) allow_diagnosis(rule);
        const std::size_t before = diagnoses().size();
        action();
        wait_for(50us);
        EXPECT_GT(diagnoses().size(), before) << "nothing broke " << *rules.begin();
        for (std::size_t i = before; i < diagnoses().size(); ++i)
            EXPECT_THAT(rules, testing::Contains(diagnoses()[i].rule));
    }

    /// Tries more often than there are handles, so that a leak of any would show afterwards.
    void is_refused(Scene& s, Rules rules, const Command& command) {
        SCOPED_TRACE(name_of(command));
        const auto census = node.adapter.firmware().census();
        breaks(rules, [&] {
            for (std::uint32_t i = 0; i <= handle_limit; ++i) EXPECT_NE(s.device.execute(command).error, Error::none);
        });
        EXPECT_EQ(node.adapter.firmware().census(), census);
    }

    /// Each command that creates something from pages is refused once it is spoiled, and then succeeds unspoiled.
    void refuses_pages(Scene& s, Rules rules, const std::function<void(PageDirectory&)>& spoil) {
        const auto check = [&](auto command, const auto& directory_of) {
            auto spoiled = command;
            spoil(directory_of(spoiled));
            is_refused(s, rules, spoiled);
            EXPECT_EQ(s.device.execute(command).error, Error::none) << command.name;
        };
        check(
            s.own.region_command(), [](auto& mr) -> auto& { return mr.directory; });
        command::CreateCq cq;
        kept.push_back(s.device.family().make_cq(1024, cq.ring));
        check(
            cq, [](auto& create) -> auto& { return create.ring.directory; });
        command::CreateQp qp = s.own.qp_command();
        qp.capacity.send_requests = 255;
        kept.push_back(s.device.family().make_qp(qp));
        check(
            qp, [](auto& create) -> auto& { return create.send_ring.directory; });
        if (!s.has_srqs()) return;
        command::CreateSrq srq{.pd = s.own.pd, .attributes = {255, 2}};
        kept.push_back(s.device.family().make_srq(srq));
        check(
            srq, [](auto& create) -> auto& { return create.ring.directory; });
    }

    Error set_register(std::uint32_t offset, std::uint32_t value) {
        Machine& machine = node.machine();
        const BusAddress bar{machine.read_config(pcie::device_config_base + 0x10 + 4 * register_bar, 4)};
        machine.write_mmio(bar + offset, bytes_of(value));
        Error error{};
        machine.read_mmio(bar + register_offset("ERR"), writable_bytes_of(error));
        return error;
    }
    Error load_region(BusAddress address) {
        set_register(register_offset("DSRLOW"), static_cast<std::uint32_t>(raw(address)));
        return set_register(register_offset("DSRHIGH"), raw(address) >> 32);
    }

    static void still_works(Scene& s) {
        const Tenant::Qp qp = s.own.make_qp();
        qp.rings->post_send({&s.copy, 1});
        EXPECT_THAT(s.own.outcome(), Optional(Status::success));
        EXPECT_TRUE(s.own.was_written());
    }

    Node node{"host0",
              {.interface = {.name = std::string(GetParam()), .ionic = {.controller_memory = 0}},
               .adapter = {.limits = {.max_mrs = handle_limit,
                                      .max_cqs = handle_limit,
                                      .max_qps = handle_limit,
                                      .max_srqs = handle_limit}}},
              address_of_host(0)};
    // Rings that must last as long as the scene.
    static inline auto& kept = *new std::vector<std::shared_ptr<void>>;
};

TEST_P(Hostile, PageCountsThatOverrunATableOrTheDirectoryAreRefused) {
    play([&](Scene& s) {
        for (const std::uint32_t pages : {pages_per_table + 1, 0xffffU}) {
            refuses_pages(s, {"page-directory"}, [&](PageDirectory& directory) { directory.pages = pages; });
        }
        command::CreateMr region = s.own.region_command();
        for (const std::uint32_t pages : {pages_per_table * pages_per_table + 2, 0x8000'0000U, ~0U}) {
            region.directory.pages = pages;
            is_refused(s, {"size-limit"}, region);
        }
        still_works(s);
    });
}

TEST_P(Hostile, TooFewPagesAreRefused) {
    play([&](Scene& s) {
        for (const std::uint32_t pages : {0, 1}) {
            refuses_pages(s, {"ring-pages", "mr-pages"}, [&](PageDirectory& directory) { directory.pages = pages; });
        }
    });
}

TEST_P(Hostile, EventRingsWithBadPageCountsLeaveTheRegionUnloaded) {
    play([&](Scene& s) {
        const EventRing events = s.device.family().make_event_ring(sizeof(AsyncEvent));
        const EventRing notifications = s.device.family().make_event_ring(sizeof(CqHandle));
        const BusAddress region = s.own.buffer.address();
        ControlMemory memory{region + 1024, region + 2048, events.spec, notifications.spec};
        for (RingSpec* ring : {&memory.async_ring, &memory.notification_ring}) {
            for (const std::uint32_t pages : {0U, 1U, pages_per_table + 1, ~0U}) {
                const std::uint32_t right = std::exchange(ring->directory.pages, pages);
                s.device.family().write_shared_region(s.own.buffer.bytes(), memory);
                ring->directory.pages = right;
                breaks({"ring-pages", "ring-geometry", "page-directory", "size-limit"},
                       [&] { EXPECT_NE(load_region(region), Error::none) << pages; });
            }
        }
        breaks({"region-not-loaded"},
               [&] { EXPECT_EQ(set_register(register_offset("REQUEST"), 0), Error::not_ready); });
    });
}

TEST_P(Hostile, AProducerIndexPastTheRingFailsItsQpAlone) {
    play([&](Scene& s) {
        const Tenant::Qp qp = s.own.make_qp(
            [](command::CreateQp& create) { create.capacity.send_requests = create.send_ring.slots = 4; });
        breaks({"producer-index"}, [&] { qp.rings->post_send(std::vector(23, s.copy)); });
        EXPECT_EQ(s.own.state_of(qp), QpState::error);
        EXPECT_FALSE(s.own.was_written());
        still_works(s);
    });
}

TEST_P(Hostile, AReceiveIndexPastTheRingFailsItsQp) {
    play([&](Scene& s) {
        const Tenant::Qp qp = s.own.make_qp(
            [](command::CreateQp& create) { create.capacity.receive_requests = create.receive_ring.slots = 4; });
        breaks({"producer-index"}, [&] {
            qp.rings->post_receive(std::vector(23, ReceiveRequest{1, {&s.data, 1}}));
            qp.rings->post_send(std::array{SendRequest{}}); // without doorbells for receives, this makes it look
        });
        EXPECT_EQ(s.own.state_of(qp), QpState::error);
    });
}

TEST_P(Hostile, AConsumerIndexPastTheProducerFailsTheCq) {
    play([&](Scene& s) {
        const Tenant::Qp qp = s.own.make_qp();
        qp.rings->post_send(std::array{s.copy, s.copy});
        EXPECT_THAT(s.own.outcome(), Optional(Status::success));
        breaks({"consumer-index"}, [&] {
            if (GetParam() == "pvrdma") { // whose indices are in the ring's first page
                BusAddress page = s.own.cq_command.ring.directory.address;
                for (int level = 0; level < 2; ++level) node.host.memory.read(raw(page), writable_bytes_of(page));
                node.host.memory.write(raw(page) + pvrdma::other_indices_offset + 4, bytes_of(9U));
            } else { // the same doorbells, for a CQ that has had no entry
                s.machine.page = s.other.page;
                s.own.cq_ring->created(s.other.cq);
                s.own.outcome();
            }
            s.own.cq_ring->arm(false);
        });
        EXPECT_EQ(s.device.wait_for_event(1ms).value().type, EventType::cq_error);
    });
}

TEST_P(Hostile, MoreSgesThanAQueueHoldsCompleteInError) {
    play([&](Scene& s) {
        command::CreateQp greedy = s.own.qp_command();
        kept.push_back(s.device.family().make_qp(greedy));
        for (std::uint32_t QpCapacity::*sges : {&QpCapacity::send_sges, &QpCapacity::receive_sges}) {
            command::CreateQp spoiled = greedy;
            spoiled.capacity.*sges = 0x1000'0001;
            is_refused(s, {"size-limit", "ring-pages"}, spoiled);
        }
        // On mlx5 only its own length bounds a descriptor, so there it is the ring that is too short for it.
        const bool by_length = GetParam() == "mlx5";
        const Tenant::Qp qp = s.own.make_qp([&](command::CreateQp& create) {
            create.capacity.send_sges = 1;
            if (by_length) create.send_ring.slots = 1;
        });
        const std::vector<Sge> sges(by_length ? 6 : 2, s.data);
        breaks({by_length ? "producer-index" : "sge-count"},
               [&] { qp.rings->post_send(std::array{Tenant::write(sges, s.own)}); });
        EXPECT_EQ(s.own.state_of(qp), QpState::error);
        EXPECT_FALSE(s.own.was_written());
    });
}

TEST_P(Hostile, NothingRunsBeforeTheSharedRegionIsLoaded) {
    play([&](Scene& s) {
        const Tenant::Qp qp = s.own.make_qp();
        PciFunction function = PciFunction::enumerate(s.machine).back();
        function.reset();
        function.enable();
        s.machine.page = 0;
        breaks({"region-not-loaded"}, [&] {
            EXPECT_EQ(s.device.execute(command::CreatePd{}).error, Error::not_ready);
            EXPECT_EQ(set_register(register_offset("CTL"), raw(DeviceControl::activate)), Error::not_ready);
        });
        breaks({"doorbell-unknown-queue"}, [&] { qp.rings->post_send({&s.copy, 1}); });
        EXPECT_FALSE(s.own.was_written());
        breaks({"dma-unmapped"}, [&] { EXPECT_EQ(load_region(unmapped), Error::bad_address); });
        breaks({"region-not-loaded"},
               [&] { EXPECT_EQ(s.device.execute(command::CreatePd{}).error, Error::not_ready); });
        s.device.restart();
        EXPECT_EQ(s.device.execute(command::CreatePd{}).error, Error::none);
    });
}

TEST_P(Hostile, UnmappedDirectoriesAreRefused) {
    play([&](Scene& s) {
        refuses_pages(s, {"page-directory"}, [](PageDirectory& directory) { directory.address = unmapped; });
    });
}

TEST_P(Hostile, UnmappedRingsAndPayloadsFailTheirQp) {
    play([&](Scene& s) {
        const PageTables holes(s.machine, std::vector(16, unmapped));
        const Tenant::Qp no_ring = s.own.make_qp(
            [&](command::CreateQp& create) { create.send_ring.directory.address = holes.directory().address; });
        breaks({"dma-unmapped"}, [&] { no_ring.rings->post_send(std::array{s.copy, s.copy}); });
        EXPECT_EQ(s.own.state_of(no_ring), QpState::error);
        while (s.own.outcome()) {
        }

        command::CreateMr hollow = s.own.region_command();
        hollow.directory = holes.directory();
        const Sge nothing{s.data.address, 8, s.device.require(hollow).local_key};
        const Tenant::Qp no_payload = s.own.make_qp();
        breaks({"dma-read", "dma-unmapped"}, [&] {
            no_payload.rings->post_send(std::array{Tenant::write({&nothing, 1}, s.own)});
        });
        EXPECT_THAT(s.own.outcome(), Optional(testing::Ne(Status::success)));
        still_works(s);
    });
}

TEST_P(Hostile, ACreationThatFailsAtItsLastStepLeavesNothing) {
    play([&](Scene& s) {
        command::CreateCq cq = s.own.cq_command;
        cq.ring.slots = 3;
        is_refused(s, {"ring-geometry"}, cq);
        // By then the transport has the QP, and the send queue is open.
        command::CreateQp qp = s.own.qp_command();
        kept.push_back(s.device.family().make_qp(qp));
        command::CreateQp spoiled = qp;
        spoiled.capacity.receive_requests = spoiled.receive_ring.slots = 4096;
        is_refused(s, {"ring-pages"}, spoiled);

        EXPECT_EQ(s.device.require(qp).handle, 1);
        s.device.require(command::DestroyQp{QpHandle{1}});
        still_works(s);
    });
}

TEST_P(Hostile, WhatHasBeenDestroyedCannotBeUsed) {
    play([&](Scene& s) {
        const Tenant::Qp qp = s.own.make_qp();
        const Tenant::Qp survivor = s.own.make_qp();
        s.device.require(command::DestroyQp{qp.handle});
        breaks({"doorbell-unknown-queue"}, [&] { qp.rings->post_send({&s.copy, 1}); });
        is_refused(s, {"unknown-handle"}, command::DestroyQp{qp.handle});
        is_refused(s, {"unknown-handle"}, command::ModifyQp{qp.handle, qp_mask::state});

        // The new region has the old one's handle, but not its key.
        s.device.require(command::DestroyMr{MrHandle{s.own.region.handle}});
        EXPECT_EQ(s.device.require(s.own.region_command()).handle, s.own.region.handle);
        breaks({"lkey-unknown"}, [&] { survivor.rings->post_send({&s.copy, 1}); });
        EXPECT_THAT(s.own.outcome(), Optional(Status::local_protection_error));
        EXPECT_FALSE(s.own.was_written());

        is_refused(s, {"cq-in-use"}, command::DestroyCq{s.own.cq});
        s.device.require(command::DestroyQp{survivor.handle});
        s.device.require(command::DestroyCq{s.own.cq});
        breaks({"doorbell-unknown-queue"}, [&] { s.own.cq_ring->arm(false); });
        command::CreateQp orphan = s.own.qp_command();
        kept.push_back(s.device.family().make_qp(orphan));
        is_refused(s, {"unknown-handle"}, orphan);
    });
}

TEST_P(Hostile, ADestroyedQpTouchesMemoryNoMore) {
    play([&](Scene& s) {
        const HostBuffer target(s.machine, 1 * MiB);
        const PageTables tables(s.machine, target.pages());
        const Reply region = s.device.require(command::CreateMr{tables.directory(), 0, target.size(), 0, s.own.pd, 7});
        std::ranges::fill(target.bytes().first(512 * KiB), 1);
        const Sge half{0, 512 * KiB, region.local_key};
        const Tenant::Qp qp = s.own.make_qp();
        qp.rings->post_send(std::vector(30, SendRequest{.opcode = Opcode::write,
                                                        .sges = {&half, 1},
                                                        .remote_address = 512 * KiB,
                                                        .remote_key = region.remote_key}));
        wait_for(20us);
        EXPECT_EQ(target.bytes()[512 * KiB], 1);
        s.device.require(command::DestroyQp{qp.handle});
        const double written = statistic(node.host.memory, "bytes_written");
        wait_for(1ms);
        EXPECT_EQ(statistic(node.host.memory, "bytes_written"), written);
    });
}

TEST_P(Hostile, AContextCannotRingAnothersDoorbells) {
    play([&](Scene& s) {
        const Tenant::Qp qp = s.own.make_qp();
        s.machine.page = s.other.page;
        breaks({"doorbell-wrong-context"}, [&] { qp.rings->post_send({&s.copy, 1}); });
        breaks({"doorbell-wrong-context"}, [&] { s.own.cq_ring->arm(false); });
        if (GetParam() != "mlx5") { // whose receives have no doorbell
            breaks({"doorbell-wrong-context"}, [&] { qp.rings->post_receive(std::array{ReceiveRequest{}}); });
        }
        if (GetParam() != "mlx5" && s.has_srqs()) {
            command::CreateSrq create{.pd = s.own.pd, .attributes = {4, 1}};
            const std::shared_ptr<SrqRing> srq = s.device.family().make_srq(create);
            kept.push_back(srq);
            srq->created(SrqHandle{s.device.require(create).handle});
            breaks({"doorbell-wrong-context"}, [&] { srq->post(std::array{ReceiveRequest{}}); });
        }
        EXPECT_FALSE(s.own.was_written());
        EXPECT_EQ(s.own.state_of(qp), QpState::rts);
    });
}

TEST_P(Hostile, AContextCannotUseAnothersKeysOrQueues) {
    play([&](Scene& s) {
        const Sge foreign = s.other.sge();
        const Tenant::Qp reader = s.own.make_qp();
        breaks({"lkey-pd"}, [&] { reader.rings->post_send(std::array{Tenant::write({&foreign, 1}, s.own)}); });
        EXPECT_THAT(s.own.outcome(), Optional(Status::local_protection_error));
        const Tenant::Qp writer = s.own.make_qp();
        breaks({"rkey-pd"}, [&] { writer.rings->post_send(std::array{Tenant::write({&s.data, 1}, s.other)}); });
        EXPECT_FALSE(s.own.was_written() || s.other.was_written());

        command::CreateQp mixed = s.own.qp_command();
        kept.push_back(s.device.family().make_qp(mixed));
        mixed.receive_cq = s.other.cq;
        is_refused(s, {"context-mismatch"}, mixed);

        AddressBook* book = s.device.family().address_book();
        if (book == nullptr) return;
        const command::CreateAddress address{s.other.to_self(), s.other.context};
        book->emplace_back(AhHandle{s.device.require(address).handle}, address.vector);
        const Tenant::Qp sender = s.own.make_qp({}, QpType::ud);
        breaks({"unknown-handle"},
               [&] { sender.rings->post_send(std::array{SendRequest{.datagram = {address.vector}}}); });
    });
}

INSTANTIATE_TEST_SUITE_P(Interfaces, Hostile, testing::ValuesIn(interfaces::interface_names()),
                         [](const auto& parameter) { return std::string(parameter.param); });

} // namespace
} // namespace rnicsim::bench
