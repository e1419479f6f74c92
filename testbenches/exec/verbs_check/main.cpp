/// Moves data with every operation of plain libibverbs and checks every byte. It knows nothing of rnicsim, and so
/// runs on any RDMA device.
#include "operations.hpp"

#include <algorithm>
#include <cstdio>

#include <getopt.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace check {
namespace {

constexpr const char* usage = R"(usage: verbs-check [OPTIONS]               both sides, as two processes
       verbs-check [OPTIONS] --listen PORT
       verbs-check [OPTIONS] --connect HOST --port PORT

  --device NAME        default: the first
  --peer-device NAME   of the second process; default: the same
  --gid-index N        default: 0
  --events             sleep on completion channels instead of polling
The next ones must be the same on both sides:
  --transports LIST    of rc, uc, ud, rc-srq, ud-srq; default: all
  --operations LIST    of send, send-immediate, write, write-immediate, read, compare-swap, fetch-add, burst,
                       access-error; these are the default, and further: solicited, multicast, srq-limit, lossy-stream
  --max-size BYTES     default: 300000
  --seed N

What a device lacks is skipped. Exit status: 0 passed, 1 failed, 2 bad usage, 77 all skipped.
)";

struct Settings {
    std::string device, peer_device, listen, connect, port, transports, operations;
    int gid_index = 0;
    bool events = false;
    std::uint32_t largest = 300'000;
    std::uint64_t seed = 1;
};

struct Transport {
    std::string_view name;
    ibv_qp_type type;
    bool shared_receives;
};
constexpr std::array transports{Transport{"rc", IBV_QPT_RC, false}, Transport{"uc", IBV_QPT_UC, false},
                                Transport{"ud", IBV_QPT_UD, false}, Transport{"rc-srq", IBV_QPT_RC, true},
                                Transport{"ud-srq", IBV_QPT_UD, true}};

bool is_chosen(const std::string& list, std::string_view name) {
    return list.empty() || ("," + list + ",").find("," + std::string(name) + ",") != std::string::npos;
}

template <typename Table>
bool names_only_entries_of(const std::string& list, const Table& table) {
    const auto known = std::ranges::count_if(table, [&](const auto& entry) { return is_chosen(list, entry.name); });
    return list.empty() || known == std::ranges::count(list, ',') + 1;
}

bool parse(int count, char** words, Settings& settings) {
    static constexpr auto options = std::to_array<option>({{"device", 1, nullptr, 'd'},
                                                           {"peer-device", 1, nullptr, 'D'},
                                                           {"gid-index", 1, nullptr, 'g'},
                                                           {"events", 0, nullptr, 'e'},
                                                           {"transports", 1, nullptr, 't'},
                                                           {"operations", 1, nullptr, 'o'},
                                                           {"max-size", 1, nullptr, 's'},
                                                           {"seed", 1, nullptr, 'S'},
                                                           {"listen", 1, nullptr, 'l'},
                                                           {"connect", 1, nullptr, 'c'},
                                                           {"port", 1, nullptr, 'p'},
                                                           {}});
    for (int letter = 0; (letter = getopt_long(count, words, "", options.data(), nullptr)) != -1;) {
        switch (letter) {
        case 'd': settings.device = optarg; break;
        case 'D': settings.peer_device = optarg; break;
        case 'g': settings.gid_index = std::stoi(optarg); break;
        case 'e': settings.events = true; break;
        case 't': settings.transports = optarg; break;
        case 'o': settings.operations = optarg; break;
        case 's': settings.largest = std::clamp(std::stoul(optarg), 1UL, 1UL << 30); break;
        case 'S': settings.seed = std::stoull(optarg); break;
        case 'l': settings.listen = optarg; break;
        case 'c': settings.connect = optarg; break;
        case 'p': settings.port = optarg; break;
        default: return false;
        }
    }
    return optind == count && settings.connect.empty() == settings.port.empty() &&
           names_only_entries_of(settings.transports, transports) &&
           names_only_entries_of(settings.operations, all_operations());
}

Arena share(const Device& device, const Peer& peer, std::span<std::uint8_t> aligned) {
    Arena arena{aligned.subspan(1), device.register_memory(aligned.subspan(1))};
    arena.peer_address = peer.exchange<std::uint64_t>(reinterpret_cast<std::uintptr_t>(arena.bytes.data()));
    arena.peer_key = peer.exchange(arena.region->rkey);
    return arena;
}

bool applies(const Operation& operation, const Transport& transport) {
    if (operation.name == "multicast") return transport.type == IBV_QPT_UD;
    if (operation.name == "srq-limit") return transport.shared_receives;
    return transport.type == IBV_QPT_RC || (transport.type == IBV_QPT_UC ? operation.on_uc : operation.on_ud);
}

/// Returns what is lacking, or nothing if the check has passed in both directions.
std::string_view check_operation(const Settings& settings, const Device& device, const Peer& peer,
                                 std::span<Arena> arenas, const Transport& transport, const Operation& operation,
                                 bool goes_first) {
    const auto on_both_sides = [&](bool own) { return peer.exchange(own) && own; };
    const bool atomic = operation.name == "compare-swap" || operation.name == "fetch-add";
    if (atomic && !on_both_sides(device.attributes.atomic_cap != IBV_ATOMIC_NONE)) return "atomics";
    if (operation.name == "multicast" && !on_both_sides(device.attributes.max_mcast_grp != 0)) return "multicast";
    const bool events = settings.events || operation.name == "solicited";
    std::mt19937_64 random(settings.seed);
    for (const bool initiator : {goes_first, !goes_first}) {
        Endpoint endpoint(device, {transport.type, transport.shared_receives, events});
        if (!on_both_sides(endpoint.exists())) return "such queue pairs";
        endpoint.connect(peer);
        operation.check({device, peer, endpoint, transport.type, arenas, random, settings.largest, initiator});
        peer.meet();
        endpoint.expect_no_completion();
    }
    return {};
}

int check_all(const Settings& settings, const Peer& peer, bool goes_first, bool reports) {
    const Device device(settings.device, settings.gid_index);
    const std::size_t size = settings.largest + 2 * arena_slack;
    std::vector<std::uint8_t> heap(size);
    alignas(8) std::array<std::uint8_t, 65536> stack{};
    void* mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    expect(mapping != MAP_FAILED, "out of memory");
    std::array arenas{share(device, peer, heap), share(device, peer, stack),
                      share(device, peer, {static_cast<std::uint8_t*>(mapping), size})};

    int passed = 0;
    for (const Transport& transport : transports) {
        for (const Operation& operation : all_operations()) {
            if (!applies(operation, transport) || !is_chosen(settings.transports, transport.name) ||
                !is_chosen(settings.operations, operation.name) ||
                (operation.only_if_named && settings.operations.empty()))
                continue;
            const std::string name = std::string(transport.name) + " " + std::string(operation.name);
            std::string lacking;
            try {
                lacking = check_operation(settings, device, peer, arenas, transport, operation, goes_first);
            } catch (const Failure& failure) {
                throw Failure(name + ": " + failure.what());
            }
            if (lacking.empty()) ++passed;
            if (reports)
                printf("%s %s%s\n", lacking.empty() ? "passed " : "skipped", name.c_str(),
                       lacking.empty() ? "" : (": a device has no " + lacking).c_str());
        }
    }
    return passed > 0 ? 0 : 77;
}

int run(Settings settings) {
    if (!settings.listen.empty()) return check_all(settings, Peer::listen(settings.listen), false, true);
    if (!settings.connect.empty())
        return check_all(settings, Peer::connect(settings.connect, settings.port), true, true);
    std::array<int, 2> ends{};
    expect(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "cannot make a socket pair");
    const pid_t child = fork();
    expect(child >= 0, "cannot start a second process");
    close(ends[child == 0 ? 0 : 1]);
    if (child == 0) {
        if (!settings.peer_device.empty()) settings.device = settings.peer_device;
        return check_all(settings, Peer(ends[1]), false, false);
    }
    const int result = check_all(settings, Peer(ends[0]), true, true);
    int status = 0;
    return waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == result ? result : 1;
}

} // namespace
} // namespace check

int main(int count, char** words) {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    try {
        check::Settings settings;
        if (check::parse(count, words, settings)) return check::run(settings);
    } catch (const check::Failure& failure) {
        fprintf(stderr, "FAILED %s\n", failure.what());
        return 1;
    } catch (const std::logic_error&) {
        fputs("an option needs a number\n", stderr);
    }
    fputs(check::usage, stderr);
    return 2;
}
