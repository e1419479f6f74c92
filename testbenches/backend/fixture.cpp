#include "fixture.hpp"

#include <filesystem>
#include <fstream>

#include <fcntl.h>
#include <unistd.h>

namespace rnicsim::bench {

void End::post(SendRequest request, std::initializer_list<Sge> sges) {
    request.sges = {sges.begin(), sges.size()};
    EXPECT_EQ(qp.post_send(request), Error::none);
}

Status End::carry_out(const SendRequest& request, std::initializer_list<Sge> sges) {
    post(request, sges);
    return next().status;
}

void End::receive(std::uint64_t id, const Sge& sge) {
    EXPECT_EQ(qp.post_receive({.id = id, .sges = {&sge, 1}}), Error::none);
    device.machine().sleep_until(device.machine().now() + 2ms);
}

void connect(End& a, End& b) {
    a.qp.connect(b.qp.address());
    b.qp.connect(a.qp.address());
}

BackendBench::BackendBench() {
    time_limit = 100s;
    scenario.external.verbs_backend = true;
    scenario.external.trusts_peers = std::getenv("RNICSIM_REAL_DEVICE") != nullptr;
    scenario.every_host.node.interface.name = "native";
}

BackendBench::~BackendBench() {
    system.reset();
    EXPECT_EQ(mock_port.locked_bytes, 0);
    if (HasFailure()) std::cout << warnings();
}

bool BackendBench::enter(const Surroundings& surroundings) {
    if (std::getenv("RNICSIM_EXEC_DIR") != nullptr || std::getenv("RNICSIM_REAL_DEVICE") != nullptr) return true;
    if (surroundings.own_network && std::system("unshare --map-root-user --net true") != 0) return false;
    const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
    const std::string self = std::filesystem::read_symlink("/proc/self/exe");
    const std::string filter = fmt::format("--gtest_filter={}.{}", test.test_suite_name(), test.name());
    std::vector<const char*> words{RNICSIM_PROGRAM, "exec",           "--interface", surroundings.real_interface,
                                   "--set",         "fabric.hosts=1", "--",          self.c_str(),
                                   filter.c_str(),  nullptr};
    if (surroundings.own_network) words.insert(words.begin(), {"unshare", "--map-root-user", "--net"});
    execvp(words[0], const_cast<char**>(words.data()));
    ADD_FAILURE() << "cannot start " << words[0];
    return false;
}

void BackendBench::simulate(const std::function<void()>& body) {
    ASSERT_TRUE(enter({}));
    const FileDescriptor file(open(errors_.emplace().path.c_str(), O_WRONLY));
    const FileDescriptor saved(dup(STDERR_FILENO));
    dup2(file.get(), STDERR_FILENO);
    system.emplace(scenario);
    run([&] {
        body();
        EXPECT_EQ(mock_port.locked_bytes, 0) << "the drivers have gone";
        system->event_loop().stop();
    });
    dup2(saved.get(), STDERR_FILENO);
}

std::string BackendBench::warnings() const {
    std::ostringstream text;
    if (errors_) text << std::ifstream(errors_->path).rdbuf();
    return text.str();
}

} // namespace rnicsim::bench
