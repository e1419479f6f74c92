/// What a fuzz target defines.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

/// Valid inputs to start from.
std::vector<std::vector<std::uint8_t>> fuzz_seeds();

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);
