#include "c_boundary.hpp"

namespace rnicsim::c_boundary {
namespace {

static_assert(RNICSIM_REMOTE_ALL == rights::remote && RNICSIM_FETCH_ADD == raw(Opcode::fetch_add) &&
                  RNICSIM_SOLICITED == send_flags::solicited && RNICSIM_ERROR == raw(QpState::error) &&
                  RNICSIM_RNR_RETRY_EXCEEDED == raw(Status::rnr_retry_exceeded) &&
                  RNICSIM_HAS_IMMEDIATE == completion_flags::has_immediate &&
                  RNICSIM_LONGEST_FRAME == net::longest_frame,
              "these pass unchanged");

thread_local std::array<char, 1024> error_text{};

constexpr std::array<std::pair<std::uint64_t, Opcode>, 3> renumbered_opcodes{
    {{RNICSIM_SEND_INVALIDATE, Opcode::send_with_invalidate},
     {RNICSIM_RECEIVE, Opcode::receive},
     {RNICSIM_RECEIVE_WRITE_IMMEDIATE, Opcode::receive_write_with_immediate}}};

Opcode opcode_from_c(std::uint64_t opcode) {
    for (const auto& [outer, inner] : renumbered_opcodes) {
        if (outer == opcode) return inner;
    }
    if (opcode > RNICSIM_FETCH_ADD) throw InputError(fmt::format("{} is no opcode", opcode));
    return static_cast<Opcode>(opcode);
}

std::uint64_t opcode_to_c(Opcode opcode) {
    for (const auto& [outer, inner] : renumbered_opcodes) {
        if (inner == opcode) return outer;
    }
    return raw(opcode);
}

std::uint8_t narrow_to_byte(std::uint64_t value, const char* name) {
    if (value > UINT8_MAX) throw InputError(fmt::format("{:#x} is not valid as `{}`", value, name));
    return value;
}

} // namespace

std::mutex& shared_state() {
    static std::mutex mutex;
    return mutex;
}

void set_error(const char* function, const char* text) noexcept {
    std::snprintf(error_text.data(), error_text.size(), "%s: %s", function, text);
}

std::uint32_t narrow(std::uint64_t value, const char* name) {
    if (value > UINT32_MAX) throw InputError(fmt::format("`{}` is {:#x}, which does not fit in 32 bits", name, value));
    return value;
}

golden::Request from_c(const rnicsim_request& request) {
    return {request.id,
            opcode_from_c(request.opcode),
            narrow_to_byte(request.flags, "flags"),
            request.address,
            narrow(request.length, "length"),
            request.remote_address,
            MemoryKey{narrow(request.remote_key, "remote_key")},
            narrow(request.immediate, "immediate"),
            request.compare,
            request.swap_or_add};
}

rnicsim_request to_c(const golden::Request& request) {
    return {request.id,      opcode_to_c(request.opcode), request.flags,           request.address,
            request.length,  request.remote_address,      raw(request.remote_key), request.immediate,
            request.compare, request.swap_or_add};
}

Completion from_c(const rnicsim_completion& completion) {
    return {.id = completion.id,
            .length = narrow(completion.length, "length"),
            .immediate = narrow(completion.immediate, "immediate"),
            .opcode = opcode_from_c(completion.opcode),
            .status = Status{narrow_to_byte(completion.status, "status")},
            .flags = static_cast<std::uint8_t>(completion.flags & RNICSIM_HAS_IMMEDIATE)};
}

rnicsim_completion to_c(const Completion& completion) {
    const std::uint64_t flags =
        (completion.flags & (completion_flags::has_grh | completion_flags::has_immediate)) |
        ((completion.flags & completion_flags::has_invalidated_key) != 0 ? RNICSIM_HAS_INVALIDATED : 0);
    return {completion.id, opcode_to_c(completion.opcode), raw(completion.status),   completion.length,
            flags,         completion.immediate,           raw(completion.source_qp)};
}

} // namespace rnicsim::c_boundary

const char* rnicsim_error() { return rnicsim::c_boundary::error_text.data(); }
