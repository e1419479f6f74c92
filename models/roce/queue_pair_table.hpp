#pragma once

#include <rnicsim/roce/queue_pair.hpp>

#include <map>

namespace rnicsim::roce {

/// The QPs of a port, by handle and by number.
class QueuePairTable {
public:
    static constexpr std::uint32_t first_qp_number = 17;
    /// A QP number is its handle plus the first number, under four bits that change each time the handle is reused.
    static constexpr std::uint32_t qp_index_bits = 20;
    static constexpr std::uint32_t max_qps = (1U << qp_index_bits) - first_qp_number;

    /// Gives the QP its number. It is found only once it has been reset.
    QueuePair& add(const QpSpec& spec);
    /// Drops all that the QP holds and has been told.
    void reset(QueuePair& qp);
    void remove(QueuePair& qp);
    /// One more than the highest handle so far.
    std::size_t extent() const { return qps_.size(); }

    QueuePair* find(QpHandle handle) const {
        QueuePair* qp = raw(handle) < qps_.size() ? qps_[raw(handle)].get() : nullptr;
        return qp != nullptr && qp->epoch != 0 ? qp : nullptr;
    }
    QueuePair* find(QpNumber number) const {
        const std::uint32_t index = (raw(number) & ((1U << qp_index_bits) - 1)) - first_qp_number;
        QueuePair* qp = find(number == gsi_qp_number ? gsi_ : QpHandle{index});
        return qp != nullptr && qp->number == number ? qp : find_chosen(number);
    }

private:
    [[gnu::cold, gnu::noinline]] QueuePair* find_chosen(QpNumber number) const;

    std::vector<std::unique_ptr<QueuePair>> qps_; ///< by handle; a destroyed one leaves its number behind
    std::map<QpNumber, QpHandle> chosen_;
    QpHandle gsi_{max_qps};
    std::uint64_t last_epoch_ = 0;
};

} // namespace rnicsim::roce
