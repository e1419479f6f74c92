#pragma once

#include <rnicsim/adapter/backend.hpp>
#include <rnicsim/bridges/event_loop.hpp>
#include <rnicsim/host/memory.hpp>
#include <rnicsim/verbs/real_port.hpp>

namespace rnicsim::verbs {

/// Carries work requests out on a real device, through libibverbs. The driver gets that device's keys and QP numbers.
/// The device moves payloads itself, to and from second mappings of the host's pages.
class VerbsBackend final : public adapter::Backend, private roce::Control {
public:
    VerbsBackend(const sc_core::sc_module_name& name, adapter::BackendHost& host, bridges::EventLoop& event_loop,
                 RealPort& port);
    ~VerbsBackend() override;

    /// Call it before the simulation starts. All of the memory must be shared mappings.
    void use_memory(host::Memory& memory) { memory_ = &memory; }

    roce::Control& control() override { return *this; }
    void set_mac(const MacAddress& /*mac*/) override {}
    void prepare_for_control() override;

    void post_send(QpHandle handle, const SendRequest& request, roce::Origin origin,
                   std::span<const BusAddress> pages) override;
    void post_receive(QpHandle handle, const ReceiveRequest& request, roce::Origin origin) override;
    void post_shared_receive(SrqHandle handle, const ReceiveRequest& request, roce::Origin origin) override;

private:
    /// Stands for all of memory by bus address, which no process can register.
    static constexpr MemoryKey physical_key{0xffffff7e};
    using RealMr = Owned<ibv_mr, ibv_dereg_mr>;
    using RealCq = Owned<ibv_cq, ibv_destroy_cq>;

    struct Unmapper {
        std::size_t size;
        void operator()(std::uint8_t* start) const;
    };
    struct Region {
        std::unique_ptr<std::uint8_t, Unmapper> pages;
        RealMr real;
    };
    struct Request {
        Completion completion;
        std::uint32_t slot = 0;
        bool signalled = true;
        bool done = false;
        std::vector<RealMr> borrowed; ///< for its SGEs under the physical key
        std::shared_ptr<ibv_ah> path;
    };
    /// By serial number, which is the real request's id.
    using Requests = std::map<std::uint64_t, Request>;
    struct Srq {
        ibv_pd* pd = nullptr;
        Requests receives;
        Owned<ibv_srq, ibv_destroy_srq> real;
    };
    struct Qp {
        roce::QpSpec spec;
        ibv_pd* pd = nullptr;
        QpAttributes attributes;
        Requests sends;
        Requests receives;
        std::pair<AddressVector, std::shared_ptr<ibv_ah>> last_path;
        RealCq send_cq;                     ///< every real send is signalled, so the driver's CQ might be too small
        Owned<ibv_qp, ibv_destroy_qp> real; ///< none for the GSI
    };

    Capabilities limit(const Capabilities& wanted) override { return port_.limit(wanted); }
    PortAttributes query_port() const override { return port_.query(); }
    std::uint16_t query_pkey(std::uint16_t index) const override { return port_.pkey(index); }
    Error set_gid(std::uint32_t index, const std::optional<GidEntry>& entry) override;
    Error create_pd(PdHandle pd) override;
    void destroy_pd(PdHandle pd) override { pds_.erase(pd); }
    Error create_cq(CqHandle cq, std::uint32_t entries) override;
    void destroy_cq(CqHandle cq) override { cqs_.erase(cq); }
    roce::Outcome<roce::RegionKeys> create_region(MrHandle mr, roce::RegionSpec spec) override;
    Error change_region(MrHandle, roce::RegionChange) override { return Error::unsupported; }
    Error destroy_region(MrHandle mr) override;
    roce::Outcome<MemoryKey> create_window(MwHandle, PdHandle, WindowType) override { return {Error::unsupported}; }
    void destroy_window(MwHandle) override {}
    Error create_srq(const roce::SrqSpec& spec) override;
    Error set_srq_limit(SrqHandle srq, std::uint32_t limit) override;
    std::uint32_t srq_limit(SrqHandle srq) const override;
    void destroy_srq(SrqHandle srq) override { srqs_.erase(srq); }
    roce::Outcome<QpNumber> create_qp(const roce::QpSpec& spec) override;
    Error modify_qp(QpHandle handle, std::uint32_t mask, const QpAttributes& attributes) override;
    QpAttributes query_qp(QpHandle handle) const override;
    void destroy_qp(QpHandle handle) override;
    Error attach_multicast(QpHandle qp, const Gid& group) override;
    Error detach_multicast(QpHandle qp, const Gid& group) override;

    Bytes host_bytes_from(BusAddress address) const;
    RealCq make_cq(std::uint32_t entries);
    std::optional<ibv_ah_attr> real_path(const AddressVector& vector) const;
    bool translate(std::span<const Sge> sges, ibv_pd* pd, Request& request);
    bool address_datagram(Qp& qp, const Datagram& datagram, Request& request, ibv_send_wr& real);
    Status start_send(Qp& qp, const SendRequest& request, Request& record);
    void finish_here(Qp& qp, Request& request, Status status);
    void take_notification();
    void take_event();
    void deliver();
    void drain(ibv_cq* cq);
    void take_completion(const ibv_wc& real);
    void report(const Request& request);
    void report_finished(Requests& requests);

    adapter::BackendHost& host_;
    bridges::EventLoop& event_loop_;
    RealPort& port_;
    host::Memory* memory_ = nullptr;
    // In this order, so that each object is destroyed before those it was made from.
    Context context_;
    Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
    std::map<PdHandle, Owned<ibv_pd, ibv_dealloc_pd>> pds_;
    std::map<CqHandle, RealCq> cqs_;
    std::map<MrHandle, Region> regions_;
    std::map<SrqHandle, Srq> srqs_;
    std::map<QpHandle, Qp> qps_;

    std::map<std::uint32_t, QpHandle> handles_;   ///< by real QP number
    std::map<std::uint32_t, std::uint32_t> gids_; ///< the driver's index to the real one
    std::vector<ibv_sge> sges_;
    std::uint64_t serial_ = 0;
    std::vector<ibv_cq*> notified_;
    std::set<QpHandle> finished_here_;
    std::vector<AsyncEvent> events_;
    Timer deliverer_{[this] { deliver(); }};

    Counter posted_{*this, "requests"};
    Counter completed_{*this, "completions"};
};

} // namespace rnicsim::verbs
