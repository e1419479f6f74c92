#include <support/bench.hpp>
#include <support/endpoints.hpp>

#include <rnicsim/pcie/config_space.hpp>
#include <rnicsim/pcie/msix_controller.hpp>
#include <rnicsim/support/random.hpp>

#include <verilated_msix.hpp>

namespace rnicsim::pcie {
namespace {

struct Subject {
    Subject(const std::string& name, const MsixRtl::Factory& make_rtl)
        : msix(MsixBase::make(name.c_str(), {.moderation = 200ns, .make_rtl = make_rtl})),
          driver((name + "_driver").c_str()), host((name + "_host").c_str()) {
        driver.socket.bind(msix->table);
        msix->writes.bind(host.socket);
    }

    /// Returns what was read.
    std::vector<std::uint8_t> act(Random random) {
        const std::uint64_t offset =
            (random.chance(0.2) ? msix_pending_offset : 0) + 4 * random.below(random.chance(0.3) ? 2 : 14);
        const std::size_t length = random.chance(0.3) ? 8 : random.chance(0.95) ? 4 : 2;
        const std::uint64_t value = random.next();
        const std::uint64_t action = random.below(100);
        if (action < 30) return driver.read(offset, length).data;
        if (action < 65) driver.write(offset, bytes_of(value).first(length));
        for (int i = 0; i < 2 && action >= 65 && action < 90; ++i)
            msix->raise(Vector{static_cast<std::uint32_t>(random.below(4))});
        if (action >= 90 && action < 99) msix->set_msix_control(random.chance(0.9), random.chance(0.2));
        if (action == 99) msix->reset_function();
        return {};
    }

    auto messages() const {
        std::vector<std::pair<std::uint64_t, std::uint32_t>> result;
        result.reserve(host.requests.size());
        for (const bench::Access& write : host.requests) result.emplace_back(write.address, write.as<std::uint32_t>());
        return result;
    }

    std::unique_ptr<MsixBase> msix;
    bench::Initiator driver;
    bench::Target host;
};

class MsixEquivalence : public bench::Bench {
protected:
    Subject model{"model", {}};
    Subject rtl{"rtl", make_verilated_msix};
};

BENCH(MsixEquivalence, RandomUseGivesTheSameReadsDiagnosesAndMessages) {
    allow_diagnosis("msix-access");
    for (std::uint64_t step = 0; step < 5000; ++step) {
        const std::size_t before = diagnoses().size();
        const std::vector<std::uint8_t> read = model.act({step, "action"});
        wait_for(100ns); // a write is posted
        const std::size_t diagnosed = diagnoses().size() - before;
        ASSERT_EQ(rtl.act({step, "action"}), read) << "step " << step;
        wait_for(1us);
        ASSERT_EQ(diagnoses().size(), before + 2 * diagnosed) << "step " << step;
        ASSERT_EQ(rtl.host.requests.size(), model.host.requests.size()) << "step " << step;
        for (const Vector vector : {Vector{0}, Vector{1}, Vector{2}})
            ASSERT_EQ(rtl.msix->mask_holding(vector), model.msix->mask_holding(vector)) << "step " << step;
    }
    EXPECT_EQ(rtl.messages(), model.messages());
    EXPECT_GT(model.messages().size(), 100);
    EXPECT_GT(bench::statistic(*rtl.msix, "cycles"), 5000);
}

BENCH(MsixEquivalence, TheClockStandsStillWhileThereIsNoWork) {
    rtl.msix->raise(Vector{0});
    wait_for(1ms);
    EXPECT_EQ(bench::statistic(*rtl.msix, "cycles"), 1);
}

} // namespace
} // namespace rnicsim::pcie
