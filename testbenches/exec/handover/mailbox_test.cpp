/// The simulator's end of a mailbox. The test plays the thread, on a mapping of its own.
#include <rnicsim/exec/processes/lookout.hpp>

#include <gmock/gmock.h>

#include <random>
#include <thread>

#include <sched.h>
#include <sys/mman.h>

namespace rnicsim::exec {
namespace {

class Mail : public testing::Test {
protected:
    ~Mail() override { munmap(&page, sizeof page); }

    bool post(std::uint64_t file) {
        return page.request.offer({.call = Call::store, .size = 8, .file = file}, bytes_of(file));
    }

    unsigned notices = 0;
    ThreadMailbox mailbox{[this] { ++notices; }};
    FileDescriptor file = mailbox.create(gettid()).descriptor;
    Mailbox& page =
        *static_cast<Mailbox*>(mmap(nullptr, sizeof(Mailbox), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0));
    Request request{};
};

TEST_F(Mail, ARequestIsAcceptedOnlyWhileItIsExpected) {
    EXPECT_FALSE(post(1));
    mailbox.expect(0);
    EXPECT_TRUE(post(2));
    EXPECT_FALSE(post(3));
    ASSERT_TRUE(mailbox.stop_expecting());
    ASSERT_TRUE(mailbox.take(request));
    EXPECT_EQ(load<std::uint64_t>(request.payload.data()), 2);
    EXPECT_FALSE(mailbox.stop_expecting()) << "a request is taken once";

    mailbox.expect(0);
    EXPECT_FALSE(mailbox.stop_expecting());
    EXPECT_FALSE(post(4));
}

TEST_F(Mail, AReplyTakesTheSocketUnlessTheThreadSpinsAndItFits) {
    EXPECT_FALSE(mailbox.deliver({}, {}));
    page.reply.open();
    EXPECT_TRUE(mailbox.deliver({.value = 7}, {}));
    EXPECT_TRUE(page.reply.close());
    EXPECT_EQ(page.reply.header.value, 7);

    for (const Result& result :
         {Result{.descriptor = FileDescriptor(dup(file.get()))}, Result{.payload = payload_of(Costs{})}}) {
        page.reply.open();
        EXPECT_FALSE(mailbox.deliver({}, result));
        EXPECT_FALSE(page.reply.is_open()) << "the thread would spin on";
        EXPECT_FALSE(page.reply.close());
    }
}

TEST_F(Mail, EachRequestTakesExactlyOneWayHoweverTheTwoSidesRace) {
    std::atomic<bool> is_over = false;
    std::uint64_t accepted = 0;
    std::thread sender([&] {
        for (unsigned tries = 0; tries < 200'000; ++tries) accepted += post(accepted) ? 1 : 0;
        is_over = true;
    });
    std::uint64_t taken = 0;
    while (!is_over) {
        mailbox.expect(0);
        if (!mailbox.stop_expecting()) continue;
        EXPECT_TRUE(mailbox.take(request));
        EXPECT_EQ(request.file, taken++);
    }
    sender.join();
    EXPECT_EQ(taken, accepted);
}

TEST_F(Mail, NothingThatAThreadWritesOverrunsTheRequestOrHoldsTheSimulator) {
    std::mt19937 random(1);
    Lookout lookout;
    unsigned refused = 0;
    for (unsigned round = 0; round < 2000; ++round) {
        lookout.note_turn(mailbox);
        mailbox.expect(0);
        std::ranges::generate(Bytes{reinterpret_cast<std::uint8_t*>(&page), sizeof page}, std::ref(random));
        page.request.state = static_cast<decltype(page.request)::State>(random() % 4);
        page.reply.state = static_cast<decltype(page.reply)::State>(random() % 4);
        page.request.header.size >>= random() % 32;
        const bool fits = page.request.header.size <= page.request.payload.size();
        const bool is_filled = page.request.is_filled();

        lookout.collect(bridges::RealClock::now(), Lookout::RealTime::max());
        ASSERT_EQ(mailbox.stop_expecting(), is_filled);
        if (is_filled) {
            ASSERT_EQ(mailbox.take(request), fits);
            refused += fits ? 0 : 1;
        }
        mailbox.deliver({}, {});
    }
    EXPECT_GT(refused, 0);
}

TEST_F(Mail, AThreadCannotTakeThePageAway) { EXPECT_EQ(ftruncate(file.get(), 0), -1); }

TEST_F(Mail, AThreadThatIsMovedKeepsItsAffinity) {
    cpu_set_t before;
    cpu_set_t after;
    ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
    mailbox.move_from(sched_getcpu());
    ASSERT_EQ(sched_getaffinity(0, sizeof after, &after), 0);
    EXPECT_TRUE(CPU_EQUAL(&before, &after));
}

TEST_F(Mail, TheLookoutRestsAfterLookingInVainAndThenTriesAgain) {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) == 1) GTEST_SKIP() << "needs two cores";
    Lookout lookout;
    lookout.note_turn(mailbox);
    ASSERT_TRUE(page.request.is_open());
    EXPECT_FALSE(lookout.collect(bridges::RealClock::now() - 1s, Lookout::RealTime::max()));
    lookout.note_turn(mailbox);
    EXPECT_FALSE(post(1));

    EXPECT_FALSE(lookout.collect(bridges::RealClock::now() + 1s, Lookout::RealTime::max()));
    lookout.note_turn(mailbox);
    EXPECT_TRUE(post(2));
    EXPECT_TRUE(lookout.collect(bridges::RealClock::now(), Lookout::RealTime::max()));
    EXPECT_EQ(notices, 1);
}

} // namespace
} // namespace rnicsim::exec
