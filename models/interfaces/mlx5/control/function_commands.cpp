#include <rnicsim/abi/mlx5_commands.hpp>
#include <rnicsim/interfaces/mlx5/control/function_commands.hpp>

namespace rnicsim::interfaces::hca {
namespace {

constexpr std::uint16_t enable_opcode = 0x104;
constexpr std::uint32_t boot_pages = 6;
constexpr std::uint32_t needed_pages = 256; ///< in all, before INIT_HCA
constexpr std::uint32_t most_pages = 1U << 20;
constexpr std::uint32_t capability_page_size = 4096;
constexpr std::uint32_t after_header = 0x80;
constexpr Field function_id{0x50, 16}, page_count{0x60, 32, "pages"}, current_issi{0x50, 16, "issi"};

void require_own_function(Message& message) {
    require(message.get(function_id) == 0, "unknown-handle", "there is no function {}", message.get(function_id));
}

CapabilityPage page_of(Message& message) { return CapabilityPage{message.get<std::uint16_t>({0x30, 15, "type"})}; }

} // namespace

void FunctionCommands::declare(CommandTable& table) {
    const auto member = [this](auto handler) { return Handler(std::bind_front(handler, this)); };
    table.add({0x100, "QUERY_HCA_CAP", 16, 16, member(&FunctionCommands::query_capabilities)});
    table.add({0x102, "INIT_HCA", 16, 16, member(&FunctionCommands::init)});
    table.add({0x103, "TEARDOWN_HCA", 16, 16, member(&FunctionCommands::tear_down)});
    table.add({enable_opcode, "ENABLE_HCA", 16, 8, [this](Message& message) {
                   require_own_function(message);
                   state_ = std::max(state_, State::enabled);
               }});
    table.add({0x105, "DISABLE_HCA", 16, 8, member(&FunctionCommands::disable)});
    table.add({0x107, "QUERY_PAGES", 16, 16, member(&FunctionCommands::query_pages)});
    table.add({0x108, "MANAGE_PAGES", 16, 16, member(&FunctionCommands::manage_pages)});
    table.add({0x109, "SET_HCA_CAP", 16 + capability_page_size, 16, member(&FunctionCommands::set_capabilities)});
    table.add({0x10a, "QUERY_ISSI", 16, 112, [this](Message& message) {
                   message.set(current_issi, issi_);
                   message.set({0x360, 32, "supported"}, 1U << 1);
               }});
    table.add({0x10b, "SET_ISSI", 16, 16, [this](Message& message) {
                   require(message.get(current_issi) == 1, "driver-version", "this firmware speaks only ISSI 1");
                   issi_ = 1;
               }});
    table.add({0x80d, "NOP", 16, 16, [](Message&) {}});
}

void FunctionCommands::clear() {
    state_ = State::disabled;
    issi_ = 0;
    pages_.clear();
    hca_.chosen_qp_limit.reset();
}

void FunctionCommands::check_state(std::uint16_t opcode) const {
    constexpr std::uint16_t first_object_opcode = 0x200, access_register = 0x805, nop = 0x80d;
    if (opcode == enable_opcode || opcode == nop) return;
    const bool needs_init = opcode >= first_object_opcode && opcode != access_register;
    if (state_ < (needs_init ? State::initialised : State::enabled)) {
        refuse(Error::not_ready, "device-inactive", "{} must come first",
               state_ == State::disabled ? "ENABLE_HCA" : "INIT_HCA");
    }
}

void FunctionCommands::require_state(State wanted) const {
    if (state_ == wanted) return;
    refuse(Error::not_ready, "device-inactive", "{} must come first",
           wanted == State::initialised ? "INIT_HCA" : "TEARDOWN_HCA");
}

void FunctionCommands::init(Message& /*message*/) {
    require_state(State::enabled);
    if (pages_.size() < needed_pages) {
        refuse(Error::no_resources, "firmware-pages", "the firmware has {} of the {} pages that QUERY_PAGES asks for",
               pages_.size(), needed_pages);
    }
    state_ = State::initialised;
}

void FunctionCommands::tear_down(Message& message) {
    constexpr std::uint32_t graceful = 0, fast = 2;
    const std::uint32_t profile = message.get({0x50, 16, "profile"});
    require(profile == graceful || profile == fast, "command-field", "teardown profile {} is not offered", profile);
    require_state(State::initialised);
    if (profile == fast) return; // the driver goes on to disable the interface, which destroys all
    std::string left;
    for (const auto& [kind, count] : objects_.census()) {
        if (count != 0) left += fmt::format("{}{}: {}", left.empty() ? "" : ", ", kind, count);
    }
    objects_.destroy_objects();
    state_ = State::enabled;
    if (!left.empty()) message.warning = {"reset-with-resources", "objects were not destroyed: " + left};
}

void FunctionCommands::disable(Message& message) {
    require_own_function(message);
    require_state(State::enabled);
    if (!pages_.empty())
        message.warning = {"firmware-pages",
                           fmt::format("{} of the firmware's pages were not taken back", pages_.size())};
    clear();
}

void FunctionCommands::query_pages(Message& message) const {
    const std::uint32_t stage = message.get({0x30, 16, "stage"});
    require(stage >= 1 && stage <= 3, "command-field", "there are no pages of kind {}", stage);
    const std::size_t wanted = stage == 1 ? boot_pages : needed_pages;
    message.set(page_count, wanted - std::min(wanted, pages_.size()));
}

void FunctionCommands::manage_pages(Message& message) {
    constexpr std::uint32_t give = 1, take_back = 2;
    const std::uint32_t operation = message.get({0x30, 16, "op_mod"});
    require(operation <= take_back, "command-field", "operation {} is unknown", operation);
    require_own_function(message);
    if (operation == give) take_pages(message, message.get(page_count));
    if (operation == take_back) return_pages(message, message.get(page_count));
}

void FunctionCommands::take_pages(Message& message, std::uint32_t count) {
    const ConstBytes list = message.bytes_at(after_header, std::uint64_t{count} * sizeof(mlx5::Big64));
    require(pages_.size() + count <= most_pages, "size-limit", "the firmware takes at most {} pages", most_pages);
    std::set<std::uint64_t> given;
    for (std::size_t at = 0; at < list.size(); at += sizeof(mlx5::Big64)) {
        const std::uint64_t page = load<mlx5::Big64>(&list[at]);
        require(page != 0 && page % page_size == 0, "firmware-pages", "{:#x} is no page's address", page);
        require(!pages_.contains(page) && given.insert(page).second, "firmware-pages",
                "the page at {:#x} is given twice", page);
    }
    pages_.merge(given);
}

void FunctionCommands::return_pages(Message& message, std::uint32_t count) {
    require(message.output.size() >= after_header / 8 + std::uint64_t{count} * sizeof(mlx5::Big64),
            "command-output-length", "the output has no room for {} pages", count);
    const std::size_t kept = state_ == State::initialised ? needed_pages : 0;
    std::uint32_t returned = 0;
    for (; returned < count && pages_.size() > kept; ++returned)
        message.set({after_header + returned * 64, 64}, pages_.extract(pages_.begin()).value());
    message.set({0x40, 32, "pages"}, returned);
}

std::vector<std::uint8_t> FunctionCommands::offered(CapabilityPage page) const {
    const auto [first, last] = table_.capabilities.equal_range(page);
    require(first != last, "feature-not-offered", "this firmware has no capabilities of type {:#x}", raw(page));
    std::vector<std::uint8_t> bytes(capability_page_size);
    for (auto fill = first; fill != last; ++fill) fill->second(bytes);
    return bytes;
}

void FunctionCommands::query_capabilities(Message& message) const {
    const CapabilityPage page = page_of(message);
    std::vector<std::uint8_t> bytes = offered(page);
    if (message.get({0x3f, 1, "current"}) != 0 && page == CapabilityPage::general && hca_.chosen_qp_limit)
        mlx5::set(bytes, log_max_qp, floor_log2(*hca_.chosen_qp_limit));
    message.set_bytes(after_header, bytes);
}

/// Linux's driver lowers log_max_qp, and changes other fields only where the capabilities invite it to.
void FunctionCommands::set_capabilities(Message& message) {
    constexpr Field log_uar_page_size{0x490, 16};
    const CapabilityPage page = page_of(message);
    require_state(State::enabled);
    std::vector<std::uint8_t> allowed = offered(page);
    std::optional<std::uint32_t> qp_limit = hca_.chosen_qp_limit;
    if (page == CapabilityPage::general) {
        message.require_zero(log_uar_page_size.at(after_header), "UARs above 4 KiB");
        const std::uint32_t log_qps = message.get(log_max_qp.at(after_header));
        const std::uint64_t most = mlx5::get(allowed, log_max_qp);
        require(log_qps <= most, "size-limit", "log_max_qp is {}, and adapter.limits.qps allows {}", log_qps, most);
        mlx5::set(allowed, log_max_qp, log_qps);
        qp_limit = 1U << log_qps;
    }
    const auto changed = std::ranges::mismatch(allowed, message.bytes_at(after_header, capability_page_size)).in1;
    require(changed == allowed.end(), "feature-not-offered",
            "byte {:#x} of the capabilities of type {:#x} differs from what QUERY_HCA_CAP gives, and only log_max_qp "
            "can be changed",
            changed - allowed.begin(), raw(page));
    hca_.chosen_qp_limit = qp_limit;
}

} // namespace rnicsim::interfaces::hca
