#include <rnicsim/exec/processes/trim_watch.hpp>

#include <rnicsim/abi/verbs.hpp>
#include <rnicsim/support/file_descriptor.hpp>

#include <fmt/core.h>

#include <fcntl.h>

namespace rnicsim::exec {
namespace {

bool is_absent(std::uint64_t entry) {
    constexpr std::uint64_t in_memory_or_swap = 3ULL << 62;
    return (entry & in_memory_or_swap) == 0;
}

/// The kernel may drop a file's pages whenever it likes.
bool is_anonymous(std::uint64_t entry) {
    constexpr std::uint64_t of_file = 1ULL << 61;
    return !is_absent(entry) && (entry & of_file) == 0;
}

} // namespace

std::vector<TrimWatch::Run> TrimWatch::find_pages(const std::vector<Run>& ranges, bool (*wanted)(std::uint64_t)) const {
    const FileDescriptor map{open(fmt::format("/proc/{}/pagemap", process_).c_str(), O_RDONLY | O_CLOEXEC)};
    std::vector<Run> runs;
    std::array<std::uint64_t, 512> entries{};
    for (const Run& range : ranges) {
        for (std::uint64_t page = range.start; page < range.end;) {
            const std::size_t count = std::min(entries.size(), (range.end - page) / page_size);
            const Bytes bytes{reinterpret_cast<std::uint8_t*>(entries.data()), count * sizeof entries[0]};
            const auto offset = static_cast<off_t>(page / page_size * sizeof entries[0]);
            if (pread(map.get(), bytes.data(), bytes.size(), offset) != std::ssize(bytes)) return runs;
            for (std::size_t index = 0; index < count; ++index, page += page_size) {
                if (!wanted(entries[index])) continue;
                if (runs.empty() || runs.back().end != page) runs.push_back({page, page});
                runs.back().end += page_size;
            }
        }
    }
    return runs;
}

void TrimWatch::look_before(const PinTable& pins) {
    std::vector<Run> pinned;
    for (const auto& [start, pin] : pins.entries()) {
        const std::uint64_t done = pinned.empty() ? 0 : pinned.back().end;
        if (pin.end > done) pinned.push_back({std::max(done, start - start % page_size), round_up(pin.end, page_size)});
    }
    resident_ = find_pages(pinned, is_anonymous);
}

void TrimWatch::look_after(PinTable& pins, std::uint64_t pins_before) const {
    for (const Run& run : find_pages(resident_, is_absent)) pins.note_unmapped(run.start, run.end, pins_before);
}

} // namespace rnicsim::exec
