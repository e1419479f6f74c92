/// The few places where libibverbs itself is hooked: to charge for posts and polls, which make no system call, and
/// to keep simulated addresses away from the real neighbour table.
#include "direct_queues.hpp"
#include "hooks.hpp"
#include "idling.hpp"
#include "readable.hpp"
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

/// The provider stops at the first request that it refuses, so the list may lead anywhere after that, or round in a
/// circle. A circle is found by Brent's method.
template <typename Request>
std::int64_t length_of(const Request* request) {
    const auto page_of = [](const void* address) { return reinterpret_cast<std::uintptr_t>(address) / 4096; };
    std::uint64_t length = 0;
    const Request* mark = nullptr;
    for (const void* known = request; request != nullptr && request != mark; request = request->next) {
        if (length != 0 && page_of(&request->next) != page_of(known) && !is_readable(&request->next)) break;
        known = &request->next;
        if (std::has_single_bit(++length)) mark = request;
    }
    return static_cast<std::int64_t>(length);
}

constexpr auto timed_post = [](auto post, auto* queue, auto* requests, auto** refused) {
    constexpr bool sends = std::is_same_v<decltype(requests), ibv_send_wr*>;
    const Costs& costs = process.welcome.costs;
    join(); // a thread that is older than the process's first verbs call may block the doorbell's trap
    charge(costs.post_call + costs.post_request * length_of(requests));
    note_progress();
    if (!sends) count_direct_receives(false);
    thread.post_is_charged = sends;
    const int error = post(queue, requests, refused);
    thread.post_is_charged = false;
    if (!sends) count_direct_receives(true);
    // The program may try again and again until the adapter has made room.
    if (error != 0) catch_up();
    return error;
};

constexpr auto timed_start_post = [](auto start, ibv_qp_ex* qp) {
    join();
    charge(process.welcome.costs.post_call);
    note_progress();
    thread.post_is_charged = true;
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
    static void* function = nullptr;
    if (function == nullptr) function = real_lookup(dlopen(library, RTLD_LAZY), name);
    return reinterpret_cast<decltype(hook)>(function);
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

HOOK(int, mlx5dv_init_obj, mlx5dv_obj* objects, std::uint64_t kinds) {
    const int error = from_libibverbs<hook_mlx5dv_init_obj>("mlx5dv_init_obj", "libmlx5.so.1")(objects, kinds);
    if (error == 0 && process.joined) add_direct_queues(*objects, kinds);
    return error;
}

HOOK(int, ibv_destroy_cq, ibv_cq* cq) {
    forget_direct_queue(cq);
    return from_libibverbs<hook_ibv_destroy_cq>("ibv_destroy_cq")(cq);
}

HOOK(int, ibv_resize_cq, ibv_cq* cq, int entries) {
    forget_direct_queue(cq);
    return from_libibverbs<hook_ibv_resize_cq>("ibv_resize_cq")(cq, entries);
}

HOOK(int, ibv_destroy_qp, ibv_qp* qp) {
    forget_direct_queue(qp);
    return from_libibverbs<hook_ibv_destroy_qp>("ibv_destroy_qp")(qp);
}

HOOK(int, ibv_destroy_srq, ibv_srq* srq) {
    forget_direct_queue(srq);
    return from_libibverbs<hook_ibv_destroy_srq>("ibv_destroy_srq")(srq);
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

void* verbs_hook_named(const char* name) {
#define OFFER(function)                                                                                                \
    if (strcmp(name, #function) == 0) return reinterpret_cast<void*>(hook_##function)
    OFFER(ibv_open_device);
    OFFER(ibv_qp_to_qp_ex);
    OFFER(ibv_destroy_cq);
    OFFER(ibv_resize_cq);
    OFFER(ibv_destroy_qp);
    OFFER(ibv_destroy_srq);
    OFFER(mlx5dv_open_device);
    OFFER(mlx5dv_create_cq);
    OFFER(mlx5dv_init_obj);
#undef OFFER
    return nullptr;
}

} // namespace rnicsim::exec
