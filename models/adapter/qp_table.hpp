#pragma once

#include <rnicsim/adapter/ports.hpp>
#include <rnicsim/tlm/module.hpp>

#include <map>

namespace rnicsim::adapter {

/// Knows each QP's queues, and programs the engines as the firmware creates and destroys them.
class QpTable : public Module, public HardwareIf, public QpLookupIf {
public:
    sc_core::sc_port<DoorbellPagesIf> doorbells{"doorbells"};
    sc_core::sc_port<WorkQueuesIf> work_queues{"work_queues"};
    sc_core::sc_port<ReceiveSearchIf> receives{"receives"};
    sc_core::sc_port<CompletionQueuesIf> completions{"completions"};

    QpTable(const sc_core::sc_module_name& name, QueueFormats& formats) : Module(name), formats_(formats) {}

    const QpInfo* find(QpHandle qp) const override;
    const QpInfo* qp_of(const Completion& completion) override;

    void open_context(ContextHandle context, std::uint32_t first_page, std::uint32_t pages) override;
    void close_context(ContextHandle context) override;
    void open_cq(CqHandle cq, ContextHandle context, const RingSpec& ring, PageList pages) override;
    void resize_cq(CqHandle cq, const RingSpec& ring, PageList pages) override;
    void close_cq(CqHandle cq) override;
    void open_srq(SrqHandle srq, ContextHandle context, const command::CreateSrq& command, PageList pages) override;
    void close_srq(SrqHandle srq) override;
    void open_qp(const QpInfo& qp, const command::CreateQp& command, PageList send_pages,
                 PageList receive_pages) override;
    void qp_moved(QpHandle qp, QpState state) override;
    void close_qp(QpHandle qp) override;
    bool needs_short_qp_numbers() const override { return formats_.needs_short_qp_numbers(); }
    void set_address(AhHandle handle, const command::CreateAddress* entry) override {
        formats_.set_address(handle, entry);
    }

private:
    void drain_completions(QpHandle qp);

    QueueFormats& formats_;
    std::vector<QpInfo> qps_;
    std::vector<ContextHandle> cq_owners_;
    std::map<SrqHandle, command::CreateSrq> xrc_srqs_;
};

} // namespace rnicsim::adapter
