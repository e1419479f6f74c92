#pragma once

#include <rnicsim/abi/pvrdma_commands.hpp>
#include <rnicsim/device/hardware.hpp>
#include <rnicsim/roce/queue_pair_table.hpp>

#include <map>

namespace rnicsim::interfaces {

/// What PVRDMA's software calls a QP: its handle, or before version 20 its number.
class QpNames {
public:
    explicit QpNames(std::uint32_t version) : by_number_(version < pvrdma::qp_handle_version) {}

    bool by_number() const { return by_number_; }
    /// Software sizes its table of QPs by max_qp, so where it is indexed by number that must cover those never used.
    std::uint32_t unused_numbers() const { return by_number_ ? roce::QueuePairTable::first_qp_number : 0; }

    void add(const device::QpInfo& qp) {
        if (!by_number_) return;
        if (const auto old = numbers_.find(qp.handle);
            old != numbers_.end() && handle_of(raw(old->second)) == qp.handle)
            handles_.erase(old->second);
        handles_[qp.number] = qp.handle;
        numbers_[qp.handle] = qp.number;
    }
    QpHandle handle_of(std::uint32_t name) const {
        if (!by_number_) return QpHandle{name};
        const auto found = handles_.find(QpNumber{name});
        return found != handles_.end() ? found->second : QpHandle{};
    }
    std::uint32_t name_of(QpHandle qp) const {
        const auto found = numbers_.find(qp);
        return found != numbers_.end() ? raw(found->second) : raw(qp);
    }

private:
    bool by_number_;
    std::map<QpNumber, QpHandle> handles_;
    std::map<QpHandle, QpNumber> numbers_;
};

} // namespace rnicsim::interfaces
