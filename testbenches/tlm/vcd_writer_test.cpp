#include <rnicsim/support/text.hpp>
#include <rnicsim/tlm/vcd_writer.hpp>
#include <support/bench.hpp>

namespace rnicsim::bench {
namespace {

constexpr auto lamp_states = std::to_array<std::string_view>({"off", "dim", "bright"});

struct Lamp : Module {
    Probe state{*this, "state", 2, lamp_states};
    explicit Lamp(const sc_core::sc_module_name& name) : Module(name) {}
};

struct Room : Module {
    Probe open{*this, "open", 1};
    Lamp lamp{"lamp"};
    explicit Room(const sc_core::sc_module_name& name) : Module(name) {}
};

class Waves : public Bench {
protected:
    Room room{"room"};
    ScratchFile file;
    VcdWriter writer{file.path, all_modules()};
};

BENCH_AT(Waves, AreInTimeOrderUnderTheHierarchyWithOnlyRealChanges) {
    room.lamp.state.pulse(2, 5ns, 2ns);
    room.lamp.state.pulse(2, 7ns, 1ns);
    room.open.set(1, 3ns);
    writer.close();
    EXPECT_EQ(read_text_file(file.path, MiB), R"($version rnicsim waves 1 $end
$timescale 1ps $end
$scope module room $end
$var wire 1 % open $end
$scope module lamp $end
$var wire 2 & state [1:0] $end
$comment values off,dim,bright $end
$upscope $end
$upscope $end
$enddefinitions $end
#0
$dumpvars
0%
b0 &
$end
#3000
1%
#5000
b10 &
#8000
b0 &
)");
}

BENCH_AT(Waves, AreWrittenAsTimePassesAndNotKept) {
    for (int i = 0; i < 50'000; ++i) {
        room.open.pulse(1, now() + 100ns);
        wait_for(2ns);
    }
    const std::size_t during = read_text_file(file.path, GiB).size();
    writer.close();
    EXPECT_GT(during, read_text_file(file.path, GiB).size() * 8 / 10);
}

class HeldWaves : public Bench {
protected:
    Room room{"room"};
    ScratchFile file;
    VcdWriter writer{file.path, all_modules(), {}, 1s};
};

BENCH_AT(HeldWaves, KeepOnlySoManyChangesHoweverLongTheTimeAskedFor) {
    constexpr std::int64_t pulses = VcdWriter::most_held_changes / 2 + 1000;
    for (std::int64_t i = 0; i < pulses; ++i) {
        room.open.pulse(1, i * 2ns);
        if (i % 1000 == 0) wait_for(i * 2ns - now());
    }
    writer.close();
    EXPECT_TRUE(writer.overflowed());
    EXPECT_EQ(writer.written().from, 1999ns);
}

} // namespace
} // namespace rnicsim::bench
