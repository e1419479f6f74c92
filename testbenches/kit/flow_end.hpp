#pragma once

#include <rnicsim/kit/party.hpp>

namespace rnicsim::kit {

/// A host buffer, registered.
struct Registered {
    driver::HostBuffer buffer;
    driver::MemoryRegion region;
    Bytes bytes;

    Registered(driver::ProtectionDomain& pd, const rig::Data& content, std::uint32_t access = rights::all);

    rig::Data read() const { return {bytes.begin(), bytes.end()}; }
    rig::Data read(std::size_t offset, std::size_t length) const {
        return {bytes.begin() + offset, bytes.begin() + offset + length};
    }
};

/// One end of a connection: the requester of one flow and the responder of the other.
class FlowEnd {
public:
    const rig::Flow& outgoing;
    const rig::Flow& incoming;

    FlowEnd(const rig::Flow& outgoing, const rig::Flow& incoming) : outgoing(outgoing), incoming(incoming) {}
    virtual ~FlowEnd() = default;

    std::uint32_t depth() const { return 1 + std::max(outgoing.steps.size(), incoming.steps.size()); }
    virtual driver::QpAddress address() const = 0;
    void connect(FlowEnd& peer, const driver::ConnectionOptions& options);
    virtual void close() {}

    void post_send(std::size_t index);
    void post_receives();
    /// Says whether there was anything.
    bool collect();
    bool done() const;
    /// Whether a CQ that has had a completion has also raised its interrupt, if it has one.
    bool notified() { return (sends_.empty() && receives_.empty()) || has_interrupted(); }
    rig::Observed observed() { return {sends_, peer_->receives_, read_near(), peer_->read_far()}; }

protected:
    virtual void connect_to(const driver::QpAddress& peer, const driver::ConnectionOptions& options) = 0;
    /// Of its own two buffers.
    virtual rig::Placed buffers() const = 0;
    virtual void post(const SendRequest& request) = 0;
    virtual void post(const ReceiveRequest& request) = 0;
    virtual std::optional<Completion> poll() = 0;
    virtual bool has_interrupted() { return true; }
    virtual rig::Data read_near() = 0;
    virtual rig::Data read_far() = 0;

    /// Of the outgoing flow.
    rig::Placed placed() const;

private:
    FlowEnd* peer_ = nullptr;
    std::vector<Completion> sends_;
    std::vector<Completion> receives_;
};

/// Both throw what their party does: a DriverError, if the adapter refuses something.
std::unique_ptr<FlowEnd> make_driver_end(driver::ProtectionDomain& pd, const rig::Flow& outgoing,
                                         const rig::Flow& incoming);
std::unique_ptr<FlowEnd> make_design_end(const Party& party, const rig::Flow& outgoing, const rig::Flow& incoming);

} // namespace rnicsim::kit
