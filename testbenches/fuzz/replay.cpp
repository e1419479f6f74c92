/// Stands in for libFuzzer in the ordinary build. Runs the files named, or else the seeds and random changes to them.
#include "target.hpp"

#include <rnicsim/support/random.hpp>

#include <fstream>
#include <iterator>

int main(int argc, char** argv) {
    for (int i = 1; i < argc; ++i) {
        std::ifstream file(argv[i], std::ios::binary);
        if (!file) return 2;
        const std::vector<std::uint8_t> input{std::istreambuf_iterator<char>(file), {}};
        LLVMFuzzerTestOneInput(input.data(), input.size());
    }
    if (argc > 1) return 0;

    rnicsim::Random random{1, "replay"};
    const auto seeds = fuzz_seeds();
    const std::size_t rounds = std::min<std::size_t>(200, 1000 / seeds.size() + 1);
    for (const auto& seed : seeds) {
        for (std::size_t round = 0; round < rounds; ++round) {
            std::vector<std::uint8_t> input = seed;
            for (std::size_t change = 0; change < round % 8; ++change)
                input[random.below(input.size())] = random.next();
            LLVMFuzzerTestOneInput(input.data(), input.size());
        }
    }
}
