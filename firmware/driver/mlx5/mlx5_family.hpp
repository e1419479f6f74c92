#pragma once

#include <rnicsim/abi/mlx5.hpp>
#include <rnicsim/driver/native/mailbox_family.hpp>

namespace rnicsim::driver {

/// Drives the mlx5 data path as rdma-core's provider does by default, except that it asks for no scatter to the
/// completion: it knows its buffers only by the addresses that their regions give them.
class Mlx5Family final : public MailboxFamily {
public:
    using MailboxFamily::MailboxFamily;

    std::string_view name() const override { return "mlx5"; }
    std::unique_ptr<CqRing> make_cq(std::uint32_t entries, RingSpec& spec) override;
    std::unique_ptr<SrqRing> make_srq(command::CreateSrq& command) override;
    std::unique_ptr<QpRings> make_qp(command::CreateQp& command) override;

private:
    struct Ring;
    class ReceiveRing;
    class Qp;
    class Srq;
    class Cq;

    /// Into the next buffer that no other thread is writing. If there is none, only the doorbell's bytes are written.
    void write_blueflame(ConstBytes bytes);

    std::unordered_map<QpNumber, Qp*> qps_;
    std::unordered_map<SrqHandle, Srq*> srqs_;
    std::array<bool, (page_size - mlx5::uar::first_register) / mlx5::uar::buffer_size> buffers_in_use_{};
    std::size_t last_buffer_ = 0;
};

} // namespace rnicsim::driver
