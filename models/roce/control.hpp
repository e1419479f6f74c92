#pragma once

#include <rnicsim/abi/flows.hpp>
#include <rnicsim/abi/verbs.hpp>
#include <rnicsim/roce/violation.hpp>
#include <rnicsim/support/diagnosis.hpp>

#include <optional>
#include <vector>

namespace rnicsim::roce {

enum class RegionKind : std::uint8_t {
    paged,         ///< virtual addresses over a list of pages
    physical,      ///< all of memory, by bus address
    fast_register, ///< empty until a work request fills it
};

struct RegionSpec {
    PdHandle pd{};
    RegionKind kind = RegionKind::paged;
    std::uint32_t access = 0;
    std::uint64_t address = 0; ///< of the first byte, as work requests name it
    std::uint64_t length = 0;
    std::uint32_t first_byte_offset = 0; ///< within the first page
    std::vector<BusAddress> pages;
    std::uint32_t page_capacity = 0; ///< fast_register only
    std::uint8_t page_shift = 12;
};

/// Changes to a region that keeps its key; an empty field stays as it is.
struct RegionChange {
    std::optional<PdHandle> pd;
    std::optional<std::uint32_t> access;
    std::optional<RegionSpec> translation; ///< its address, length, offset and pages count
};

/// A key whose every field is software's choice, its lowest byte included.
struct KeySpec {
    bool physical = false;  ///< by bus address, without pages
    bool updatable = false; ///< by work requests
    std::uint32_t page_capacity = 0;
    KeyUpdate fields;
    std::vector<BusAddress> pages;
};

struct QpSpec {
    QpHandle handle{};
    QpType type = QpType::rc;
    PdHandle pd{};
    SrqHandle srq = no_srq;
    CqHandle send_cq{};
    CqHandle receive_cq{};
    QpCapacity capacity;
    bool signal_all = false;
    bool privileged = false;   ///< the kernel's: may use fast registration
    bool short_number = false; ///< its number is small, so a handle that is used again has the same one
    QpNumber number{};         ///< the owner's own choice, made for all of its QPs or for none
};

struct SrqSpec {
    SrqHandle handle{};
    PdHandle pd{};
    std::uint32_t requests = 0;
    std::uint32_t sges = 0;
    std::optional<PdHandle> xrc_domain{}; ///< the PD of the XRC receive QPs that may use it
};

template <typename T>
struct Outcome {
    Error error = Error::none;
    T value{};
};

struct RegionKeys {
    MemoryKey local{};
    MemoryKey remote{};
};

class FramePort;

/// What the firmware asks of a transport. The firmware allocates the handles, which are small and dense, and has
/// checked limits, references and QP transitions; the transport assigns QP numbers and keys.
class Control {
public:
    virtual ~Control() = default;

    /// Cuts `wanted` down to what this transport can do.
    virtual Capabilities limit(const Capabilities& wanted) = 0;
    virtual PortAttributes query_port() const = 0;
    virtual std::uint16_t query_pkey(std::uint16_t index) const = 0;
    /// An empty entry unbinds the index.
    virtual Error set_gid(std::uint32_t index, const std::optional<GidEntry>& entry) = 0;
    /// Gives a bound GID a MAC address other than the port's, as a macvlan has. A real device keeps its own addresses.
    virtual void set_gid_mac(std::uint32_t /*index*/, const MacAddress& /*mac*/) {}

    virtual Error create_pd(PdHandle pd) = 0;
    virtual void destroy_pd(PdHandle pd) = 0;
    virtual Error create_cq(CqHandle cq, std::uint32_t entries) = 0;
    virtual void destroy_cq(CqHandle cq) = 0;

    virtual Outcome<RegionKeys> create_region(MrHandle mr, RegionSpec spec) = 0;
    /// Like destroy_region(), refused as busy while a window is bound to the region.
    virtual Error change_region(MrHandle mr, RegionChange change) = 0;
    virtual Error destroy_region(MrHandle mr) = 0;
    virtual Outcome<MemoryKey> create_window(MwHandle mw, PdHandle pd, WindowType type) = 0;
    virtual void destroy_window(MwHandle mw) = 0;

    virtual Error create_srq(const SrqSpec& spec) = 0;
    /// Arms the limit event; 0 disarms it, as its firing does.
    virtual Error set_srq_limit(SrqHandle srq, std::uint32_t limit) = 0;
    virtual std::uint32_t srq_limit(SrqHandle srq) const = 0;
    virtual void destroy_srq(SrqHandle srq) = 0;

    virtual Outcome<QpNumber> create_qp(const QpSpec& spec) = 0;
    /// A move to RESET drops the QP's requests without completions; a move to ERR flushes them.
    virtual Error modify_qp(QpHandle qp, std::uint32_t mask, const QpAttributes& attributes) = 0;
    virtual QpAttributes query_qp(QpHandle qp) const = 0;
    virtual void destroy_qp(QpHandle qp) = 0;
    /// Until it is reset, the QP asks for an ACK at least every 2 to this power packets. A real device has its own
    /// ways.
    virtual void bound_ack_requests(QpHandle /*qp*/, std::uint8_t /*log_packets*/) {}

    virtual Error attach_multicast(QpHandle qp, const Gid& group) = 0;
    virtual Error detach_multicast(QpHandle qp, const Gid& group) = 0;

    /// Needed only under mlx5's own control plane. It is destroyed as a region.
    virtual Outcome<MemoryKey> create_key(MrHandle /*mr*/, const KeySpec& /*spec*/, Verdict& /*flaw*/) {
        return {Error::unsupported};
    }
    /// How many such keys are in the PD now.
    virtual std::uint32_t keys_in(PdHandle /*pd*/) const { return 0; }

    /// Needed only with features::raw_packet.
    virtual Error create_flow(FlowHandle /*flow*/, const FlowRule& /*rule*/) { return Error::unsupported; }
    virtual void destroy_flow(FlowHandle /*flow*/) {}
    /// Null unless it can be an Ethernet device's port too.
    virtual FramePort* frame_port() { return nullptr; }
};

/// What the work-queue engine found out about a descriptor besides its meaning.
struct Origin {
    std::uint32_t slot = 0;         ///< for diagnoses, and handed back with the completion
    Status fault = Status::success; ///< a malformed descriptor completes with this status when its turn comes
};

/// Takes work requests. It copies what it needs; the caller never has more outstanding than a queue holds.
class WorkSink {
public:
    virtual ~WorkSink() = default;

    /// `pages` is the page list of a fast registration.
    virtual void post_send(QpHandle qp, const SendRequest& request, Origin origin,
                           std::span<const BusAddress> pages) = 0;
    virtual void post_receive(QpHandle qp, const ReceiveRequest& request, Origin origin) = 0;
    virtual void post_shared_receive(SrqHandle srq, const ReceiveRequest& request, Origin origin) = 0;
};

/// Hears what became of work requests. No call may lead straight back into the transport.
class ResultSink {
public:
    virtual ~ResultSink() = default;

    /// Called once for every request, in each queue's order. One that succeeded unsignalled only frees its slot.
    virtual void complete(const Completion& completion, std::uint32_t slot, bool signalled) = 0;
    virtual void raise(const AsyncEvent& event) = 0;
    virtual void diagnose(const Diagnosis& diagnosis) = 0;
};

} // namespace rnicsim::roce
