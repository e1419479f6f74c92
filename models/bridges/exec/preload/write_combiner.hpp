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
        for_each_byte(write, [&](std::uint64_t start, std::size_t place, std::uint8_t byte) {
            MemoryWrite* line = find(start);
            if (line == nullptr) {
                if (used_ == lines_.size()) drain(send);
                line = &(lines_[used_++] = {start});
            }
            line->bytes[place] = byte;
            line->enables |= 1ULL << place;
        });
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

    static void for_each_byte(const MemoryWrite& write, const auto& visit) {
        for (std::uint64_t rest = write.enables; rest != 0; rest &= rest - 1) {
            const int index = std::countr_zero(rest);
            const std::uint64_t address = write.address + index;
            visit(address - address % line_size, address % line_size, write.bytes[index]);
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
        for_each_byte(write, [&](std::uint64_t start, std::size_t place, std::uint8_t byte) {
            const MemoryWrite* line = find(start);
            changes = changes || (line != nullptr && (line->enables >> place & 1) != 0 && line->bytes[place] != byte);
        });
        return changes;
    }

    std::array<MemoryWrite, 8> lines_{};
    std::size_t used_ = 0;
};

} // namespace rnicsim::exec
