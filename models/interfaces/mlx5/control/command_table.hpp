#pragma once

#include <rnicsim/interfaces/mlx5/control/message.hpp>

#include <functional>
#include <map>

namespace rnicsim::interfaces::hca {

/// May throw a device::Refusal, and then has changed nothing.
using Handler = std::function<void(Message&)>;

struct CommandRow {
    std::uint16_t opcode = 0;
    std::string_view name;
    std::uint32_t input_size = 16; ///< the least, in bytes, like the next
    std::uint32_t output_size = 16;
    Handler run;
    /// Where a word of host memory lies that the command needs, if it needs one. It comes as Message::operand.
    std::function<std::optional<BusAddress>(ConstBytes input)> operand{};
};

/// A register of ACCESS_REG. Its Message is the register's data alone, and the output starts as a copy of the input.
struct RegisterRow {
    std::uint16_t id = 0;
    std::string_view name;
    std::uint32_t size = 0;
    Handler read{};  ///< empty if it cannot be read
    Handler write{}; ///< likewise
};

enum class CapabilityPage : std::uint16_t { general = 0, ethernet = 1, atomic = 3, roce = 4, flow_tables = 7 };

/// All that the firmware answers. Each set of commands adds its own rows.
struct CommandTable {
    void add(CommandRow row) { commands.emplace(row.opcode, std::move(row)); }
    void add_register(RegisterRow row) { registers.emplace(row.id, std::move(row)); }
    /// Several may write fields of one page.
    void add_capabilities(CapabilityPage page, std::function<void(Bytes)> fill) {
        capabilities.emplace(page, std::move(fill));
    }

    std::map<std::uint16_t, CommandRow> commands;
    std::map<std::uint16_t, RegisterRow> registers;
    std::multimap<CapabilityPage, std::function<void(Bytes)>> capabilities;
};

/// How many objects of each kind exist.
using Census = std::vector<std::pair<std::string_view, std::size_t>>;

/// The commands for some kinds of object, and those objects.
class CommandSet {
public:
    virtual ~CommandSet() = default;
    virtual void declare(CommandTable& table) = 0;
    /// Forgets every object. The neutral firmware's are destroyed just after.
    virtual void clear() = 0;
    /// Adds those that the neutral firmware does not count.
    virtual void count(Census& /*census*/) const {}
};

using CommandSets = std::vector<std::unique_ptr<CommandSet>>;

} // namespace rnicsim::interfaces::hca
