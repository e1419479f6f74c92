#pragma once

#include <rnicsim/abi/commands.hpp>

#include <vector>

namespace rnicsim::device {

/// The pages behind a PageDirectory.
using PageList = std::vector<BusAddress>;

/// What the engines and the host interface need to know about a QP.
struct QpInfo {
    QpHandle handle{};
    QpNumber number{};
    ContextHandle context{};
    CqHandle send_cq{};
    CqHandle receive_cq{};
    SrqHandle srq = no_srq;
    QpCapacity capacity;
    std::uint32_t user_index = 0;
    QpType type = QpType::rc;
    PdHandle pd{};
};

/// The adapter's engines, as the firmware programs them. A call that throws a Refusal has changed nothing.
class Hardware {
public:
    virtual ~Hardware() = default;

    virtual void open_context(ContextHandle context, std::uint32_t first_page, std::uint32_t pages) = 0;
    virtual void close_context(ContextHandle context) = 0;

    virtual void open_cq(CqHandle cq, ContextHandle context, const RingSpec& ring, PageList pages) = 0;
    virtual void resize_cq(CqHandle cq, const RingSpec& ring, PageList pages) = 0;
    virtual void close_cq(CqHandle cq) = 0;

    virtual void open_srq(SrqHandle srq, ContextHandle context, const command::CreateSrq& command, PageList pages) = 0;
    virtual void close_srq(SrqHandle srq) = 0;

    virtual void open_qp(const QpInfo& qp, const command::CreateQp& command, PageList send_pages,
                         PageList receive_pages) = 0;
    /// After a move to RESET both rings start again from slot 0.
    virtual void qp_moved(QpHandle qp, QpState state) = 0;
    virtual void close_qp(QpHandle qp) = 0;
    /// Whether completions lack the room for a QP number's upper bits.
    virtual bool needs_short_qp_numbers() const = 0;

    /// Null removes the entry.
    virtual void set_address(AhHandle handle, const command::CreateAddress* entry) = 0;
};

} // namespace rnicsim::device
