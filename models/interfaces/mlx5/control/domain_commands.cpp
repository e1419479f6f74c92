#include <rnicsim/abi/mlx5_commands.hpp>
#include <rnicsim/interfaces/mlx5/control/command_sets.hpp>

namespace rnicsim::interfaces::hca {
namespace {

// To the firmware every PD is the kernel's: a process is confined by the UARs that it is given.
class DomainCommands final : public CommandSet {
public:
    explicit DomainCommands(Hca& hca) : hca_(hca) {}

    void declare(CommandTable& table) override {
        constexpr Field pd = mlx5::header::number("pd"), xrcd = mlx5::header::number("xrcd");
        table.add({0x800, "ALLOC_PD", 16, 16, [=, this](Message& message) { message.set(pd, allocate(false)); }});
        table.add({0x801, "DEALLOC_PD", 16, 16, [=, this](Message& message) { release(hca_.pd(message.get(pd))); }});
        table.add({0x802, "ALLOC_UAR", 16, 16, handler(this, &DomainCommands::allocate_uar)});
        table.add({0x803, "DEALLOC_UAR", 16, 16, handler(this, &DomainCommands::release_uar)});
        table.add({0x80e, "ALLOC_XRCD", 16, 16, [=, this](Message& message) { message.set(xrcd, allocate(true)); }});
        table.add(
            {0x80f, "DEALLOC_XRCD", 16, 16, [=, this](Message& message) { release(hca_.xrcd(message.get(xrcd))); }});
    }

    void clear() override {} // all is in the routes
    void count(Census& census) const override { census.emplace_back("uars", hca_.routes.uars.size()); }

private:
    static constexpr Field uar_number = mlx5::header::number("uar");

    std::uint32_t allocate(bool for_xrc) {
        const std::uint32_t number = hca_.execute(command::CreatePd{}).handle;
        hca_.routes.domains[PdHandle{number}] = for_xrc;
        return number;
    }

    void release(PdHandle domain) {
        hca_.execute(command::DestroyPd{domain});
        hca_.routes.domains.erase(domain);
    }

    void allocate_uar(Message& message) {
        auto& uars = hca_.routes.uars;
        if (uars.size() == hca_.limits.max_contexts) {
            refuse(Error::no_resources, "resource-limit", "all {} UARs of adapter.limits.contexts are in use",
                   uars.size());
        }
        std::uint32_t uar = mlx5::bar::first_uar;
        for (auto used = uars.begin(); used != uars.end() && used->first == uar; ++used) ++uar;
        uars[uar] = {};
        message.set(uar_number, uar);
    }

    void release_uar(Message& message) {
        const std::uint32_t uar = message.get(uar_number);
        hca_.routes.check_uar(uar);
        Routes::Uar& entry = hca_.routes.uars.at(uar);
        if (entry.eqs != 0) refuse(Error::busy, "context-in-use", "{} EQs still use UAR {}", entry.eqs, uar);
        entry.freed = true;
        if (entry.queues == 0) hca_.routes.uars.erase(uar);
    }

    Hca& hca_;
};

} // namespace

std::unique_ptr<CommandSet> make_domain_commands(Hca& hca) { return std::make_unique<DomainCommands>(hca); }

} // namespace rnicsim::interfaces::hca
