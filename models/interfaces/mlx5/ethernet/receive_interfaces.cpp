#include <rnicsim/interfaces/mlx5/ethernet/receive_interfaces.hpp>

namespace rnicsim::interfaces::hca::ethernet {
namespace {

namespace rqt {
constexpr Field number{0x48, 24, "rqtn"};
constexpr Field changes{0x80, 64};
constexpr Field list_type{0x1a5, 3};
constexpr Field capacity{0x1b0, 16};
constexpr Field other_functions{0x1c0, 1};
constexpr Field size{0x1d0, 16, "size"};
constexpr std::uint32_t list = 0x880;
constexpr std::uint64_t change_list = 1;
} // namespace rqt

namespace tirc {
constexpr Field number{0x48, 24, "tirn"};
constexpr Field changes{0x80, 64};
constexpr Field dispatch{0x120, 4};
constexpr Field tls{0x124, 1};
constexpr Field merging{0x194, 4};
constexpr Field queue{0x1e8, 24, "rqn"};
constexpr Field symmetric{0x200, 1};
constexpr Field tunnels{0x202, 1};
constexpr Field table{0x208, 24, "rqtn"};
constexpr Field hash_function{0x220, 4, "hash"};
constexpr Field own_frames{0x226, 2}; ///< called self_lb_block, though a bit that is set lets frames through
constexpr Field domain{0x228, 24, "td"};
constexpr std::uint32_t key = 0x240;
constexpr Field hashes_ipv6{0x380, 1};
constexpr Field hashes_udp{0x381, 1};
constexpr Field hashed_fields{0x382, 30};
constexpr Field hashed_inner_fields{0x3a2, 30};
constexpr std::uint64_t change_merging = 1U << 0;
constexpr std::uint64_t change_hash = 1U << 2;
constexpr std::uint64_t change_own_frames = 1U << 4;
constexpr std::uint32_t own_unicast = 1;
constexpr std::uint32_t own_multicast = 2;
} // namespace tirc

ReceiveHash read_receive_hash(Message& message) {
    message.require_zero(tirc::hashed_inner_fields, "tunnels");
    ReceiveHash hash{.function = message.get<ReceiveHash::Function>(tirc::hash_function),
                     .symmetric = message.get<bool>(tirc::symmetric),
                     .network = message.get<bool>(tirc::hashes_ipv6) ? FrameNetwork::ipv6 : FrameNetwork::ipv4,
                     .transport = message.get<bool>(tirc::hashes_udp) ? FrameTransport::udp : FrameTransport::tcp,
                     .fields = message.get(tirc::hashed_fields)};
    require(hash.function <= ReceiveHash::Function::toeplitz, "command-field", "there is no hash function {}",
            raw(hash.function));
    require_known_bits(hash.fields, ReceiveHash::all_fields, "the hashed fields");
    std::ranges::copy(message.bytes_at(tirc::key, hash.key.size()), hash.key.begin());
    return hash;
}

} // namespace

void ReceiveInterfaces::declare(CommandTable& table) {
    using Self = ReceiveInterfaces;
    table.add({0x900, "CREATE_TIR", 272, 16, std::bind_front(&Self::create_interface, this)});
    table.add({0x901, "MODIFY_TIR", 272, 16, std::bind_front(&Self::modify_interface, this)});
    table.add({0x902, "DESTROY_TIR", 16, 16, std::bind_front(&Self::destroy_interface, this)});
    table.add({0x916, "CREATE_RQT", 272, 16, std::bind_front(&Self::create_table, this)});
    table.add({0x917, "MODIFY_RQT", 272, 16, std::bind_front(&Self::modify_table, this)});
    table.add({0x918, "DESTROY_RQT", 16, 16,
               [this](Message& message) { count_queues(tables_.remove(message.get(rqt::number)).queues, -1); }});
    table.add_capabilities(CapabilityPage::general, [](Bytes page) {
        mlx5::set(page, {0x373, 5}, log_most_interfaces); // log_max_tir
        mlx5::set(page, {0x38b, 5}, log_most_tables);     // log_max_rqt
        mlx5::set(page, {0x393, 5}, log_longest_table);   // log_max_rqt_size
    });
    table.add_capabilities(CapabilityPage::ethernet, [](Bytes page) {
        mlx5::set(page, {0x8, 1}, 1);                  // self_lb_en_modifiable
        mlx5::set(page, {0x14, 4}, log_longest_table); // rss_ind_tbl_cap
    });
}

void ReceiveInterfaces::clear() {
    interfaces_.clear();
    tables_.clear();
}

void ReceiveInterfaces::count(Census& census) const {
    census.emplace_back("rqts", tables_.size());
    census.emplace_back("tirs", interfaces_.size());
}

std::optional<roce::FrameDelivery> ReceiveInterfaces::deliver(std::uint32_t tir, ConstBytes frame,
                                                              const roce::FrameHeaders& headers, QpHandle sender) {
    const Interface& taker = interfaces_.at(tir);
    const std::uint32_t kind = (frame[0] & 1) != 0 ? tirc::own_multicast : tirc::own_unicast;
    // An SQ that is gone by now may have been of this domain.
    if (sender != roce::from_wire && (taker.own_frames & kind) == 0 &&
        queues_.domain_of(sender).value_or(taker.domain) == taker.domain)
        return std::nullopt;
    const FrameHash hash = taker.hash.of(frame, headers);
    std::uint32_t number = taker.target;
    if (!taker.is_direct) {
        const std::vector<std::uint32_t>& choices = tables_.at(number).queues;
        number = choices[hash.value % choices.size()];
    }
    const FrameQueues::Queue& queue = queues_.receive_queue(number);
    return roce::FrameDelivery{.qp = queue.qp, .hash = hash, .strips_vlan = queue.strips_vlan};
}

std::vector<std::uint32_t> ReceiveInterfaces::read_queues(Message& message, std::uint32_t capacity) {
    const std::uint32_t size = message.get(rqt::size);
    require(std::has_single_bit(size), "command-field", "an RQT's size is a power of two, not {}", size);
    device::require_at_most(size, capacity, "the RQT's size");
    const ConstBytes list = message.bytes_at(rqt::list, std::uint64_t{size} * 4);
    std::vector<std::uint32_t> queues(size);
    for (std::uint32_t index = 0; index < size; ++index) {
        queues[index] = mlx5::get(list, {index * 32 + 8, 24});
        queues_.receive_queue(queues[index]);
    }
    return queues;
}

void ReceiveInterfaces::count_queues(const std::vector<std::uint32_t>& queues, int change) {
    for (const std::uint32_t number : queues) queues_.receive_queue(number).users += change;
}

void ReceiveInterfaces::create_table(Message& message) {
    message.require_zero(rqt::list_type, "tables of anything but RQs");
    message.require_zero(rqt::other_functions, "the RQs of other functions");
    const std::uint32_t capacity = message.get(rqt::capacity);
    device::require_at_most(capacity, 1U << log_longest_table, "the RQT's largest size");
    const std::vector<std::uint32_t> queues = read_queues(message, capacity);
    message.set(rqt::number, tables_.add({capacity, queues}));
    count_queues(queues, +1);
}

void ReceiveInterfaces::modify_table(Message& message) {
    QueueTable& table = tables_.at(message.get(rqt::number));
    const auto changes = message.get<std::uint64_t>(rqt::changes);
    require_known_bits(changes, rqt::change_list, "an RQT's changes");
    if (changes == 0) return;
    count_queues(std::exchange(table.queues, read_queues(message, table.capacity)), -1);
    count_queues(table.queues, +1);
}

std::uint32_t& ReceiveInterfaces::users_of_target(const Interface& tir) {
    return tir.is_direct ? queues_.receive_queue(tir.target).users : tables_.at(tir.target).users;
}

void ReceiveInterfaces::create_interface(Message& message) {
    message.require_zero(tirc::tls, "TLS");
    message.require_zero(tirc::merging, "LRO");
    message.require_zero(tirc::tunnels, "tunnels");
    const std::uint32_t dispatch = message.get(tirc::dispatch);
    require(dispatch <= 1, "command-field", "a TIR cannot dispatch in the way {}", dispatch);
    const Interface created{.is_direct = dispatch == 0,
                            .target = message.get(dispatch == 0 ? tirc::queue : tirc::table),
                            .domain = message.get(tirc::domain),
                            .own_frames = message.get(tirc::own_frames),
                            .hash = read_receive_hash(message)};
    std::uint32_t& target_users = users_of_target(created);
    std::uint32_t& domain_users = domains_.domain(created.domain).users;
    message.set(tirc::number, interfaces_.add(created));
    ++target_users;
    ++domain_users;
}

void ReceiveInterfaces::modify_interface(Message& message) {
    Interface& changed = interfaces_.at(message.get(tirc::number));
    const auto changes = message.get<std::uint64_t>(tirc::changes);
    require_known_bits(changes, tirc::change_merging | tirc::change_hash | tirc::change_own_frames, "a TIR's changes");
    if ((changes & tirc::change_merging) != 0) message.require_zero(tirc::merging, "LRO");
    if ((changes & tirc::change_hash) != 0) changed.hash = read_receive_hash(message);
    if ((changes & tirc::change_own_frames) != 0) changed.own_frames = message.get(tirc::own_frames);
}

void ReceiveInterfaces::destroy_interface(Message& message) {
    const Interface gone = interfaces_.remove(message.get(tirc::number));
    --users_of_target(gone);
    --domains_.domain(gone.domain).users;
}

} // namespace rnicsim::interfaces::hca::ethernet
