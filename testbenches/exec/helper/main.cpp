/// Programs that each need a run of `rnicsim exec` to themselves, because they die, leave work outstanding or use up
/// the simulation's time. The argument picks one.
#include "../inside/forger.hpp"
#include "../verbs_check/endpoint.hpp"

#include <array>
#include <csignal>
#include <map>

#include <sys/socket.h>
#include <sys/wait.h>

namespace check {
namespace {

/// One of two processes that keep their send queues full of every kind of request.
class Streamer {
public:
    Streamer(const char* name, int socket, bool shared_receives)
        : device_(name, 1),
          endpoint_(device_, {.shared_receives = shared_receives && device_.attributes.max_srq != 0, .timeout = 6}) {
        const Peer peer(socket);
        endpoint_.connect(peer);
        for (std::uint32_t i = 0; i < Endpoint::depth; ++i) endpoint_.post_receive(0, {&sge_, 1});
        remote_ = peer.exchange(ibv_sge{sge_.addr, 0, region_->rkey});
    }

    /// Returns the status that ended it, or success after `requests` have been posted.
    ibv_wc_status stream(unsigned requests) {
        for (unsigned posted = 0, completed = 0; posted < requests;) {
            if (posted - completed < Endpoint::depth) post(posted++);
            ibv_wc completion{};
            if (ibv_poll_cq(endpoint_.qp()->send_cq, 1, &completion) == 1) ++completed;
            if (completion.status != IBV_WC_SUCCESS) return completion.status;
            if (ibv_poll_cq(endpoint_.qp()->recv_cq, 1, &completion) == 1 && completion.status == IBV_WC_SUCCESS)
                endpoint_.post_receive(0, {&sge_, 1});
        }
        return IBV_WC_SUCCESS;
    }

private:
    void post(unsigned number) {
        constexpr std::array opcodes{IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND, IBV_WR_ATOMIC_FETCH_AND_ADD};
        ibv_sge data = sge_;
        ibv_send_wr request{.sg_list = &data,
                            .num_sge = 1,
                            .opcode = opcodes[number % (device_.attributes.atomic_cap != IBV_ATOMIC_NONE ? 4 : 3)],
                            .send_flags = IBV_SEND_SIGNALED,
                            .wr = {.rdma = {remote_.addr, remote_.lkey}}};
        if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
            data.length = 8;
            request.wr.atomic = {remote_.addr, 1, 0, remote_.lkey};
        }
        endpoint_.post_send(request);
    }

    Device device_;
    Endpoint endpoint_;
    std::vector<std::uint8_t> memory_ = std::vector<std::uint8_t>(8192);
    Owned<ibv_mr> region_ = device_.register_memory(memory_);
    ibv_sge sge_{reinterpret_cast<std::uintptr_t>(memory_.data()), 8192, region_->lkey};
    ibv_sge remote_{};
};

/// Starts the other process, and returns the socket to it.
int start_peer(bool shared_receives, unsigned requests, void (*end)()) {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
    if (fork() != 0) return ends[0];
    Streamer peer("rnic1", ends[1], shared_receives);
    peer.stream(requests);
    end();
    _exit(0);
}

void outlive_peers() {
    for (unsigned round = 0; round < 20; ++round) {
        const int socket = start_peer(
            round % 2 == 0, 1 + 3 * round, round % 3 == 0 ? +[] {} : [] { raise(SIGKILL); });
        expect(Streamer("rnic0", socket, false).stream(~0U) == IBV_WC_RETRY_EXC_ERR,
               "the peer of a dead process did not run out of retries in round " + std::to_string(round));
        wait(nullptr);
    }
}

void leave_peer_running() {
    static auto* const streamer = new Streamer("rnic0", start_peer(true, ~0U, [] {}), false);
    expect(streamer->stream(100) == IBV_WC_SUCCESS, "a request failed");
}

void die_with_qp() {
    const Device device("rnic0", 1);
    std::array<std::uint8_t, 8> memory{};
    const Owned<ibv_mr> region = device.register_memory(memory);
    const Endpoint endpoint(device, {});
    raise(SIGKILL);
}

void wait_for_ever() {
    const Forger forger;
    rnicsim::Time last{};
    for (int i = 0; i < 6; ++i) {
        const auto reply = forger.ask({protocol::Call::catch_up, 0, rnicsim::never}, 0);
        expect(reply.error == 0, "a wait was refused");
        expect(reply.time >= last, "the clock went back");
        last = reply.time;
    }
    expect(last == rnicsim::Time{std::chrono::days{64}}, "the clock did not stop at 64 days");
}

} // namespace
} // namespace check

int main(int argc, char** argv) try {
    const std::map<std::string, void (*)()> programs{{"outlive-peers", check::outlive_peers},
                                                     {"leave-peer-running", check::leave_peer_running},
                                                     {"die-with-qp", check::die_with_qp},
                                                     {"wait-for-ever", check::wait_for_ever}};
    const auto program = programs.find(argc == 2 ? argv[1] : "");
    check::expect(program != programs.end(), "give the name of a program");
    program->second();
    std::puts("finished");
    return 0;
} catch (const check::Failure& failure) {
    std::fprintf(stderr, "exec_helper: %s\n", failure.what());
    return 1;
}
