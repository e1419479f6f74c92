#include <rnicsim/interfaces/mlx5/control/hca_formats.hpp>
#include <rnicsim/interfaces/mlx5/control/key_context.hpp>

namespace rnicsim::interfaces::hca {
namespace {

constexpr std::uint64_t longest_hca_region = 64 * GiB;

} // namespace

// The driver derives these three from the size of a descriptor, or takes them to have no limit.
Capabilities HcaFormats::limit(Capabilities wanted) const {
    wanted.features &= ~features::windows;
    wanted.features |= features::xrc; // the driver does not probe without an XRC SRQ of its own
    wanted.max_sges = mlx5::max_send_size / mlx5::segment_size;
    wanted.max_inline_bytes = mlx5::max_send_size;
    wanted.max_mr_size = longest_hca_region;
    return wanted;
}

void HcaFormats::decode_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) {
    const std::uint64_t page = offset / page_size;
    require(routes.has_uar(page), "doorbell-page-unowned", "UAR {} is not allocated", page);
    std::array<std::uint32_t, 2> joined{};
    if (data.size() == sizeof(std::uint32_t) && offset % sizeof joined == 0) {
        halves_[offset] = load<std::uint32_t>(data.data());
        return;
    }
    if (const auto first = halves_.extract(offset - sizeof(std::uint32_t));
        first && data.size() == sizeof(std::uint32_t)) {
        joined = {first.mapped(), load<std::uint32_t>(data.data())};
        offset = first.key();
        data = bytes_of(joined);
    }
    Mlx5Formats::decode_doorbell(offset, data, out);
    for (const Doorbell& doorbell : out) check_uar(page, doorbell);
}

void HcaFormats::foresee_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) {
    Mlx5Formats::foresee_doorbell(offset, data, out);
    for (const Doorbell& doorbell : out) check_uar(offset / page_size, doorbell);
}

// One for a queue that does not exist is left for the doorbell decoder to name.
void HcaFormats::check_uar(std::uint64_t page, const Doorbell& doorbell) const {
    if (doorbell.kind == Doorbell::Kind::send) {
        const auto queue = routes.queues.find(QpHandle{doorbell.handle});
        if (queue == routes.queues.end()) return;
        return require(queue->second.uar == page, "doorbell-wrong-context", "QP {} is rung through UAR {}",
                       raw(queue->second.number), queue->second.uar);
    }
    const auto cq = routes.cqs.find(CqHandle{doorbell.handle});
    if (cq == routes.cqs.end()) return;
    require(cq->second.uar == page, "doorbell-wrong-context", "CQ {} is armed through UAR {}", doorbell.handle,
            cq->second.uar);
}

std::unique_ptr<UmrDecoder> HcaFormats::umr_decoder_for(const QpInfo& qp, const RingSpec& spec) {
    return make_key_umr_decoder(routes, qp.pd, spec.options, longest_hca_region);
}

} // namespace rnicsim::interfaces::hca
