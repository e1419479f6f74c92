/// The few places where libibverbs itself is hooked: to charge for posts and polls, which make no system call, and
/// to keep simulated addresses away from the real neighbour table.
#include "hooks.hpp"
#include "idling.hpp"
#include "session.hpp"

#include <utility>

#include <infiniband/verbs.h>
#include <pthread.h>

namespace rnicsim::exec {
namespace {

struct DataPath {
    decltype(ibv_context_ops::poll_cq) poll_cq = nullptr;
    decltype(ibv_context_ops::post_send) post_send = nullptr;
    decltype(ibv_context_ops::post_recv) post_recv = nullptr;
    decltype(ibv_context_ops::post_srq_recv) post_srq_recv = nullptr;

    bool operator==(const DataPath&) const = default;
};

/// The providers' own functions, one entry for each set seen.
constexpr std::size_t most_data_paths = 8;
std::array<DataPath, most_data_paths> data_paths;
pthread_mutex_t data_paths_lock = PTHREAD_MUTEX_INITIALIZER;

template <std::size_t provider>
int timed_poll(ibv_cq* cq, int wanted, ibv_wc* completions) {
    catch_up();
    const Time began = thread.clock;
    thread.polling = true;
    const int found = data_paths[provider].poll_cq(cq, wanted, completions);
    thread.polling = false;
    // Whoever has taken the latest completion has reached its time.
    if (found > 0 && (found < wanted || wanted == 1)) thread.clock = std::max(thread.clock, thread.last_completion);
    const Costs& costs = process.welcome.costs;
    charge(costs.poll_call + costs.poll_completion * std::max(found, 0));
    if (found > 0) {
        note_progress();
    } else {
        note_nothing_found(cq, began);
    }
    if (thread.held_store.size != 0) call_idle({});
    return found;
}

template <std::size_t provider, auto post, typename Queue, typename WorkRequest>
int timed_post(Queue* queue, WorkRequest* requests, WorkRequest** refused) {
    const Costs& costs = process.welcome.costs;
    Duration cost = costs.post_call;
    for (const WorkRequest* request = requests; request != nullptr; request = request->next) cost += costs.post_request;
    charge(cost);
    note_progress();
    const int error = (data_paths[provider].*post)(queue, requests, refused);
    // The program may try again and again until the adapter has made room.
    if (error != 0) catch_up();
    return error;
}

template <std::size_t... provider>
constexpr auto timed_paths(std::index_sequence<provider...> /*providers*/) {
    return std::array{DataPath{timed_poll<provider>, timed_post<provider, &DataPath::post_send>,
                               timed_post<provider, &DataPath::post_recv>,
                               timed_post<provider, &DataPath::post_srq_recv>}...};
}

void charge_for_data_path(ibv_context_ops& operations) {
    static constexpr auto timed = timed_paths(std::make_index_sequence<most_data_paths>{});
    const DataPath own{operations.poll_cq, operations.post_send, operations.post_recv, operations.post_srq_recv};
    pthread_mutex_lock(&data_paths_lock);
    for (std::size_t i = 0; i < most_data_paths; ++i) {
        if (data_paths[i] != own && data_paths[i] != DataPath{}) continue;
        data_paths[i] = own;
        operations.poll_cq = timed[i].poll_cq;
        operations.post_send = timed[i].post_send;
        operations.post_recv = timed[i].post_recv;
        operations.post_srq_recv = timed[i].post_srq_recv;
        break;
    }
    pthread_mutex_unlock(&data_paths_lock);
}

/// RTLD_NEXT does not see a libibverbs that came in through dlopen(), as it does in Python.
template <auto hook>
decltype(hook) from_libibverbs(const char* name) {
    return reinterpret_cast<decltype(hook)>(dlsym(dlopen("libibverbs.so.1", RTLD_LAZY), name));
}

} // namespace

HOOK(ibv_context*, ibv_open_device, ibv_device* device) {
    ibv_context* context = from_libibverbs<hook_ibv_open_device>("ibv_open_device")(device);
    if (context != nullptr && process.joined) charge_for_data_path(context->ops);
    return context;
}

HOOK(int, ibv_resolve_eth_l2_from_gid, ibv_context* context, ibv_ah_attr* address, std::uint8_t* mac,
     std::uint16_t* vlan) {
    if (!process.joined) {
        return from_libibverbs<hook_ibv_resolve_eth_l2_from_gid>("ibv_resolve_eth_l2_from_gid")(context, address, mac,
                                                                                                vlan);
    }
    if (vlan != nullptr) *vlan = 0xffff;
    const int error = call(Call::neighbour, bytes_of(address->grh.dgid), 0, {mac, ETHERNET_LL_SIZE}).error;
    if (error != 0) errno = error;
    return -error;
}

} // namespace rnicsim::exec
