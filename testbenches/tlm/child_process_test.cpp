#include <rnicsim/support/blocked_signals.hpp>
#include <rnicsim/support/child_process.hpp>
#include <rnicsim/support/file_descriptor.hpp>
#include <rnicsim/support/temporary_folder.hpp>

#include <gtest/gtest.h>

#include <array>
#include <fstream>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

namespace rnicsim {
namespace {

int run_script(const std::string& script, const LaunchOptions& options = {}) {
    return run_program({"sh", "-c", script}, options);
}

int wait_for_child(pid_t child) {
    int status = 0;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    return exit_status_of(status);
}

TEST(Launcher, ExitStatusIsAsAShellReportsIt) {
    EXPECT_EQ(run_script("exit 7"), 7);
    EXPECT_EQ(run_script("kill -KILL $$"), 128 + SIGKILL);
}

TEST(Launcher, ExitStatusIsKnownEvenIfChildrenAreIgnored) {
    const auto before = std::signal(SIGCHLD, SIG_IGN);
    EXPECT_EQ(run_script("exit 7"), 7);
    EXPECT_EQ(std::signal(SIGCHLD, before), SIG_IGN);
}

TEST(Launcher, ProgramThatCannotRunIsNamed) {
    testing::internal::CaptureStderr();
    EXPECT_EQ(run_program({"/no/such/program"}, {.error_prefix = "tool", .cannot_execute_status = 126}), 127);
    EXPECT_EQ(run_program({"/dev/null"}, {.error_prefix = "", .cannot_execute_status = 126}), 126);
    EXPECT_EQ(testing::internal::GetCapturedStderr(), "tool: cannot run /no/such/program: No such file or directory\n");
}

TEST(Launcher, EnvironmentChangesOnlyInTheChild) {
    setenv("RNICSIM_REMOVED", "1", 1);
    EXPECT_EQ(run_script(R"([ "$RNICSIM_ADDED" = yes ] && [ -z "$RNICSIM_REMOVED" ])",
                         {.environment = {{"RNICSIM_ADDED", "yes"}, {"RNICSIM_REMOVED", std::nullopt}}}),
              0);
    EXPECT_EQ(getenv("RNICSIM_ADDED"), nullptr);
    EXPECT_STREQ(getenv("RNICSIM_REMOVED"), "1");
}

TEST(Launcher, InputAndOutputAreRedirected) {
    const TemporaryFolder folder("rnicsim-test");
    const std::string input = folder.path() / "input";
    const std::string output = folder.path() / "output";
    std::ofstream(input) << "word";
    std::ofstream(output).close();
    EXPECT_EQ(run_program({"cat"}, {.input = input, .output = output}), 0);
    std::string copied;
    std::ifstream(output) >> copied;
    EXPECT_EQ(copied, "word");
    EXPECT_EQ(run_program({"cat"}, {.input = input + "-missing"}), 127);
}

TEST(Launcher, OnlyInheritedDescriptorsStayOpen) {
    const FileDescriptor file(open("/dev/null", O_RDONLY | O_CLOEXEC));
    const std::vector<std::string> is_open{"test", "-e", "/proc/self/fd/" + std::to_string(file.get())};
    EXPECT_EQ(run_program(is_open, {}), 1);
    EXPECT_EQ(run_program(is_open, {.inherited = {file.get()}}), 0);
}

TEST(Launcher, ProcessGroupAndSignalMaskAreInheritedUnlessSet) {
    const auto leads_group = [] { return getpgrp() == getpid() ? 1 : 0; };
    EXPECT_EQ(wait_for_child(start_process(leads_group, {})), 0);
    EXPECT_EQ(wait_for_child(start_process(leads_group, {.own_process_group = true})), 1);

    const BlockedSignals blocked{SIGUSR1};
    const auto signal_itself = [] { return raise(SIGUSR1); };
    EXPECT_EQ(wait_for_child(start_process(signal_itself, {})), 0);
    EXPECT_EQ(wait_for_child(start_process(signal_itself, {.signal_mask = sigset_t{}})), 128 + SIGUSR1);
}

TEST(Launcher, ExceptionEndsOnlyTheChild) {
    testing::internal::CaptureStderr();
    EXPECT_EQ(wait_for_child(start_process([]() -> int { throw std::runtime_error("no luck"); }, {})), 1);
    EXPECT_EQ(testing::internal::GetCapturedStderr(), "rnicsim: no luck\n");
}

TEST(Launcher, ChildDiesWithItsParent) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    const FileDescriptor reader(ends[0]);
    const FileDescriptor writer(ends[1]);
    const auto child = [&] { return write(writer.get(), "", 1) == 1 ? static_cast<int>(sleep(60)) : 1; };
    const auto parent = [&] {
        start_process(child, {});
        char started = 0;
        return read(reader.get(), &started, 1) == 1 ? 0 : 1;
    };
    EXPECT_EQ(wait_for_child(start_process(parent, {})), 0);
    int status = 0;
    ASSERT_GT(::wait(&status), 0);
    EXPECT_EQ(exit_status_of(status), 128 + SIGKILL);
}

TEST(Launcher, OnlyAChildThatSharesTheTerminalIsAskedToEnd) {
    EXPECT_EQ(ChildProcess({"sleep", "60"}, {}, ChildProcess::Terminal::shared).end(), 128 + SIGTERM);
    EXPECT_EQ(ChildProcess({"sleep", "60"}, {}, ChildProcess::Terminal::detached).end(), 128 + SIGKILL);
}

} // namespace
} // namespace rnicsim
