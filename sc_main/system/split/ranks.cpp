#include <rnicsim/system/split/ranks.hpp>

#include <rnicsim/support/own_files.hpp>

#include <fmt/core.h>

#include <dlfcn.h>

namespace rnicsim::split {
namespace {

bool launched_with_others() {
    // Open MPI's launcher sets the first; MPICH's and Intel's the second.
    for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
        const char* size = std::getenv(name);
        if (size != nullptr && std::strtoul(size, nullptr, 10) > 1) return true;
    }
    return false;
}

} // namespace

std::unique_ptr<Ranks> join_ranks() {
    if (!launched_with_others()) return nullptr;
    const auto path = own_file("librnicsim-mpi.so");
    if (!exists(path)) throw std::runtime_error("this rnicsim was built without MPI, so it cannot split a run");
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
    void* entry = library != nullptr ? dlsym(library, "rnicsim_join_mpi_ranks") : nullptr;
    if (entry == nullptr) throw std::runtime_error(fmt::format("cannot load MPI: {}", dlerror()));
    std::unique_ptr<Ranks> ranks(reinterpret_cast<decltype(&rnicsim_join_mpi_ranks)>(entry)());
    if (ranks->count() > 1) return ranks;
    throw std::runtime_error("the launcher belongs to another MPI than the one that rnicsim was built with");
}

} // namespace rnicsim::split
