#pragma once

#include <rnicsim/interfaces/mlx5/control/hca.hpp>
#include <rnicsim/interfaces/mlx5/control/ports.hpp>

#include <set>

namespace rnicsim::interfaces::hca {

/// Takes the function from disabled to initialised and back: the interface's revision, the pages that the firmware
/// borrows from the host, and the capabilities.
class FunctionCommands final : public CommandSet {
public:
    struct Objects {
        std::function<Census()> census;
        std::function<void()> destroy_objects;
    };

    FunctionCommands(Hca& hca, const CommandTable& table, Objects objects)
        : hca_(hca), table_(table), objects_(std::move(objects)) {}

    void declare(CommandTable& table) override;
    void clear() override;
    /// Refuses a command that the function is not ready for.
    void check_state(std::uint16_t opcode) const;

private:
    enum class State : std::uint8_t { disabled, enabled, initialised };

    void require_state(State wanted) const;
    void init(Message& message);
    void tear_down(Message& message);
    void disable(Message& message);
    void query_pages(Message& message) const;
    void manage_pages(Message& message);
    void take_pages(Message& message, std::uint32_t count);
    void return_pages(Message& message, std::uint32_t count);
    std::vector<std::uint8_t> offered(CapabilityPage page) const;
    void query_capabilities(Message& message) const;
    void set_capabilities(Message& message);

    Hca& hca_;
    const CommandTable& table_;
    Objects objects_;
    State state_ = State::disabled;
    std::uint32_t issi_ = 0;
    std::set<std::uint64_t> pages_;
};

} // namespace rnicsim::interfaces::hca
