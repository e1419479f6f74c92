#pragma once

#include <rnicsim/interfaces/mlx5/control/function_commands.hpp>

namespace rnicsim::interfaces::hca {

/// Hands each command to its handler, and turns a refusal into the status that hardware gives. It has no notion of
/// time.
class Dispatcher {
public:
    struct Outcome {
        std::string_view status;
        std::string subject{}; ///< what to add to the command's name, such as its register's
        std::optional<device::Refusal> refusal{};
    };

    /// Each of `sets` may refer to those before it.
    Dispatcher(Hca& hca, CommandSets sets);

    std::string_view name_of(ConstBytes input) const;
    std::optional<BusAddress> operand_of(ConstBytes input) const;
    Outcome run(Message& message);
    static Outcome internal_error(Message& message);

    /// Destroys every object, and leaves the function disabled.
    void reset();
    Census census() const;

private:
    void execute(Message& message, std::string& subject);
    void access_register(Message& message, std::string& subject) const;
    void destroy_objects();

    Hca& hca_;
    CommandTable table_;
    CommandSets sets_;
    FunctionCommands function_;
};

} // namespace rnicsim::interfaces::hca
