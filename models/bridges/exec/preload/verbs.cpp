/// The few places where libibverbs itself is hooked: to charge for posts and polls, which make no system call, and
/// to keep simulated addresses away from the real neighbour table.
#include "hooks.hpp"
#include "idling.hpp"
#include "session.hpp"

#include <algorithm>
#include <utility>

#include <infiniband/verbs.h>
#include <pthread.h>

namespace rnicsim::exec {
namespace {

pthread_mutex_t wrapping_lock = PTHREAD_MUTEX_INITIALIZER;

/// Puts `around` in the place of a provider's function, which it gets as its first argument.
template <auto around, typename Function>
class Wrapper;

template <auto around, typename Result, typename... Arguments>
class Wrapper<around, Result (*)(Arguments...)> {
public:
    using Function = Result (*)(Arguments...);

    static void install(Function& function) {
        static constexpr auto entries = make_entries(std::make_index_sequence<most_originals>{});
        if (function == nullptr || std::ranges::find(entries, function) != entries.end()) return;
        pthread_mutex_lock(&wrapping_lock);
        for (std::size_t i = 0; i < most_originals; ++i) {
            if (originals[i] != function && originals[i] != nullptr) continue;
            originals[i] = std::exchange(function, entries[i]);
            break;
        }
        pthread_mutex_unlock(&wrapping_lock);
    }

private:
    static constexpr std::size_t most_originals = 16;
    static inline std::array<Function, most_originals> originals{};

    template <std::size_t index>
    static Result enter(Arguments... arguments) {
        return around(originals[index], arguments...);
    }
    template <std::size_t... index>
    static constexpr std::array<Function, most_originals> make_entries(std::index_sequence<index...> /*indices*/) {
        return {enter<index>...};
    }
};

template <auto around, typename Function>
void wrap(Function& function) {
    Wrapper<around, Function>::install(function);
}

/// `poll_cq` returns how many completions it has found.
int time_poll(const void* cq, int wanted, const auto& poll_cq) {
    catch_up();
    const Time began = thread.clock;
    thread.polling = true;
    const int found = poll_cq();
    thread.polling = false;
    // Whoever has taken the latest completion has reached its time.
    if (found > 0 && (found < wanted || wanted == 1)) thread.clock = std::max(thread.clock, thread.last_completion);
    const Costs& costs = process.welcome.costs;
    if (found == 0 && repeats_last_poll(cq)) {
        // This poll stands for all that the thread sleeps through, so it delays neither the bus nor the next one.
        thread.held_store = {};
        charge(Duration{1});
    } else {
        const Duration doorbell = thread.held_store.size != 0 ? costs.store : 0ns;
        charge(doorbell + costs.poll_call + costs.poll_completion * std::max(found, 0));
    }
    if (found > 0) {
        note_progress();
    } else {
        note_nothing_found(cq, began);
    }
    if (thread.held_store.size != 0) call_idle({});
    return found;
}

constexpr auto timed_poll = [](auto poll, ibv_cq* cq, int wanted, ibv_wc* completions) {
    return time_poll(cq, wanted, [&] { return poll(cq, wanted, completions); });
};

constinit thread_local bool poll_exhausted = false;

constexpr auto timed_start_poll = [](auto start, ibv_cq_ex* cq, ibv_poll_cq_attr* attributes) {
    int error = 0;
    poll_exhausted = false;
    time_poll(cq, 1, [&] { return (error = start(cq, attributes)) == 0 ? 1 : 0; });
    return error;
};

constexpr auto timed_next_poll = [](auto next, ibv_cq_ex* cq) {
    const int error = next(cq);
    if (error == 0) charge(process.welcome.costs.poll_completion);
    // The program may go on asking for the next, without starting over.
    if (error != 0 && std::exchange(poll_exhausted, true)) time_poll(cq, 1, [] { return 0; });
    return error;
};

constexpr auto timed_post = [](auto post, auto* queue, auto* requests, auto** refused) {
    const Costs& costs = process.welcome.costs;
    Duration cost = costs.post_call;
    for (const auto* request = requests; request != nullptr; request = request->next) cost += costs.post_request;
    charge(cost);
    note_progress();
    const int error = post(queue, requests, refused);
    // The program may try again and again until the adapter has made room.
    if (error != 0) catch_up();
    return error;
};

constexpr auto timed_start_post = [](auto start, ibv_qp_ex* qp) {
    charge(process.welcome.costs.post_call);
    note_progress();
    start(qp);
};

constexpr auto timed_request = [](auto add, auto... arguments) {
    charge(process.welcome.costs.post_request);
    add(arguments...);
};

ibv_cq_ex* charge_for_polls(ibv_cq_ex* cq) {
    if (cq == nullptr || !process.joined) return cq;
    wrap<timed_start_poll>(cq->start_poll);
    wrap<timed_next_poll>(cq->next_poll);
    return cq;
}

constexpr auto create_timed_cq = [](auto create, ibv_context* context, ibv_cq_init_attr_ex* attributes) {
    return charge_for_polls(create(context, attributes));
};

ibv_context* charge_for_data_path(ibv_context* context) {
    if (context == nullptr || !process.joined) return context;
    wrap<timed_poll>(context->ops.poll_cq);
    wrap<timed_post>(context->ops.post_send);
    wrap<timed_post>(context->ops.post_recv);
    wrap<timed_post>(context->ops.post_srq_recv);
    if (verbs_context* extended = verbs_get_ctx_op(context, create_cq_ex))
        wrap<create_timed_cq>(extended->create_cq_ex);
    return context;
}

/// Each request has one of these calls. Providers change wr_complete as they go, so it is left alone.
void charge_for_requests(ibv_qp_ex& qp) {
    wrap<timed_start_post>(qp.wr_start);
    wrap<timed_request>(qp.wr_set_sge);
    wrap<timed_request>(qp.wr_set_sge_list);
    wrap<timed_request>(qp.wr_set_inline_data);
    wrap<timed_request>(qp.wr_set_inline_data_list);
    wrap<timed_request>(qp.wr_bind_mw);
    wrap<timed_request>(qp.wr_local_inv);
}

/// RTLD_NEXT does not see a libibverbs that came in through dlopen(), as it does in Python.
template <auto hook>
decltype(hook) from_libibverbs(const char* name, const char* library = "libibverbs.so.1") {
    return reinterpret_cast<decltype(hook)>(dlsym(dlopen(library, RTLD_LAZY), name));
}

} // namespace

HOOK(ibv_context*, ibv_open_device, ibv_device* device) {
    return charge_for_data_path(from_libibverbs<hook_ibv_open_device>("ibv_open_device")(device));
}

HOOK(ibv_qp_ex*, ibv_qp_to_qp_ex, ibv_qp* qp) {
    ibv_qp_ex* extended = from_libibverbs<hook_ibv_qp_to_qp_ex>("ibv_qp_to_qp_ex")(qp);
    if (extended != nullptr && process.joined) charge_for_requests(*extended);
    return extended;
}

HOOK(ibv_context*, mlx5dv_open_device, ibv_device* device, void* attributes) {
    return charge_for_data_path(
        from_libibverbs<hook_mlx5dv_open_device>("mlx5dv_open_device", "libmlx5.so.1")(device, attributes));
}

HOOK(ibv_cq_ex*, mlx5dv_create_cq, ibv_context* context, ibv_cq_init_attr_ex* attributes, void* own) {
    return charge_for_polls(
        from_libibverbs<hook_mlx5dv_create_cq>("mlx5dv_create_cq", "libmlx5.so.1")(context, attributes, own));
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
