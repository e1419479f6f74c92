#include <rnicsim/support/lru_set.hpp>
#include <rnicsim/support/random.hpp>
#include <rnicsim/tlm/agenda.hpp>
#include <rnicsim/tlm/trace_file.hpp>

#include <gmock/gmock.h>

#include <deque>
#include <set>

namespace rnicsim {
namespace {

TEST(Agenda, AgreesWithASortedSetAtEverySize) {
    for (const std::uint32_t size : {3, 25, 400}) {
        Random random(size, "agenda");
        Agenda agenda;
        std::deque<Agenda::Entry> entries;
        for (std::uint32_t rank = 0; rank < size; ++rank) entries.emplace_back(rank);
        std::set<std::pair<Time, std::uint32_t>> expected;
        for (int step = 0; step < 20'000; ++step) {
            const bool takes_first = !expected.empty() && random.chance(0.25);
            const auto rank = takes_first ? expected.begin()->second : static_cast<std::uint32_t>(random.below(size));
            Agenda::Entry& entry = entries[rank];
            const bool was_there = expected.erase({entry.due(), rank}) != 0;
            if (was_there && (takes_first || random.chance(0.2))) {
                agenda.remove(entry);
            } else {
                const Time due = std::min(entry.due(), Time{step / 8 + random.below(50)});
                agenda.put(entry, due);
                expected.emplace(due, rank);
            }
            ASSERT_EQ(agenda.first().due(), expected.empty() ? never : expected.begin()->first);
            ASSERT_TRUE(expected.empty() || &agenda.first() == &entries[expected.begin()->second]);
        }
    }
}

TEST(LruSet, AgreesWithAListAtEveryCapacity) {
    for (const std::size_t capacity : {0, 1, 6, 7, 20}) {
        Random random(capacity, "keys");
        LruSet tags(capacity);
        std::deque<std::uint64_t> expected;
        for (int step = 0; step < 5000; ++step) {
            const std::uint64_t key = random.below(2 * capacity + 2);
            ASSERT_EQ(tags.touch(key), std::erase(expected, key) != 0);
            expected.push_front(key);
            expected.resize(std::min(expected.size(), capacity));
        }
    }
}

TEST(TimeSorter, IsStableWhetherRecordsAreSpreadOrCrowded) {
    struct Record {
        Time at{};
        int number = 0;
        bool operator==(const Record&) const = default;
    };
    for (const Duration pause : {Duration{0}, Duration{10s}}) {
        Random random(1, "sorter");
        std::vector<Record> written;
        std::vector<Record> expected;
        TimeSorter<Record> sorter(1 << 20, [&written](std::span<const Record> records) {
            written.insert(written.end(), records.begin(), records.end());
        });
        for (int number = 0; number < 9000; ++number) {
            sorter.push(expected.emplace_back(Record{pause + Time{number + random.below(2000)}, number}));
            if (number % 3000 == 2999) sorter.write_before(pause + Time{number});
        }
        sorter.write_before(never);
        std::ranges::stable_sort(expected, {}, &Record::at);
        EXPECT_TRUE(written == expected);
    }
}

} // namespace
} // namespace rnicsim
