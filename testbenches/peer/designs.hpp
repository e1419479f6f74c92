/// The suite's calls for our own adapter, and for a second peer.
#pragma once

#include <rnicsim/kit/flow_end.hpp>
#include <rnicsim/kit/peer_module.hpp>

namespace rnicsim::bench {

using conformance::Connection;
using conformance::Endpoint;
using conformance::Request;

class AdapterDesign : public conformance::Design {
public:
    explicit AdapterDesign(driver::Device& device) : pd_(device) {}

    Endpoint connect(const Connection& to) override {
        auto end = std::make_unique<End>(pd_, to);
        end->qp.connect({to.peer_ip, to.peer_mac, to.peer_qp, to.receive_psn}, {.mtu = to.mtu,
                                                                                .timeout = to.timeout,
                                                                                .retry_count = to.retry_count,
                                                                                .rnr_retry = to.rnr_retry,
                                                                                .min_rnr_timer = to.min_rnr_timer,
                                                                                .max_reads = to.max_reads});
        const Endpoint made{end->qp.number(), end->memory.region.address(), end->memory.region.remote_key()};
        ends_[made.qp] = std::move(end);
        return made;
    }
    void disconnect(QpNumber qp) override {
        while (pd_.device().wait_for_event(0ns)) {
        }
        ends_.erase(qp);
    }
    void write_memory(QpNumber qp, std::uint64_t address, ConstBytes data) override {
        std::ranges::copy(data, at(qp, address));
    }
    void read_memory(QpNumber qp, std::uint64_t address, Bytes data) override {
        std::copy_n(at(qp, address), data.size(), data.begin());
    }
    void post_send(QpNumber qp, const Request& request) override {
        ends_.at(qp)->qp.post_send(request.as_send(buffer_of(qp, request)));
    }
    void post_receive(QpNumber qp, const Request& request) override {
        const Sge buffer = buffer_of(qp, request);
        ends_.at(qp)->qp.post_receive({request.id, {&buffer, request.length != 0 ? 1U : 0U}});
    }
    std::optional<Completion> poll(QpNumber qp) override {
        Completion completion;
        return ends_.at(qp)->cq.poll({&completion, 1}) != 0 ? std::optional(completion) : std::nullopt;
    }

private:
    struct End {
        End(driver::ProtectionDomain& pd, const Connection& to)
            : memory(pd, rig::Data(to.bytes), to.access | rights::local_write), cq(pd.device(), 256),
              qp(pd, cq, cq, {.first_psn = to.send_psn}) {}

        kit::Registered memory;
        driver::CompletionQueue cq;
        driver::QueuePair qp;
    };

    std::uint8_t* at(QpNumber qp, std::uint64_t address) {
        const kit::Registered& memory = ends_.at(qp)->memory;
        return memory.bytes.data() + (address - memory.region.address());
    }
    Sge buffer_of(QpNumber qp, const Request& request) {
        return {request.address, request.length, ends_.at(qp)->memory.region.local_key()};
    }

    driver::ProtectionDomain pd_;
    std::map<QpNumber, std::unique_ptr<End>> ends_;
};

class PeerDesign : public conformance::Design {
public:
    explicit PeerDesign(kit::PeerModule& module) : module_(module) {}

    Endpoint connect(const Connection& to) override {
        golden::Peer& peer = module_.peer();
        const QpNumber qp = peer.create_qp();
        QpAttributes attributes = golden::default_attributes();
        attributes.destination_qp = to.peer_qp;
        attributes.path_mtu = to.mtu;
        attributes.send_psn = to.send_psn;
        attributes.receive_psn = to.receive_psn;
        attributes.timeout = to.timeout;
        attributes.max_reads_outgoing = attributes.max_reads_incoming = to.max_reads;
        peer.connect(qp, attributes);
        return {qp, address_of(qp), peer.add_region(address_of(qp), to.bytes, to.access)};
    }
    void disconnect(QpNumber qp) override {
        module_.peer().destroy_qp(qp);
        module_.peer().remove_region(address_of(qp));
    }
    void write_memory(QpNumber /*qp*/, std::uint64_t address, ConstBytes data) override {
        std::ranges::copy(data, module_.peer().memory(address, data.size()).begin());
    }
    void read_memory(QpNumber /*qp*/, std::uint64_t address, Bytes data) override {
        std::ranges::copy(module_.peer().memory(address, data.size()), data.begin());
    }
    void post_send(QpNumber qp, const Request& request) override { module_.peer().post_send(qp, request); }
    void post_receive(QpNumber qp, const Request& request) override { module_.peer().post_receive(qp, request); }
    std::optional<Completion> poll(QpNumber qp) override { return module_.peer().poll(qp); }

private:
    static std::uint64_t address_of(QpNumber qp) { return std::uint64_t{raw(qp)} << 32; }

    kit::PeerModule& module_;
};

} // namespace rnicsim::bench
