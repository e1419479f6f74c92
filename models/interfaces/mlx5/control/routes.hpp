#pragma once

#include <rnicsim/device/refusal.hpp>

#include <bitset>
#include <map>
#include <unordered_map>

namespace rnicsim::interfaces::hca {

/// Which doorbell page (UAR) reaches each queue, and where its events go. Commands write it; the doorbell decoder,
/// the codecs and the event queues read it.
class Routes {
public:
    /// As an event names it.
    enum class QueueKind : std::uint8_t { qp, rq, sq };
    struct Queue {
        QpNumber number{};
        QueueKind kind = QueueKind::qp;
        std::uint32_t uar = 0; ///< 0 without a send queue
    };
    struct Cq {
        std::uint32_t uar = 0;
        std::uint32_t eq = 0;
    };

    struct PhysicalKey {
        PdHandle pd{};
        std::uint64_t address = 0;
        std::uint64_t length = 0;
    };

    struct Uar {
        std::uint32_t queues = 0; ///< SQs, QPs and CQs
        std::uint32_t eqs = 0;
        /// The provider frees its UARs when a program closes the device, before the kernel destroys the queues that the
        /// program has left. The number stays taken until then, so that nobody else can ring them.
        bool freed = false;
    };

    bool has_uar(std::uint32_t uar) const { return uars.contains(uar) && !uars.at(uar).freed; }
    void leave_uar(std::uint32_t uar) {
        if (Uar& left = uars.at(uar); --left.queues == 0 && left.freed) uars.erase(uar);
    }
    /// Refuses a UAR that is not allocated.
    void check_uar(std::uint32_t uar) const {
        device::require(has_uar(uar), "unknown-handle", "there is no UAR {}", uar);
    }
    /// Likewise.
    PdHandle domain(std::uint32_t number, bool for_xrc) const {
        const auto found = domains.find(PdHandle{number});
        device::require(found != domains.end() && found->second == for_xrc, "unknown-handle", "there is no {} {}",
                        for_xrc ? "XRC domain" : "PD", number);
        return found->first;
    }
    /// Its UAR has been checked.
    void add(QpHandle handle, const Queue& queue) {
        queues[handle] = queue;
        if (queue.uar != 0) ++uars.at(queue.uar).queues;
    }
    void remove(QpHandle handle) {
        const auto gone = queues.extract(handle);
        if (gone && gone.mapped().uar != 0) leave_uar(gone.mapped().uar);
    }

    std::map<std::uint32_t, Uar> uars;
    std::unordered_map<QpHandle, Queue> queues;
    std::unordered_map<CqHandle, Cq> cqs;
    std::unordered_map<MemoryKey, PhysicalKey> physical_keys; ///< a UMR's page list lies behind one
    std::map<PdHandle, bool> domains;                         ///< the PDs; true for those that are XRC domains
    std::bitset<256> qp_counter_sets;                         ///< the counter sets that a QP has named
};

} // namespace rnicsim::interfaces::hca
