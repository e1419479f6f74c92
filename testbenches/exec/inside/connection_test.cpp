/// librdmacm. These cases run under `rnicsim exec`.
#include <gtest/gtest.h>

#include <chrono>
#include <cstring>

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <sys/wait.h>

namespace {

class Connection : public testing::Test {
protected:
    struct Event {
        rdma_cm_id* id;
        int status;
        std::string text;
    };

    void TearDown() override {
        for (rdma_cm_id* id : ids) {
            if (id->qp != nullptr) rdma_destroy_qp(id);
            EXPECT_EQ(rdma_destroy_id(id), 0);
        }
        rdma_destroy_event_channel(client_channel);
        rdma_destroy_event_channel(server_channel);
    }

    static sockaddr address(const char* text, std::uint16_t port = 7471) {
        return std::bit_cast<sockaddr>(sockaddr_in{AF_INET, htons(port), {inet_addr(text)}});
    }

    rdma_cm_id* make_id(rdma_event_channel* channel) {
        EXPECT_EQ(rdma_create_id(channel, &ids.emplace_back(), nullptr, RDMA_PS_TCP), 0);
        return ids.back();
    }

    Event await(rdma_event_channel* channel, rdma_cm_event_type type) {
        rdma_cm_event* event = nullptr;
        if (rdma_get_cm_event(channel, &event) != 0) throw std::runtime_error("no event");
        EXPECT_STREQ(rdma_event_str(event->event), rdma_event_str(type));
        const auto* text = static_cast<const char*>(event->param.conn.private_data);
        Event copy{event->id, event->status, text != nullptr ? text : ""};
        if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) ids.push_back(event->id);
        rdma_ack_cm_event(event);
        return copy;
    }

    static rdma_conn_param terms(rdma_cm_id* id, const char* text) {
        ibv_qp_init_attr qp{.cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
        EXPECT_EQ(rdma_create_qp(id, nullptr, &qp), 0);
        return {text, static_cast<std::uint8_t>(std::strlen(text))};
    }

    void listen_anywhere(int backlog = 1) {
        sockaddr anywhere = address("0.0.0.0");
        rdma_cm_id* listener = make_id(server_channel);
        ASSERT_EQ(rdma_bind_addr(listener, &anywhere), 0);
        ASSERT_EQ(rdma_listen(listener, backlog), 0);
    }

    rdma_cm_id* resolve(const char* host) {
        sockaddr server = address(host);
        rdma_cm_id* client = make_id(client_channel);
        EXPECT_EQ(rdma_resolve_addr(client, nullptr, &server, 1000), 0);
        return client;
    }

    rdma_cm_id* route_to(const char* host) {
        rdma_cm_id* client = resolve(host);
        await(client_channel, RDMA_CM_EVENT_ADDR_RESOLVED);
        EXPECT_EQ(rdma_resolve_route(client, 1000), 0);
        await(client_channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
        return client;
    }

    int error_of_binding(const char* host, std::uint16_t port = 7471) {
        sockaddr own = address(host, port);
        return rdma_bind_addr(make_id(server_channel), &own) == 0 ? 0 : errno;
    }

    rdma_cm_id* connect(const char* host) {
        rdma_cm_id* client = route_to(host);
        rdma_conn_param asked = terms(client, "may I");
        EXPECT_EQ(rdma_connect(client, &asked), 0);
        return client;
    }

    rdma_event_channel* server_channel = rdma_create_event_channel();
    rdma_event_channel* client_channel = rdma_create_event_channel();
    std::vector<rdma_cm_id*> ids;
};

TEST_F(Connection, CarriesPrivateDataBothWaysAndEndsOnBothSides) {
    listen_anywhere();
    rdma_cm_id* client = connect(getenv("RNICSIM_ADDR1"));
    const Event request = await(server_channel, RDMA_CM_EVENT_CONNECT_REQUEST);
    EXPECT_EQ(request.text, "may I");
    rdma_conn_param granted = terms(request.id, "you may");
    ASSERT_EQ(rdma_accept(request.id, &granted), 0);
    EXPECT_EQ(await(client_channel, RDMA_CM_EVENT_ESTABLISHED).text, "you may");
    await(server_channel, RDMA_CM_EVENT_ESTABLISHED);

    ASSERT_EQ(rdma_disconnect(client), 0);
    await(server_channel, RDMA_CM_EVENT_DISCONNECTED);
    ASSERT_EQ(rdma_disconnect(request.id), 0);
    EXPECT_EQ(await(client_channel, RDMA_CM_EVENT_DISCONNECTED).status, 0);
}

TEST_F(Connection, WildcardListenerAcceptsOnEveryHost) {
    listen_anywhere();
    const auto hosts_when_calling = [&](const char* host) {
        const std::string client = connect(host)->verbs->device->name;
        return client + " to " + await(server_channel, RDMA_CM_EVENT_CONNECT_REQUEST).id->verbs->device->name;
    };
    EXPECT_EQ(hosts_when_calling(getenv("RNICSIM_ADDR0")), "rnic1 to rnic0");
    EXPECT_EQ(hosts_when_calling(getenv("RNICSIM_ADDR1")), "rnic0 to rnic1");
    EXPECT_EQ(hosts_when_calling("127.0.0.1"), "rnic0 to rnic0");
}

TEST_F(Connection, RejectionCarriesItsReason) {
    listen_anywhere();
    connect(getenv("RNICSIM_ADDR1"));
    ASSERT_EQ(rdma_reject(await(server_channel, RDMA_CM_EVENT_CONNECT_REQUEST).id, "no", 2), 0);
    const Event rejection = await(client_channel, RDMA_CM_EVENT_REJECTED);
    EXPECT_EQ(rejection.text, "no");
    EXPECT_EQ(rejection.status, 28);
}

TEST_F(Connection, PortWithoutListenerRejects) {
    connect(getenv("RNICSIM_ADDR1"));
    EXPECT_EQ(await(client_channel, RDMA_CM_EVENT_REJECTED).status, 8);
}

TEST_F(Connection, AddressOfNoHostDoesNotResolve) {
    resolve("10.0.0.99");
    EXPECT_EQ(await(client_channel, RDMA_CM_EVENT_ADDR_ERROR).status, -EHOSTUNREACH);
}

TEST_F(Connection, PortCanBeBoundOnce) {
    EXPECT_EQ(error_of_binding(getenv("RNICSIM_ADDR0")), 0);
    EXPECT_EQ(error_of_binding(getenv("RNICSIM_ADDR0")), EADDRINUSE);
    EXPECT_EQ(error_of_binding("0.0.0.0"), EADDRNOTAVAIL);
    EXPECT_EQ(error_of_binding(getenv("RNICSIM_ADDR1")), 0);
}

TEST_F(Connection, LowPortIsRootsAlone) { EXPECT_EQ(error_of_binding("0.0.0.0", 1023), geteuid() == 0 ? 0 : EACCES); }

TEST_F(Connection, LoopbackAddressHasNoDeviceUntilARequestComes) {
    ASSERT_EQ(error_of_binding("127.0.0.1"), 0);
    EXPECT_EQ(ids.back()->verbs, nullptr);
    ASSERT_EQ(rdma_listen(ids.back(), 1), 0);
    connect("127.0.0.1");
    EXPECT_STREQ(await(server_channel, RDMA_CM_EVENT_CONNECT_REQUEST).id->verbs->device->name, "rnic0");
}

TEST_F(Connection, LinkLocalAddressesConnect) {
    sockaddr_in6 server{.sin6_family = AF_INET6, .sin6_port = htons(7471)};
    rdma_cm_id* listener = make_id(server_channel);
    ASSERT_EQ(rdma_bind_addr(listener, reinterpret_cast<sockaddr*>(&server)), 0);
    ASSERT_EQ(rdma_listen(listener, 1), 0);
    ibv_gid gid{};
    ASSERT_EQ(ibv_query_gid(route_to(getenv("RNICSIM_ADDR0"))->verbs, 1, 0, &gid), 0);
    server.sin6_addr = std::bit_cast<in6_addr>(gid);

    rdma_cm_id* client = make_id(client_channel);
    ASSERT_EQ(rdma_resolve_addr(client, nullptr, reinterpret_cast<sockaddr*>(&server), 1000), 0);
    await(client_channel, RDMA_CM_EVENT_ADDR_RESOLVED);
    ASSERT_EQ(rdma_resolve_route(client, 1000), 0);
    await(client_channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
    rdma_conn_param asked = terms(client, "may I");
    ASSERT_EQ(rdma_connect(client, &asked), 0);
    const sockaddr_in6 seen = await(server_channel, RDMA_CM_EVENT_CONNECT_REQUEST).id->route.addr.dst_sin6;
    const sockaddr_in6 own = client->route.addr.src_sin6;
    EXPECT_TRUE(IN6_ARE_ADDR_EQUAL(&seen.sin6_addr, &own.sin6_addr));
    EXPECT_EQ(seen.sin6_port, own.sin6_port);
    EXPECT_EQ(seen.sin6_scope_id, own.sin6_scope_id + 1) << "each names the interface of its own host";
}

TEST_F(Connection, BacklogCountsUnreadRequests) {
    listen_anywhere(2);
    const auto requests_after = [&](int clients) {
        for (int i = 0; i < clients; ++i) connect(getenv("RNICSIM_ADDR1"));
        int requests = 0;
        usleep(1000);
        for (pollfd channel{server_channel->fd, POLLIN}; poll(&channel, 1, 0) == 1; ++requests)
            await(server_channel, RDMA_CM_EVENT_CONNECT_REQUEST);
        return requests;
    };
    EXPECT_EQ(requests_after(4), 2);
    EXPECT_EQ(requests_after(1), 1);
}

TEST_F(Connection, BurstLongerThanTheQueuesOfQp1LosesNothing) {
    constexpr std::uint32_t count = 700;
    listen_anywhere(0);
    std::vector<rdma_cm_id*> clients(count);
    for (rdma_cm_id*& client : clients) client = route_to(getenv("RNICSIM_ADDR1"));
    const auto start = std::chrono::steady_clock::now();
    for (std::uint32_t i = 0; i < count; ++i) {
        rdma_conn_param asked{.qp_num = 1000 + i};
        ASSERT_EQ(rdma_connect(clients[i], &asked), 0);
    }
    for (std::uint32_t i = 0; i < count; ++i) {
        rdma_conn_param granted{.qp_num = 2000 + i};
        ASSERT_EQ(rdma_accept(await(server_channel, RDMA_CM_EVENT_CONNECT_REQUEST).id, &granted), 0);
    }
    for (std::uint32_t i = 0; i < count; ++i) await(client_channel, RDMA_CM_EVENT_CONNECT_RESPONSE);
    EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(1)) << "a message was sent again";
}

TEST_F(Connection, ChildCannotUseItsParentsChannel) {
    make_id(server_channel);
    if (fork() == 0) _exit(rdma_listen(ids.back(), 1) == 0 ? 0 : errno);
    int status = 0;
    wait(&status);
    EXPECT_EQ(WEXITSTATUS(status), EACCES);
    EXPECT_EQ(rdma_listen(ids.back(), 1), 0);
}

TEST_F(Connection, NonBlockingChannelSaysWhenItIsEmpty) {
    fcntl(client_channel->fd, F_SETFL, O_NONBLOCK);
    rdma_cm_event* event = nullptr;
    EXPECT_EQ(rdma_get_cm_event(client_channel, &event), -1);
    EXPECT_EQ(errno, EAGAIN);
}

} // namespace
