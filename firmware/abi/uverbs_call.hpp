/// A call to Linux's real uverbs device that needs no provider, so that any process with the descriptor can make it.
#pragma once

#include <rnicsim/support/bytes.hpp>

#include <cerrno>

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace rnicsim {

/// Returns an errno. The kernel takes a write() only from the process that opened the device, so this is an ioctl.
inline int call_uverbs(int device, std::uint32_t driver_id, std::uint32_t command, ConstBytes input, Bytes output) {
    const auto attribute = [](std::uint16_t id, std::size_t size, std::uint64_t data) {
        ib_uverbs_attr made{.attr_id = id, .len = static_cast<std::uint16_t>(size), .flags = UVERBS_ATTR_F_MANDATORY};
        made.data = data;
        return made;
    };
    // An input of up to 8 bytes takes the place of its address.
    auto input_data = reinterpret_cast<std::uint64_t>(input.data());
    if (input.size() <= sizeof input_data) std::memcpy(&(input_data = 0), input.data(), input.size());
    const std::array attributes{
        attribute(UVERBS_ATTR_WRITE_CMD, sizeof(std::uint64_t), command),
        attribute(UVERBS_ATTR_CORE_IN, input.size(), input_data),
        attribute(UVERBS_ATTR_CORE_OUT, output.size(), reinterpret_cast<std::uint64_t>(output.data()))};

    alignas(ib_uverbs_ioctl_hdr) std::array<std::uint8_t, sizeof(ib_uverbs_ioctl_hdr) + sizeof attributes> call{};
    auto* header = reinterpret_cast<ib_uverbs_ioctl_hdr*>(call.data());
    header->length = call.size();
    header->object_id = UVERBS_OBJECT_DEVICE;
    header->method_id = UVERBS_METHOD_INVOKE_WRITE;
    header->num_attrs = attributes.size();
    header->driver_id = driver_id;
    store(&call[sizeof(ib_uverbs_ioctl_hdr)], attributes);
    return syscall(SYS_ioctl, device, RDMA_VERBS_IOCTL, header) == 0 ? 0 : errno;
}

/// Only the process that has some memory can pin it. This asks one to.
struct PinRequest {
    std::uint64_t start = 0; ///< in that process
    std::uint64_t length = 0;
    std::uint64_t iova = 0;
    std::uint32_t pd_handle = 0;
    std::uint32_t access = 0;
    std::uint32_t driver_id = 0;
    std::uint32_t reserved = 0;
};

struct PinResult {
    std::int32_t error = 0; ///< an errno
    std::uint32_t handle = 0;
    std::uint32_t lkey = 0;
    std::uint32_t rkey = 0;
};

inline PinResult pin_own_memory(int device, const PinRequest& request) {
    const ib_uverbs_reg_mr command{.start = request.start,
                                   .length = request.length,
                                   .hca_va = request.iova,
                                   .pd_handle = request.pd_handle,
                                   .access_flags = request.access};
    ib_uverbs_reg_mr_resp made{};
    const int error =
        call_uverbs(device, request.driver_id, IB_USER_VERBS_CMD_REG_MR, bytes_of(command), writable_bytes_of(made));
    return {error, made.mr_handle, made.lkey, made.rkey};
}

} // namespace rnicsim
