#include "endpoint.hpp"

#include <chrono>

#include <poll.h>

namespace check {
namespace {

constexpr std::uint32_t qkey = 0x11223344;
/// Close to where sequence numbers wrap.
constexpr std::uint32_t first_psn = 0xffffe0;
constexpr std::chrono::milliseconds time_limit{60'000};

ibv_context* open_device(const std::string& name) {
    ibv_device** list = ibv_get_device_list(nullptr);
    ibv_device** device = list;
    while (list != nullptr && *device != nullptr && !name.empty() && name != ibv_get_device_name(*device)) ++device;
    expect(list != nullptr && *device != nullptr, "there is no RDMA device " + name);
    ibv_context* context = ibv_open_device(*device);
    ibv_free_device_list(list);
    return context;
}

unsigned remote_rights(const Device& device) {
    return IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
           (device.attributes.atomic_cap != IBV_ATOMIC_NONE ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

void await_readable(int descriptor, const std::string& what) {
    pollfd readable{descriptor, POLLIN, 0};
    expect(poll(&readable, 1, time_limit.count()) == 1, "no " + what + " came");
}

} // namespace

Device::Device(const std::string& name, int index)
    : context(own(open_device(name), ibv_close_device, "ibv_open_device")),
      pd(own(ibv_alloc_pd(context.get()), ibv_dealloc_pd, "ibv_alloc_pd")), gid_index(index) {
    succeed(ibv_query_device(context.get(), &attributes), "ibv_query_device");
    succeed(ibv_query_port(context.get(), port, &port_attributes), "ibv_query_port");
    succeed(ibv_query_gid(context.get(), port, gid_index, &gid), "ibv_query_gid");
    expect(port_attributes.state == IBV_PORT_ACTIVE, "the port is not active");
}

Owned<ibv_mr> Device::register_memory(std::span<std::uint8_t> memory) const {
    return own(ibv_reg_mr(pd.get(), memory.data(), memory.size(), IBV_ACCESS_LOCAL_WRITE | remote_rights(*this)),
               ibv_dereg_mr, "ibv_reg_mr");
}

void Device::await_event(ibv_event_type type) const {
    ibv_async_event event{};
    do {
        await_readable(context->async_fd, std::string("event \"") + ibv_event_type_str(type) + "\"");
        succeed(ibv_get_async_event(context.get(), &event), "ibv_get_async_event");
        ibv_ack_async_event(&event);
    } while (event.event_type != type);
}

Endpoint::Endpoint(const Device& device, const Options& options) : device_(device), options_(options) {
    ibv_context* context = device.context.get();
    if (options.events)
        channel_ = own(ibv_create_comp_channel(context), ibv_destroy_comp_channel, "ibv_create_comp_channel");
    send_cq_ = own(ibv_create_cq(context, 2 * depth, nullptr, channel_.get(), 0), ibv_destroy_cq, "ibv_create_cq");
    receive_cq_ = own(ibv_create_cq(context, 2 * depth, nullptr, channel_.get(), 0), ibv_destroy_cq, "ibv_create_cq");
    if (options.shared_receives) {
        if (device.attributes.max_srq == 0) return;
        ibv_srq_init_attr wanted{.attr = {.max_wr = depth, .max_sge = most_sges}};
        srq_ = own(ibv_create_srq(device.pd.get(), &wanted), ibv_destroy_srq, "ibv_create_srq");
    }
    for (const std::uint32_t inline_bytes : {64, 0}) {
        ibv_qp_init_attr wanted{.send_cq = send_cq_.get(),
                                .recv_cq = receive_cq_.get(),
                                .srq = srq_.get(),
                                .cap = {depth, depth, most_sges, most_sges, inline_bytes},
                                .qp_type = options.type};
        qp_ = {ibv_create_qp(device.pd.get(), &wanted), ibv_destroy_qp};
        inline_bytes_ = std::min(inline_bytes, wanted.cap.max_inline_data);
        if (qp_) return;
    }
    expect(options.type != IBV_QPT_RC && (errno == EOPNOTSUPP || errno == EINVAL),
           "ibv_create_qp failed with errno " + std::to_string(errno));
}

void Endpoint::connect(const Peer& peer) {
    struct Address {
        ibv_gid gid;
        std::uint32_t qp_number;
        std::uint16_t lid;
        std::uint8_t mtu;
        std::uint8_t reads;
    };
    const Address own_address{device_.gid, qp_->qp_num, device_.port_attributes.lid,
                              static_cast<std::uint8_t>(device_.port_attributes.active_mtu),
                              static_cast<std::uint8_t>(std::min(4, device_.attributes.max_qp_rd_atom))};
    const Address other = peer.exchange(own_address);
    peer_qp_number_ = other.qp_number;
    mtu_ = static_cast<ibv_mtu>(std::min(own_address.mtu, other.mtu));

    ibv_qp_attr qp{.path_mtu = mtu_,
                   .qkey = qkey,
                   .rq_psn = first_psn,
                   .sq_psn = first_psn,
                   .dest_qp_num = other.qp_number,
                   .qp_access_flags =
                       options_.type == IBV_QPT_RC ? remote_rights(device_) : unsigned{IBV_ACCESS_REMOTE_WRITE},
                   .ah_attr = {.grh = {.dgid = other.gid,
                                       .sgid_index = static_cast<std::uint8_t>(device_.gid_index),
                                       .hop_limit = 64},
                               .dlid = other.lid,
                               .is_global = 1,
                               .port_num = Device::port},
                   .max_rd_atomic = std::min(own_address.reads, other.reads),
                   .max_dest_rd_atomic = std::min(own_address.reads, other.reads),
                   .min_rnr_timer = 12,
                   .port_num = Device::port,
                   .timeout = options_.timeout,
                   .retry_cnt = 7,
                   .rnr_retry = 7};
    const bool datagrams = options_.type == IBV_QPT_UD;
    const auto move_to = [&](ibv_qp_state state, int always, int if_connected, int if_reliable) {
        qp.qp_state = state;
        const int mask =
            IBV_QP_STATE | always | (datagrams ? 0 : if_connected) | (options_.type == IBV_QPT_RC ? if_reliable : 0);
        succeed(ibv_modify_qp(qp_.get(), &qp, mask), "ibv_modify_qp");
    };
    move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | (datagrams ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS), 0, 0);
    move_to(IBV_QPS_RTR, 0, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
            IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN, 0,
            IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
    if (datagrams) address_ = own(ibv_create_ah(device_.pd.get(), &qp.ah_attr), ibv_destroy_ah, "ibv_create_ah");
    peer.meet();
}

void Endpoint::send_to_group(const ibv_gid& group) {
    ibv_ah_attr path{.grh = {.dgid = group, .sgid_index = static_cast<std::uint8_t>(device_.gid_index), .hop_limit = 1},
                     .is_global = 1,
                     .port_num = Device::port};
    address_ = own(ibv_create_ah(device_.pd.get(), &path), ibv_destroy_ah, "ibv_create_ah");
    peer_qp_number_ = 0xffffff;
}

bool Endpoint::take_event(int milliseconds) const {
    pollfd readable{channel_->fd, POLLIN, 0};
    if (poll(&readable, 1, milliseconds) != 1) return false;
    sleep_on_channel();
    return true;
}

void Endpoint::post_send(ibv_send_wr request) {
    if (address_) request.wr.ud = {address_.get(), peer_qp_number_, qkey};
    ibv_send_wr* refused = nullptr;
    succeed(ibv_post_send(qp_.get(), &request, &refused), "ibv_post_send");
}

void Endpoint::post_receive(std::uint64_t id, std::span<ibv_sge> sges) {
    ibv_recv_wr request{.wr_id = id, .sg_list = sges.data(), .num_sge = static_cast<int>(sges.size())};
    ibv_recv_wr* refused = nullptr;
    succeed(srq_ ? ibv_post_srq_recv(srq_.get(), &request, &refused) : ibv_post_recv(qp_.get(), &request, &refused),
            "posting a receive");
}

void Endpoint::sleep_on_channel() const {
    await_readable(channel_->fd, "completion event");
    ibv_cq* cq = nullptr;
    void* unused = nullptr;
    succeed(ibv_get_cq_event(channel_.get(), &cq, &unused), "ibv_get_cq_event");
    ibv_ack_cq_events(cq, 1);
}

ibv_wc Endpoint::take_completion(ibv_cq* cq, std::uint64_t id, ibv_wc_status status) {
    const auto deadline = std::chrono::steady_clock::now() + time_limit;
    ibv_wc completion{};
    int found = 0;
    for (unsigned polls = 1; (found = ibv_poll_cq(cq, 1, &completion)) == 0; ++polls) {
        if (!channel_) {
            expect(polls % 256 != 0 || std::chrono::steady_clock::now() < deadline, "no completion came");
        } else if (polls % 2 == 1) {
            succeed(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");
        } else {
            sleep_on_channel();
        }
    }
    expect(found == 1, "ibv_poll_cq failed");
    expect(completion.status == status, std::string("completed with \"") + ibv_wc_status_str(completion.status) +
                                            "\" instead of \"" + ibv_wc_status_str(status) + "\"");
    expect(completion.wr_id == id,
           "request " + std::to_string(completion.wr_id) + " completed instead of " + std::to_string(id));
    expect(completion.qp_num == qp_->qp_num, "the completion names another queue pair");
    return completion;
}

ibv_wc Endpoint::take_send_completion(std::uint64_t id, ibv_wc_status status) {
    return take_completion(send_cq_.get(), id, status);
}

ibv_wc Endpoint::take_receive_completion(std::uint64_t id, ibv_wc_status status) {
    return take_completion(receive_cq_.get(), id, status);
}

void Endpoint::expect_no_completion() const {
    ibv_wc extra{};
    expect(ibv_poll_cq(send_cq_.get(), 1, &extra) == 0 && ibv_poll_cq(receive_cq_.get(), 1, &extra) == 0,
           "there was a completion too many");
}

} // namespace check
