#pragma once

#include <rnicsim/interfaces/address_table.hpp>
#include <rnicsim/interfaces/ionic/controller_memory.hpp>

#include <unordered_map>

namespace rnicsim::interfaces {

/// What one adapter's queues share.
struct IonicTables {
    /// Message sequence numbers: of the last request that was acknowledged, and the last that software was told of.
    struct Sequence {
        std::uint32_t completed = 0;
        std::uint32_t reported = 0;
    };

    ionic::Identity identity;
    ControllerMemory memory{identity};
    AddressTable addresses{};
    std::unordered_map<QpNumber, QpHandle> handles{};
    std::vector<Sequence> sequences{}; ///< by QP handle
};

std::unique_ptr<adapter::WorkQueueCodec> open_ionic_send_queue(IonicTables& tables, const QpInfo& qp,
                                                               const RingSpec& spec, PageList pages);
std::unique_ptr<adapter::WorkQueueCodec> open_ionic_receive_queue(IonicTables& tables, const QpInfo& qp,
                                                                  const RingSpec& spec, PageList pages);
std::unique_ptr<adapter::CompletionCodec> open_ionic_completion_queue(IonicTables& tables, const RingSpec& spec,
                                                                      PageList pages);

} // namespace rnicsim::interfaces
