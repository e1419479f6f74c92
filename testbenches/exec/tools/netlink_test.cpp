/// RDMA netlink's answers to requests that no tool would make.
#include <gtest/gtest.h>

#include <array>

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <sys/socket.h>
#include <unistd.h>

namespace {

struct Request {
    nlmsghdr header;
    nlattr attribute;
    std::uint32_t value;
};

Request about_device(unsigned command, std::uint32_t index) {
    const auto type = static_cast<std::uint16_t>(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command));
    return {{sizeof(Request), type, NLM_F_REQUEST | NLM_F_ACK, 7, 0}, {8, RDMA_NLDEV_ATTR_DEV_INDEX}, index};
}

class Netlink : public testing::Test {
protected:
    ~Netlink() override { close(socket_); }

    /// The errno of the acknowledgement, or -1 if there is none.
    int error_of(const Request& request) const {
        EXPECT_EQ(send(socket_, &request, sizeof request, 0), sizeof request);
        struct {
            nlmsghdr header;
            nlmsgerr body;
        } reply{};
        while (recv(socket_, &reply, sizeof reply, MSG_DONTWAIT) > 0) {
            EXPECT_EQ(reply.header.nlmsg_seq, 7U);
            if (reply.header.nlmsg_type == NLMSG_ERROR) return -reply.body.error;
        }
        return -1;
    }

private:
    int socket_ = socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA);
};

TEST_F(Netlink, AWellFormedRequestIsAcknowledged) { EXPECT_EQ(error_of(about_device(RDMA_NLDEV_CMD_GET, 1)), 0); }

TEST_F(Netlink, WhatDoesNotExistIsInvalid) {
    EXPECT_EQ(error_of(about_device(RDMA_NLDEV_CMD_GET, 2)), EINVAL);
    EXPECT_EQ(error_of(about_device(RDMA_NLDEV_CMD_GET, ~0U)), EINVAL);
    EXPECT_EQ(error_of(about_device(1000, 0)), EINVAL);
}

TEST_F(Netlink, ARequestThatLacksAnAttributeIsInvalid) {
    for (const unsigned command : {RDMA_NLDEV_CMD_PORT_GET, RDMA_NLDEV_CMD_RES_QP_GET, RDMA_NLDEV_CMD_RES_PD_GET,
                                   RDMA_NLDEV_CMD_STAT_GET, RDMA_NLDEV_CMD_GET_CHARDEV})
        EXPECT_EQ(error_of(about_device(command, 0)), EINVAL) << command;
}

TEST_F(Netlink, FalseLengthsAreNotBelieved) {
    Request request = about_device(RDMA_NLDEV_CMD_GET, 0);
    for (const std::uint16_t length : {0, 3, 5, 9, 0xffff}) {
        request.attribute.nla_len = length;
        EXPECT_EQ(error_of(request), EINVAL) << length;
    }
    for (const std::uint32_t length : {0U, 15U, 25U, ~0U}) {
        request.header.nlmsg_len = length;
        EXPECT_EQ(error_of(request), -1) << length;
    }
}

TEST_F(Netlink, ChangesAreNotPermitted) { EXPECT_EQ(error_of(about_device(RDMA_NLDEV_CMD_DELLINK, 0)), EPERM); }

} // namespace
