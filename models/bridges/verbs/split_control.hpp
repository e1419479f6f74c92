#pragma once

#include <rnicsim/roce/control.hpp>

#include <map>
#include <set>

namespace rnicsim::verbs {

/// Gives raw packet QPs to one transport and all else to another, whose keys and QP numbers the driver sees.
class SplitControl final : public roce::Control {
public:
    SplitControl(roce::Control& rdma, roce::Control& ethernet) : rdma_(rdma), ethernet_(ethernet) {}

    bool carries_frames(QpHandle qp) const { return frame_qps_.contains(qp); }
    /// The same bytes, under the Ethernet transport's keys.
    std::vector<Sge> for_ethernet(std::span<const Sge> sges) const;

    Capabilities limit(const Capabilities& wanted) override;
    PortAttributes query_port() const override;
    std::uint16_t query_pkey(std::uint16_t index) const override { return rdma_.query_pkey(index); }
    Error set_gid(std::uint32_t index, const std::optional<GidEntry>& entry) override {
        return rdma_.set_gid(index, entry);
    }
    Error create_pd(PdHandle pd) override { return rdma_.create_pd(pd); }
    void destroy_pd(PdHandle pd) override { rdma_.destroy_pd(pd); }
    Error create_cq(CqHandle cq, std::uint32_t entries) override { return rdma_.create_cq(cq, entries); }
    void destroy_cq(CqHandle cq) override { rdma_.destroy_cq(cq); }
    roce::Outcome<roce::RegionKeys> create_region(MrHandle, roce::RegionSpec) override { return {Error::unsupported}; }
    Error change_region(MrHandle /*mr*/, roce::RegionChange /*change*/) override { return Error::unsupported; }
    Error destroy_region(MrHandle mr) override;
    roce::Outcome<MemoryKey> create_key(MrHandle mr, const roce::KeySpec& spec, roce::Verdict& flaw) override;
    std::uint32_t keys_in(PdHandle pd) const override { return rdma_.keys_in(pd); }
    roce::Outcome<MemoryKey> create_window(MwHandle, PdHandle, WindowType) override { return {Error::unsupported}; }
    void destroy_window(MwHandle /*mw*/) override {}
    Error create_srq(const roce::SrqSpec& spec) override { return rdma_.create_srq(spec); }
    Error set_srq_limit(SrqHandle srq, std::uint32_t limit) override { return rdma_.set_srq_limit(srq, limit); }
    std::uint32_t srq_limit(SrqHandle srq) const override { return rdma_.srq_limit(srq); }
    void destroy_srq(SrqHandle srq) override { rdma_.destroy_srq(srq); }
    roce::Outcome<QpNumber> create_qp(const roce::QpSpec& spec) override;
    Error modify_qp(QpHandle qp, std::uint32_t mask, const QpAttributes& attributes) override {
        return owner_of(qp).modify_qp(qp, mask, attributes);
    }
    QpAttributes query_qp(QpHandle qp) const override { return owner_of(qp).query_qp(qp); }
    void destroy_qp(QpHandle qp) override;
    Error attach_multicast(QpHandle qp, const Gid& group) override { return owner_of(qp).attach_multicast(qp, group); }
    Error detach_multicast(QpHandle qp, const Gid& group) override { return owner_of(qp).detach_multicast(qp, group); }
    roce::FramePort* frame_port() override { return ethernet_.frame_port(); }

private:
    roce::Control& owner_of(QpHandle qp) const { return carries_frames(qp) ? ethernet_ : rdma_; }

    roce::Control& rdma_;
    roce::Control& ethernet_;
    std::set<QpHandle> frame_qps_;
    std::map<MrHandle, MemoryKey> keys_;
    std::map<MemoryKey, MemoryKey> ethernet_keys_; ///< by the driver's
};

} // namespace rnicsim::verbs
