#include <rnicsim/verbs/posted_receives.hpp>

#include <rnicsim/abi/names.hpp>
#include <rnicsim/roce/packet.hpp>

namespace rnicsim::verbs {

Receive& PostedReceives::add(const ReceiveRequest& request, roce::Origin origin) {
    Receive& added =
        requests_[++last_id_] = {{.id = request.id, .opcode = Opcode::receive, .status = origin.fault}, origin.slot};
    added.sges.assign(request.sges.begin(), request.sges.end());
    if (origin.fault != Status::success || request.sges.size() <= most_sges_) return added;
    added.completion.status = Status::local_qp_operation_error;
    added.cause.emplace(Error::invalid, "sge-count",
                        fmt::format("{} SGEs exceed the queue's {}", request.sges.size(), most_sges_));
    return added;
}

int PostedReceives::hand_over(const RealPost& post) {
    Receive& request = requests_.at(last_id_);
    std::vector<ibv_sge> sges;
    try {
        if (request.completion.status == Status::success)
            sges = context_.regions.translate(request.sges, pd_, rights::local_write, request.temporary);
    } catch (const device::Refusal& refusal) {
        request.completion.status = Status::local_protection_error;
        request.cause = refusal;
    }
    ibv_recv_wr real{last_id_, nullptr, sges.data(), static_cast<int>(sges.size())};
    return post(&real);
}

Receive* PostedReceives::complete(const ibv_wc& real, const roce::QpSpec& qp) {
    const auto found = requests_.find(real.wr_id);
    if (found == requests_.end() || found->second.done) return nullptr;
    Receive& request = found->second;
    const auto status = static_cast<Status>(real.status);
    if (status == Status::success) {
        describe(request, real, qp);
    } else {
        const bool own_fault = status != Status::flushed && request.completion.status != Status::success;
        fail(request, own_fault ? request.completion.status : status, QpNumber{real.qp_num});
    }
    return &request;
}

void PostedReceives::fail(Receive& request, Status status, QpNumber qp) {
    request.done = true;
    request.completion.status = status;
    if (!request.cause || status == Status::flushed) return;
    context_.listener.diagnose({request.cause->rule, fmt::format("QP {}, receive slot {}", raw(qp), request.slot),
                                request.cause->what(), fmt::format("completed with {}", name_of(status))});
}

void PostedReceives::report(const Receive& request, QpHandle qp) {
    Completion completion = request.completion;
    completion.qp = qp;
    context_.listener.complete(completion, request.slot, true);
}

void PostedReceives::describe(Receive& request, const ibv_wc& real, const roce::QpSpec& qp) {
    request.done = true;
    Completion& completion = request.completion;
    completion.status = Status::success;
    if (real.opcode == IBV_WC_RECV_RDMA_WITH_IMM) completion.opcode = Opcode::receive_write_with_immediate;
    completion.length = real.byte_len;
    completion.source_qp = QpNumber{real.src_qp};
    completion.service_level = real.sl;
    if (qp.type == QpType::ud && (real.wc_flags & IBV_WC_GRH) != 0) {
        completion.flags |= completion_flags::has_grh;
        completion.network = network_of(request);
    }
    if ((real.wc_flags & IBV_WC_WITH_IMM) != 0) {
        completion.flags |= completion_flags::has_immediate;
        completion.immediate = big_endian(real.imm_data);
    }
    // Soft-RoCE passes on the kernel's flag, which to libibverbs is one that RC does not have.
    if (qp.type == QpType::rc && (real.wc_flags & (IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK)) != 0) {
        completion.flags |= completion_flags::has_invalidated_key;
        completion.immediate = real.invalidated_rkey;
        context_.regions.invalidate(MemoryKey{real.invalidated_rkey}, qp.pd);
    }
}

/// libibverbs does not say, but the header does. Before an IPv4 header there may be anything.
NetworkType PostedReceives::network_of(const Receive& request) {
    std::array<std::uint8_t, roce::grh_bytes> header{};
    try {
        context_.regions.gather(request.sges, pd_.handle, header);
    } catch (const device::Refusal&) {
        return NetworkType::ipv4; // its region has gone since
    }
    constexpr std::size_t ipv4_start = 20, next_header = 6;
    constexpr std::uint8_t plain_ipv4 = 0x45, udp = 17;
    std::uint32_t sum = 0;
    for (std::size_t at = ipv4_start; at < header.size(); at += 2) sum += load<std::uint16_t>(&header[at]);
    if (header[0] >> 4 != 6 || (header[ipv4_start] == plain_ipv4 && sum % 0xffff == 0)) return NetworkType::ipv4;
    return header[next_header] == udp ? NetworkType::ipv6 : NetworkType::roce_v1;
}

} // namespace rnicsim::verbs
