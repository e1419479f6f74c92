#include <rnicsim/abi/mlx5_commands.hpp>
#include <rnicsim/abi/names.hpp>
#include <rnicsim/device/command_checks.hpp>
#include <rnicsim/interfaces/mlx5/control/command_sets.hpp>
#include <rnicsim/interfaces/mlx5/control/qp_context.hpp>

namespace rnicsim::interfaces::hca {
namespace {

struct QpMove {
    std::uint16_t opcode;
    std::string_view name;
    std::optional<QpState> from; ///< empty for any
    QpState to;
};

constexpr std::array qp_moves{QpMove{0x502, "RST2INIT_QP", QpState::reset, QpState::init},
                              QpMove{0x503, "INIT2RTR_QP", QpState::init, QpState::rtr},
                              QpMove{0x504, "RTR2RTS_QP", QpState::rtr, QpState::rts},
                              QpMove{0x505, "RTS2RTS_QP", QpState::rts, QpState::rts},
                              QpMove{0x506, "SQERR2RTS_QP", QpState::sqe, QpState::rts},
                              QpMove{0x507, "2ERR_QP", std::nullopt, QpState::error},
                              QpMove{0x50a, "2RST_QP", std::nullopt, QpState::reset},
                              QpMove{0x50c, "SQD_RTS_QP", QpState::sqd, QpState::rts},
                              QpMove{0x50e, "INIT2INIT_QP", QpState::init, QpState::init}};

class QpCommands final : public CommandSet {
public:
    explicit QpCommands(Hca& hca) : hca_(hca) {}

    void declare(CommandTable& table) override {
        constexpr std::uint32_t with_context = mlx5::header::creation_size;
        table.add({0x500, "CREATE_QP", with_context, 16, handler(this, &QpCommands::create)});
        table.add({0x501, "DESTROY_QP", 16, 16, handler(this, &QpCommands::destroy)});
        table.add({0x50b, "QUERY_QP", 16, with_context, handler(this, &QpCommands::query)});
        for (const QpMove& move : qp_moves) {
            table.add({move.opcode, move.name, move.from ? with_context : 16, 16,
                       [this, &move](Message& message) { modify(message, move); }});
        }
        table.add({0x806, "ATTACH_TO_MCG", 32, 16, [this](Message& message) {
                       hca_.execute(command::AttachMulticast{qp_in(message).handle, group_in(message)});
                   }});
        table.add({0x807, "DETACH_FROM_MCG", 32, 16, [this](Message& message) {
                       hca_.execute(command::DetachMulticast{qp_in(message).handle, group_in(message)});
                   }});
    }

    void clear() override { qps_.clear(); }

private:
    struct Qp {
        QpHandle handle{};
        QpType type{};
        std::optional<PdHandle> own_pd; ///< the neutral firmware wants one even where the driver names none
        std::array<std::uint8_t, mlx5::qpc::size> context{}; ///< as it was created
        std::uint8_t log_ack_interval = 0;
    };

    void create(Message& message) {
        if (hca_.chosen_qp_limit && qps_.size() >= *hca_.chosen_qp_limit) {
            refuse(Error::no_resources, "resource-limit", "all {} QPs that SET_HCA_CAP allows are in use",
                   *hca_.chosen_qp_limit);
        }
        QpCreation creation = decode_qp_creation(message, hca_);
        std::optional<PdHandle> own_pd;
        if (creation.command.pd == PdHandle{})
            creation.command.pd = own_pd.emplace(PdHandle{hca_.execute(command::CreatePd{}).handle});
        Reply reply;
        device::program_or_undo(
            [&] {
                reply = hca_.execute(creation.command, {creation.pages, creation.pages});
            },
            [&] { release(own_pd); });
        Qp& qp = qps_[reply.qp_number] = {QpHandle{reply.handle}, creation.command.type, own_pd};
        std::ranges::copy(message.bytes_at(mlx5::qpc::base, qp.context.size()), qp.context.begin());
        hca_.routes.add(qp.handle, {.number = reply.qp_number, .uar = creation.uar});
        message.set(mlx5::qpc::number, raw(reply.qp_number));
    }

    void modify(Message& message, const QpMove& move) {
        Qp& qp = qp_in(message);
        const QpAttributes before = hca_.execute(command::QueryQp{qp.handle}).qp;
        require(move.from.value_or(before.state) == before.state, "qp-transition", "the QP is in {}",
                name_of(before.state));
        command::ModifyQp change = decode_qp_move(message, qp.type, before, move.to);
        change.qp = qp.handle;
        hca_.execute(change);
        if (move.from == QpState::rtr) {
            const auto log_packets = message.get<std::uint8_t>(mlx5::qpc::log_ack_interval);
            hca_.firmware.tables().transport().bound_ack_requests(qp.handle, qp.log_ack_interval = log_packets);
        }
        if (move.from == QpState::reset) hca_.routes.qp_counter_sets.set(message.get({mlx5::qpc::base + 0x60, 8}));
    }

    void query(Message& message) {
        const Qp& qp = qp_in(message);
        message.set_bytes(mlx5::qpc::base, qp.context);
        message.set(mlx5::qpc::log_ack_interval, qp.log_ack_interval);
        encode_qp_attributes(message, qp.type, hca_.execute(command::QueryQp{qp.handle}).qp);
    }

    void destroy(Message& message) {
        const Qp& qp = qp_in(message);
        hca_.execute(command::DestroyQp{qp.handle});
        release(qp.own_pd);
        hca_.routes.remove(qp.handle);
        qps_.erase(message.get<QpNumber>(mlx5::qpc::number));
    }

    void release(std::optional<PdHandle> pd) const {
        if (pd) hca_.execute(command::DestroyPd{*pd});
    }

    Qp& qp_in(Message& message) {
        const auto number = message.get<QpNumber>(mlx5::qpc::number);
        require(qps_.contains(number), "unknown-handle", "there is no QP {}", raw(number));
        return qps_.at(number);
    }

    static Gid group_in(const Message& message) { return load<Gid>(message.bytes_at(0x80, sizeof(Gid)).data()); }

    Hca& hca_;
    std::unordered_map<QpNumber, Qp> qps_;
};

} // namespace

std::unique_ptr<CommandSet> make_qp_commands(Hca& hca) { return std::make_unique<QpCommands>(hca); }

} // namespace rnicsim::interfaces::hca
