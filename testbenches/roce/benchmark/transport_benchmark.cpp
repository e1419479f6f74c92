/// What a WRITE costs in the two transports that it passes: post, packets, both ICRCs, the ACK and the completion.
#include "../write_loop.hpp"

#include <benchmark/benchmark.h>

namespace {

void rdma_write(benchmark::State& state) {
    rnicsim::rig::WriteLoop loop(state.range(1));
    for (std::int64_t count = 0; count < 2 * state.range(1); ++count) loop.write(0);
    const std::uint64_t before = loop.successes();
    while (state.KeepRunning()) loop.write(state.range(0));
    if (loop.successes() - before != static_cast<std::uint64_t>(state.iterations()))
        state.SkipWithError("a WRITE failed");
}

BENCHMARK(rdma_write)->ArgNames({"bytes", "qps"})->ArgsProduct({{64}, {1, 1000, 10'000, 100'000}})->Args({65536, 1});

} // namespace

BENCHMARK_MAIN();
