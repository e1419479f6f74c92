#pragma once

#include <rnicsim/driver/verbs.hpp>
#include <rnicsim/exec/cm/cm_message.hpp>

#include <list>

namespace rnicsim::exec {

/// An adapter's QP 1 with its buffers, made and used through the reference driver.
class GsiQueues {
public:
    /// Throws a DriverError.
    explicit GsiQueues(driver::Device& device);

    CqHandle cq() const { return cq_.handle(); }
    void arm() { cq_.arm(); }

    bool can_send() const { return !free_slots_.empty() && addresses_.size() < sends_; }
    bool is_sending() const { return free_slots_.size() < sends_; }
    /// False if the adapter does not take it.
    bool send(const AddressVector& address, const MadBytes& bytes);
    /// Takes completions up to the next datagram. Without one, the CQ is empty.
    std::optional<Mad> poll();
    /// Frees the address handles, unless a send may still need one.
    void release_addresses();

private:
    Bytes slot(std::uint64_t index) const;
    void post_receive(std::uint64_t index);
    void complete_send(const Completion& completion);

    std::uint32_t receives_;
    std::uint32_t sends_;
    driver::HostBuffer memory_; ///< a slot for each receive, and then for each send
    driver::ProtectionDomain pd_;
    driver::MemoryRegion region_;
    driver::CompletionQueue cq_;
    std::list<driver::AddressHandle> addresses_;
    driver::QueuePair qp_;
    std::vector<std::uint64_t> free_slots_;
};

} // namespace rnicsim::exec
