#pragma once

#include <rnicsim/interfaces/mlx5/mlx5_codecs.hpp>

#include <map>

namespace rnicsim::interfaces {

/// The mlx5 family's data path: send descriptors of 64-byte blocks, which BlueFlame can push; receive queues that
/// have only a doorbell record; and completions with an owner bit, which can carry a short message.
class Mlx5Formats : public adapter::QueueFormats {
public:
    static pcie::Identity identity();
    Capabilities limit(Capabilities wanted) const override;
    void decode_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) override;
    void foresee_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) override;
    void read_doorbell_page(std::uint64_t offset, Bytes data, Time at) const override;
    std::unique_ptr<adapter::WorkQueueCodec> open_send_queue(const QpInfo& qp, const RingSpec& spec,
                                                             PageList pages) override {
        return open_mlx5_send_queue(qp, spec, std::move(pages), senders_, umr_decoder_for(qp, spec));
    }
    std::unique_ptr<adapter::WorkQueueCodec> open_receive_queue(const QpInfo& /*qp*/, const RingSpec& spec,
                                                                PageList pages) override {
        return open_mlx5_receive_queue(spec, std::move(pages), false);
    }
    std::unique_ptr<adapter::WorkQueueCodec> open_shared_queue(SrqHandle /*srq*/, const command::CreateSrq& command,
                                                               PageList pages) override {
        return open_mlx5_receive_queue(command.ring, std::move(pages), true);
    }
    std::unique_ptr<adapter::CompletionCodec> open_completion_queue(CqHandle /*cq*/, ContextHandle /*context*/,
                                                                    const RingSpec& spec, PageList pages) override {
        return open_mlx5_completion_queue(spec, std::move(pages));
    }

protected:
    virtual std::unique_ptr<UmrDecoder> umr_decoder_for(const QpInfo& /*qp*/, const RingSpec& /*spec*/) {
        return make_window_umr_decoder();
    }

private:
    /// The blocks of a descriptor that have reached one BlueFlame buffer.
    struct Push {
        std::array<std::uint8_t, mlx5::uar::buffer_size> bytes{};
        std::uint32_t size = 0; ///< 0 while no descriptor is on its way
    };

    Doorbell send_doorbell(const std::uint8_t* descriptor) const;
    void write_blueflame(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out);

    std::map<std::uint64_t, Push> pushes_;           ///< by the buffer's offset
    std::unordered_map<QpNumber, QpHandle> senders_; ///< the QPs whose send queue is open
};

} // namespace rnicsim::interfaces
