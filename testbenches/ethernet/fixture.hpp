#pragma once

#include <ethernet/packets.hpp>
#include <roce_rig/node.hpp>
#include <roce_rig/seeds.hpp>

#include <rnicsim/abi/mlx5.hpp>
#include <rnicsim/interfaces/mlx5/ethernet/ethernet_commands.hpp>
#include <rnicsim/interfaces/mlx5/mlx5_codecs.hpp>

#include <gmock/gmock.h>

namespace rnicsim::ethernet_bench {

using mlx5::Field;
using namespace packets;
using Fields = std::vector<std::pair<Field, std::uint64_t>>;

namespace opcode {
enum : std::uint16_t {
    query_vport_state = 0x750,
    query_vport = 0x754,
    modify_vport,
    query_vport_counter = 0x770,
    alloc_counters,
    dealloc_counters,
    query_counters,
    alloc_domain = 0x816,
    dealloc_domain,
    create_tir = 0x900,
    modify_tir,
    destroy_tir,
    create_sq = 0x904,
    modify_sq,
    destroy_sq,
    query_sq,
    create_rq,
    modify_rq,
    destroy_rq,
    create_tis = 0x912,
    modify_tis,
    destroy_tis,
    create_rqt = 0x916,
    modify_rqt,
    destroy_rqt,
    set_root = 0x92f,
    create_table,
    destroy_table,
    create_group = 0x933,
    destroy_group,
    set_entry = 0x936,
    delete_entry = 0x938,
    modify_table = 0x93c,
};
} // namespace opcode

inline constexpr Field object_number{0x48, 24};
inline constexpr Field table_number{0xa8, 24};
inline constexpr std::uint16_t pmtu = 0x5003;
inline constexpr std::uint16_t paos = 0x5006;

inline Fields operator+(Fields first, const Fields& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

/// The Ethernet commands and mlx5's codecs around a transport, with no time and no DMA: a case hands descriptors to
/// the codecs itself.
class EthernetBench : public testing::Test,
                      public adapter::FirmwareIf,
                      public adapter::AsyncEventIf,
                      private device::Hardware,
                      private adapter::EntrySink {
protected:
    struct Match {
        Field field;
        std::uint64_t value = 0;
        std::uint64_t mask = ~std::uint64_t{0};
    };
    struct Destination {
        std::uint8_t type = 0;
        std::uint32_t number = 0;
    };
    static Destination to_table(std::uint32_t number) { return {1, number}; }
    static Destination to_tir(std::uint32_t number) { return {2, number}; }
    struct Received {
        std::uint32_t rq = 0;
        Octets bytes;
        std::array<std::uint8_t, 64> entry{};

        std::uint64_t get(Field field) const { return mlx5::get(entry, field); }
    };
    /// A send descriptor, behind its control segment.
    struct Send {
        Octets bytes;
        std::size_t inline_bytes = 0;
        std::vector<std::size_t> cuts{}; ///< where the rest is cut into SGEs, in rising order
        std::uint8_t checksum_flags = 0;
        std::optional<std::uint16_t> segment_size{};
        std::optional<Tag> tag{};
    };

    EthernetBench();
    void TearDown() override { EXPECT_EQ(diagnosed(), ""); }

    Octets run(std::uint16_t code, const Fields& fields);
    Octets access(std::uint16_t id, bool write, const Fields& fields = {});
    std::uint32_t create(std::uint16_t code, const Fields& fields = {}) {
        return mlx5::get(run(code, fields), object_number);
    }
    /// The rule that `action` is refused for; empty if it is not.
    static std::string refusal(const std::function<void()>& action);
    std::string refusal(std::uint16_t code, const Fields& fields) {
        return refusal([&] { run(code, fields); });
    }
    /// Takes the transport's diagnoses away.
    std::string diagnosed();
    /// Of every kind, the PD and the CQ that the bench has made included.
    std::size_t objects();
    void reset();

    Fields queue_fields(std::uint32_t log_stride) const;
    void move(std::uint16_t code, std::uint32_t queue, std::uint32_t from, std::uint32_t to, const Fields& more = {});
    /// Both are ready.
    std::uint32_t make_sq(std::uint32_t in_domain);
    std::uint32_t make_rq(const Fields& more = {});
    std::uint32_t make_tir(std::uint32_t rq, const Fields& more = {});
    /// Of 128 entries.
    std::uint32_t make_table(std::uint32_t level, std::uint32_t miss_table = 0);
    Fields group_fields(std::uint32_t table, std::uint32_t first, std::uint32_t last, const std::vector<Match>& match);
    Fields entry_fields(std::uint32_t table, std::uint32_t group, std::uint32_t index, const std::vector<Match>& match,
                        const std::vector<Destination>& to);
    /// An entry in a group of its own, which it returns. Without destinations it drops.
    std::uint32_t add_rule(std::uint32_t table, std::uint32_t index, const std::vector<Match>& match,
                           const std::vector<Destination>& to, const Fields& more = {});
    /// Makes a root table that gives every frame to the TIR.
    void steer_all_to(std::uint32_t tir);

    /// Each RQ that `make_rq()` has made has a buffer of `buffer_bytes` during these.
    std::vector<Received> receive(const Octets& frame);
    std::vector<std::uint32_t> takers_of(const Spec& spec);
    /// Returns the frames on the wire. Those that looped back are in `looped`.
    std::vector<Octets> send(std::uint32_t sq, const Send& descriptor);

    rig::Node node{2, {}};
    interfaces::hca::Routes routes;
    interfaces::hca::CommandTable table;
    std::uint32_t domain = 0;
    std::uint32_t buffer_bytes = 4400; ///< 0 for none
    std::vector<Received> looped;

private:
    struct Receiver {
        rig::Buffer buffer;
        bool has_request = false;
    };

    void post_buffers();
    std::vector<Received> take_received();
    Octets descriptor_of(std::uint32_t sq, const Send& send);

    Error accept_command() override { return Error::none; }
    void quiesce() override {}
    device::Firmware& tables() override { return firmware_; }
    void set_mac(const MacAddress& /*mac*/) override {}
    void raise(const AsyncEvent& /*event*/) override {}
    void open_context(ContextHandle /*context*/, std::uint32_t /*first*/, std::uint32_t /*pages*/) override {}
    void close_context(ContextHandle /*context*/) override {}
    void open_cq(CqHandle /*cq*/, ContextHandle /*context*/, const RingSpec& ring, device::PageList pages) override {
        completions_ = interfaces::open_mlx5_completion_queue(ring, std::move(pages));
    }
    void resize_cq(CqHandle /*cq*/, const RingSpec& /*ring*/, device::PageList /*pages*/) override {}
    void close_cq(CqHandle /*cq*/) override {}
    void open_srq(SrqHandle /*srq*/, ContextHandle /*context*/, const command::CreateSrq& /*command*/,
                  device::PageList /*pages*/) override {}
    void close_srq(SrqHandle /*srq*/) override {}
    void open_qp(const device::QpInfo& qp, const command::CreateQp& command, device::PageList send_pages,
                 device::PageList receive_pages) override;
    void qp_moved(QpHandle /*qp*/, QpState /*state*/) override {}
    void close_qp(QpHandle qp) override;
    bool needs_short_qp_numbers() const override { return false; }
    void set_address(AhHandle /*handle*/, const command::CreateAddress* /*entry*/) override {}
    std::uint64_t next_index() const override { return 0; }
    Bytes append() override { return entry_; }

    device::Firmware firmware_{{}, *this, node.transport};
    interfaces::hca::Hca hca_{*this, *this, routes, node.mac, {}};
    interfaces::hca::CommandSets sets_ = make_ethernet_commands(hca_);
    std::unordered_map<QpNumber, QpHandle> sender_handles_;
    std::map<std::uint32_t, device::QpInfo> qps_; ///< by number, like the next two
    std::map<std::uint32_t, std::unique_ptr<adapter::WorkQueueCodec>> codecs_;
    std::map<std::uint32_t, Receiver> receivers_;
    std::unique_ptr<adapter::CompletionCodec> completions_;
    std::array<std::uint8_t, 64> entry_{};
    PdHandle pd_{};
    std::uint32_t cq_ = 0;
    rig::Buffer source_;
};

} // namespace rnicsim::ethernet_bench
