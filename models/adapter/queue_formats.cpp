#include <rnicsim/adapter/queue_formats.hpp>

namespace rnicsim::adapter {

RingLayout::RingLayout(const RingSpec& spec, PageList ring_pages, std::uint64_t modulus)
    : pages(std::move(ring_pages)), offset(spec.offset), slots(spec.slots), stride(spec.stride),
      index_modulus(modulus) {
    device::require(slots != 0 && stride != 0 && stride <= page_size, "ring-geometry",
                    "a ring cannot have {} slots of {} bytes", slots, stride);
    device::require(offset + size() <= pages.size() * page_size, "ring-pages",
                    "{} slots of {} bytes from offset {} need {} pages, but the directory has {}", slots, stride,
                    offset, divide_rounding_up(offset + size(), page_size), pages.size());
}

} // namespace rnicsim::adapter
