/// SystemC's own channels: reports and trace files.
#include "platform.hpp"

#include <rnicsim/kit/fixture.hpp>
#include <rnicsim/platform/wave_trace.hpp>
#include <rnicsim/support/text.hpp>

namespace rnicsim::foreign {
namespace {

using sc_core::sc_report_handler;
using testing::ContainsRegex;

/// Returns what it printed on standard error.
std::string write_where_no_bar_is() {
    Board board("board", MemoryKind::prompt, {});
    sc_core::sc_spawn([&] { board.computer.write_mmio(BusAddress{0x9000'0000}, bytes_of(0U)); });
    testing::internal::CaptureStderr();
    sc_core::sc_start();
    return testing::internal::GetCapturedStderr();
}

TEST(Reports, AreCountedAndShownOnStandardError) {
    EXPECT_THAT(write_where_no_bar_is(),
                testing::StartsWith("0.000 us  board.nic.endpoint  error[mmio-unmapped]  write"));
    EXPECT_EQ(sc_report_handler::get_count("rnicsim/mmio-unmapped", sc_core::SC_WARNING), 1);
    EXPECT_EQ(sc_report_handler::get_handler(), &sc_report_handler::default_handler);
}

TEST(Reports, GoToTheUsersHandlerAlone) {
    static std::string seen;
    sc_report_handler::set_handler([](const sc_core::sc_report& report, const sc_core::sc_actions&) {
        seen = fmt::format("{}: {}", report.get_msg_type(), report.get_msg());
    });
    EXPECT_EQ(write_where_no_bar_is(), "");
    EXPECT_THAT(seen, ContainsRegex("^rnicsim/mmio-unmapped: .*no BAR holds"));
}

TEST(Reports, ObeyTheActionsOfTheirType) {
    sc_report_handler::set_actions("rnicsim/mmio-unmapped", sc_core::SC_DO_NOTHING);
    EXPECT_EQ(write_where_no_bar_is(), "");
}

TEST(Reports, ThatAFixtureExpectsAreCountedAsInformation) {
    kit::Fixture bench(testing::TempDir() + "reports");
    testing::internal::CaptureStdout();
    EXPECT_TRUE(bench.run([&] { bench.send({{Opcode::write, 64, kit::Mistake::local_key}}); }));
    EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
    EXPECT_EQ(sc_report_handler::get_count("rnicsim/lkey-unknown", sc_core::SC_INFO), 1);
    EXPECT_EQ(sc_report_handler::get_count(sc_core::SC_WARNING), 0);
}

/// The times at which the one-bit signal of this name rises, in the file's own unit.
std::vector<std::int64_t> rises_of(const std::string& path, const std::string& name) {
    std::istringstream words(read_text_file(path, GiB));
    std::vector<std::int64_t> rises;
    std::array<std::string, 2> last;
    std::string code;
    std::int64_t time = -1;
    for (std::string word; words >> word; last = {last[1], word}) {
        if (word == name && last[0] == "1") code = last[1];
        if (word.starts_with('#')) time = std::stoll(word.substr(1));
        if (time >= 0 && word == "1" + code) rises.push_back(time);
    }
    return rises;
}

class Traces : public TwoBoards {
protected:
    bench::ScratchFile ours;
    bench::ScratchFile stem;
    std::string theirs = stem.path + ".vcd";
    ~Traces() override { std::remove(theirs.c_str()); }
};

TEST_BOTH_TIMINGS(Traces, ProbesAndTheUsersSignalsMeetInEitherFile) {
    build(MemoryKind::prompt);
    sc_core::sc_signal<bool> started("started");
    sc_core::sc_signal<sc_dt::sc_uint<12>> count("count");
    sc_core::sc_trace_file* file = sc_core::sc_create_vcd_trace_file(stem.path.c_str());
    sc_trace(file, left->nic, "adapter");
    WaveTrace waves({.vcd = ours.path, .modules = {"left"}, .signals = {started, {count, "my count"}}});
    Time start{};
    run([&] {
        End one{left->computer};
        End other{right->computer};
        connect(one, other);
        start = kernel_time();
        started = true;
        count = 5;
        one.qp.post_send({.opcode = Opcode::write,
                          .sges = {&one.sge, 1},
                          .remote_address = other.region.address(),
                          .remote_key = other.region.remote_key()});
        one.cq.wait(1ms);
    });
    sc_core::sc_close_vcd_trace_file(file);
    ASSERT_TRUE(waves.close());

    EXPECT_THAT(rises_of(ours.path, "tx_packet"), testing::SizeIs(1));
    EXPECT_EQ(rises_of(theirs, "tx_packet"), rises_of(ours.path, "tx_packet"));
    EXPECT_THAT(rises_of(ours.path, "started"), testing::ElementsAre(start.count()));
    EXPECT_THAT(read_text_file(ours.path, GiB), ContainsRegex("module signals.*wire 12 . my_count"));
}

TEST(FixtureTraces, GoToTheUsersFile) {
    const bench::ScratchFile stem;
    sc_core::sc_trace_file* file = sc_core::sc_create_vcd_trace_file(stem.path.c_str());
    kit::Fixture bench(stem.path);
    bench.write_waves({.modules = {"host0.adapter.roce"}, .trace_file = file});
    EXPECT_TRUE(bench.run([&] { bench.send({{Opcode::write, 3000}}); }));
    sc_core::sc_close_vcd_trace_file(file);
    EXPECT_THAT(rises_of(stem.path + ".vcd", "tx_packet"), testing::SizeIs(3));
    std::remove((stem.path + ".vcd").c_str());
}

TEST(UserSignals, ThatCannotBeShownAreRefused) {
    const bench::ScratchFile file;
    const Nic nic("nic");
    const sc_core::sc_signal<sc_dt::sc_lv<65>> wide("wide");
    const sc_core::sc_signal<sc_dt::sc_logic> bit("bit");
    const auto refusal = [](const WaveOptions& options) {
        return bench::error_of([&] { const WaveTrace waves(options); });
    };
    EXPECT_THAT(refusal({.vcd = file.path, .signals = {wide}}), testing::HasSubstr("has 65 bits"));
    EXPECT_THAT(refusal({.vcd = file.path, .signals = {bit, bit}}), testing::HasSubstr("two signals"));
    EXPECT_THAT(refusal({.signals = {bit}}), testing::HasSubstr("need a VCD"));
}

} // namespace
} // namespace rnicsim::foreign
