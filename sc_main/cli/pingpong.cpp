#include "command.hpp"
#include <rnicsim/abi/names.hpp>
#include <rnicsim/driver/verbs.hpp>
#include <rnicsim/run/session.hpp>
#include <rnicsim/support/text.hpp>
#include <rnicsim/workloads/test_pattern.hpp>

#include <fmt/format.h>

#include <netdb.h>
#include <sys/socket.h>

namespace rnicsim::cli {
namespace {

/// The TCP connection on which the two ends of ibv_rc_pingpong trade their addresses.
class PingpongServer {
public:
    PingpongServer(const std::string& host, std::uint64_t port) {
        const addrinfo hints{.ai_socktype = SOCK_STREAM};
        addrinfo* found = nullptr;
        if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found); error != 0) {
            throw InputError(fmt::format("cannot resolve {}: {}", in_quotes(host), gai_strerror(error)));
        }
        const std::unique_ptr<addrinfo, void (*)(addrinfo*)> addresses(found, freeaddrinfo);
        int result = -1;
        for (; found != nullptr && result != 0; found = found->ai_next) {
            socket_ = FileDescriptor(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
            const timeval patience{.tv_sec = 60};
            setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
            result = connect(socket_.get(), found->ai_addr, found->ai_addrlen);
        }
        checked(result, fmt::format("connect to {} port {}", host, port));
    }

    void tell(const driver::QpAddress& own) const {
        say(fmt::format("0000:{:06x}:{:06x}:{:02x}", raw(own.qp), own.psn, fmt::join(own.gid, "")));
    }

    /// The server resolves our address before it answers, and may need the Ethernet bridge for that.
    driver::QpAddress hear(driver::Machine& machine) const {
        std::array<char, sizeof "0000:000000:000000:00000000000000000000000000000000"> text{};
        const Time deadline = machine.now() + 60s;
        while (recv(socket_.get(), text.data(), 1, MSG_PEEK | MSG_DONTWAIT) < 0 && machine.now() < deadline) {
            machine.sleep_until(machine.now() + 1ms);
        }
        const bool whole = recv(socket_.get(), text.data(), text.size(), MSG_WAITALL) == std::ssize(text);
        text.back() = 0;
        std::uint32_t number = 0;
        driver::QpAddress server;
        int fields = std::sscanf(text.data(), "%*4x:%6x:%6x", &number, &server.psn);
        for (std::size_t i = 0; i < server.gid.size(); ++i) {
            fields += std::sscanf(&text[text.size() - 33 + 2 * i], "%2hhx", &server.gid[i]);
        }
        if (!whole || fields != 18) throw std::runtime_error("the server did not answer as ibv_rc_pingpong does");
        if (server.gid == Gid{}) throw std::runtime_error("the server has no GID: start it with -g");
        server.qp = QpNumber{number};
        say("done");
        return server;
    }

private:
    void say(const std::string& text) const {
        checked(send(socket_.get(), text.c_str(), text.size() + 1, MSG_NOSIGNAL), "write to the server");
    }

    FileDescriptor socket_;
};

class Pingpong final : public Command {
public:
    void declare(Options& options) override {
        options.argument("SERVER", server_, "Where ibv_rc_pingpong listens");
        options.number("-p,--port", port_, {1, 65535}, "The server's TCP port (18515)");
        options.size("-s,--size", size_, {1, 256 * MiB}, "Message size, as on the server (4096)");
        options.size("-m,--mtu", mtu_, {256, 4096}, "Path MTU, as on the server (1024)");
        options.number("-n,--iters", iterations_, {1, 100'000'000}, "Exchanges, as on the server (1000)");
        options.peer_option(run_);
        options.backend_options(run_);
        options.shared_options(run_);
    }

    int run() override {
        if (run_.external.verbs_backend != run_.external.peer.empty())
            throw InputError("give --peer or --backend verbs");
        if (!std::has_single_bit(mtu_)) throw InputError("the MTU must be 256, 512, 1024, 2048 or 4096");
        Scenario defaults;
        defaults.set("fabric.hosts", "1");
        defaults.simulation.time_limit = never;
        SimulationContext::outermost().settings.run_ahead = true;
        Session session(run_, scenario_of(run_, defaults));
        System& system = session.system();
        const PingpongServer server(server_, port_);
        system.spawn(0, [&] {
            driver::Device device(system.node(0).machine(), {.ipv4_address = system.external_address(0)});
            play(device, server, address_of_host(system.ports() - 1).mac);
        });
        session.simulate();
        return session.finish({{{{"bytes"}, {"iterations"}, {"verified_bytes"}}, {{size_, done_, done_ * size_}}}});
    }

private:
    /// The server sends from the buffer into which it receives, so each answer is an echo.
    void play(driver::Device& device, const PingpongServer& server, const MacAddress& next_hop) {
        driver::ProtectionDomain pd(device);
        const driver::HostBuffer buffer(device.machine(), 2 * size_);
        const driver::MemoryRegion region(pd, buffer, rights::local_write);
        driver::CompletionQueue cq(device, 4);
        driver::QueuePair qp(pd, cq, cq, {.capacity = {2, 2}});
        server.tell(qp.address());
        driver::QpAddress peer = server.hear(device.machine());
        peer.mac = next_hop;
        qp.connect(peer, {.mtu = static_cast<std::uint16_t>(mtu_), .timeout = 17, .max_reads = 1});

        const Sge ping = region.sge(0, size_);
        const Sge pong = region.sge(size_, size_);
        for (; done_ < iterations_; ++done_) {
            fill_with_pattern(buffer.bytes().first(size_), done_ + 1);
            if (qp.post_receive({.sges = {&pong, 1}}) != Error::none ||
                qp.post_send({.sges = {&ping, 1}}) != Error::none) {
                throw std::runtime_error("a request could not be posted");
            }
            await(cq);
            await(cq);
            if (!holds_pattern(buffer.bytes().subspan(size_, size_), done_ + 1)) {
                throw std::runtime_error(fmt::format("echo {} differs from what was sent", done_ + 1));
            }
        }
        // The last acknowledgement may have been lost, and the server then asks again.
        device.machine().sleep_until(device.machine().now() + 500ms);
    }

    static void await(driver::CompletionQueue& cq) {
        const std::optional<Completion> completion = cq.wait(60s);
        if (!completion) throw std::runtime_error("the server has been silent for a minute");
        if (completion->status == Status::success) return;
        throw std::runtime_error(fmt::format("a request failed with {}", name_of(completion->status)));
    }

    RunOptions run_;
    std::string server_;
    std::uint64_t port_ = 18515;
    std::uint64_t size_ = 4096;
    std::uint64_t mtu_ = 1024;
    std::uint64_t iterations_ = 1000;
    std::uint64_t done_ = 0;
};

const bool has_pingpong =
    add_command<Pingpong>("pingpong", "Exchange verified messages between the reference driver and a real peer");

} // namespace
} // namespace rnicsim::cli
