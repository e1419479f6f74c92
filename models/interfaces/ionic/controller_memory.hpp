#pragma once

#include <rnicsim/abi/ionic.hpp>
#include <rnicsim/interfaces/codec_parts.hpp>

#include <functional>
#include <map>

namespace rnicsim::interfaces {

/// The adapter's own memory, in which work queues may lie and ring their own doorbells.
class ControllerMemory {
public:
    explicit ControllerMemory(const ionic::Identity& identity) : identity_(identity) {}

    /// Returns the ring's bytes.
    ConstBytes place(const RingSpec& spec, ionic::QueueType type, QpNumber qp);
    void release(std::uint64_t offset) { residents_.erase(offset); }
    /// Calls `ring_doorbell` for each express doorbell that the write completes.
    void write(std::uint64_t offset, ConstBytes data,
               const std::function<void(ionic::QueueType, const ionic::Doorbell&)>& ring_doorbell);

private:
    /// A work queue in the controller memory.
    struct Resident {
        std::vector<std::uint8_t> bytes;
        std::uint32_t express_stride = 0; ///< 0 without express doorbells
        ionic::QueueType type{};
        QpNumber qp{};
    };

    ionic::Identity identity_;
    std::map<std::uint64_t, Resident> residents_; ///< by offset
};

} // namespace rnicsim::interfaces
