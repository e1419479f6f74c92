#pragma once

#include "mock_port.hpp"

#include <support/bench.hpp>

#include <rnicsim/driver/verbs.hpp>
#include <rnicsim/system/system.hpp>

namespace rnicsim::bench {

using namespace driver;
using testing::HasSubstr;

inline constexpr Duration patience = 20s;

/// One host's driver, with a QP and two registered pages.
struct End {
    explicit End(Node& node, const QueuePair::Options& options = {})
        : node(node), device(node.machine(), node.driver_options()), qp(pd, cq, cq, options) {}

    Completion next() { return cq.wait(patience).value_or(Completion{.status = Status::general_error}); }
    AsyncEvent next_event() { return device.wait_for_event(patience).value_or(AsyncEvent{EventType::gid_change}); }
    void post(SendRequest request, std::initializer_list<Sge> sges = {});
    /// Posts a request, and waits for its completion.
    Status carry_out(const SendRequest& request, std::initializer_list<Sge> sges = {});
    /// Returns when the real device has it.
    void receive(std::uint64_t id, const Sge& sge);
    double counted(std::string_view name) const { return statistic(node.adapter.backend(), name); }

    Node& node;
    Device device;
    ProtectionDomain pd{device};
    CompletionQueue cq{device, 64};
    HostBuffer buffer{device.machine(), 2 * page_size};
    MemoryRegion region{pd, buffer, rights::local_write | rights::remote};
    QueuePair qp;
};

void connect(End& a, End& b);

/// Two hosts on the verbs backend. The real device is one of `rnicsim exec`, under which the case starts itself again.
/// With RNICSIM_REAL_DEVICE set, it is the machine's first.
class BackendBench : public Bench {
protected:
    struct Surroundings {
        const char* real_interface = "mlx5";
        bool own_network = false; ///< a namespace, in which it may change addresses
    };

    BackendBench();
    ~BackendBench() override;

    /// False if the surroundings cannot be had.
    static bool enter(const Surroundings& surroundings);
    /// Builds the hosts from `scenario`, and runs `body` with them.
    void simulate(const std::function<void()>& body);
    Node& host(std::size_t index) { return system->node(index); }
    /// What has been printed on standard error so far.
    std::string warnings() const;

    Scenario scenario;
    std::optional<System> system;

private:
    std::optional<ScratchFile> errors_;
};

} // namespace rnicsim::bench
