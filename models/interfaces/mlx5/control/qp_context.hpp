/// Between a QP's context and the neutral commands.
#pragma once

#include <rnicsim/interfaces/mlx5/control/hca.hpp>

namespace rnicsim::interfaces::hca {

struct QpCreation {
    command::CreateQp command; ///< a QP for UMRs has no PD
    device::PageList pages;    ///< of both rings
    std::uint32_t uar = 0;     ///< 0 without a send queue
};

QpCreation decode_qp_creation(Message& message, const Hca& hca);
/// The fields that this move always sets, and those that the command names as optional.
command::ModifyQp decode_qp_move(Message& message, QpType type, const QpAttributes& before, QpState to);
/// Writes what may have changed since the QP's creation.
void encode_qp_attributes(Message& message, QpType type, const QpAttributes& attributes);

} // namespace rnicsim::interfaces::hca
