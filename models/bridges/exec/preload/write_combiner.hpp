#pragma once

#include "accesses.hpp"

#include <rnicsim/abi/exec_protocol.hpp>

#include <algorithm>
#include <bit>
#include <utility>

namespace rnicsim::exec {

/// A core's write-combining buffers. Stores fill cache lines in any order, and may overlap as those of memcpy() do.
/// `send` takes a Store for each run of adjacent bytes within a line, in the order of their addresses.
class WriteCombiner {
public:
    void add(const MemoryWrite& write, const auto& send) {
        if (overwrites(write)) drain(send);
        for_each_run(write, [&](std::uint64_t start, std::size_t place, ConstBytes run) {
            MemoryWrite* line = find(start);
            if (line == nullptr) {
                if (used_ == lines_.size()) drain(send);
                line = &(lines_[used_++] = {start});
            }
            std::ranges::copy(run, &line->bytes[place]);
            line->enables |= bits_of(place, run.size());
        });
    }

    /// Whether adding it would change nothing.
    bool holds(const MemoryWrite& write) {
        bool is_held = true;
        for_each_run(write, [&](std::uint64_t start, std::size_t place, ConstBytes run) {
            const MemoryWrite* line = find(start);
            is_held = is_held && line != nullptr && (bits_of(place, run.size()) & ~line->enables) == 0 &&
                      std::equal(run.begin(), run.end(), &line->bytes[place]);
        });
        return is_held;
    }

    void drain(const auto& send) {
        const auto lines = std::span(lines_).first(std::exchange(used_, 0));
        std::ranges::sort(lines, {}, &MemoryWrite::address);
        for (const MemoryWrite& line : lines) {
            for (std::uint64_t rest = line.enables; rest != 0;) {
                const int first = std::countr_zero(rest);
                Store run{line.address + first, static_cast<std::uint64_t>(std::countr_one(rest >> first))};
                std::copy_n(&line.bytes[first], run.size, run.bytes.begin());
                send(run);
                rest &= rest + (1ULL << first);
            }
        }
    }

private:
    static constexpr std::size_t line_size = sizeof(MemoryWrite::bytes);

    static std::uint64_t bits_of(std::size_t first, std::size_t count) { return ~0ULL >> (line_size - count) << first; }

    /// Visits each run of adjacent bytes within a line.
    static void for_each_run(const MemoryWrite& write, const auto& visit) {
        for (std::uint64_t rest = write.enables; rest != 0;) {
            const std::size_t index = std::countr_zero(rest);
            const std::size_t place = (write.address + index) % line_size;
            const std::size_t size = std::min<std::size_t>(std::countr_one(rest >> index), line_size - place);
            visit(write.address + index - place, place, ConstBytes{&write.bytes[index], size});
            rest &= ~bits_of(index, size);
        }
    }

    MemoryWrite* find(std::uint64_t start) {
        const auto lines = std::span(lines_).first(used_);
        const auto found = std::ranges::find(lines, start, &MemoryWrite::address);
        return found != lines.end() ? &*found : nullptr;
    }

    /// A CPU might lose the earlier value. We never do, so that a run does not depend on the code around a doorbell.
    bool overwrites(const MemoryWrite& write) {
        bool changes = false;
        for_each_run(write, [&](std::uint64_t start, std::size_t place, ConstBytes run) {
            const MemoryWrite* line = find(start);
            if (line == nullptr) return;
            for (std::uint64_t both = line->enables & bits_of(place, run.size()); both != 0; both &= both - 1) {
                const std::size_t at = std::countr_zero(both);
                changes = changes || line->bytes[at] != run[at - place];
            }
        });
        return changes;
    }

    std::array<MemoryWrite, 8> lines_{};
    std::size_t used_ = 0;
};

} // namespace rnicsim::exec
