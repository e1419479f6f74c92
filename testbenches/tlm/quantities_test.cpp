#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/text.hpp>
#include <rnicsim/tlm/parameter_table.hpp>
#include <support/bench.hpp>

namespace rnicsim::bench {
namespace {

using testing::HasSubstr;

TEST(Quantities, DurationsComeInManySpellings) {
    for (const char* text : {"1500ns", " 1.5 us ", "1.5µs", "1.5 μs", "1,5 us", "1.5 usec", "1.5e3 NS", "1_500 ns",
                             "1 500 nanoseconds", "0.0015ms", "+1.5us"}) {
        EXPECT_EQ(parse_duration(text), 1500ns) << text;
    }
    EXPECT_EQ(parse_duration("0"), 0ns);
    EXPECT_EQ(parse_duration("2", "ms"), 2ms);
}

TEST(Quantities, RatesTellBitsFromBytes) {
    for (const char* text : {"100 Gb/s", "100G", "100gbps", "100 Gbit/s", "100GBit/sec", "100GbE", "0.1 Tb/s",
                             "12.5 GB/s", "12500 MBps", "1e11 b/s"}) {
        EXPECT_EQ(parse_bit_rate(text), gigabits_per_second(100)) << text;
    }
    EXPECT_EQ(parse_bit_rate("1 GiB/s").bits_per_second, 8 * GiB);
}

TEST(Quantities, SizesAreBinary) {
    for (const char* text : {"4096", "4KiB", "4 kB", "4k", "4,096", "0x1000", "4,096 bytes", "4096.000", "4.096e3"}) {
        EXPECT_EQ(parse_size(text), 4096) << text;
    }
    EXPECT_EQ(parse_integer("18446744073709551615"), UINT64_MAX);
    EXPECT_EQ(parse_real("1%"), 0.01);
}

TEST(Quantities, WhatIsAmbiguousOrWrongIsRefusedWithItsCause) {
    EXPECT_THAT(error_of([] { parse_duration("250"); }), HasSubstr("needs a unit"));
    EXPECT_THAT(error_of([] { parse_duration("1,500 us"); }), HasSubstr("ambiguous"));
    EXPECT_THAT(error_of([] { parse_duration("-1ns"); }), HasSubstr("negative"));
    EXPECT_THAT(error_of([] { parse_duration("1e30 s"); }), HasSubstr("too large"));
    EXPECT_THAT(error_of([] { parse_bit_rate("100"); }), HasSubstr("needs a unit"));
    EXPECT_THAT(error_of([] { parse_bit_rate("100GBPS"); }), HasSubstr("bits or bytes"));
    EXPECT_THAT(error_of([] { parse_size("4.096"); }), HasSubstr("not a whole number"));
    EXPECT_THAT(error_of([] { parse_size("64.000"); }), HasSubstr("write 64 or 64000"));
    EXPECT_THAT(error_of([] { parse_integer("1.000"); }), HasSubstr("ambiguous"));
    EXPECT_THAT(error_of([] { parse_size("4 Gb/s"); }), HasSubstr("unit of size"));
    EXPECT_THAT(error_of([] { parse_real("nan"); }), HasSubstr("not a number"));
    EXPECT_THAT(error_of([] { parse_integer(""); }), HasSubstr("not a number"));
}

struct Inner {
    Duration delay = 1234ns;
    std::uint64_t page = 4 * KiB;
    std::uint32_t lanes = 8;
    std::string mode = "leaf-spine";

    void declare(ParameterList& list) {
        list.add("delay", delay, {0ns, 1ms}, "");
        list.add_binary_size("page", page, {KiB, GiB}, "");
        list.add("lanes", lanes, {1, 16}, "");
        list.add_choice("mode", mode, {"star", "leaf-spine"}, "");
    }
};

struct Outer {
    Inner link;
    void declare(ParameterList& list) { list.group("link", link); }
};

TEST(Parameters, AreSetByPathAndReadBackAsTheyAreShown) {
    Outer outer;
    const ParameterTable table(outer);
    for (const auto& entry : table.entries()) table.set(entry.path, entry.get());
    EXPECT_EQ(outer.link.delay, 1234ns);
    table.set("link.page", "2MiB");
    table.set("link.mode", "Leaf_Spine");
    EXPECT_EQ(outer.link.page, 2 * MiB);
    EXPECT_EQ(outer.link.mode, "leaf-spine");
}

TEST(Parameters, AMistakeGetsItsCauseOrTheNearestName) {
    Outer outer;
    const ParameterTable table(outer);
    EXPECT_THAT(error_of([&] { table.set("link.dealy", "1ns"); }), HasSubstr("did you mean 'link.delay'"));
    EXPECT_THAT(error_of([&] { table.set("lanes", "1"); }), HasSubstr("did you mean 'link.lanes'"));
    EXPECT_EQ(error_of([&] { table.set("link.lanes", "4294967297"); }),
              "link.lanes: '4294967297' is outside the range 1 to 16");
    EXPECT_THAT(error_of([&] { table.set("link.page", "3k"); }), HasSubstr("power of two"));
    EXPECT_THAT(error_of([&] { table.set("link.mode", "stra"); }), HasSubstr("did you mean 'star'"));
}

TEST(ModulePatterns, MatchWholePartsAnywhereInAName) {
    EXPECT_TRUE(name_matches("adapter", "host1.adapter.mac"));
    EXPECT_TRUE(name_matches("host*.mac", "host1.adapter.mac"));
    EXPECT_FALSE(name_matches("host1", "host10.adapter"));
}

} // namespace
} // namespace rnicsim::bench
