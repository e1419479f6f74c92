/// Stands in for libFuzzer in the ordinary build.
#include "target.hpp"

#include <rnicsim/support/random.hpp>

int main() {
    rnicsim::Random random{1, "replay"};
    for (const auto& seed : fuzz_seeds()) {
        for (int round = 0; round < 200; ++round) {
            std::vector<std::uint8_t> input = seed;
            for (int change = 0; change < round % 8; ++change) input[random.below(input.size())] = random.next();
            LLVMFuzzerTestOneInput(input.data(), input.size());
        }
    }
}
