#include <rnicsim/abi/mlx5_commands.hpp>
#include <rnicsim/device/command_checks.hpp>
#include <rnicsim/interfaces/mlx5/control/command_sets.hpp>

namespace rnicsim::interfaces::hca {
namespace {

namespace cqc = mlx5::cqc;

class CqCommands final : public CommandSet {
public:
    CqCommands(Hca& hca, const EventQueuesIf& eqs, adapter::CqBlock& engine) : hca_(hca), eqs_(eqs), engine_(engine) {}

    void declare(CommandTable& table) override {
        constexpr std::uint32_t with_context = mlx5::header::creation_size;
        table.add({0x400, "CREATE_CQ", with_context, 16, handler(this, &CqCommands::create)});
        table.add({0x401, "DESTROY_CQ", 16, 16, handler(this, &CqCommands::destroy)});
        table.add({0x402, "QUERY_CQ", 16, with_context, handler(this, &CqCommands::query)});
        table.add({0x403, "MODIFY_CQ", with_context, 16, handler(this, &CqCommands::modify),
                   std::bind_front(&CqCommands::record_to_read, this)});
    }

    void clear() override { cqs_.clear(); }

private:
    static constexpr std::uint32_t resize = 1; ///< an op_mod of MODIFY_CQ

    struct Cq {
        RingSpec ring;
        std::uint32_t period = 0; ///< microseconds
        std::uint32_t max_count = 0;
    };

    void create(Message& message) {
        message.require_zero(cqc::collapsed, "collapsed CQs");
        message.require_zero(cqc::compression, "CQE compression");
        message.require_zero(cqc::period_mode, "moderation that restarts with each completion");
        const Routes::Cq route{message.get(cqc::uar), message.get(cqc::eq)};
        hca_.routes.check_uar(route.uar);
        require(eqs_.find(route.eq) != nullptr, "unknown-handle", "there is no EQ {}", route.eq);
        Cq cq{{.record = message.get<BusAddress>(cqc::record),
               .options = message.get(cqc::ignores_overrun) != 0 ? mlx5::ignores_overrun : 0},
              message.get(cqc::period),
              message.get(cqc::max_count)};
        device::PageList pages = take_ring(message, cq.ring);

        const CqHandle handle{hca_.execute(command::CreateCq{cq.ring}, {std::move(pages)}).handle};
        hca_.routes.cqs[handle] = route;
        ++hca_.routes.uars.at(route.uar).queues;
        moderate(handle, cqs_[handle] = cq);
        message.set(cqc::number, raw(handle));
    }

    device::PageList take_ring(Message& message, RingSpec& ring) const {
        const std::uint32_t size_code = message.get(cqc::entry_size);
        require(size_code <= 1, "ring-geometry", "a CQ's entries have the size code 0 or 1, not {}", size_code);
        ring.slots = 1U << message.get(cqc::log_size);
        ring.stride = sizeof(mlx5::CompletionEntry) << size_code;
        device::require_at_most(ring.slots, hca_.limits.max_cq_entries, "the CQ's size", "cq_entries");
        QueueBuffer buffer = queue_buffer(message, mlx5::header::page_list, message.get(cqc::log_page_size),
                                          message.get(cqc::page_offset), std::uint64_t{ring.slots} * ring.stride);
        ring.offset = buffer.offset;
        return std::move(buffer.pages);
    }

    void moderate(CqHandle handle, const Cq& cq) {
        engine_.moderate(handle, cq.max_count != 0 ? cq.max_count : ~0U, cq.period * Duration(1us));
    }

    std::optional<BusAddress> record_to_read(ConstBytes input) const {
        const auto cq = cqs_.find(static_cast<CqHandle>(mlx5::get(input, cqc::number)));
        if (cq == cqs_.end() || mlx5::get(input, mlx5::header::op_mod) != resize) return std::nullopt;
        return cq->second.ring.record;
    }

    // Software moves the entries that it has not polled into the new ring.
    void require_room(CqHandle handle, const RingSpec& ring, std::optional<std::uint32_t> record) const {
        require(record.has_value(), "dma-unmapped", "the consumer index at {:#x} cannot be read", raw(ring.record));
        const auto peek = [word = record.value_or(0)](BusAddress /*address*/, Bytes into) {
            store(into.data(), word);
            return true;
        };
        const std::uint64_t unpolled = engine_.attention_to(handle, peek).entries.count;
        require(unpolled <= ring.slots, "ring-geometry", "{} unpolled entries do not fit into a CQ of {}", unpolled,
                ring.slots);
    }

    void modify(Message& message) {
        constexpr std::uint32_t period = 1, max_count = 2;
        const auto handle = message.get<CqHandle>(cqc::number);
        Cq& cq = at(handle);
        const std::uint32_t operation = message.get(mlx5::header::op_mod);
        require(operation <= resize, "command-field", "operation {} is unknown", operation);
        if (operation == resize) {
            RingSpec ring = cq.ring;
            device::PageList pages = take_ring(message, ring);
            require_room(handle, ring, message.operand);
            hca_.execute(command::ResizeCq{ring, handle}, {std::move(pages)});
            cq.ring = ring;
            return;
        }
        const std::uint32_t fields = message.get(cqc::field_select);
        require((fields & ~(period | max_count)) == 0, "feature-not-offered",
                "only a CQ's moderation can be changed, not the fields {:#x}", fields);
        if ((fields & period) != 0) cq.period = message.get(cqc::period);
        if ((fields & max_count) != 0) cq.max_count = message.get(cqc::max_count);
        moderate(handle, cq);
    }

    void query(Message& message) {
        const auto handle = message.get<CqHandle>(cqc::number);
        const Cq& cq = at(handle);
        message.set(cqc::entry_size, cq.ring.stride / sizeof(mlx5::CompletionEntry) - 1);
        message.set(cqc::ignores_overrun, cq.ring.options);
        message.set(cqc::log_size, floor_log2(cq.ring.slots));
        message.set(cqc::uar, hca_.routes.cqs.at(handle).uar);
        message.set(cqc::eq, hca_.routes.cqs.at(handle).eq);
        message.set(cqc::period, cq.period);
        message.set(cqc::max_count, cq.max_count);
        message.set(cqc::record, raw(cq.ring.record));
    }

    void destroy(Message& message) {
        const auto handle = message.get<CqHandle>(cqc::number);
        hca_.execute(command::DestroyCq{handle});
        hca_.routes.leave_uar(hca_.routes.cqs.at(handle).uar);
        hca_.routes.cqs.erase(handle);
        cqs_.erase(handle);
    }

    Cq& at(CqHandle handle) {
        require(cqs_.contains(handle), "unknown-handle", "there is no CQ {}", raw(handle));
        return cqs_.at(handle);
    }

    Hca& hca_;
    const EventQueuesIf& eqs_;
    adapter::CqBlock& engine_;
    std::unordered_map<CqHandle, Cq> cqs_;
};

} // namespace

std::unique_ptr<CommandSet> make_cq_commands(Hca& hca, const EventQueuesIf& eqs, adapter::CqBlock& cqs) {
    return std::make_unique<CqCommands>(hca, eqs, cqs);
}

} // namespace rnicsim::interfaces::hca
