#include <roce_rig/rig.hpp>
#include <roce_rig/seeds.hpp>
#include <roce_rig/verbs_program.hpp>

#include <gtest/gtest.h>

namespace rnicsim::rig {
namespace {

TEST(RandomPrograms, EveryMessageLandsOnceInOrderOrItsQpFailsRightly) {
    const Seeds seeds = seeds_to_run(500);
    std::uint64_t gave_up = 0;
    for (std::uint64_t seed = seeds.first; seed < seeds.end(); ++seed) {
        Rig rig;
        const Judgement judgement = run_on(rig, random_program(seed, true), seed);
        ASSERT_EQ(judgement.complaint, "") << "seed " << seed;
        gave_up += judgement.gave_up ? 1 : 0;
    }
    std::printf("%lu seeds; in %lu, loss alone exhausted a QP's retries\n", seeds.count, gave_up);
    // Giving up is allowed, so a transport that cannot recover would pass all of the above.
    EXPECT_LE(gave_up, 1 + seeds.count / 100);
}

TEST(RandomPrograms, TheReferenceNoticesAWrongByteALostMessageAndARepeatedOne) {
    const Step send{
        .opcode = Opcode::send, .flags = send_flags::signalled, .length = 2, .local = {{0, 2}}, .receive = {{1, 2}}};
    const Connection connection{.flows = {Flow{{send}, {7, 8}, {0, 0, 0}}}};
    const Completion received{.length = 2, .opcode = Opcode::receive};
    const auto complaint = [&](const std::vector<Completion>& receives, const Data& far) {
        return judge(connection, {}, {Observed{{Completion{}}, receives, {7, 8}, far}}).complaint;
    };
    EXPECT_EQ(complaint({received}, {0, 7, 8}), "");
    EXPECT_EQ(complaint({received}, {0, 7, 0}), "the responder's memory is wrong: byte 2 is 0x00, not 0x08");
    EXPECT_EQ(complaint({}, {0, 7, 8}), "receive 0 never completed");
    EXPECT_EQ(complaint({received, received}, {0, 7, 8}), "there are too many receive completions");
}

} // namespace
} // namespace rnicsim::rig
