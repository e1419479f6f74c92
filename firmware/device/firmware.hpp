#pragma once

#include <rnicsim/device/address_handles.hpp>
#include <rnicsim/device/flow_rules.hpp>
#include <rnicsim/device/memory_regions.hpp>
#include <rnicsim/device/memory_windows.hpp>
#include <rnicsim/device/multicast_groups.hpp>
#include <rnicsim/device/page_ledger.hpp>

namespace rnicsim::device {

/// The page directories that a command names, in the order in which execute() wants their pages.
std::vector<PageDirectory> directories_of(const Command& command);

/// The adapter's control path: hands each command to the owner of its kind of object, which checks it and then
/// programs the engines and the transport. It has no notion of time.
class Firmware {
public:
    Firmware(const Capabilities& limits, Hardware& hardware, roce::Control& transport);
    Firmware(const Firmware&) = delete;
    Firmware& operator=(const Firmware&) = delete;

    const Capabilities& capabilities() const { return limits_; }
    void set_node_guid(std::uint64_t guid) { limits_.node_guid = guid; }

    /// Throws a Refusal, and then has changed nothing.
    Reply execute(const Command& command, std::vector<PageList> pages);

    /// Likewise. DestroyMr destroys it.
    Reply create_key(const roce::KeySpec& spec) { return mrs_.create_key(spec); }
    /// For what has no neutral command.
    roce::Control& transport() const { return transport_; }
    /// Moves a QP to ERR after a fault that the transport cannot see. False if it is gone, in RESET or in ERR.
    bool fail_qp(QpHandle qp) { return qps_.fail(qp); }
    std::vector<QpHandle> qps() const { return qps_.handles(); }
    std::vector<QpHandle> users_of(CqHandle cq) { return qps_.users_of(cq); }
    std::vector<QpHandle> users_of(SrqHandle srq) { return qps_.users_of(srq); }

    /// The ledger stays empty unless it is kept, from before the first command.
    void keep_ledger() { keeps_ledger_ = true; }
    const PageLedger& ledger() const { return ledger_; }

    /// Destroys every object.
    void reset();
    /// How many objects of each kind exist.
    std::vector<std::pair<std::string_view, std::size_t>> census() const;

private:
    Capabilities limits_;
    roce::Control& transport_;
    // Each of these refers only to those above it.
    PortTables port_;
    UserContexts contexts_;
    ProtectionDomains pds_;
    AddressHandles addresses_;
    MemoryRegions mrs_;
    MemoryWindows windows_;
    CompletionQueues cqs_;
    SharedReceiveQueues srqs_;
    QueuePairs qps_;
    MulticastGroups groups_;
    FlowRules flows_;
    PageLedger ledger_;
    bool keeps_ledger_ = false;
};

} // namespace rnicsim::device
