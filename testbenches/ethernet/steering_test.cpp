#include <ethernet/fixture.hpp>

namespace rnicsim::ethernet_bench {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

class Steering : public EthernetBench {
protected:
    static constexpr Field destination_mac{0x40, 48};
    static constexpr Field vlan{0x74, 12};
    static constexpr Field customer_tag{0x90, 1};
    static constexpr Field protocol{0x80, 8};
    static constexpr Field udp_destination{0xf0, 16};
    static constexpr Field entry_hash{12 * 8, 32};
    static constexpr Field entry_hashed{16 * 8, 8};
    static constexpr Field entry_tag{57 * 8, 24};

    Steering() { run(opcode::set_root, {{table_number, root}}); }

    static Fields rqt_fields(const std::vector<std::uint32_t>& queues) {
        Fields fields{{{0x1b0, 16}, queues.size()}, {{0x1d0, 16}, queues.size()}};
        for (std::uint32_t at = 0; at < queues.size(); ++at) fields.push_back({{0x880 + 32 * at, 32}, queues[at]});
        return fields;
    }
    /// With the key of Microsoft's published examples.
    static Fields hash_fields(std::uint32_t function, std::uint32_t selector) {
        return {{{0x220, 4}, function},
                {{0x240, 64}, 0x6d5a56da255b0ec2},
                {{0x280, 64}, 0x4167253d43a38fb0},
                {{0x2c0, 64}, 0xd0ca2bcbae7b30b4},
                {{0x300, 64}, 0x77cb2da38030f20c},
                {{0x340, 64}, 0x6a42b73bbeac01fa},
                {{0x380, 32}, selector}};
    }
    /// Over 2048 entries, of which every third is `second`.
    std::uint32_t spread(const Fields& hash) {
        std::vector<std::uint32_t> queues(2048);
        for (std::size_t at = 0; at < queues.size(); ++at) queues[at] = at % 3 == 0 ? second : first;
        const std::uint32_t rqt = create(opcode::create_rqt, rqt_fields(queues));
        const std::uint32_t tir = make_tir(0, hash + Fields{{{0x120, 4}, 1}, {{0x208, 24}, rqt}});
        steer_all_to(tir);
        return tir;
    }
    std::uint64_t hash_of(const Spec& spec) {
        const Received arrived = receive(spec.frame()).at(0);
        EXPECT_EQ(arrived.rq, arrived.get(entry_hash) % 2048 % 3 == 0 ? second : first);
        return arrived.get(entry_hash);
    }

    const std::uint32_t first = make_rq();
    const std::uint32_t second = make_rq();
    const Destination to_first = to_tir(make_tir(first));
    const Destination to_second = to_tir(make_tir(second));
    const std::uint32_t root = make_table(1);
    const Spec example{.source = {66, 9, 149, 187},
                       .destination = {161, 142, 100, 80},
                       .protocol = tcp,
                       .source_port = 2794,
                       .destination_port = 1766};
};

TEST_F(Steering, EachFieldIsComparedWhereTheCommandsHaveIt) {
    const Spec ipv4{.tags = {{0x8100, 0xb123}}, .protocol = tcp, .tcp_flags = 0x12};
    const Spec ipv6{
        .tags = {{0x88a8, 7}}, .source = Octets(16, 0x11), .destination = Octets(16, 0x22), .ip_options = 1};
    const std::vector<std::pair<Spec, Match>> cases{{ipv4, {{0x0, 48}, 0x020000000001}},
                                                    {ipv4, {{0x30, 16}, 0x0800}},
                                                    {ipv4, {destination_mac, 0x020000000002}},
                                                    {ipv4, {{0x70, 3}, 5}},
                                                    {ipv4, {{0x73, 1}, 1}},
                                                    {ipv4, {vlan, 0x123}},
                                                    {ipv4, {protocol, tcp}},
                                                    {ipv4, {customer_tag, 1}},
                                                    {ipv4, {{0x93, 4}, 4}},
                                                    {ipv4, {{0x97, 9}, 0x12}},
                                                    {ipv4, {{0xa0, 16}, 1000}},
                                                    {ipv4, {{0xb0, 16}, 2000}},
                                                    {ipv4, {{0xd8, 8}, 64}},
                                                    {ipv4, {udp_destination, 0}},
                                                    {ipv4, {{0x160, 32}, 0x0a000001}},
                                                    {ipv4, {{0x1e0, 32}, 0x0a000002}},
                                                    {{.more_fragments = true}, {{0x92, 1}, 1}},
                                                    {ipv6, {{0x91, 1}, 1}},
                                                    {ipv6, {{0x93, 4}, 6}},
                                                    {ipv6, {protocol, udp}},
                                                    {ipv6, {{0xe0, 16}, 1000}},
                                                    {ipv6, {udp_destination, 2000}},
                                                    {ipv6, {{0x100, 32}, 0x11111111}},
                                                    {ipv6, {{0x1e0, 32}, 0x22222222}},
                                                    {ipv6, {{0xd8, 8}, 64}},
                                                    {ipv6, {{0x2ec, 20}, 0x12345}}};
    for (const auto& [spec, match] : cases) {
        const std::uint32_t own = make_table(0);
        add_rule(own, 0, {{match.field, match.value ^ 1}}, {to_second});
        add_rule(own, 1, {match}, {to_first});
        run(opcode::set_root, {{table_number, own}});
        EXPECT_THAT(takers_of(spec), ElementsAre(first)) << "at bit " << match.field.offset;
    }
}

TEST_F(Steering, ANetdevsTablesFilterVlansAndAddressesUntilItIsPromiscuous) {
    const std::uint32_t protocols = make_table(3);
    add_rule(protocols, 0, {{protocol, tcp}}, {to_second});
    add_rule(protocols, 1, {}, {to_first});
    const std::uint32_t addresses = make_table(2);
    add_rule(addresses, 0, {{destination_mac, 0x020000000002}}, {to_table(protocols)});
    add_rule(addresses, 1, {{destination_mac, 1ULL << 40, 1ULL << 40}}, {to_table(protocols)});
    add_rule(root, 0, {{customer_tag, 1}, {vlan, 5}}, {to_table(addresses)});
    add_rule(root, 1, {{customer_tag, 0}}, {to_table(addresses)});
    EXPECT_THAT(takers_of({}), ElementsAre(first));
    EXPECT_THAT(takers_of({.to = broadcast, .tags = {{0x8100, 5}}, .protocol = tcp}), ElementsAre(second));
    const std::vector<Spec> foreign{{.to = {2, 0, 0, 0, 0, 3}}, {.tags = {{0x8100, 6}}}, {.tags = {{0x88a8, 5}}}};
    for (const Spec& spec : foreign) EXPECT_THAT(takers_of(spec), IsEmpty());

    const std::uint32_t promiscuous = make_table(0);
    add_rule(promiscuous, 0, {}, {to_table(protocols)});
    run(opcode::set_root, {{table_number, promiscuous}});
    for (const Spec& spec : foreign) EXPECT_THAT(takers_of(spec), ElementsAre(first));
    EXPECT_THAT(takers_of({.destination_port = 4791}), IsEmpty());
}

TEST_F(Steering, AMissGoesToTheMissTableAndADropNowhere) {
    const std::uint32_t next = make_table(2);
    add_rule(next, 0, {}, {to_second});
    add_rule(root, 9, {{protocol, tcp}}, {to_first});
    add_rule(root, 3, {{{0xb0, 16}, 22}}, {});
    EXPECT_THAT(takers_of({}), IsEmpty());
    run(opcode::modify_table, {{table_number, root}, {{0x70, 16}, 1}, {{0xc4, 4}, 1}, {{0xe8, 24}, next}});
    EXPECT_THAT(takers_of({}), ElementsAre(second));
    EXPECT_THAT(takers_of({.protocol = tcp}), ElementsAre(first));
    EXPECT_THAT(takers_of({.protocol = tcp, .destination_port = 22}), IsEmpty());
    run(opcode::delete_entry, {{table_number, root}, {{0x100, 32}, 3}});
    EXPECT_THAT(takers_of({.protocol = tcp, .destination_port = 22}), ElementsAre(first));
    run(opcode::set_root, {{{0x30, 16}, 1}});
    EXPECT_THAT(takers_of({}), IsEmpty());
}

TEST_F(Steering, AnEntryCopiesAFrameOnceToEachQueueWithItsTag) {
    const std::uint32_t next = make_table(2);
    add_rule(next, 0, {}, {to_first, to_second});
    const std::uint32_t group = add_rule(root, 0, {}, {to_first}, {{{0x248, 24}, 0xabcdef}});
    EXPECT_THAT(takers_of({}), ElementsAre(first));
    run(opcode::set_entry,
        entry_fields(root, group, 0, {}, {to_table(next), to_first}) + Fields{{{0x30, 16}, 1}, {{0xd8, 8}, 4}});
    EXPECT_THAT(takers_of({}), ElementsAre(first, second));
    for (const Received& copy : receive(example.frame())) {
        EXPECT_EQ(copy.bytes, example.frame());
        EXPECT_EQ(copy.get(entry_tag), 0xabcdef);
    }
}

TEST_F(Steering, AFrameReturnsToItsOwnDomainOnlyIfTheTirAsks) {
    const std::uint32_t other_domain = create(opcode::alloc_domain);
    const std::uint32_t sq = make_sq(domain);
    add_rule(root, 0, {}, {to_first, to_tir(make_tir(second, {{{0x228, 24}, other_domain}}))});
    const Send to_all{Spec{.to = broadcast}.frame()};
    const Send to_itself{Spec{.to = node.mac}.frame()};
    EXPECT_THAT(send(sq, to_all), SizeIs(1));
    EXPECT_THAT(looped, ElementsAre(testing::Field(&Received::rq, second)));

    run(opcode::modify_tir, {{object_number, to_first.number}, {{0x80, 64}, 0x10}, {{0x226, 2}, 1}});
    send(sq, to_all);
    EXPECT_THAT(looped, SizeIs(1));
    EXPECT_THAT(send(sq, to_itself), IsEmpty());
    EXPECT_THAT(looped, SizeIs(2));
}

TEST_F(Steering, TheToeplitzHashIsThePublishedOne) {
    const std::uint32_t tir = spread(hash_fields(2, 0xf));
    const auto select = [&](std::uint32_t selector) {
        run(opcode::modify_tir, hash_fields(2, selector) + Fields{{object_number, tir}, {{0x80, 64}, 4}});
    };
    EXPECT_EQ(hash_of(example), 0x51ccc178);
    EXPECT_EQ(receive(example.frame()).at(0).get(entry_hashed), 0x44);
    Spec fragment = example;
    fragment.more_fragments = true;
    EXPECT_EQ(hash_of(fragment), 0x323e8fc2);
    select(0x3);
    EXPECT_EQ(hash_of(example), 0x323e8fc2);

    // An SPI lies where the ports do.
    Spec secured = example;
    secured.protocol = esp;
    select(0x13);
    EXPECT_EQ(hash_of(secured), 0x51ccc178);

    Spec ipv6 = example;
    ipv6.source = {0x3f, 0xfe, 0x25, 0x01, 0x02, 0x00, 0x1f, 0xff, 0, 0, 0, 0, 0, 0, 0, 7};
    ipv6.destination = {0x3f, 0xfe, 0x25, 0x01, 0x02, 0x00, 0x00, 0x03, 0, 0, 0, 0, 0, 0, 0, 1};
    ipv6.protocol = udp;
    select(0xc000000f);
    EXPECT_EQ(hash_of(ipv6), 0x40207d3d);
    EXPECT_EQ(receive(ipv6.frame()).at(0).get(entry_hashed), 0x88);
}

TEST_F(Steering, ASymmetricHashIsTheSameBothWays) {
    spread(hash_fields(2, 0xf) + Fields{{{0x200, 1}, 1}});
    Spec other = example;
    std::swap(other.source, other.destination);
    std::swap(other.source_port, other.destination_port);
    EXPECT_EQ(hash_of(other), hash_of(example));
    ++other.source_port;
    EXPECT_NE(hash_of(other), hash_of(example));
}

TEST_F(Steering, TheXorHashIsMirrored) {
    spread(hash_fields(1, 0xf));
    EXPECT_EQ(hash_of({.protocol = tcp, .source_port = 0x1000, .destination_port = 0x1004}), 0xe0);
}

TEST_F(Steering, NoLoopOfTablesCanBeMade) {
    const std::uint32_t next = make_table(2);
    for (const std::uint32_t back : {root, next}) {
        EXPECT_EQ(refusal([&] { add_rule(next, back, {}, {to_table(back)}); }), "command-field");
        EXPECT_EQ(
            refusal(opcode::modify_table, {{table_number, next}, {{0x70, 16}, 1}, {{0xc4, 4}, 1}, {{0xe8, 24}, back}}),
            "command-field");
        EXPECT_EQ(refusal([&] { make_table(2, back); }), "command-field");
    }
    EXPECT_EQ(refusal([&] { add_rule(root, 0, {}, {to_table(next), to_table(next)}); }), "feature-not-offered");
}

TEST_F(Steering, AnEntryMayIgnoreLevelsButNotCloseALoop) {
    const Fields any_level{{{0xc0, 1}, 1}};
    const std::uint32_t lower = make_table(0);
    const std::uint32_t higher = make_table(2);
    add_rule(root, 0, {}, {to_table(higher)});
    EXPECT_EQ(refusal([&] { add_rule(higher, 0, {}, {to_table(lower)}); }), "command-field");
    add_rule(higher, 1, {}, {to_table(lower)}, any_level);
    add_rule(lower, 0, {{protocol, udp}}, {to_first});
    EXPECT_THAT(takers_of({}), ElementsAre(first));
    EXPECT_EQ(refusal([&] { add_rule(lower, 1, {}, {to_table(root)}); }), "command-field");
    EXPECT_EQ(refusal([&] { add_rule(lower, 2, {}, {to_table(lower)}, any_level); }), "command-field");
    EXPECT_EQ(
        refusal(opcode::modify_table, {{table_number, lower}, {{0x70, 16}, 1}, {{0xc4, 4}, 1}, {{0xe8, 24}, root}}),
        "command-field");
}

TEST_F(Steering, WhatIsMalformedIsRefusedAndMakesNothing) {
    const std::uint32_t group = create(opcode::create_group, group_fields(root, 10, 19, {}));
    const std::uint32_t other_table = make_table(2);
    const Fields entry = entry_fields(root, group, 11, {}, {to_first});
    run(opcode::set_entry, entry + Fields{{{0x100, 32}, 10}});
    const std::vector<std::tuple<std::uint16_t, Fields, std::string>> cases{
        {opcode::create_table, {{{0xd8, 8}, 17}}, "size-limit"},
        {opcode::create_table, {{{0x80, 8}, 1}}, "feature-not-offered"},
        {opcode::create_table, {{{0xc4, 4}, 1}, {{0xe8, 24}, 99}}, "unknown-handle"},
        {opcode::set_root, {{table_number, 99}}, "unknown-handle"},
        {opcode::create_group, group_fields(root, 5, 4, {}), "command-field"},
        {opcode::create_group, group_fields(root, 127, 128, {}), "command-field"},
        {opcode::create_group, group_fields(root, 0, 10, {}), "command-field"},
        {opcode::create_group, group_fields(root, 19, 20, {}), "command-field"},
        {opcode::create_group, group_fields(root, 0, 0, {{{0x2a0, 24}}}), "feature-not-offered"},
        {opcode::create_group, group_fields(root, 0, 0, {{{0x400, 8}}}), "feature-not-offered"},
        {opcode::set_entry, entry + Fields{{{0x100, 32}, 20}}, "command-field"},
        {opcode::set_entry, entry + Fields{{{0x100, 32}, 10}}, "command-field"},
        {opcode::set_entry, entry + Fields{{{0x30, 16}, 1}}, "unknown-handle"},
        {opcode::set_entry, entry + Fields{{table_number, other_table}}, "unknown-handle"},
        {opcode::set_entry, entry + Fields{{{0x270, 16}, 0xc}}, "feature-not-offered"},
        {opcode::set_entry, entry + Fields{{{0x288, 24}, 0}}, "command-field"},
        {opcode::set_entry, entry + Fields{{{0x288, 24}, 2}}, "command-input-length"},
        {opcode::set_entry, entry + Fields{{{0x288, 24}, 65}}, "size-limit"},
        {opcode::set_entry, entry + Fields{{{0x1a08, 24}, 99}}, "unknown-handle"},
        {opcode::delete_entry, {{table_number, root}, {{0x100, 32}, 11}}, "unknown-handle"},
        {opcode::create_rqt, rqt_fields({}), "command-field"},
        {opcode::create_rqt, rqt_fields({first, first, first}), "command-field"},
        {opcode::create_rqt, rqt_fields({first, 99}), "unknown-handle"},
        {opcode::create_rqt, rqt_fields({first}) + Fields{{{0x1b0, 16}, 4096}}, "size-limit"},
        {opcode::create_tir, {{{0x1e8, 24}, first}, {{0x228, 24}, 99}}, "unknown-handle"},
        {opcode::create_tir, {{{0x1e8, 24}, first}, {{0x194, 4}, 1}}, "feature-not-offered"},
        {opcode::create_rq, queue_fields(4) + Fields{{{0x104, 4}, 1}}, "feature-not-offered"},
        {opcode::create_rq, queue_fields(4) + Fields{{{0x39b, 5}, 31}}, "size-limit"},
        {opcode::create_rq, queue_fields(4) + Fields{{{0x39b, 5}, 9}}, "command-input-length"},
        {opcode::create_rq, queue_fields(3) + Fields{{{0x2c8, 24}, 0}}, "ring-geometry"},
        {opcode::create_rq, queue_fields(4) + Fields{{{0x148, 24}, 99}}, "unknown-handle"},
        {opcode::create_sq, queue_fields(6) + Fields{{{0x2e8, 24}, 99}}, "unknown-handle"},
        {opcode::create_sq, queue_fields(6) + Fields{{{0x200, 16}, 1}}, "unknown-handle"},
        {opcode::modify_rq, {{object_number, first}, {{0x108, 4}, 1}}, "qp-transition"},
        {opcode::destroy_sq, {{object_number, first}}, "unknown-handle"}};
    const std::size_t before = objects();
    for (std::size_t at = 0; at < cases.size(); ++at) {
        const auto& [code, fields, rule] = cases[at];
        EXPECT_EQ(refusal(code, fields), rule) << "case " << at;
        EXPECT_EQ(objects(), before) << "case " << at;
    }
}

TEST_F(Steering, TheEntriesOfAllTablesAreLimited) {
    const std::uint32_t large = create(opcode::create_table, {{{0xd8, 8}, 16}});
    const std::uint32_t group = create(opcode::create_group, group_fields(large, 0, 0xffff, {}));
    for (std::uint32_t at = 0; at < 1U << 14; ++at) run(opcode::set_entry, entry_fields(large, group, at, {}, {}));
    EXPECT_EQ(refusal([&] { add_rule(root, 0, {}, {}); }), "resource-limit");
}

TEST_F(Steering, ObjectsCanGoOnlyAfterThoseThatUseThem) {
    const std::size_t before = objects();
    const std::uint32_t set = create(opcode::alloc_counters);
    const std::uint32_t own_domain = create(opcode::alloc_domain);
    const std::uint32_t rq = make_rq({{{0x160, 8}, set}, {{0x2c8, 24}, 0}});
    const std::uint32_t rqt = create(opcode::create_rqt, rqt_fields({rq, rq}));
    const std::uint32_t tir = make_tir(0, {{{0x120, 4}, 1}, {{0x208, 24}, rqt}, {{0x228, 24}, own_domain}});
    const std::uint32_t last = make_table(3);
    const std::uint32_t middle = make_table(2, last);
    const std::uint32_t group = add_rule(middle, 0, {}, {to_tir(tir)});
    const std::uint32_t sq = make_sq(own_domain);
    using Chain = std::vector<std::pair<std::uint16_t, Fields>>;
    const auto take_apart = [&](const Chain& chain) {
        for (auto step = chain.begin(); step != chain.end(); ++step) {
            for (auto later = step + 1; later != chain.end(); ++later)
                EXPECT_EQ(refusal(later->first, later->second), "object-in-use") << std::hex << later->first;
            run(step->first, step->second);
        }
    };
    take_apart({{opcode::destroy_sq, {{object_number, sq}}}, {opcode::destroy_tis, {{object_number, 1}}}});
    EXPECT_EQ(refusal(opcode::destroy_tir, {{object_number, tir}}), "object-in-use");
    take_apart({{opcode::delete_entry, {{table_number, middle}}},
                {opcode::destroy_group, {{table_number, middle}, {{0xc0, 32}, group}}},
                {opcode::destroy_table, {{table_number, middle}}},
                {opcode::destroy_table, {{table_number, last}}}});
    EXPECT_EQ(refusal(opcode::dealloc_domain, {{object_number, own_domain}}), "object-in-use");
    take_apart({{opcode::destroy_tir, {{object_number, tir}}},
                {opcode::destroy_rqt, {{object_number, rqt}}},
                {opcode::destroy_rq, {{object_number, rq}}},
                {opcode::dealloc_counters, {{object_number, set}}}});
    run(opcode::dealloc_domain, {{object_number, own_domain}});
    EXPECT_EQ(objects(), before);
}

TEST_F(Steering, AResetLeavesNothingThatTakesFrames) {
    add_rule(root, 0, {}, {to_first});
    reset();
    EXPECT_EQ(objects(), 0);
    EXPECT_THAT(takers_of({}), IsEmpty());
}

} // namespace
} // namespace rnicsim::ethernet_bench
