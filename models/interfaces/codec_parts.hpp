/// What several host interfaces' codecs have in common.
#pragma once

#include <rnicsim/adapter/queue_formats.hpp>
#include <rnicsim/pcie/config_space.hpp>

namespace rnicsim::interfaces {

using adapter::Descriptor;
using adapter::Doorbell;
using adapter::EntrySink;
using adapter::PageList;
using adapter::QpInfo;
using adapter::RingLayout;
using device::require;

template <typename T>
void append_bytes(std::vector<std::uint8_t>& to, const T& object) {
    const std::size_t size = to.size();
    to.resize(size + sizeof(T));
    store(&to[size], object);
}

inline std::string name_of_doorbell(std::uint64_t offset) {
    return fmt::format("doorbell page {} + {:#x}", offset / page_size, offset % page_size);
}

inline void require_binary_size(const RingSpec& ring) {
    require(std::has_single_bit(ring.slots), "ring-geometry", "a ring's size must be a power of two, not {}",
            ring.slots);
}

/// Takes `count` SGEs in their neutral layout from the start of `bytes`.
inline void take_sges(ConstBytes bytes, std::uint32_t count, std::uint32_t most, Descriptor& out) {
    require(count <= most && count <= bytes.size() / sizeof(Sge), "sge-count",
            "the descriptor claims {} SGEs, but the queue was created for {}", count, most);
    for (std::uint32_t i = 0; i < count; ++i) out.sges.push_back(load<Sge>(&bytes[i * sizeof(Sge)]));
}

/// A receive queue whose descriptors are an id, an SGE count, four unused bytes, and the SGEs.
class PlainReceiveCodec final : public adapter::WorkQueueCodec {
public:
    static constexpr std::size_t header_size = 16;

    PlainReceiveCodec(RingLayout ring, std::uint32_t max_sges) : WorkQueueCodec(std::move(ring)), max_sges_(max_sges) {
        require(layout.stride >= header_size + std::uint64_t{max_sges} * sizeof(Sge), "ring-geometry",
                "{} SGEs do not fit a slot of {} bytes", max_sges, layout.stride);
    }

    void decode(ConstBytes descriptor, std::uint64_t /*index*/, Descriptor& out) override {
        out.request.id = load<std::uint64_t>(descriptor.data());
        take_sges(descriptor.subspan(header_size), load<std::uint32_t>(&descriptor[8]), max_sges_, out);
    }

private:
    std::uint32_t max_sges_;
};

} // namespace rnicsim::interfaces
