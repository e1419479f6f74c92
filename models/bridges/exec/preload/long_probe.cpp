#include "long_probe.hpp"

#include "session.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace rnicsim::exec {
namespace {

constexpr unsigned most_steps = 12'000;
constexpr unsigned reads_of_a_spin = 3;

struct Sample {
    std::array<std::uint64_t, most_sampled_addresses> addresses{};
    std::array<std::int32_t, most_sampled_addresses> reads{}; ///< negative once it has been written
    std::size_t count = 0;
    unsigned steps = 0;
};

constinit thread_local Sample* sample = nullptr;
/// A thread that has spun on an address is likely to do so again, which a few passes show.
constinit thread_local std::uint64_t last_awaited = 0;

} // namespace

bool begin_long_probe() {
    const long room =
        syscall(SYS_mmap, nullptr, sizeof(Sample), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
    if (room != -1) sample = new (reinterpret_cast<void*>(room)) Sample;
    return room != -1;
}

bool sample_step() { return ++sample->steps <= most_steps; }

bool sample_access(std::uint64_t address, bool writes) {
    const auto known = std::span(sample->addresses).first(sample->count);
    const auto index = static_cast<std::size_t>(std::ranges::find(known, address) - known.begin());
    if (index == sample->addresses.size()) return false;
    if (index == sample->count) sample->addresses[sample->count++] = address;
    std::int32_t& reads = sample->reads[index];
    reads = writes || reads < 0 ? -1 : reads + 1;
    return address != last_awaited || reads < static_cast<std::int32_t>(reads_of_a_spin);
}

bool end_long_probe(bool reports) {
    if (sample == nullptr) return false;
    Sample& taken = *std::exchange(sample, nullptr);
    // A thread that touches more addresses is at work on them.
    if (reports && taken.count < taken.addresses.size()) {
        for (std::size_t i = 0; i < taken.count; ++i) {
            taken.addresses[i] &= ~read_repeatedly;
            if (taken.reads[i] >= static_cast<std::int32_t>(reads_of_a_spin)) taken.addresses[i] |= read_repeatedly;
        }
        last_awaited = call(Call::sample, bytes_of(taken.addresses).first(taken.count * sizeof(std::uint64_t))).value;
    } else {
        last_awaited = 0;
    }
    syscall(SYS_munmap, &taken, sizeof taken);
    return last_awaited != 0;
}

} // namespace rnicsim::exec
