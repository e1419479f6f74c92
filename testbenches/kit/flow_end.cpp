#include <rnicsim/kit/flow_end.hpp>

namespace rnicsim::kit {
namespace {

class DriverEnd final : public FlowEnd {
public:
    DriverEnd(driver::ProtectionDomain& pd, const rig::Flow& outgoing, const rig::Flow& incoming)
        : FlowEnd(outgoing, incoming), near_(pd, outgoing.near), far_(pd, incoming.far), cq_(pd.device(), 2 * depth()),
          qp_(pd, cq_, cq_,
              {.capacity = {depth(), depth(), rig::Program::most_pieces, rig::Program::most_pieces,
                            std::min(rig::Program::most_inline_bytes, pd.device().capabilities().max_inline_bytes)},
               .first_psn = outgoing.first_psn}) {
        cq_.arm();
    }

    driver::QpAddress address() const override { return qp_.address(); }

private:
    static void require_posted(Error error) {
        if (error != Error::none) throw driver::DriverError(error, "posting a request");
    }

    void connect_to(const driver::QpAddress& peer, const driver::ConnectionOptions& options) override {
        qp_.connect(peer, options);
    }
    rig::Placed buffers() const override {
        return {near_.region.address(), near_.region.local_key(), far_.region.address(), far_.region.remote_key()};
    }
    void post(const SendRequest& request) override { require_posted(qp_.post_send(request)); }
    void post(const ReceiveRequest& request) override { require_posted(qp_.post_receive(request)); }
    std::optional<Completion> poll() override {
        Completion completion;
        return cq_.poll({&completion, 1}) != 0 ? std::optional(completion) : std::nullopt;
    }
    bool has_interrupted() override { return cq_.wait_for_notification(10ms); }
    rig::Data read_near() override { return near_.read(); }
    rig::Data read_far() override { return far_.read(); }

    Registered near_;
    Registered far_;
    driver::CompletionQueue cq_;
    driver::QueuePair qp_;
};

/// A design has one region for a QP. The far buffer is its end, so that a request can run past both.
class DesignEnd final : public FlowEnd {
public:
    DesignEnd(const Party& party, const rig::Flow& outgoing, const rig::Flow& incoming)
        : FlowEnd(outgoing, incoming), design_(*party.design()), address_(party.address()) {}

    driver::QpAddress address() const override {
        return {address_.gid, address_.mac, endpoint_.qp, outgoing.first_psn};
    }
    void close() override { design_.disconnect(endpoint_.qp); }

private:
    std::uint32_t far_offset() const { return round_up(outgoing.near.size(), 8); }

    void connect_to(const driver::QpAddress& peer, const driver::ConnectionOptions& options) override {
        endpoint_ = design_.connect(
            {peer.gid, peer.mac, peer.qp, options.mtu, outgoing.first_psn, peer.psn, options.timeout,
             options.retry_count, options.rnr_retry, options.min_rnr_timer, options.max_reads, rights::remote,
             static_cast<std::uint32_t>(far_offset() + incoming.far.size()), placed().far_address, placed().far_key});
        design_.write_memory(endpoint_.qp, buffers().near_address, outgoing.near);
        design_.write_memory(endpoint_.qp, buffers().far_address, incoming.far);
    }
    rig::Placed buffers() const override {
        return {endpoint_.address, endpoint_.key, endpoint_.address + far_offset(), endpoint_.key};
    }

    void post(const SendRequest& request) override {
        const Sge buffer = buffer_of(request.sges);
        design_.post_send(endpoint_.qp, {request.id, request.opcode,
                                         static_cast<std::uint8_t>(request.flags & ~send_flags::signalled),
                                         buffer.address, buffer.length, request.remote_address, request.remote_key,
                                         request.immediate, request.compare, request.swap_or_add});
    }
    void post(const ReceiveRequest& request) override {
        const Sge buffer = buffer_of(request.sges);
        design_.post_receive(endpoint_.qp, {.id = request.id, .address = buffer.address, .length = buffer.length});
    }
    Sge buffer_of(std::span<const Sge> sges) const { return sges.empty() ? Sge{endpoint_.address} : sges[0]; }

    std::optional<Completion> poll() override {
        const bool has_work = !outgoing.steps.empty() || std::ranges::any_of(incoming.steps, &rig::Step::takes_receive);
        return has_work ? design_.poll(endpoint_.qp) : std::nullopt;
    }

    rig::Data read(std::uint64_t address, std::size_t length) {
        rig::Data data(length);
        design_.read_memory(endpoint_.qp, address, data);
        return data;
    }
    rig::Data read_near() override { return read(buffers().near_address, outgoing.near.size()); }
    rig::Data read_far() override { return read(buffers().far_address, incoming.far.size()); }

    conformance::Design& design_;
    driver::QpAddress address_;
    conformance::Endpoint endpoint_;
};

} // namespace

Registered::Registered(driver::ProtectionDomain& pd, const rig::Data& content, std::uint32_t access)
    : buffer(pd.device().machine(), content.size()),
      region(pd, {raw(buffer.address()), content.size(), buffer.pages()}, access),
      bytes(buffer.bytes().first(content.size())) {
    std::copy(content.begin(), content.end(), bytes.begin());
}

void FlowEnd::connect(FlowEnd& peer, const driver::ConnectionOptions& options) {
    peer_ = &peer;
    connect_to(peer.address(), options);
}

rig::Placed FlowEnd::placed() const {
    const rig::Placed own = buffers();
    const rig::Placed other = peer_->buffers();
    return {own.near_address, own.near_key, other.far_address, other.far_key};
}

void FlowEnd::post_send(std::size_t index) {
    std::vector<Sge> sges;
    post(send_request(outgoing, index, placed(), sges));
}

void FlowEnd::post_receives() {
    for (std::size_t index = 0; index < incoming.steps.size(); ++index) {
        if (!incoming.steps[index].takes_receive()) continue;
        const std::vector<Sge> sges = receive_sges(incoming.steps[index], peer_->placed());
        post(ReceiveRequest{index, sges});
    }
}

bool FlowEnd::collect() {
    bool any = false;
    while (const std::optional<Completion> completion = poll()) {
        if (sends_.size() + receives_.size() > 2 * depth())
            throw std::runtime_error("there are more completions than requests");
        (completion->is_receive() ? receives_ : sends_).push_back(*completion);
        any = true;
    }
    return any;
}

bool FlowEnd::done() const {
    return outgoing.steps.empty() || (!sends_.empty() && sends_.back().id + 1 == outgoing.steps.size());
}

std::unique_ptr<FlowEnd> make_driver_end(driver::ProtectionDomain& pd, const rig::Flow& outgoing,
                                         const rig::Flow& incoming) {
    return std::make_unique<DriverEnd>(pd, outgoing, incoming);
}

std::unique_ptr<FlowEnd> make_design_end(const Party& party, const rig::Flow& outgoing, const rig::Flow& incoming) {
    return std::make_unique<DesignEnd>(party, outgoing, incoming);
}

} // namespace rnicsim::kit
