#include <rnicsim/abi/mlx5_commands.hpp>
#include <rnicsim/interfaces/mlx5/control/dispatcher.hpp>

namespace rnicsim::interfaces::hca {
namespace {

using mlx5::CommandStatus;

constexpr std::uint16_t access_register_opcode = 0x805;

constexpr std::uint16_t shared_uid = 0xffff;

/// Linux's driver asks for these at a user's request, whatever the capabilities say.
constexpr auto absent_registers = std::to_array<std::pair<std::uint16_t, std::string_view>>(
    {{0x5002, "the cable module (PMLP)"}, {0x9014, "the cable module (MCIA)"}, {0x9028, "firmware activation (MFRL)"}});

struct StatusRow {
    CommandStatus status;
    std::string_view name;
};

StatusRow status_for(const device::Refusal& refusal) {
    const std::string_view rule = refusal.rule;
    if (rule == "command-unknown") return {CommandStatus::bad_opcode, "BAD_OP"};
    if (rule == "command-input-length") return {CommandStatus::bad_input_length, "BAD_INPUT_LEN"};
    if (rule == "command-output-length") return {CommandStatus::bad_output_length, "BAD_OUTPUT_LEN"};
    if (rule == "unknown-handle") return {CommandStatus::bad_resource, "BAD_RESOURCE"};
    if (rule == "table-index") return {CommandStatus::bad_index, "BAD_INDEX"};
    if (rule == "size-limit") return {CommandStatus::limit_exceeded, "EXCEED_LIM"};
    if (rule == "qp-transition") return {CommandStatus::bad_qp_state, "BAD_QP_STATE"};
    switch (refusal.error) {
    case Error::busy: return {CommandStatus::bad_resource_state, "BAD_RES_STATE"};
    case Error::not_ready: return {CommandStatus::bad_system_state, "BAD_SYS_STATE"};
    case Error::no_resources: return {CommandStatus::no_resources, "NO_RESOURCES"};
    default: return {CommandStatus::bad_parameter, "BAD_PARAM"};
    }
}

/// The same for each breach of one rule, so that a line of the kernel's log can be matched with its diagnosis.
std::uint32_t syndrome_for(std::string_view rule) {
    std::uint32_t sum = 0;
    for (const unsigned char letter : rule) sum = sum * 31 + letter;
    return sum & mlx5::number_mask;
}

} // namespace

Dispatcher::Dispatcher(Hca& hca, CommandSets sets)
    : hca_(hca), sets_(std::move(sets)),
      function_(hca, table_,
                {.census = [this] { return census(); }, .destroy_objects = [this] { destroy_objects(); }}) {
    function_.declare(table_);
    for (const auto& set : sets_) set->declare(table_);
    table_.add({access_register_opcode, "ACCESS_REG"});
}

std::string_view Dispatcher::name_of(ConstBytes input) const {
    const auto row = table_.commands.find(mlx5::get(input, mlx5::header::opcode));
    return row != table_.commands.end() ? row->second.name : "an unknown command";
}

std::optional<BusAddress> Dispatcher::operand_of(ConstBytes input) const {
    const auto row = table_.commands.find(mlx5::get(input, mlx5::header::opcode));
    return row != table_.commands.end() && row->second.operand ? row->second.operand(input) : std::nullopt;
}

Dispatcher::Outcome Dispatcher::run(Message& message) {
    Outcome outcome{"OK"};
    try {
        execute(message, outcome.subject);
    } catch (const device::Refusal& refusal) {
        const auto [status, name] = status_for(refusal);
        std::ranges::fill(message.output, 0);
        message.set(mlx5::header::status, raw(status));
        message.set(mlx5::header::syndrome, syndrome_for(refusal.rule));
        outcome.status = name;
        outcome.refusal = refusal;
    }
    return outcome;
}

Dispatcher::Outcome Dispatcher::internal_error(Message& message) {
    message.set(mlx5::header::status, raw(CommandStatus::internal_error));
    return {"INTERNAL_ERR"};
}

void Dispatcher::execute(Message& message, std::string& subject) {
    const auto opcode = message.get<std::uint16_t>(mlx5::header::opcode);
    const auto found = table_.commands.find(opcode);
    require(found != table_.commands.end(), "command-unknown", "this firmware has no opcode {:#x}", opcode);
    const CommandRow& row = found->second;
    require(message.input.size() >= row.input_size, "command-input-length", "the input has {} bytes, not {}",
            message.input.size(), row.input_size);
    require(message.output.size() >= row.output_size, "command-output-length", "the output has {} bytes, not {}",
            message.output.size(), row.output_size);
    if (message.get(mlx5::header::uid) != shared_uid)
        message.require_zero(mlx5::header::uid, "commands of user contexts (DEVX)");
    function_.check_state(opcode);
    opcode == access_register_opcode ? access_register(message, subject) : row.run(message);
}

void Dispatcher::access_register(Message& message, std::string& subject) const {
    constexpr Field register_id{0x50, 16};
    constexpr std::size_t header_size = 16;
    const bool reads = message.get(mlx5::header::op_mod) == 1;
    for (const auto& [id, feature] : absent_registers)
        require(message.get(register_id) != id, "feature-not-offered", "this adapter does not offer {}", feature);
    const auto found = table_.registers.find(message.get(register_id));
    require(found != table_.registers.end(), "register-unknown", "this firmware has no register {:#x}",
            message.get(register_id));
    const RegisterRow& row = found->second;
    subject = fmt::format("{} {}", reads ? "read" : "write", row.name);
    const Handler& handler = reads ? row.read : row.write;
    require(message.get(mlx5::header::op_mod) <= 1 && handler, "register-direction", "{} cannot be {}", row.name,
            reads ? "read" : "written");
    const ConstBytes input = message.bytes_at(header_size * 8, row.size);
    std::vector<std::uint8_t> output(input.begin(), input.end());
    Message data(input, output);
    handler(data);
    message.set_bytes(header_size * 8, output);
    if (const std::string fields = data.main_fields(); !fields.empty()) subject += " " + fields;
}

void Dispatcher::reset() {
    destroy_objects();
    function_.clear();
}

void Dispatcher::destroy_objects() {
    for (auto set = sets_.rbegin(); set != sets_.rend(); ++set) (*set)->clear();
    hca_.firmware.tables().reset();
    hca_.firmware.set_mac(hca_.mac);
    hca_.routes = {};
}

Census Dispatcher::census() const {
    Census counts = hca_.firmware.tables().census();
    for (const auto& set : sets_) set->count(counts);
    return counts;
}

} // namespace rnicsim::interfaces::hca
