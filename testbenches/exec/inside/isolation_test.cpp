/// A program that goes behind its libraries' backs. These cases run under `rnicsim exec`, on every interface.
#include "../verbs_check/endpoint.hpp"
#include "forger.hpp"

#include <rnicsim/abi/exec_protocol.hpp>
#include <rnicsim/abi/ionic.hpp>

#include <gtest/gtest.h>

#include <set>

#include <fcntl.h>
#include <rdma/ib_user_verbs.h>
#include <sys/syscall.h>
#include <sys/wait.h>

namespace {

namespace protocol = rnicsim::exec;
using check::Forger;
using protocol::Call;

class Isolation : public testing::Test {
protected:
    template <typename Body>
    struct Command {
        ib_uverbs_cmd_hdr header;
        Body body;
    };
    template <typename Body>
    static Command<Body> command(std::uint32_t code, const Body& body) {
        return {{code, sizeof(Command<Body>) / 4, sizeof response / 4}, body};
    }
    static int error_of(const check::Device& device, std::uint32_t code, const auto& body) {
        const auto bytes = command(code, body);
        return write(device.context->cmd_fd, &bytes, sizeof bytes) < 0 ? errno : 0;
    }
    static std::uint64_t number_of(const check::Device& device) {
        struct stat status {};
        syscall(SYS_fstat, device.context->cmd_fd, &status);
        return status.st_ino;
    }

    using Words = std::array<std::uint64_t, 2>;
    static inline std::array<std::uint64_t, 64> response;
    const std::uint64_t answer = reinterpret_cast<std::uintptr_t>(response.data());
    check::Device owner{"rnic0", 0};
    check::Device intruder{"rnic0", 0};
};

TEST_F(Isolation, HandlesMeanNothingInAnotherContext) {
    const check::Endpoint endpoint(owner, {});
    const auto region = owner.register_memory({reinterpret_cast<std::uint8_t*>(response.data()), 8});
    const ibv_qp& qp = *endpoint.qp();
    const auto only_for_the_owner = [&](std::uint32_t code, const auto& body, int owners_error = 0) {
        EXPECT_EQ(error_of(intruder, code, body), EINVAL) << "command " << code;
        EXPECT_EQ(error_of(owner, code, body), owners_error) << "command " << code;
    };
    only_for_the_owner(IB_USER_VERBS_CMD_QUERY_QP, Words{answer, qp.handle});
    only_for_the_owner(IB_USER_VERBS_CMD_DESTROY_CQ, Words{answer, qp.send_cq->handle}, EBUSY);
    only_for_the_owner(IB_USER_VERBS_CMD_DEALLOC_PD, Words{owner.pd->handle}, EBUSY);
    only_for_the_owner(IB_USER_VERBS_CMD_REG_MR,
                       std::array<std::uint64_t, 5>{answer, answer, 8, answer, owner.pd->handle});
    std::array<std::uint32_t, sizeof(ib_uverbs_modify_qp) / 4> to_reset{};
    to_reset[offsetof(ib_uverbs_modify_qp, qp_handle) / 4] = qp.handle;
    to_reset[offsetof(ib_uverbs_modify_qp, attr_mask) / 4] = IBV_QP_STATE;
    only_for_the_owner(IB_USER_VERBS_CMD_MODIFY_QP, to_reset);
    EXPECT_EQ(error_of(intruder, IB_USER_VERBS_CMD_DEREG_MR, Words{region->handle}), EINVAL);
    EXPECT_EQ(error_of(intruder, IB_USER_VERBS_CMD_DESTROY_QP, Words{answer, qp.handle}), EINVAL);
    EXPECT_EQ(ibv_create_qp(intruder.pd.get(), std::array{ibv_qp_init_attr{.send_cq = qp.send_cq,
                                                                           .recv_cq = qp.send_cq,
                                                                           .cap = {1, 1, 1, 1},
                                                                           .qp_type = IBV_QPT_RC}}
                                                   .data()),
              nullptr);
}

TEST_F(Isolation, NoOffsetMapsAnotherContextsDoorbellsAndNoStoreReachesThem) {
    const check::Endpoint endpoint(owner, {});
    const Forger forger;
    const auto pages_of = [&](const check::Device& device) {
        std::set<std::uint64_t> pages;
        for (std::uint64_t page = 0; page < 8 * 256; page += page % 256 == 15 ? 241 : 1) {
            const auto reply = forger.ask({Call::map, 0, {}, number_of(device)}, protocol::Mapping{page * 4096, 4096});
            if (reply.error == 0 && reply.value != 0) pages.insert(reply.value & ~protocol::write_combining);
        }
        // On ionic, work queues in the adapter's own memory are mapped by their bus addresses.
        const std::uint64_t near_queues = *pages.begin() + rnicsim::ionic::memory_offset - 8 * 4096;
        for (std::uint64_t page = near_queues; page < near_queues + 32 * 4096; page += 4096) {
            const auto reply = forger.ask({Call::map, 0, {}, number_of(device)}, protocol::Mapping{page, 64});
            if (reply.error == 0 && reply.value != 0) pages.insert(page);
        }
        return pages;
    };
    const std::set<std::uint64_t> owners = pages_of(owner);
    const std::set<std::uint64_t> intruders = pages_of(intruder);
    ASSERT_FALSE(owners.empty() || intruders.empty());
    const protocol::RequestHeader store{Call::store, 0, {}, number_of(intruder)};
    for (const std::uint64_t page : owners) {
        EXPECT_FALSE(intruders.contains(page));
        EXPECT_NE(forger.ask({Call::map, 0, {}, store.file}, protocol::Mapping{page, 4096}).value & ~1ULL, page);
        EXPECT_EQ(forger.ask(store, protocol::Store{page, 4}).error, EFAULT);
        EXPECT_EQ(forger.ask({Call::load, 0, {}, store.file}, protocol::Store{page, 4}).error, EFAULT);
    }
    EXPECT_EQ(forger.ask(store, protocol::Store{*intruders.begin() - 4, 8}).error, EFAULT);
    EXPECT_EQ(forger.ask(store, protocol::Store{*intruders.rbegin() + 4092, 8}).error, EFAULT);
}

TEST_F(Isolation, AProcessCannotNameAFileThatItDoesNotHold) {
    const auto query = command(IB_USER_VERBS_CMD_QUERY_DEVICE, answer);
    const std::uint64_t kept = number_of(intruder);
    const std::uint64_t closed = number_of(owner);
    const pid_t child = fork();
    if (child == 0) {
        close(owner.context->cmd_fd);
        const Forger forger;
        _exit(forger.ask({Call::write, 0, {}, kept}, query).error != 0
                  ? 255
                  : forger.ask({Call::write, 0, {}, closed}, query).error);
    }
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_EQ(WEXITSTATUS(status), EBADF);
}

TEST_F(Isolation, AnObjectThatCannotBeReportedIsNotKept) {
    const std::uint64_t nowhere = 8;
    ibv_pd* pd = ibv_alloc_pd(owner.context.get());
    const std::array<std::uint64_t, 5> registration{nowhere, answer, 8, answer, pd->handle};
    EXPECT_EQ(error_of(owner, IB_USER_VERBS_CMD_REG_MR, registration), EFAULT);
    EXPECT_EQ(ibv_dealloc_pd(pd), 0);
}

} // namespace
