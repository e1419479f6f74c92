/// The receive descriptor that pvrdma and native share: an id, an SGE count, four unused bytes, and the SGEs.
#pragma once

#include <rnicsim/abi/native.hpp>

#include <algorithm>

namespace rnicsim::driver {

inline bool fit_sges(std::span<const ReceiveRequest> requests, std::uint32_t max_sges) {
    return std::ranges::all_of(requests,
                               [&](const ReceiveRequest& request) { return request.sges.size() <= max_sges; });
}

inline void write_sges(std::uint8_t* to, std::span<const Sge> sges) {
    if (!sges.empty()) std::memcpy(to, sges.data(), sges.size_bytes());
}

inline void write_plain_receive(std::uint8_t* slot, const ReceiveRequest& request) {
    store(slot, native::ReceiveHeader{request.id, static_cast<std::uint32_t>(request.sges.size())});
    write_sges(slot + sizeof(native::ReceiveHeader), request.sges);
}

} // namespace rnicsim::driver
