/* The conformance suite from C, against a device of libibverbs: Soft-RoCE, or a board with a driver.
 *
 *     verbs-conformance DEVICE GID_INDEX INTERFACE SETTINGS OFFER [PCAP]
 *
 * The peer sends and receives on the network INTERFACE, which must be cabled to the device's port, and follows the real
 * clock. SETTINGS must give the port's addresses, and leave the peer 10.0.0.2. It needs CAP_NET_RAW. */
#define _GNU_SOURCE
#include <rnicsim/peer.h>

#include <arpa/inet.h>
#include <infiniband/verbs.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netpacket/packet.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { most_qps = 2, queue_depth = 64 };

struct endpoint {
    struct ibv_qp* qp;
    struct ibv_cq* cq;
    struct ibv_mr* mr;
};

static struct ibv_pd* pd;
static int gid_index;
static struct endpoint endpoints[most_qps];

static void require(int holds, const char* cause) {
    if (holds) return;
    fprintf(stderr, "verbs-conformance: %s\n", cause);
    exit(2);
}

static void require_call(int holds, const char* call) { require(holds || (perror(call), 0), "giving up"); }

/* With 0, a free one. */
static struct endpoint* endpoint_of(uint64_t qp) {
    for (struct endpoint* end = endpoints; end < endpoints + most_qps; ++end) {
        if ((end->qp != NULL ? end->qp->qp_num : 0) == qp) return end;
    }
    return NULL;
}

static int move_to_rts(struct ibv_qp* qp, const rnicsim_connection* to) {
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT,
        .path_mtu = (enum ibv_mtu)(__builtin_ctzll(to->mtu) - 7),
        .rq_psn = to->receive_psn,
        .sq_psn = to->send_psn,
        .dest_qp_num = to->peer_qp,
        .qp_access_flags = RNICSIM_REMOTE_ALL,
        .ah_attr = {.grh = {.sgid_index = gid_index, .hop_limit = 64}, .is_global = 1, .port_num = 1},
        .max_rd_atomic = to->max_reads,
        .max_dest_rd_atomic = to->max_reads,
        .min_rnr_timer = to->min_rnr_timer,
        .port_num = 1,
        .timeout = to->timeout,
        .retry_cnt = to->retry_count,
        .rnr_retry = to->rnr_retry};
    inet_pton(AF_INET6, "::ffff:10.0.0.2", attr.ah_attr.grh.dgid.raw);
    if (ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) != 0) return -1;
    attr.qp_state = IBV_QPS_RTR;
    if (ibv_modify_qp(qp, &attr,
                      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) != 0)
        return -1;
    attr.qp_state = IBV_QPS_RTS;
    return ibv_modify_qp(qp, &attr,
                         IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                             IBV_QP_MAX_QP_RD_ATOMIC);
}

static void connect_qp(rnicsim_call* call) {
    struct endpoint* end = endpoint_of(0);
    const size_t bytes = call->connection.bytes;
    require(end != NULL, "the suite wants more than 2 QPs");
    end->cq = ibv_create_cq(pd->context, 2 * queue_depth, NULL, NULL, 0);
    end->mr = ibv_reg_mr(pd, malloc(bytes), bytes, IBV_ACCESS_LOCAL_WRITE | (unsigned)call->connection.access);
    require_call(end->cq != NULL && end->mr != NULL, "making a CQ and a region");
    struct ibv_qp_init_attr init = {.send_cq = end->cq,
                                    .recv_cq = end->cq,
                                    .cap = {queue_depth, queue_depth, 1, 1, 0},
                                    .qp_type = IBV_QPT_RC,
                                    .sq_sig_all = 1};
    end->qp = ibv_create_qp(pd, &init);
    require_call(end->qp != NULL && move_to_rts(end->qp, &call->connection) == 0, "connecting a QP");
    call->qp = end->qp->qp_num;
    call->address = (uintptr_t)end->mr->addr;
    call->key = end->mr->rkey;
}

static void disconnect_qp(struct endpoint* end) {
    void* memory = end->mr->addr;
    ibv_destroy_qp(end->qp);
    ibv_destroy_cq(end->cq);
    ibv_dereg_mr(end->mr);
    free(memory);
    end->qp = NULL;
}

/* Returns an errno. The API's numbers are libibverbs' own. */
static int post(struct endpoint* end, const rnicsim_request* request, int is_receive) {
    struct ibv_sge buffer = {request->address, request->length, end->mr->lkey};
    const int buffers = request->length != 0;
    if (is_receive) {
        struct ibv_recv_wr receive = {request->id, NULL, &buffer, buffers}, *refused = NULL;
        return ibv_post_recv(end->qp, &receive, &refused);
    }
    struct ibv_send_wr send = {.wr_id = request->id,
                               .sg_list = &buffer,
                               .num_sge = buffers,
                               .opcode = request->opcode,
                               .send_flags = request->flags},
                       *refused = NULL;
    send.imm_data = htonl(request->immediate);
    if (request->opcode >= RNICSIM_COMPARE_SWAP) {
        send.wr.atomic.remote_addr = request->remote_address;
        send.wr.atomic.rkey = request->remote_key;
        send.wr.atomic.compare_add = request->opcode == RNICSIM_FETCH_ADD ? request->swap_or_add : request->compare;
        send.wr.atomic.swap = request->swap_or_add;
    } else {
        send.wr.rdma.remote_addr = request->remote_address;
        send.wr.rdma.rkey = request->remote_key;
    }
    return ibv_post_send(end->qp, &send, &refused);
}

static void poll_cq(struct endpoint* end, rnicsim_call* call) {
    struct ibv_wc done = {0};
    call->has_completion = ibv_poll_cq(end->cq, 1, &done) == 1;
    /* The suite asks only whether it is a receive's. */
    call->completion = (rnicsim_completion){
        done.wr_id,
        done.status == IBV_WC_SUCCESS && (done.opcode & IBV_WC_RECV) ? RNICSIM_RECEIVE : RNICSIM_SEND,
        done.status,
        done.byte_len,
        done.wc_flags,
        ntohl(done.imm_data),
        0};
}

static void carry_out(rnicsim_suite* suite, int kind, rnicsim_call* call) {
    struct endpoint* end = endpoint_of(call->qp);
    void* memory = (void*)(uintptr_t)call->address;
    int error = 0;
    switch (kind) {
    case RNICSIM_CONNECT: connect_qp(call); break;
    case RNICSIM_DISCONNECT: disconnect_qp(end); break;
    case RNICSIM_WRITE_MEMORY: memcpy(memory, rnicsim_suite_data(suite), call->length); break;
    case RNICSIM_READ_MEMORY: memcpy(rnicsim_suite_data(suite), memory, call->length); break;
    case RNICSIM_POLL: poll_cq(end, call); break;
    default: error = post(end, &call->request, kind == RNICSIM_POST_RECEIVE);
    }
    require((error != 0 ? rnicsim_suite_refuse(suite, strerror(error)) : rnicsim_suite_answer(suite, call)) == 0,
            rnicsim_error());
}

static int64_t picoseconds(void) {
    static time_t start;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (start == 0) start = now.tv_sec;
    return ((now.tv_sec - start) * 1000000000LL + now.tv_nsec) * 1000;
}

/* Sends what the peer has, and waits a moment for the device's frames. */
static void move_frames(rnicsim_peer* peer, int cable) {
    static uint8_t frame[RNICSIM_LONGEST_FRAME];
    struct pollfd readable = {cable, POLLIN, 0};
    int is_last = 0;
    for (int length; (length = rnicsim_peer_take(peer, frame, sizeof frame, &is_last)) > 0;)
        require_call(send(cable, frame, length, 0) == length, "sending a frame");
    poll(&readable, 1, 1);
    rnicsim_peer_step(peer, picoseconds());
    for (ssize_t length; (length = recv(cable, frame, sizeof frame, MSG_DONTWAIT)) > 0;)
        rnicsim_peer_give(peer, frame, length, 1);
}

static struct ibv_context* open_device(const char* name) {
    for (struct ibv_device** device = ibv_get_device_list(NULL); device != NULL && *device != NULL; ++device) {
        if (strcmp(ibv_get_device_name(*device), name) == 0) return ibv_open_device(*device);
    }
    return NULL;
}

int main(int count, char** arguments) {
    require(count == 6 || count == 7, "the arguments are DEVICE GID_INDEX INTERFACE SETTINGS OFFER [PCAP]");
    struct ibv_context* device = open_device(arguments[1]);
    require(device != NULL && (pd = ibv_alloc_pd(device)) != NULL, "the device cannot be opened");
    gid_index = atoi(arguments[2]);
    const int cable = socket(AF_PACKET, SOCK_RAW, 0);
    const struct sockaddr_ll place = {
        .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL), .sll_ifindex = if_nametoindex(arguments[3])};
    require_call(place.sll_ifindex != 0 && cable >= 0 && bind(cable, (const struct sockaddr*)&place, sizeof place) == 0,
                 arguments[3]);

    rnicsim_peer* peer = rnicsim_peer_create(arguments[4]);
    require(peer != NULL && (count == 6 || rnicsim_peer_capture(peer, arguments[6]) == 0), rnicsim_error());
    rnicsim_suite* suite = rnicsim_suite_create(peer, arguments[5]);
    require(suite != NULL, rnicsim_error());

    rnicsim_call call;
    for (int kind = RNICSIM_WAIT; kind != RNICSIM_FINISHED; kind = rnicsim_suite_next(suite, &call)) {
        require(kind >= 0, rnicsim_error());
        kind == RNICSIM_WAIT ? move_frames(peer, cable) : carry_out(suite, kind, &call);
        rnicsim_peer_step(peer, picoseconds());
    }
    fputs(rnicsim_suite_report(suite), stdout);
    const int failed = rnicsim_suite_count(suite, RNICSIM_FAIL);
    rnicsim_suite_destroy(suite);
    require(rnicsim_peer_destroy(peer) >= 0, rnicsim_error());
    return failed != 0;
}
