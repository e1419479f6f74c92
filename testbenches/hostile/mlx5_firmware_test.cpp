/// mlx5's firmware interface, with a driver that misbehaves and a device that fails.
#include <fuzz/mlx5_driver.hpp>
#include <support/bench.hpp>

#include <rnicsim/adapter/omission_survey.hpp>
#include <rnicsim/observe/rules/catalogue.hpp>
#include <rnicsim/roce/packet.hpp>
#include <rnicsim/system/node.hpp>

namespace rnicsim::bench {
namespace {

namespace op = fuzz::op;
namespace mkc = mlx5::mkc;
using fuzz::Mlx5Driver;
using mlx5::CommandSlot;
using mlx5::CommandStatus;
using mlx5::Delivery;
using mlx5::MailboxBlock;
using mlx5::UmrSegment;
using Service = mlx5::qpc::Service;

constexpr std::uint8_t operation_error = 0x02, protection_error = 0x04, bind_error = 0x06, flushed = 0x05;
constexpr std::uint64_t nowhere = 0x7000000000;
constexpr mlx5::Field any_number = mlx5::header::number("");

class Mlx5Firmware : public Bench {
protected:
    explicit Mlx5Firmware(const adapter::DeviceFaults& faults = {})
        : node("host0",
               {.interface = {.name = "mlx5", .mlx5 = {.control_plane = "firmware"}},
                .adapter = {.limits = {.max_contexts = 4}, .faults = faults}},
               address_of_host(0)) {
        for (const Rule& rule : rule_catalogue()) allow_diagnosis(rule.name);
    }

    void TearDown() override { EXPECT_EQ(diagnoses().size(), diagnosed_) << diagnoses().back().detail; }

    Mlx5Driver& attached() {
        driver_ = std::make_unique<Mlx5Driver>(node.machine());
        driver_->attach();
        node.machine().set_interrupt_handler([this](auto vector) { interrupts.push_back(vector.value_or(99)); });
        EXPECT_TRUE(driver_->function.enable_msix(64));
        return *driver_;
    }

    Mlx5Driver& ready() {
        EXPECT_TRUE(attached().initialise());
        EXPECT_TRUE(driver_->make_basics());
        return *driver_;
    }

    /// Since the last call, this rule has been broken once, and no other.
    void expect_only(std::string_view rule) {
        pause();
        ASSERT_EQ(diagnoses().size(), ++diagnosed_) << rule;
        EXPECT_EQ(diagnoses().back().rule, rule);
    }

    void expect_refusal(const Mlx5Driver::Answer& answer, CommandStatus status, std::string_view rule) {
        EXPECT_EQ(answer.delivery, Delivery::ok);
        EXPECT_EQ(answer.status(), status) << rule;
        expect_only(rule);
    }

    void pause(Duration length = 10us) {
        node.machine().sleep_until(node.machine().now() + length);
        node.machine().synchronize();
    }

    std::size_t objects() const {
        std::size_t count = 0;
        for (const auto& [kind, of_kind] : node.adapter.firmware().census()) count += of_kind;
        return count;
    }

    static mlx5::EventEntry event(const Mlx5Driver::Ring& eq, std::size_t index) {
        return load<mlx5::EventEntry>(&eq.memory->bytes()[index * sizeof(mlx5::EventEntry)]);
    }

    void arm(const Mlx5Driver::Ring& eq, std::uint32_t consumed) {
        driver_->write_uar(driver_->uar, mlx5::uar::eq_arm, bytes_of(mlx5::Big32(eq.number << 24 | consumed)));
        pause();
    }

    Node node;
    std::vector<std::uint32_t> interrupts;

private:
    std::unique_ptr<Mlx5Driver> driver_;
    std::size_t diagnosed_ = 0;
};

BENCH(Mlx5Firmware, ASoundDriverBreaksNoRuleAndAResetLeavesNothing) {
    Mlx5Driver& driver = attached();
    EXPECT_TRUE(driver.exercise());
    EXPECT_NE(objects(), 0);
    driver.function.reset();
    EXPECT_EQ(objects(), 0);
}

BENCH(Mlx5Firmware, AMalformedSlotOrChainGetsItsDeliveryStatusAndIsNotCarriedOut) {
    Mlx5Driver& driver = ready();
    const std::size_t before = objects();
    const auto expect = [&](Delivery status, std::string_view rule, const auto& tamper) {
        driver.tamper = tamper;
        EXPECT_EQ(driver.run(op::alloc_pd, {}, 600, 600).delivery, status);
        expect_only(rule);
    };
    constexpr std::string_view malformed = "command-delivery";
    expect(Delivery::bad_type, malformed, [](CommandSlot& slot, auto*, auto*) { slot.type = 1; });
    expect(Delivery::bad_input_length, malformed, [](CommandSlot& slot, auto*, auto*) { slot.input_length = 4; });
    expect(Delivery::bad_input_length, malformed, [](CommandSlot& slot, auto*, auto*) { slot.input_length = ~0U; });
    expect(Delivery::bad_output_length, malformed, [](CommandSlot& slot, auto*, auto*) { slot.output_length = ~0U; });
    expect(Delivery::bad_input_pointer, malformed, [](auto&, MailboxBlock* input, auto*) { input->next = 0; });
    expect(Delivery::bad_output_pointer, malformed, [](auto&, auto*, MailboxBlock* output) { output->next = 8; });
    expect(Delivery::bad_token, malformed, [](auto&, auto*, MailboxBlock* output) { ++output->token; });
    expect(Delivery::bad_block_number, malformed,
           [](CommandSlot& slot, MailboxBlock* input, auto*) { input->next = +slot.input_mailbox; }); // a loop
    expect(Delivery::bad_input_pointer, "dma-unmapped",
           [](CommandSlot& slot, auto*, auto*) { slot.input_mailbox = nowhere; });
    EXPECT_THAT(diagnoses().back().detail, testing::HasSubstr("0x7000000000"));
    EXPECT_EQ(objects(), before);
    EXPECT_TRUE(driver.run(op::alloc_pd, {}, 600, 600).ok());
}

BENCH(Mlx5Firmware, ASlotThatIsStillSoftwaresIsNotAnswered) {
    Mlx5Driver& driver = ready();
    driver.tamper = [](CommandSlot& slot, auto*, auto*) { slot.status_and_owner = 0; };
    EXPECT_EQ(driver.run(op::nop).delivery, std::nullopt);
    expect_only("doorbell-early");
    EXPECT_TRUE(driver.run(op::nop).ok());
}

BENCH(Mlx5Firmware, ABadCommandGetsTheStatusOfHardware) {
    Mlx5Driver& driver = ready();
    constexpr std::uint32_t with_context = Mlx5Driver::with_context;
    expect_refusal(driver.run(0x7ff), CommandStatus::bad_opcode, "command-unknown");
    expect_refusal(driver.run(op::create_cq), CommandStatus::bad_input_length, "command-input-length");
    expect_refusal(driver.run(op::alloc_pd, {}, 16, 8), CommandStatus::bad_output_length, "command-output-length");
    expect_refusal(driver.run(op::dealloc_pd, {{any_number, 77}}), CommandStatus::bad_resource, "unknown-handle");
    expect_refusal(driver.run(op::access_reg, {{{0x50, 16}, 0x1234}}), CommandStatus::bad_parameter,
                   "register-unknown");
    expect_refusal(driver.run(op::access_reg, {{{0x50, 16}, 0x9028}}), CommandStatus::bad_parameter,
                   "feature-not-offered");
    expect_refusal(driver.run(op::set_roce_address, {{mlx5::roce_address::index, 32}}, 48), CommandStatus::bad_index,
                   "table-index");
    expect_refusal(driver.run(op::alloc_pd, {{mlx5::header::uid, 1}}), CommandStatus::bad_parameter,
                   "feature-not-offered");
    expect_refusal(driver.run(op::rtr2rts, {{any_number, driver.make_qp(Service::rc).number}}, with_context),
                   CommandStatus::bad_qp_state, "qp-transition");
    for (int uars = 1; uars < 4; ++uars) EXPECT_TRUE(driver.run(op::alloc_uar).ok());
    expect_refusal(driver.run(op::alloc_uar), CommandStatus::no_resources, "resource-limit");
}

BENCH(Mlx5Firmware, SetHcaCapLowersTheNumberOfQpsAndChangesNothingElse) {
    constexpr mlx5::Field log_max_qp{0x80 + 0x9b, 5}, log_max_cq{0x80 + 0xdb, 5}, current{0x3f, 1};
    constexpr std::uint32_t size = 16 + 4096;
    Mlx5Driver& driver = attached();
    ASSERT_TRUE(driver.run(op::enable_hca).ok());
    const Mlx5Driver::Answer offered = driver.run(op::query_hca_cap, {}, 16, size);
    const auto set = [&](mlx5::Field field, std::uint32_t value) {
        Mlx5Driver::Fields page;
        for (std::uint32_t at = 16; at < size; ++at) page.push_back({{8 * at, 8}, offered.output[at]});
        page.emplace_back(field, value);
        return driver.run(op::set_hca_cap, page, size);
    };
    EXPECT_TRUE(set(log_max_qp, 1).ok());
    expect_refusal(set(log_max_qp, offered.get(log_max_qp) + 1), CommandStatus::limit_exceeded, "size-limit");
    expect_refusal(set(log_max_cq, 1), CommandStatus::bad_parameter, "feature-not-offered");
    EXPECT_EQ(driver.run(op::query_hca_cap, {{current, 1}}, 16, size).get(log_max_qp), 1);
    EXPECT_EQ(driver.run(op::query_hca_cap, {}, 16, size).output, offered.output);

    ASSERT_TRUE(driver.initialise() && driver.make_basics());
    const std::uint32_t first = driver.make_qp(Service::rc).number;
    EXPECT_NE(driver.make_qp(Service::rc).number, 0);
    expect_refusal(driver.run(op::create_qp, {}, Mlx5Driver::with_context), CommandStatus::no_resources,
                   "resource-limit");
    EXPECT_TRUE(driver.run(op::destroy_qp, {{any_number, first}}).ok());
    EXPECT_NE(driver.make_qp(Service::rc).number, 0);
}

struct AckRequestWatch : sc_core::sc_module {
    explicit AckRequestWatch(const sc_core::sc_module_name& name) : sc_module(name) {}

    std::vector<std::uint32_t> psns; ///< of the packets that ask for an ACK
    TargetSocket wire{"wire", [this](Payload& frame, Time at, Timing) {
                          roce::Packet packet;
                          EXPECT_EQ(parse_frame(data_of(frame), packet), roce::FrameFault::none);
                          if (packet.ack_requested) psns.push_back(packet.psn.value());
                          wire.respond(frame, at, tlm::TLM_OK_RESPONSE);
                      }};
};

class Mlx5Wire : public Mlx5Firmware {
protected:
    Mlx5Wire() { node.wire_out.bind(watch.wire); }

    AckRequestWatch watch{"watch"};
};

BENCH(Mlx5Wire, AQpAsksForAcksAsOftenAsItsContextAndTheAdapterWant) {
    namespace qpc = mlx5::qpc;
    Mlx5Driver& driver = ready();
    const driver::HostBuffer& data = driver.allocate(20 * KiB);
    const auto asking_with = [&](std::uint32_t log_packets) {
        Mlx5Driver::Ring qp = driver.make_qp(
            Service::rc, false,
            {{qpc::log_ack_interval, log_packets}, {{qpc::remote_gid + 120, 8}, 2}, {{qpc::remote_mac, 48}, 2}});
        EXPECT_EQ(driver.run(op::query_qp, {{any_number, qp.number}}, 16, Mlx5Driver::with_context)
                      .get(qpc::log_ack_interval),
                  log_packets);
        const mlx5::DataSegment segment{20 * KiB, driver.dma_key, raw(data.address())};
        driver.post(qp, mlx5::code_of(Opcode::send), 0, bytes_of(segment));
        return std::exchange(watch.psns, {});
    };
    EXPECT_THAT(asking_with(0), testing::SizeIs(20));
    EXPECT_THAT(asking_with(3), testing::ElementsAre(7, 15, 19));
    EXPECT_THAT(asking_with(8), testing::ElementsAre(15, 19));
}

BENCH(Mlx5Firmware, AQueueNeedsAllItsPagesAndAFailedCreationLeavesNothing) {
    Mlx5Driver& driver = ready();
    const std::size_t before = objects();
    EXPECT_EQ(driver.make_cq({{mlx5::cqc::log_size, 7}}).number, 0);
    expect_only("command-input-length");
    EXPECT_EQ(driver.make_cq({{mlx5::cqc::log_size, 31}}).number, 0);
    expect_only("size-limit");
    EXPECT_EQ(driver.make_cq({{{mlx5::header::page_list, 64}, 0x1008}}).number, 0);
    expect_only("page-directory");
    const Mlx5Driver::Fields without_cq{
        {mlx5::qpc::service, raw(Service::umr)}, {mlx5::qpc::no_sq, 1}, {mlx5::qpc::rq_type, 3}};
    expect_refusal(driver.run(op::create_qp, without_cq, Mlx5Driver::with_context), CommandStatus::bad_resource,
                   "unknown-handle");
    EXPECT_EQ(objects(), before);
}

BENCH(Mlx5Firmware, AnObjectInUseIsNotDestroyed) {
    Mlx5Driver& driver = ready();
    driver.make_qp(Service::umr);
    for (const auto& [opcode, number, rule] : {std::tuple{op::destroy_eq, driver.eq.number, "object-in-use"},
                                               {op::destroy_cq, driver.cq.number, "cq-in-use"},
                                               {op::dealloc_uar, driver.uar, "context-in-use"},
                                               {op::dealloc_pd, driver.pd, "pd-in-use"}})
        expect_refusal(driver.run(opcode, {{any_number, number}}), CommandStatus::bad_resource_state, rule);
}

BENCH(Mlx5Firmware, TheFunctionStartsAndEndsInOrder) {
    Mlx5Driver& driver = attached();
    expect_refusal(driver.run(op::query_pages), CommandStatus::bad_system_state, "device-inactive");
    EXPECT_TRUE(driver.run(op::enable_hca).ok());
    expect_refusal(driver.run(op::alloc_pd), CommandStatus::bad_system_state, "device-inactive");
    expect_refusal(driver.run(op::init_hca), CommandStatus::no_resources, "firmware-pages");
    const Mlx5Driver::Fields twice{{mlx5::header::op_mod, 1}, {{0x60, 32}, 2}, {{0x80, 64}, 4096}, {{0xc0, 64}, 4096}};
    expect_refusal(driver.run(op::manage_pages, twice, 32), CommandStatus::bad_parameter, "firmware-pages");

    EXPECT_TRUE(driver.initialise() && driver.make_basics());
    EXPECT_TRUE(driver.run(op::teardown_hca).ok());
    expect_only("reset-with-resources");
    EXPECT_THAT(diagnoses().back().detail, testing::EndsWith("pds: 1, mrs: 1, cqs: 1, uars: 1, eqs: 1"));
    EXPECT_EQ(objects(), 0);
    EXPECT_TRUE(driver.run(op::disable_hca).ok());
    expect_only("firmware-pages");
}

BENCH(Mlx5Firmware, AnEqInterruptsOncePerArmingAndAgainIfEntriesRemain) {
    Mlx5Driver& driver = ready();
    const Mlx5Driver::Ring eq = driver.make_eq(1U << raw(mlx5::EventCode::command), 40);
    arm(eq, 0);
    EXPECT_THAT(interrupts, testing::IsEmpty()); // not for the command that made it
    driver.run(op::nop);
    driver.run(op::nop);
    pause();
    EXPECT_THAT(interrupts, testing::ElementsAre(40));
    EXPECT_EQ(event(eq, 1).code, mlx5::EventCode::command);
    EXPECT_EQ(event(eq, 1).data[0], 1);
    arm(eq, 1);
    arm(eq, 2);
    EXPECT_THAT(interrupts, testing::ElementsAre(40, 40));

    arm(eq, 5);
    expect_only("consumer-index");
}

std::string left_undone(Node& node) {
    std::string text;
    for (const adapter::Omission& each : omissions_of(node.adapter, node.peek()))
        text += fmt::format("{}{}: {};", each.of_kernel ? "" : "a program's ", each.subject, each.detail);
    return text;
}

BENCH(Mlx5Firmware, AnEqSaysWhyItsEntriesWait) {
    using testing::EndsWith;
    Mlx5Driver& driver = ready();
    const Mlx5Driver::Ring eq = driver.make_eq(1U << raw(mlx5::EventCode::command), 7);
    driver.run(op::nop);
    pause();
    EXPECT_THAT(left_undone(node), EndsWith("held back, because it is not armed;"));
    const std::uint32_t vector_control = mlx5::bar::msix_table + 7 * 16 + 12;
    driver.write(vector_control, big_endian(1U));
    arm(eq, 0);
    EXPECT_THAT(left_undone(node), EndsWith("held back by the mask bit of MSI-X vector 7;"));
    driver.write(vector_control, 0);
    pause();
    EXPECT_THAT(left_undone(node), EndsWith("NOP has ended, and its event has not been consumed;"));
    arm(eq, 1);
    EXPECT_EQ(left_undone(node), "");
}

BENCH(Mlx5Firmware, AProgramsCqIsKnownByItsUar) {
    Mlx5Driver& driver = ready();
    for (const std::string owner : {"CQ", "a program's CQ"}) {
        Mlx5Driver::Ring qp = driver.make_qp(Service::rc);
        EXPECT_EQ(driver.post(qp, 0, 0, {}), 0);
        store(&driver.cq.memory->bytes()[page_size], mlx5::Big32(0));
        EXPECT_THAT(left_undone(node), testing::StartsWith(owner));
        store(&driver.cq.memory->bytes()[page_size], mlx5::Big32(1));
        driver.uar = driver.run(op::alloc_uar).number();
        driver.cq = driver.make_cq();
    }
}

BENCH(Mlx5Firmware, AFullEqIsNamedAndNotOverwritten) {
    Mlx5Driver& driver = ready();
    const Mlx5Driver::Ring eq = driver.make_eq(1U << raw(mlx5::EventCode::command), 0);
    for (int commands = 0; commands < 70; ++commands) EXPECT_TRUE(driver.run(op::nop).ok());
    expect_only("ring-overrun");
    EXPECT_EQ(event(eq, 0).owner, 0);
}

BENCH(Mlx5Firmware, ACqNotifiesItsEqWhenItsModerationAllows) {
    Mlx5Driver& driver = ready();
    driver.cq = driver.make_cq({{mlx5::cqc::period, 500}, {mlx5::cqc::max_count, 3}});
    Mlx5Driver::Ring qp = driver.make_qp(Service::rc);
    for (const std::uint32_t requests : {3, 1}) {
        arm(driver.eq, interrupts.size());
        const std::size_t before = interrupts.size();
        driver.write_uar(driver.uar, mlx5::uar::cq_doorbell,
                         bytes_of(mlx5::CqDoorbell{driver.cq.index, driver.cq.number}));
        for (std::uint32_t i = 0; i < requests; ++i) {
            pause();
            EXPECT_EQ(interrupts.size(), before);
            EXPECT_EQ(driver.post(qp, 0, 0, {}), 0);
        }
        pause();
        EXPECT_EQ(interrupts.size(), 1);
    }
    pause(500us);
    EXPECT_THAT(interrupts, testing::ElementsAre(1, 1));
    EXPECT_EQ(event(driver.eq, 1).data[6], driver.cq.number);
}

BENCH(Mlx5Firmware, ACqShrinksOnlyAsFarAsItsUnpolledEntriesAllow) {
    Mlx5Driver& driver = ready();
    Mlx5Driver::Ring qp = driver.make_qp(Service::rc);
    for (int i = 0; i < 6; ++i) EXPECT_EQ(driver.post(qp, 0, 0, {}), 0);
    const auto shrink_with_consumer_at = [&](std::uint32_t index) {
        store(&driver.cq.memory->bytes()[page_size], mlx5::Big32(index));
        const Mlx5Driver::Fields four_slots{{mlx5::header::op_mod, 1},
                                            {any_number, driver.cq.number},
                                            {mlx5::cqc::log_size, 2},
                                            {{mlx5::header::page_list, 64}, raw(driver.allocate(page_size).address())}};
        return driver.run(op::modify_cq, four_slots, Mlx5Driver::with_context + 8);
    };
    expect_refusal(shrink_with_consumer_at(1), CommandStatus::bad_parameter, "ring-geometry");
    EXPECT_TRUE(shrink_with_consumer_at(2).ok());
}

BENCH(Mlx5Firmware, AUarFreedUnderAQueueIsDeadButKeepsItsNumber) {
    Mlx5Driver& driver = ready();
    const std::uint32_t uar = driver.run(op::alloc_uar).number();
    const Mlx5Driver::Ring cq = driver.make_cq({{mlx5::cqc::uar, uar}});
    EXPECT_TRUE(driver.run(op::dealloc_uar, {{any_number, uar}}).ok());
    driver.write_uar(uar, mlx5::uar::cq_doorbell, bytes_of(mlx5::CqDoorbell{0, cq.number}));
    expect_only("doorbell-page-unowned");
    EXPECT_NE(driver.run(op::alloc_uar).number(), uar);
    EXPECT_TRUE(driver.run(op::destroy_cq, {{any_number, cq.number}}).ok());
    EXPECT_EQ(driver.run(op::alloc_uar).number(), uar);
}

BENCH(Mlx5Firmware, AQueueIsRungOnlyThroughItsOwnUar) {
    Mlx5Driver& driver = ready();
    Mlx5Driver::Ring qp = driver.make_qp(Service::rc);
    const std::uint32_t other = driver.run(op::alloc_uar).number();
    driver.write_uar(other, mlx5::uar::cq_doorbell, bytes_of(mlx5::CqDoorbell{0, driver.cq.number}));
    expect_only("doorbell-wrong-context");
    driver.write_uar(other, mlx5::uar::eq_arm, bytes_of(mlx5::Big32(driver.eq.number << 24)));
    expect_only("doorbell-wrong-context");
    driver.uar = other;
    EXPECT_EQ(driver.post(qp, 0, 0, {}), Mlx5Driver::no_completion);
    expect_only("doorbell-wrong-context");
    driver.uar = other + 1;
    EXPECT_EQ(driver.post(qp, 0, 0, {}), Mlx5Driver::no_completion);
    expect_only("doorbell-page-unowned");
}

BENCH(Mlx5Firmware, ADoorbellMayComeInTwoHalves) {
    Mlx5Driver& driver = ready();
    Mlx5Driver::Ring qp = driver.make_qp(Service::rc);
    arm(driver.eq, 0);
    driver.write_uar(driver.uar, mlx5::uar::cq_doorbell, bytes_of(mlx5::Big32(0)));
    driver.write_uar(driver.uar, mlx5::uar::cq_doorbell + 4, bytes_of(mlx5::Big32(driver.cq.number)));
    EXPECT_EQ(driver.post(qp, 0, 0, {}), 0);
    pause();
    EXPECT_THAT(interrupts, testing::ElementsAre(1));
}

BENCH(Mlx5Firmware, ALongListComesInPiecesAndTheKeyChangesItsPd) {
    Mlx5Driver& driver = ready();
    Mlx5Driver::Ring umr_qp = driver.make_qp(Service::umr);
    const std::uint32_t key = driver.make_key(16) | 0x5a;
    const std::uint32_t first_pd = std::exchange(driver.pd, driver.run(op::alloc_pd).number());
    const driver::HostBuffer& memory = driver.allocate(16 * page_size);
    std::vector<std::uint64_t> pages;
    for (int page = 15; page >= 0; --page) pages.push_back(raw(memory.address()) + page * page_size);

    EXPECT_EQ(driver.post(umr_qp, {key, UmrSegment::must_be_free, 0, {}, {pages.begin(), pages.begin() + 8}}), 0);
    Mlx5Driver::Umr last{key,
                         UmrSegment::must_be_free | UmrSegment::translation_offset,
                         mlx5::key_mask::all,
                         Mlx5Driver::region(16 * page_size),
                         {pages.begin() + 8, pages.end()},
                         4};
    last.context.emplace_back(mkc::pd, driver.pd);
    EXPECT_EQ(driver.post(umr_qp, last), 0);
    expect_refusal(driver.run(op::dealloc_pd, {{any_number, driver.pd}}), CommandStatus::bad_resource_state,
                   "pd-in-use");
    EXPECT_TRUE(driver.run(op::destroy_mkey, {{any_number, driver.dma_key >> 8}}).ok());
    EXPECT_TRUE(driver.run(op::dealloc_pd, {{any_number, first_pd}}).ok());

    Mlx5Driver::Ring qp = driver.make_qp(Service::rc);
    for (const std::uint32_t page : {0, 7, 8, 15}) {
        EXPECT_EQ(driver.post_write(qp, key, Mlx5Driver::region_start + page * page_size + 8, page + 1), 0);
        EXPECT_EQ(load<std::uint32_t>(&memory.bytes()[(15 - page) * page_size + 8]), page + 1);
    }
    EXPECT_EQ(driver.post(umr_qp, {key, UmrSegment::is_inline, mlx5::key_mask::free, {{mkc::free, 1}}}), 0);
    EXPECT_EQ(driver.post_write(qp, key, Mlx5Driver::region_start, 9), flushed); // as its own responder fails
    expect_only("rkey-invalidated");
}

BENCH(Mlx5Firmware, ABadUmrCompletesInErrorAndChangesNoKey) {
    Mlx5Driver& driver = ready();
    const std::uint64_t page = raw(driver.allocate(page_size).address());
    const Mlx5Driver::Umr sound{.key = driver.make_key(8), .context = Mlx5Driver::region(page_size), .pages = {page}};
    const auto expect = [&](std::uint8_t syndrome, std::string_view rule, const auto& change) {
        Mlx5Driver::Ring qp = driver.make_qp(Service::rc, rule != "fast-register-privilege");
        Mlx5Driver::Umr umr = sound;
        change(umr);
        EXPECT_EQ(driver.post(qp, umr), syndrome) << rule;
        expect_only(rule);
    };
    const std::uint32_t other_pd = driver.run(op::alloc_pd).number();
    const std::uint32_t foreign_key = driver.make_key(8, {{mkc::pd, other_pd}});
    using Umr = Mlx5Driver::Umr;
    expect(operation_error, "fast-register-privilege", [](Umr&) {});
    expect(operation_error, "feature-not-offered", [](Umr& umr) { umr.mask = ~0ULL; });
    expect(operation_error, "size-limit", [](Umr& umr) { umr.context.emplace_back(mkc::length64, 1); });
    expect(operation_error, "unknown-handle", [](Umr& umr) { umr.mask |= mlx5::key_mask::pd; });
    expect(bind_error, "fast-register-key", [&](Umr& umr) { umr.key = driver.dma_key; });
    expect(bind_error, "fast-register-pd", [&](Umr& umr) { umr.key = foreign_key; });
    expect(bind_error, "fast-register-pd", [&](Umr& umr) {
        umr.mask |= mlx5::key_mask::pd;
        umr.context.emplace_back(mkc::pd, other_pd);
    });
    expect(bind_error, "fast-register-state", [](Umr& umr) { umr.flags ^= 0x60; });
    expect(bind_error, "fast-register-rights", [](Umr& umr) { umr.context.emplace_back(mkc::local_write, 0); });
    expect(bind_error, "fast-register-pages", [&](Umr& umr) { umr.pages.assign(9, page); });
    expect(bind_error, "fast-register-pages", [](Umr& umr) { umr.context.emplace_back(mkc::length, 8 * 4096 + 1); });
    expect(bind_error, "fast-register-pages", [](Umr& umr) { umr.context.emplace_back(mkc::log_page_size, 3); });
    expect(bind_error, "fast-register-pages", [](Umr& umr) {
        umr.flags |= UmrSegment::translation_offset;
        umr.offset = 0xffff;
    });
    const std::uint32_t dma_key = driver.dma_key;
    expect(operation_error, "lkey-unknown", [&](Umr& umr) {
        umr.flags = 0;
        driver.dma_key = sound.key;
    });
    driver.dma_key = dma_key;
    expect(protection_error, "page-directory", [&](Umr& umr) {
        umr.flags = 0;
        driver.spoil = [](Bytes item) {
            if (item.size() == 144) store(item.last(8).data(), mlx5::Big64(nowhere));
        };
    });

    Mlx5Driver::Ring qp = driver.make_qp(Service::rc);
    EXPECT_EQ(driver.post(qp, sound), 0);
}

BENCH(Mlx5Firmware, TheQpForUmrsDoesNothingElse) {
    Mlx5Driver& driver = ready();
    Mlx5Driver::Ring qp = driver.make_qp(Service::umr);
    EXPECT_EQ(driver.post_write(qp, 0, 0, 0), operation_error);
    expect_only("opcode-for-qp-type");
}

struct Mlx5FatalError : Mlx5Firmware {
    Mlx5FatalError() : Mlx5Firmware({.fatal_error_at = 5ms}) {}
};

BENCH(Mlx5FatalError, ShowsInTheHealthBufferUntilTheDriverResetsTheFirmware) {
    using mlx5::segment_offset;
    Mlx5Driver& driver = ready();
    const auto counter_moves = [&] {
        const std::uint32_t before = driver.read(segment_offset("HEALTH_COUNTER"));
        pause();
        return driver.read(segment_offset("HEALTH_COUNTER")) != before;
    };
    EXPECT_TRUE(counter_moves());
    EXPECT_EQ(driver.read(segment_offset("HEALTH_SYNDROME")), 0);
    pause(5ms);
    EXPECT_FALSE(counter_moves());
    EXPECT_EQ(driver.read(segment_offset("HEALTH_SYNDROME")), 0x0b0000);
    EXPECT_EQ(driver.read(segment_offset("HEALTH_SEVERITY")) >> 31, 1);
    EXPECT_EQ(driver.run(op::nop).delivery, std::nullopt);

    const std::uint32_t queue = driver.read(segment_offset("CMDQ_ADDR_L")) & ~0xfffU;
    const std::uint32_t queue_high = driver.read(segment_offset("CMDQ_ADDR_H"));
    driver.write(segment_offset("CMDQ_ADDR_L"), queue | 0x700);
    EXPECT_EQ(driver.read(segment_offset("CMDQ_ADDR_L")) & 0xfff, 0x156);
    EXPECT_EQ(objects(), 0);
    arm(driver.eq, 0); // as the driver does while it unloads
    driver.write(segment_offset("CMDQ_ADDR_H"), queue_high);
    driver.write(segment_offset("CMDQ_ADDR_L"), queue);
    EXPECT_TRUE(counter_moves());
    EXPECT_TRUE(driver.initialise() && driver.make_basics());
}

/// initialise() and make_basics() take 10 commands, and the EQ for commands is the next.
struct Mlx5CommandFaults : Mlx5Firmware {
    Mlx5CommandFaults()
        : Mlx5Firmware({.failed_command = 12, .late_command = 13, .lateness = 1ms, .lost_interrupt = 3}) {}
};

BENCH(Mlx5CommandFaults, StrikeTheCommandsThatTheyCount) {
    Mlx5Driver& driver = ready();
    const Mlx5Driver::Ring eq = driver.make_eq(1U << raw(mlx5::EventCode::command), 7);
    const std::size_t before = objects();
    arm(eq, 0);
    EXPECT_EQ(driver.run(op::alloc_pd).status(), CommandStatus::internal_error);
    EXPECT_EQ(objects(), before);
    arm(eq, 1);
    EXPECT_TRUE(driver.run(op::nop).ok());
    pause(900us);
    EXPECT_THAT(interrupts, testing::ElementsAre(7));
    pause(200us);
    EXPECT_THAT(interrupts, testing::ElementsAre(7, 7));
    arm(eq, 2);
    EXPECT_TRUE(driver.run(op::nop).ok());
    pause(2ms);
    EXPECT_THAT(interrupts, testing::SizeIs(2));
}

struct Mlx5FailsLater : Mlx5Firmware {
    Mlx5FailsLater() : Mlx5Firmware({.fatal_error_at = 10ms}) {}
};

BENCH(Mlx5FailsLater, AndThenHoldsNothingAgainstSoftware) {
    Mlx5Driver& driver = ready();
    driver.make_eq(1U << raw(mlx5::EventCode::command), 7);
    driver.run(op::nop);
    pause();
    EXPECT_NE(left_undone(node), "");
    pause(10ms);
    EXPECT_EQ(left_undone(node), "");
}

TEST(Mlx5FirmwareSettings, ALimitThatTheDriverCannotBeToldOfIsRefused) {
    const NodeParameters parameters{.interface = {.name = "mlx5", .mlx5 = {.control_plane = "firmware"}},
                                    .adapter = {.limits = {.max_sges = 4}}};
    EXPECT_THAT(error_of([&] { const Node node("host0", parameters, address_of_host(0)); }),
                testing::HasSubstr("adapter.limits.sges"));
}

} // namespace
} // namespace rnicsim::bench
