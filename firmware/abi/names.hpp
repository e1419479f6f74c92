/// The names under which logs, waves and diagnoses show the shared vocabulary: those of libibverbs.
#pragma once

#include <rnicsim/abi/verbs.hpp>

#include <string_view>

namespace rnicsim {

namespace detail {
template <std::size_t size, typename Enum>
constexpr std::string_view pick_name(const std::array<std::string_view, size>& names, Enum value) {
    return raw(value) < size && !names[raw(value)].empty() ? names[raw(value)] : "UNKNOWN";
}
} // namespace detail

inline constexpr auto qp_type_names =
    std::to_array<std::string_view>({"", "GSI", "RC", "UC", "UD", "", "", "", "RAW_PACKET", "XRC_SEND", "XRC_RECV"});
inline constexpr auto qp_state_names =
    std::to_array<std::string_view>({"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"});
inline constexpr auto opcode_names = std::to_array<std::string_view>(
    {"RDMA_WRITE", "RDMA_WRITE_WITH_IMM", "SEND", "SEND_WITH_IMM", "RDMA_READ", "CMP_AND_SWP", "FETCH_AND_ADD",
     "SEND_WITH_INV", "LOCAL_INV", "FAST_REG", "BIND_MW", "NOP", "RECV", "RECV_RDMA_WITH_IMM"});
inline constexpr auto status_names = std::to_array<std::string_view>({"SUCCESS",
                                                                      "LOC_LEN_ERR",
                                                                      "LOC_QP_OP_ERR",
                                                                      "",
                                                                      "LOC_PROT_ERR",
                                                                      "WR_FLUSH_ERR",
                                                                      "MW_BIND_ERR",
                                                                      "BAD_RESP_ERR",
                                                                      "LOC_ACCESS_ERR",
                                                                      "REM_INV_REQ_ERR",
                                                                      "REM_ACCESS_ERR",
                                                                      "REM_OP_ERR",
                                                                      "RETRY_EXC_ERR",
                                                                      "RNR_RETRY_EXC_ERR",
                                                                      "",
                                                                      "",
                                                                      "REM_ABORT_ERR",
                                                                      "",
                                                                      "",
                                                                      "FATAL_ERR",
                                                                      "",
                                                                      "GENERAL_ERR"});
inline constexpr auto event_names = std::to_array<std::string_view>(
    {"CQ_ERR", "QP_FATAL", "QP_REQ_ERR", "QP_ACCESS_ERR", "COMM_EST", "SQ_DRAINED", "", "", "DEVICE_FATAL",
     "PORT_ACTIVE", "PORT_ERR", "", "", "", "SRQ_ERR", "SRQ_LIMIT_REACHED", "QP_LAST_WQE_REACHED", "", "GID_CHANGE"});

constexpr std::string_view name_of(QpType type) { return detail::pick_name(qp_type_names, type); }
constexpr std::string_view name_of(QpState state) { return detail::pick_name(qp_state_names, state); }
constexpr std::string_view name_of(Opcode opcode) { return detail::pick_name(opcode_names, opcode); }
constexpr std::string_view name_of(Status status) { return detail::pick_name(status_names, status); }
constexpr std::string_view name_of(EventType type) { return detail::pick_name(event_names, type); }

constexpr std::string_view name_of(Error error) {
    switch (error) {
    case Error::none: return "OK";
    case Error::not_permitted: return "EPERM";
    case Error::not_found: return "ENOENT";
    case Error::io: return "EIO";
    case Error::no_resources: return "ENOMEM";
    case Error::bad_address: return "EFAULT";
    case Error::busy: return "EBUSY";
    case Error::not_ready: return "ENODEV";
    case Error::invalid: return "EINVAL";
    case Error::unsupported: return "EOPNOTSUPP";
    case Error::timed_out: return "ETIMEDOUT";
    }
    return "UNKNOWN";
}

} // namespace rnicsim
