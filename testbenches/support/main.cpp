// SystemC elaborates once in a process, so when several cases are selected each runs in a process of its own.
#include <gtest/gtest.h>
#include <systemc>

#include <sys/wait.h>
#include <unistd.h>

namespace {

class ProcessPerCase final : public testing::EmptyTestEventListener {
public:
    explicit ProcessPerCase(std::vector<std::string> arguments) : arguments_(std::move(arguments)) {}

    void OnTestProgramStart(const testing::UnitTest& unit) override {
        if (unit.test_to_run_count() <= 1) return;
        std::vector<std::string> failed;
        for (const std::string& name : selected_cases(unit)) {
            std::cout << "[ RUN      ] " << name << std::endl;
            if (!passes(name)) failed.push_back(name);
        }
        std::cout << "[==========] " << failed.size() << " of " << unit.test_to_run_count() << " cases failed.\n";
        for (const std::string& name : failed) std::cout << "[  FAILED  ] " << name << '\n';
        std::exit(failed.empty() ? EXIT_SUCCESS : EXIT_FAILURE);
    }

private:
    static std::vector<std::string> selected_cases(const testing::UnitTest& unit) {
        std::vector<std::string> names;
        for (int s = 0; s < unit.total_test_suite_count(); ++s) {
            const testing::TestSuite& suite = *unit.GetTestSuite(s);
            for (int t = 0; t < suite.total_test_count(); ++t) {
                const testing::TestInfo& test = *suite.GetTestInfo(t);
                if (test.should_run()) names.push_back(std::string(suite.name()) + '.' + test.name());
            }
        }
        return names;
    }

    bool passes(const std::string& name) const {
        std::vector<std::string> arguments = arguments_;
        arguments.insert(arguments.end(), {"--gtest_brief=1", "--gtest_filter=" + name});
        std::vector<char*> pointers(arguments.size() + 1);
        std::transform(arguments.begin(), arguments.end(), pointers.begin(), [](auto& text) { return text.data(); });
        const pid_t child = fork();
        if (child == 0) {
            execv("/proc/self/exe", pointers.data());
            _exit(EXIT_FAILURE);
        }
        int status = 0;
        return child > 0 && waitpid(child, &status, 0) == child && status == 0;
    }

    std::vector<std::string> arguments_;
};

} // namespace

int sc_main(int argc, char** argv) {
    auto* listener = new ProcessPerCase({argv, argv + argc});
    testing::InitGoogleTest(&argc, argv);
    testing::UnitTest::GetInstance()->listeners().Append(listener);
    return RUN_ALL_TESTS();
}

int main(int argc, char** argv) {
    setenv("SYSTEMC_DISABLE_COPYRIGHT_MESSAGE", "1", 1);
    return sc_core::sc_elab_and_sim(argc, argv);
}
