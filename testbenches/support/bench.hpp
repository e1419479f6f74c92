#pragma once

#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/sockets.hpp>

#include <gmock/gmock.h>

#include <set>

namespace rnicsim::bench {

/// The base of every SystemC fixture; declare the modules under test as members. A case fails on a violation of the
/// base protocol at any socket, and on a diagnosis that it does not expect. RNICSIM_LOG=1 prints every module's log.
class Bench : public testing::Test, private Observer {
public:
    /// Simulates, with `body` as a thread, until it returns. May be called again.
    void run(const std::function<void()>& body);

protected:
    Bench();
    ~Bench() override;

    static bool loosely_timed() { return SimulationContext::outermost().settings.timing == Timing::lt; }

    // For the body.
    static void wait_for(Duration duration);
    /// Waits until no stage is due within `quiet`.
    static void settle(Duration quiet = 100us);
    /// Waits, stage by stage, until `condition` holds.
    static void wait_until(const std::function<bool()>& condition);

    /// The rule must be reported at least once before the case ends.
    void expect_diagnosis(std::string_view rule) { expected_rules_.emplace(rule); }
    /// The rule may be reported, or not.
    void allow_diagnosis(std::string_view rule) { allowed_rules_.emplace(rule); }
    const std::vector<Diagnosis>& diagnoses() const { return diagnoses_; }

    Duration time_limit = 1s; ///< of simulated time, for each run()

private:
    void diagnose(const Module& module, Time at, const Diagnosis& diagnosis) override;

    std::set<std::string, std::less<>> expected_rules_;
    std::set<std::string, std::less<>> allowed_rules_;
    std::vector<Diagnosis> diagnoses_;
};

/// The value of one of a module's statistics. Fails the case if there is none of that name.
double statistic(const Module& module, std::string_view name);

/// The text of the exception that `action` throws.
std::string error_of(const std::function<void()>& action);

/// A file of the case's own, removed afterwards.
struct ScratchFile {
    explicit ScratchFile(std::string_view content = {});
    ScratchFile(const ScratchFile&) = delete;
    ScratchFile& operator=(const ScratchFile&) = delete;
    ~ScratchFile();

    std::string path;
};

namespace detail {

template <typename Fixture, typename Case>
bool register_case(const char* suite, const std::string& name, std::initializer_list<Timing> timings, const char* file,
                   int line) {
    for (const Timing timing : timings) {
        const std::string full_name = name + (timing == Timing::lt ? "/lt" : "/at");
        testing::RegisterTest(suite, full_name.c_str(), nullptr, nullptr, file, line, [timing]() -> Fixture* {
            SimulationContext::outermost().settings.timing = timing;
            return new Case;
        });
    }
    return true;
}

} // namespace detail
} // namespace rnicsim::bench

// NOLINTBEGIN(bugprone-macro-parentheses)
#define RNICSIM_CASE(Fixture, Name, start, ...)                                                                        \
    class Fixture##_##Name final : public Fixture {                                                                    \
        void TestBody() override { start; }                                                                            \
        void body();                                                                                                   \
        static const bool registered;                                                                                  \
    };                                                                                                                 \
    const bool Fixture##_##Name::registered = rnicsim::bench::detail::register_case<Fixture, Fixture##_##Name>(        \
        #Fixture, #Name, {__VA_ARGS__}, __FILE__, __LINE__);                                                           \
    void Fixture##_##Name::body()
// NOLINTEND(bugprone-macro-parentheses)

/// A case whose body is a SystemC thread. It runs once in each timing mode, or in the one named.
#define BENCH(Fixture, Name)                                                                                           \
    RNICSIM_CASE(Fixture, Name, run([this] { body(); }), rnicsim::Timing::lt, rnicsim::Timing::at)
#define BENCH_AT(Fixture, Name) RNICSIM_CASE(Fixture, Name, run([this] { body(); }), rnicsim::Timing::at)
#define BENCH_LT(Fixture, Name) RNICSIM_CASE(Fixture, Name, run([this] { body(); }), rnicsim::Timing::lt)
/// Like TEST_F, once in each timing mode: the body may build modules, and then calls run().
#define TEST_BOTH_TIMINGS(Fixture, Name) RNICSIM_CASE(Fixture, Name, body(), rnicsim::Timing::lt, rnicsim::Timing::at)
