#include <rnicsim/interfaces/mlx5/control/bar_decoder.hpp>
#include <rnicsim/pcie/config_space.hpp>

namespace rnicsim::interfaces::hca {

BarDecoder::BarDecoder(const sc_core::sc_module_name& name)
    : Module(name), bar("bar", [this](Payload& payload, Time at, Timing timing) { route(payload, at, timing); }),
      segment("segment", [this](Payload& payload, Time at) { bar.respond(payload, at); }),
      msix("msix", [this](Payload& payload, Time at) { bar.respond(payload, at); }),
      eq_doorbells("eq_doorbells", [this](Payload& payload, Time at) { bar.respond(payload, at); }),
      pages("pages", [this](Payload& payload, Time at) { bar.respond(payload, at); }) {}

void BarDecoder::route(Payload& payload, Time at, Timing timing) {
    const std::uint64_t offset = payload.get_address();
    const std::uint64_t within_page = offset % page_size;
    if (offset < mlx5::bar::msix_table) return segment.send(payload, at, timing);
    if (offset < mlx5::bar::first_uar * page_size) {
        payload.set_address(within_page + (offset >= mlx5::bar::msix_pending ? pcie::msix_pending_offset : 0));
        return msix.send(payload, at, timing);
    }
    // Software learns of a fatal error only seconds later, and rings for queues that are gone until then.
    if (payload.is_write() && !health->running()) return bar.respond(payload, at, tlm::TLM_OK_RESPONSE);
    const bool for_eq = payload.is_write() && (within_page == mlx5::uar::eq_arm || within_page == mlx5::uar::eq_update);
    (for_eq ? eq_doorbells : pages).send(payload, at, timing);
}

} // namespace rnicsim::interfaces::hca
