/// A verbs program for `rnicsim exec`. Each thread has its own QP and CQs, and waits for each of its 64-byte WRITEs.
///
///     threaded_writes THREADS WRITES_OF_EACH
#include "../exec/verbs_check/endpoint.hpp"

#include <array>
#include <future>
#include <iostream>
#include <latch>
#include <list>

#include <sys/socket.h>
#include <unistd.h>

namespace {

struct Side {
    explicit Side(const check::Device& device) : region(device.register_memory(memory)), endpoint(device, {}) {}

    std::uintptr_t address() const { return reinterpret_cast<std::uintptr_t>(memory.data()); }

    std::array<std::uint8_t, 64> memory{};
    check::Owned<ibv_mr> region;
    check::Endpoint endpoint;
};

class Writer {
public:
    Writer(const check::Device& from, const check::Device& to) : source_(from), target_(to) {
        std::array<int, 2> ends{};
        check::expect(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "cannot make a pair of sockets");
        auto other = std::async(std::launch::async, [&] { target_.endpoint.connect(check::Peer(ends[1])); });
        source_.endpoint.connect(check::Peer(ends[0]));
        other.get();
        for (const int end : ends) close(end);
    }

    void write(std::uint64_t count) {
        ibv_sge sge{source_.address(), static_cast<std::uint32_t>(source_.memory.size()), source_.region->lkey};
        for (std::uint64_t id = 0; id < count; ++id) {
            source_.endpoint.post_send({.wr_id = id,
                                        .sg_list = &sge,
                                        .num_sge = 1,
                                        .opcode = IBV_WR_RDMA_WRITE,
                                        .send_flags = IBV_SEND_SIGNALED,
                                        .wr = {.rdma = {target_.address(), target_.region->rkey}}});
            source_.endpoint.take_send_completion(id);
        }
    }

private:
    Side source_;
    Side target_;
};

void write_in_threads(int threads, std::uint64_t writes) {
    constexpr int ipv4_gid = 1;
    const check::Device from("rnic0", ipv4_gid);
    const check::Device to("rnic1", ipv4_gid);
    std::list<Writer> writers;
    for (int thread = 0; thread < threads; ++thread) writers.emplace_back(from, to);
    std::latch all_started(threads);
    std::list<std::future<void>> running;
    for (Writer& writer : writers) {
        running.push_back(std::async(std::launch::async, [&] {
            all_started.arrive_and_wait();
            writer.write(writes);
        }));
    }
    for (std::future<void>& thread : running) thread.get();
}

} // namespace

int main(int argc, char* argv[]) {
    try {
        check::expect(argc == 3, "the arguments are THREADS and WRITES_OF_EACH");
        write_in_threads(std::stoi(argv[1]), std::stoull(argv[2]));
        return 0;
    } catch (const std::exception& error) {
        std::cerr << "threaded_writes: " << error.what() << '\n';
        return 1;
    }
}
