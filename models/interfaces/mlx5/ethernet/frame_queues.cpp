#include <rnicsim/interfaces/mlx5/ethernet/frame_queues.hpp>

#include <rnicsim/abi/mlx5.hpp>
#include <rnicsim/roce/frame_sender.hpp>

namespace rnicsim::interfaces::hca::ethernet {
namespace {

/// Offsets are those of the commands, in all of which the context starts at the same bit.
namespace frame_queue {
constexpr std::uint32_t context = 0x100;
constexpr std::uint32_t command_bytes = 272;
constexpr Field former_state{0x40, 4, "from"};
constexpr Field number{0x48, 24, "queue"};
constexpr Field changes{0x80, 64};
constexpr Field reserved_key{0x100, 1};
constexpr Field state{0x108, 4, "state"};
constexpr Field hairpin{0x10e, 1};
constexpr Field real_time_stamps{0x11a, 1};
constexpr Field user_index{0x128, 24};
constexpr Field cq{0x148, 24, "cqn"};
constexpr Field ring_type{0x280, 4};
constexpr Field signature{0x284, 1};
constexpr Field page_offset{0x2ab, 5};
constexpr Field pd{0x2c8, 24, "pd"};
constexpr Field uar{0x2e8, 24, "uar"};
constexpr Field record{0x300, 64};
constexpr Field log_stride{0x38c, 4};
constexpr Field log_page_size{0x393, 5};
constexpr Field log_size{0x39b, 5, "log_size"};
constexpr Field user_memory{0x3a0, 2};
constexpr std::uint32_t pages = 0x880;
constexpr std::uint32_t cyclic = 1;

// Of an SQ alone.
constexpr Field multi_packet{0x104, 1};
constexpr Field umr_and_parser{0x10c, 2};
constexpr Field rate_limit{0x1f0, 16};
constexpr Field tis_count{0x200, 16};
constexpr Field quality_group{0x210, 16};
constexpr Field tis{0x268, 24, "tisn"};

// Of an RQ alone.
constexpr Field delay_drop_and_fcs{0x101, 2};
constexpr Field keeps_vlan{0x103, 1, "vsd"};
constexpr Field shared{0x104, 4};
constexpr Field counter_set{0x160, 8};
constexpr std::uint64_t change_stripping = 1U << 1;
constexpr std::uint64_t change_counter_set = 1U << 3;
} // namespace frame_queue

std::string_view name_of_kind(FrameQueues::Kind kind) { return kind == FrameQueues::Kind::sq ? "SQ" : "RQ"; }

RingSpec frame_ring(Message& message, const Capabilities& limits) {
    using namespace frame_queue;
    require(message.get(ring_type) == cyclic, "feature-not-offered", "the ring of an SQ or RQ can only be cyclic");
    const std::uint32_t slots = 1U << message.get(log_size);
    device::require_at_most(slots, limits.max_queue_requests, "the queue's size", "queue_requests");
    return {.record = BusAddress{message.get<std::uint64_t>(record)},
            .slots = slots,
            .stride = 1U << message.get(log_stride)};
}

} // namespace

FrameQueues::FrameQueues(Hca& hca, TransportDomains& domains, QueueCounters& counters)
    : hca_(hca), domains_(domains), counters_(counters) {
    domains.priority_changed = [this](std::uint32_t tis) {
        for (const auto& [number, queue] : queues_) {
            if (queue.send_interface == tis) apply_priority(queue);
        }
    };
}

void FrameQueues::declare(CommandTable& table) {
    constexpr std::uint32_t size = frame_queue::command_bytes;
    table.add({0x904, "CREATE_SQ", size, 16, std::bind_front(&FrameQueues::create_send_queue, this)});
    table.add({0x905, "MODIFY_SQ", size, 16, std::bind_front(&FrameQueues::modify, this, Kind::sq)});
    table.add({0x906, "DESTROY_SQ", 16, 16, std::bind_front(&FrameQueues::destroy, this, Kind::sq)});
    table.add({0x907, "QUERY_SQ", 16, size, std::bind_front(&FrameQueues::query, this, Kind::sq)});
    table.add({0x908, "CREATE_RQ", size, 16, std::bind_front(&FrameQueues::create_receive_queue, this)});
    table.add({0x909, "MODIFY_RQ", size, 16, std::bind_front(&FrameQueues::modify, this, Kind::rq)});
    table.add({0x90a, "DESTROY_RQ", 16, 16, std::bind_front(&FrameQueues::destroy, this, Kind::rq)});
    table.add({0x90b, "QUERY_RQ", 16, size, std::bind_front(&FrameQueues::query, this, Kind::rq)});
    if ((hca_.limits.features & features::raw_packet) == 0) return;
    table.add_capabilities(CapabilityPage::general, [&limits = hca_.limits](Bytes page) {
        mlx5::set(page, {0x184, 1}, 1);                                     // modify_rq_counter_set_id
        mlx5::set(page, {0x21c, 1}, 1);                                     // eth_net_offloads
        mlx5::set(page, {0x262, 1}, 1);                                     // pad_tx_eth_packet
        mlx5::set(page, {0x363, 5}, floor_log2(limits.max_qps));            // log_max_rq
        mlx5::set(page, {0x36b, 5}, floor_log2(limits.max_qps));            // log_max_sq
        mlx5::set(page, {0x3db, 5}, floor_log2(limits.max_queue_requests)); // log_max_wq_sz
    });
    table.add_capabilities(CapabilityPage::ethernet, [](Bytes page) {
        constexpr std::uint32_t not_required = 2;
        mlx5::set(page, {0x0, 1}, 1);                                      // csum_cap
        mlx5::set(page, {0x1, 1}, 1);                                      // vlan_cap
        mlx5::set(page, {0x7, 1}, 1);                                      // wqe_vlan_insert
        mlx5::set(page, {0xb, 5}, floor_log2(roce::max_large_send_bytes)); // max_lso_cap
        mlx5::set(page, {0x12, 2}, not_required);                          // wqe_inline_mode
        mlx5::set(page, {0x23, 1}, 1);                                     // cqe_checksum_full
    });
}

FrameQueues::Queue& FrameQueues::at(Kind kind, std::uint32_t number) {
    const auto found = queues_.find(QpNumber{number});
    require(found != queues_.end() && found->second.kind == kind, "unknown-handle", "there is no {} {}",
            name_of_kind(kind), number);
    return found->second;
}

FrameQueues::Queue* FrameQueues::find(QpHandle qp) {
    const auto route = hca_.routes.queues.find(qp);
    const auto found = route != hca_.routes.queues.end() ? queues_.find(route->second.number) : queues_.end();
    return found != queues_.end() ? &found->second : nullptr;
}

std::optional<std::uint32_t> FrameQueues::domain_of(QpHandle sender) {
    const Queue* queue = find(sender);
    if (queue == nullptr || queue->send_interface == 0) return std::nullopt;
    return domains_.send_interface(queue->send_interface).domain;
}

void FrameQueues::count_miss(QpHandle receiver) {
    if (const Queue* queue = find(receiver)) counters_.count_miss(queue->counter_set);
}

FrameQueues::State FrameQueues::state_of(const Queue& queue) const {
    const QpState state = hca_.execute(command::QueryQp{queue.qp}).qp.state;
    return state == QpState::sqe || state == QpState::error ? State::error : queue.commanded;
}

void FrameQueues::create_send_queue(Message& message) {
    using namespace frame_queue;
    message.require_zero(multi_packet, "descriptors with several frames");
    message.require_zero(umr_and_parser, "UMRs or a software parser on an SQ");
    message.require_zero(rate_limit, "packet pacing");
    message.require_zero(quality_group, "scheduling groups");
    message.require_zero(signature, "signed send descriptors");
    device::require_at_most(message.get(tis_count), 1, "the number of TISs");
    Queue queue{.kind = Kind::sq};
    if (message.get<bool>(tis_count)) {
        queue.send_interface = message.get(tis);
        domains_.send_interface(queue.send_interface);
    }
    hca_.routes.check_uar(message.get(uar));
    RingSpec ring = frame_ring(message, hca_.limits);
    ring.options = mlx5::send_options::offloads_frames;
    create(message, queue,
           {.send_ring = ring,
            .pd = hca_.pd(message.get(pd)),
            .capacity = {ring.slots, 0, hca_.limits.max_sges, 0, hca_.limits.max_inline_bytes}},
           message.get(uar));
    if (queue.send_interface != 0) ++domains_.send_interface(queue.send_interface).users;
}

void FrameQueues::create_receive_queue(Message& message) {
    using namespace frame_queue;
    message.require_zero(shared, "RQs that an RMP feeds");
    message.require_zero(delay_drop_and_fcs, "delayed drops or delivery of the FCS");
    Queue queue{
        .kind = Kind::rq, .counter_set = message.get(counter_set), .strips_vlan = !message.get<bool>(keeps_vlan)};
    counters_.check(queue.counter_set);
    RingSpec ring = frame_ring(message, hca_.limits);
    ring.options = mlx5::flagged_lengths | (message.get<bool>(signature) ? mlx5::signed_receives : 0);

    // An RQ that is only there to drop frames names no PD. It gets one without keys.
    if (message.get(pd) == 0) queue.own_pd = PdHandle{hca_.execute(command::CreatePd{}).handle};
    const command::CreateQp command{.receive_ring = ring,
                                    .pd = queue.own_pd ? *queue.own_pd : hca_.pd(message.get(pd)),
                                    .capacity = {0, ring.slots, 0, hca_.limits.max_sges}};
    device::program_or_undo([&] { create(message, queue, command, 0); },
                            [&] {
                                if (queue.own_pd) hca_.execute(command::DestroyPd{*queue.own_pd});
                            });
    counters_.count_user(queue.counter_set, +1);
}

void FrameQueues::create(Message& message, Queue queue, command::CreateQp command, std::uint32_t uar) {
    namespace field = frame_queue;
    message.require_zero(field::reserved_key, "the reserved key");
    message.require_zero(field::hairpin, "hairpin queues");
    message.require_zero(field::real_time_stamps, "time stamps in real time");
    message.require_zero(field::user_memory, "DEVX");
    require(message.get(field::state) == raw(State::reset), "qp-transition", "a queue starts in RST");
    RingSpec& ring = queue.kind == Kind::sq ? command.send_ring : command.receive_ring;
    QueueBuffer buffer = queue_buffer(message, field::pages, message.get(field::log_page_size),
                                      message.get(field::page_offset), std::uint64_t{ring.slots} * ring.stride);
    ring.offset = buffer.offset;
    ring.directory.pages = buffer.pages.size();
    command.send_cq = command.receive_cq = CqHandle{message.get(field::cq)};
    command.user_index = message.get(field::user_index);
    command.type = QpType::raw_packet;
    std::vector<device::PageList> pages(2);
    pages[queue.kind == Kind::sq ? 0 : 1] = std::move(buffer.pages);

    const Reply reply = hca_.execute(command, std::move(pages));
    queue.qp = QpHandle{reply.handle};
    std::ranges::copy(message.bytes_at(field::context, queue.context.size()), queue.context.begin());
    hca_.routes.add(queue.qp, {reply.qp_number, queue.kind, uar});
    queues_.emplace(reply.qp_number, queue);
    message.set(field::number, raw(reply.qp_number));
}

void FrameQueues::modify(Kind kind, Message& message) {
    using namespace frame_queue;
    Queue& queue = at(kind, message.get(number));
    const auto from = message.get<State>(former_state);
    const auto to = message.get<State>(state);
    const State now = state_of(queue);
    // Software cannot know of a failure that has just happened, so either state may be named.
    require(from == now || from == queue.commanded, "qp-transition",
            "the command takes the {} to be in state {}, but it is in {}", name_of_kind(kind), raw(from), raw(now));
    require(to == State::reset || to == State::error || (to == State::ready && now != State::error), "qp-transition",
            "an {} cannot move from state {} to {}", name_of_kind(kind), raw(now), raw(to));
    const auto changed = message.get<std::uint64_t>(changes);
    require_known_bits(changed, kind == Kind::rq ? change_stripping | change_counter_set : 0, "a queue's changes");
    const std::uint32_t set = (changed & change_counter_set) != 0 ? message.get(counter_set) : queue.counter_set;
    counters_.check(set);

    move(queue, to);
    counters_.count_user(std::exchange(queue.counter_set, set), -1);
    counters_.count_user(set, +1);
    if ((changed & change_stripping) != 0) queue.strips_vlan = !message.get<bool>(keeps_vlan);
}

void FrameQueues::move(Queue& queue, State to) {
    const auto step = [&](QpState state, std::uint32_t mask = 0) {
        hca_.execute(command::ModifyQp{queue.qp, qp_mask::state | mask, {.state = state}});
    };
    const State from = std::exchange(queue.commanded, to);
    if (from == to) return;
    if (to == State::reset) return step(QpState::reset);
    if (from == State::reset) step(QpState::init, qp_mask::port);
    if (to == State::error) return step(QpState::error);
    step(QpState::rtr);
    step(QpState::rts);
    apply_priority(queue);
}

void FrameQueues::apply_priority(const Queue& queue) {
    if (queue.send_interface != 0)
        frame_port(hca_).set_priority(queue.qp, domains_.send_interface(queue.send_interface).priority);
}

void FrameQueues::query(Kind kind, Message& message) {
    using namespace frame_queue;
    const Queue& queue = at(kind, message.get(number));
    message.set_bytes(context, queue.context);
    message.set(state, raw(state_of(queue)));
    if (kind == Kind::sq) return;
    message.set(keeps_vlan, queue.strips_vlan ? 0 : 1);
    message.set(counter_set, queue.counter_set);
}

void FrameQueues::destroy(Kind kind, Message& message) {
    const std::uint32_t number = message.get(frame_queue::number);
    const Queue& queue = at(kind, number);
    device::require_unused(queue.users, "object-in-use", name_of_kind(kind), number);
    hca_.execute(command::DestroyQp{queue.qp});
    hca_.routes.remove(queue.qp);
    if (queue.own_pd) hca_.execute(command::DestroyPd{*queue.own_pd});
    if (queue.send_interface != 0) --domains_.send_interface(queue.send_interface).users;
    counters_.count_user(queue.counter_set, -1);
    queues_.erase(QpNumber{number});
}

} // namespace rnicsim::interfaces::hca::ethernet
