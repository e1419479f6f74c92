#pragma once

#include <rnicsim/adapter/command_processor.hpp>
#include <rnicsim/adapter/cq_engine.hpp>
#include <rnicsim/adapter/device_faults.hpp>
#include <rnicsim/adapter/dma_engine.hpp>
#include <rnicsim/adapter/doorbell_decoder.hpp>
#include <rnicsim/adapter/roce_engine.hpp>
#include <rnicsim/adapter/work_queue_engine.hpp>
#include <rnicsim/net/mac.hpp>
#include <rnicsim/pcie/endpoint.hpp>
#include <rnicsim/pcie/msix_controller.hpp>

namespace rnicsim::adapter {

/// The whole adapter. Its edge is `endpoint` (config, mmio, dma, intx) and `mac` (wire_out, wire_in).
class Adapter : public Module, private device::Hardware, private BackendHost, private DoorbellTarget {
public:
    struct Parameters {
        Capabilities limits;
        std::uint64_t pci_device_id = 0;
        pcie::MsixBlock::Parameters msix;
        DoorbellDecoder::Parameters doorbells;
        CommandProcessor::Parameters firmware;
        DmaEngine::Parameters dma;
        WorkQueueEngine::Parameters work_queues;
        CqEngine::Parameters completions;
        ContextCache::Parameters qp_cache;
        ContextCache::Parameters translation_cache{.entries = 4096, .entry_size = 64};
        RoceEngine::Parameters roce;
        net::Mac::Parameters mac;
        DeviceFaults faults;
        bool check_ownership = false;
        void declare(ParameterList& list);
    };

    /// With no `make_backend`, the backend is the RoCE engine.
    Adapter(const sc_core::sc_module_name& name, const Parameters& parameters, const pcie::LinkParameters& link,
            const MacAddress& mac_address, std::unique_ptr<HostInterface> interface,
            const BackendFactory& make_backend = {});

private:
    std::unique_ptr<HostInterface> interface_;
    ContextCache qp_cache_;
    ContextCache translation_cache_;

public:
    net::Mac mac;

private:
    std::unique_ptr<Backend> backend_;
    device::Firmware firmware_;

public:
    pcie::Endpoint endpoint;

    Backend& backend() { return *backend_; }
    const device::Firmware& firmware() const { return firmware_; }
    /// A line for each QP that has requests outstanding, saying what they wait for.
    std::vector<std::string> outstanding_work() const;
    /// How many send requests have been taken, and how many of them are unfinished.
    std::pair<std::uint64_t, std::uint64_t> send_tally() const;
    /// The faults on demand that have not struck yet.
    DeviceFaults pending_faults() const;

private:
    std::unique_ptr<Backend> make_roce_engine(const Parameters& parameters);
    Capabilities offered_capabilities(const Parameters& parameters, const MacAddress& mac_address);
    pcie::Identity identity(const Parameters& parameters) const;
    void bind_sockets();
    void connect_control();
    void arm_faults();
    void watch_ownership();
    void interrupt(InterruptCause cause);
    QueueId receive_queue_of(QpHandle qp) const;
    /// Null if the QP is gone. An XRC receive QP takes on the SRQ that the completion names, and its CQ.
    const QpInfo* qp_of(const Completion& completion);
    void deliver(const CompletionRecord& record);
    void fail_qps(const std::vector<QpHandle>& qps);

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
    bool needs_short_qp_numbers() const override { return interface_->needs_short_qp_numbers(); }
    void set_address(AhHandle handle, const command::CreateAddress* entry) override {
        interface_->set_address(handle, entry);
    }

    void complete(const Completion& completion, std::uint32_t slot, bool signalled) override;
    bool complete_with_payload(const Completion& completion, std::uint32_t slot, ConstBytes payload) override;
    void raise(const AsyncEvent& event) override;
    void diagnose(const Diagnosis& diagnosis) override { Module::diagnose(diagnosis); }
    bool find_receives(QpHandle qp, std::function<void()> done) override;
    bool find_shared_receives(SrqHandle srq, const std::function<void()>& done) override;
    std::uint64_t unfetched_receives(SrqHandle srq) const override;
    bool recount_receives(SrqHandle srq, const std::function<void()>& done) override;

    std::optional<ContextHandle> owner_of(const Doorbell& doorbell) const override;
    void ring(const Doorbell& doorbell) override;

    DoorbellDecoder doorbells_;
    WorkQueueEngine work_queues_;
    CqEngine completions_;
    EventRingEngine async_ring_;
    CommandProcessor commands_;
    RegisterBlock registers_;
    std::unique_ptr<pcie::MsixBlock> msix_;
    DmaEngine dma_;
    std::vector<QpInfo> qps_;
    DeviceFaults faults_;
    std::uint64_t interrupts_asked_ = 0;
    TimedQueue<std::function<void()>> mishaps_{[](const std::function<void()>& mishap) { mishap(); }};
    std::map<SrqHandle, command::CreateSrq> xrc_srqs_;
};

} // namespace rnicsim::adapter
