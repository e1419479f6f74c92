#pragma once

#include <rnicsim/interfaces/mlx5/control/routes.hpp>
#include <rnicsim/interfaces/mlx5/mlx5_formats.hpp>

namespace rnicsim::interfaces::hca {

/// The family's data path under its own firmware: a queue is rung only through its UAR, and UMRs register memory.
class HcaFormats final : public Mlx5Formats {
public:
    Capabilities limit(Capabilities wanted) const override;
    void decode_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) override;
    void foresee_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) override;
    void read_doorbell_page(std::uint64_t /*offset*/, Bytes /*data*/, Time /*at*/) const override {}
    std::unique_ptr<adapter::CompletionCodec> open_completion_queue(CqHandle /*cq*/, ContextHandle /*context*/,
                                                                    const RingSpec& spec, PageList pages) override {
        return open_mlx5_completion_queue(spec, std::move(pages), pkeys);
    }

    Routes routes;
    std::vector<std::uint16_t> pkeys; ///< the port's

private:
    std::unique_ptr<UmrDecoder> umr_decoder_for(const QpInfo& qp, const RingSpec& spec) override;
    void check_uar(std::uint64_t page, const Doorbell& doorbell) const;

    /// By offset, the first halves of doorbells that a CPU or a hypervisor writes in two.
    std::map<std::uint64_t, std::uint32_t> halves_;
};

} // namespace rnicsim::interfaces::hca
