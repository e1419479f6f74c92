/// The C library's ways to a file, each of which must find the adapters.
#include "fixture.hpp"

#include <filesystem>
#include <fstream>

#include <dirent.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <unistd.h>

namespace check {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::EndsWith;

constexpr const char* adapters = "/sys/class/infiniband";
constexpr const char* sent_packets = "/sys/class/infiniband/rnic0/ports/1/counters/port_xmit_packets";

std::vector<std::string> visited;

TEST(Paths, ScandirListsTheAdapters) {
    dirent** entries = nullptr;
    const int count = scandir(adapters, &entries, nullptr, alphasort);
    ASSERT_EQ(count, 4);
    EXPECT_STREQ(entries[2]->d_name, "rnic0");
    EXPECT_STREQ(entries[3]->d_name, "rnic1");
}

TEST(Paths, GlobGivesThePathsThatWereAskedFor) {
    glob_t found{};
    ASSERT_EQ(glob("/sys/class/infiniband/*/ports/?/state", 0, nullptr, &found), 0);
    EXPECT_THAT(std::span(found.gl_pathv, found.gl_pathc),
                ElementsAre(testing::StrEq("/sys/class/infiniband/rnic0/ports/1/state"),
                            testing::StrEq("/sys/class/infiniband/rnic1/ports/1/state")));
    EXPECT_EQ(found.gl_flags & GLOB_ALTDIRFUNC, 0);
    globfree(&found);
    EXPECT_EQ(glob("/sys/class/infiniband/none*", 0, nullptr, &found), GLOB_NOMATCH);
}

TEST(Paths, NftwAndFtwTellThePathsThatWereAskedFor) {
    const auto note_with_base = [](const char* path, const struct stat*, int, FTW* place) {
        visited.push_back(std::string(path) + " " + (path + place->base));
        return 0;
    };
    EXPECT_EQ(nftw(adapters, note_with_base, 4, FTW_PHYS), 0);
    EXPECT_THAT(visited, Contains("/sys/class/infiniband/rnic1 rnic1"));
    const auto note = [](const char* path, const struct stat*, int) { return visited.emplace_back(path), 0; };
    EXPECT_EQ(ftw("/sys/class/infiniband/rnic0/ports", note, 4), 0);
    EXPECT_THAT(visited, Contains(sent_packets));
}

TEST(Paths, FtsFindsTheAdapters) {
    std::string root = adapters;
    const std::array<char*, 2> roots{root.data()};
    FTS* walk = fts_open(roots.data(), FTS_PHYSICAL, nullptr);
    std::vector<std::string> names;
    while (const FTSENT* entry = fts_read(walk)) names.emplace_back(static_cast<const char*>(entry->fts_name));
    fts_close(walk);
    EXPECT_THAT(names, testing::IsSupersetOf({"rnic0", "rnic1"}));
}

TEST(Paths, LinksLeadToThePciFunction) {
    EXPECT_THAT(std::filesystem::read_symlink("/sys/class/infiniband/rnic1").string(),
                EndsWith("/0001:01:00.0/infiniband/rnic1"));
    EXPECT_EQ(std::filesystem::canonical("/sys/class/infiniband/rnic1/device").filename(), "0001:01:00.0");
}

TEST(Paths, APathMayBeRelativeOrUntidy) {
    const int classes = open("/sys/class", O_PATH);
    EXPECT_EQ(faccessat(classes, "infiniband/rnic1/node_guid", R_OK, 0), 0);
    close(classes);
    EXPECT_EQ(access("//sys/./class//infiniband/rnic1", R_OK), 0);
    EXPECT_EQ(access("infiniband/rnic1", R_OK), -1);
}

TEST(Paths, AnotherFileWithTheSameModeIsLeftAlone) {
    std::ofstream("infiniband") << "mine";
    ASSERT_EQ(chmod("infiniband", S_ISVTX | 0444), 0);
    std::string text;
    std::ifstream("infiniband") >> text;
    EXPECT_EQ(text, "mine");
    unlink("infiniband");
}

using OpenCounter = Connected;

TEST_F(OpenCounter, HasThePresentValueWheneverItIsReadFromItsStart) {
    const int file = open(sent_packets, O_RDONLY);
    std::array<char, 32> text{};
    ASSERT_GT(read(file, text.data(), text.size()), 0);
    const long first = std::stol(text.data());
    EXPECT_EQ(read(file, text.data(), text.size()), 0);
    lseek(file, 0, SEEK_SET);
    send_packet();
    ASSERT_GT(read(file, text.data(), text.size()), 0);
    EXPECT_EQ(std::stol(text.data()), first + 1);
    for (int i = 0; i < 10; ++i) send_packet();
    ASSERT_GT(pread(file, text.data(), text.size(), 0), 0);
    EXPECT_EQ(text.data(), std::to_string(first + 11) + "\n");
    close(file);
}

TEST_F(OpenCounter, HasItInAStreamThatIsRewound) {
    FILE* stream = fopen(sent_packets, "r");
    const auto value = [&] {
        std::array<char, 32> text{};
        return fgets(text.data(), text.size(), stream) != nullptr ? std::stol(text.data()) : -1;
    };
    const long first = value();
    send_packet();
    rewind(stream);
    EXPECT_EQ(value(), first + 1);
    send_packet();
    fseek(stream, 0, SEEK_SET);
    EXPECT_EQ(value(), first + 2);
    fclose(stream);
}

} // namespace
} // namespace check
