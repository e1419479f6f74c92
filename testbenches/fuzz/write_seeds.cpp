#include "target.hpp"

#include <filesystem>
#include <fstream>

/// Puts the seeds into the corpus, if the last argument is one.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
    const std::filesystem::path corpus = (*argv)[*argc - 1];
    if (!is_directory(corpus)) return 0;
    int number = 0;
    for (const auto& seed : fuzz_seeds())
        std::ofstream(corpus / ("seed" + std::to_string(number++)), std::ios::binary)
            .write(reinterpret_cast<const char*>(seed.data()), static_cast<std::streamsize>(seed.size()));
    return 0;
}
