#include <rnicsim/interfaces/mlx5/ethernet/transport_domains.hpp>

namespace rnicsim::interfaces::hca::ethernet {
namespace {

namespace tis {
constexpr Field number{0x48, 24, "tisn"};
constexpr Field changes{0x80, 64};
constexpr Field tls_and_affinity{0x100, 8};
constexpr Field priority{0x10c, 3, "prio"};
constexpr Field domain{0x228, 24, "td"};
constexpr Field underlay_qp{0x248, 24};
constexpr std::uint64_t change_priority = 1;
} // namespace tis

} // namespace

void TransportDomains::declare(CommandTable& table) {
    static constexpr Field number{0x48, 24, "td"};
    table.add(
        {0x816, "ALLOC_TRANSPORT_DOMAIN", 16, 16, [this](Message& message) { message.set(number, domains_.add({})); }});
    table.add({0x817, "DEALLOC_TRANSPORT_DOMAIN", 16, 16,
               [this](Message& message) { domains_.remove(message.get(number)); }});
    table.add({0x912, "CREATE_TIS", 192, 16, std::bind_front(&TransportDomains::create_interface, this)});
    table.add({0x913, "MODIFY_TIS", 192, 16, std::bind_front(&TransportDomains::modify_interface, this)});
    table.add({0x914, "DESTROY_TIS", 16, 16,
               [this](Message& message) { --domain(interfaces_.remove(message.get(tis::number)).domain).users; }});
    table.add_capabilities(CapabilityPage::general, [](Bytes page) {
        mlx5::set(page, {0x323, 5}, log_limit); // log_max_transport_domain
        mlx5::set(page, {0x37b, 5}, log_limit); // log_max_tis
    });
}

void TransportDomains::clear() {
    interfaces_.clear();
    domains_.clear();
}

void TransportDomains::count(Census& census) const {
    census.emplace_back("transport_domains", domains_.size());
    census.emplace_back("tiss", interfaces_.size());
}

void TransportDomains::create_interface(Message& message) {
    message.require_zero(tis::tls_and_affinity, "TLS or link aggregation");
    message.require_zero(tis::underlay_qp, "IPoIB");
    const SendInterface created{message.get(tis::domain), message.get<std::uint8_t>(tis::priority)};
    Domain& owner = domain(created.domain);
    message.set(tis::number, interfaces_.add(created));
    ++owner.users;
}

void TransportDomains::modify_interface(Message& message) {
    const std::uint32_t number = message.get(tis::number);
    SendInterface& changed = send_interface(number);
    const auto changes = message.get<std::uint64_t>(tis::changes);
    require_known_bits(changes, tis::change_priority, "a TIS's changes");
    if (changes == 0) return;
    changed.priority = message.get<std::uint8_t>(tis::priority);
    priority_changed(number);
}

} // namespace rnicsim::interfaces::hca::ethernet
