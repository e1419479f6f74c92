#include <rnicsim/abi/mlx5_commands.hpp>
#include <rnicsim/device/command_checks.hpp>
#include <rnicsim/interfaces/mlx5/control/command_sets.hpp>

namespace rnicsim::interfaces::hca {
namespace {

namespace eqc = mlx5::eqc;

class EqCommands final : public CommandSet {
public:
    EqCommands(Hca& hca, EventQueuesIf& eqs, std::uint32_t vectors) : hca_(hca), eqs_(eqs), vectors_(vectors) {}

    void declare(CommandTable& table) override {
        table.add({0x301, "CREATE_EQ", mlx5::header::creation_size, 16, handler(this, &EqCommands::create)});
        table.add({0x302, "DESTROY_EQ", 16, 16, handler(this, &EqCommands::destroy)});
        table.add({0x303, "QUERY_EQ", 16, mlx5::header::creation_size, handler(this, &EqCommands::query)});
    }

    void clear() override {
        for (const std::uint32_t eq : eqs_.numbers()) eqs_.destroy(eq);
    }
    void count(Census& census) const override { census.emplace_back("eqs", eqs_.numbers().size()); }

private:
    void create(Message& message) {
        message.require_zero(eqc::ignores_overrun, "EQs that ignore overruns");
        const std::uint32_t log_size = message.get(eqc::log_size);
        device::require_at_most(log_size, log_most_eq_entries, "log_eq_size");
        EqSpec spec{.ring = {.slots = 1U << log_size, .stride = sizeof(mlx5::EventEntry)},
                    .events = message.get<std::uint64_t>(eqc::event_bitmask),
                    .uar = message.get(eqc::uar),
                    .vector = message.get(eqc::vector)};
        hca_.routes.check_uar(spec.uar);
        require(spec.vector < vectors_, "table-index", "vector {} is past the MSI-X table of {}", spec.vector,
                vectors_);
        QueueBuffer buffer = queue_buffer(message, mlx5::header::page_list, message.get(eqc::log_page_size),
                                          message.get(eqc::page_offset), sizeof(mlx5::EventEntry) << log_size);
        spec.ring.offset = buffer.offset;
        spec.pages = std::move(buffer.pages);
        const std::uint32_t uar = spec.uar;
        message.set(eqc::number, eqs_.create(std::move(spec)));
        ++hca_.routes.uars.at(uar).eqs;
    }

    void destroy(Message& message) {
        const std::uint32_t eq = message.get(eqc::number);
        const std::uint32_t uar = spec_of(eq).uar;
        const auto users = std::ranges::count_if(hca_.routes.cqs, [eq](const auto& cq) { return cq.second.eq == eq; });
        device::require_unused(users, "object-in-use", "EQ", eq);
        eqs_.destroy(eq);
        --hca_.routes.uars.at(uar).eqs;
    }

    void query(Message& message) const {
        const EqSpec& spec = spec_of(message.get(eqc::number));
        message.set(eqc::log_size, floor_log2(spec.ring.slots));
        message.set(eqc::uar, spec.uar);
        message.set(eqc::vector, spec.vector);
        message.set(eqc::event_bitmask, spec.events);
    }

    const EqSpec& spec_of(std::uint32_t eq) const {
        const EqSpec* spec = eqs_.find(eq);
        if (spec == nullptr) refuse(Error::invalid, "unknown-handle", "there is no EQ {}", eq);
        return *spec;
    }

    Hca& hca_;
    EventQueuesIf& eqs_;
    const std::uint32_t vectors_;
};

} // namespace

std::unique_ptr<CommandSet> make_eq_commands(Hca& hca, EventQueuesIf& eqs, std::uint32_t vectors) {
    return std::make_unique<EqCommands>(hca, eqs, vectors);
}

} // namespace rnicsim::interfaces::hca
