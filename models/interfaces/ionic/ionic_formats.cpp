/// Identity and doorbells.
#include <rnicsim/interfaces/ionic/ionic_formats.hpp>

#include <rnicsim/abi/registers.hpp>
#include <rnicsim/tlm/parameters.hpp>

namespace rnicsim::interfaces {

void IonicParameters::declare(ParameterList& list) {
    list.add("version", version, {1, 2}, "Version of the WQE format; 1 has no express doorbells");
    list.add("opcodes", opcodes, {1, ionic::operations.size()}, "How many send operations the adapter knows");
    list.add("pipelines", pipelines, {1, 2}, "DMA pipelines; a program's CQ has a ring for each");
    list.add_size("controller_memory", controller_memory, {0, 56 * MiB}, "Room for work queues in the adapter");
    list.add("express_doorbells", express_doorbells,
             "A descriptor written to controller memory rings its own doorbell");
}

IonicFormats::IonicFormats(const IonicParameters& parameters)
    : tables_{{parameters.version, parameters.opcodes, parameters.pipelines,
               parameters.express_doorbells && parameters.version > 1 && parameters.controller_memory >= page_size ? 1U
                                                                                                                   : 0U,
               parameters.controller_memory / page_size * page_size}} {}

pcie::Identity IonicFormats::identity() const {
    pcie::Identity identity{
        .vendor = ionic::vendor_id, .device = ionic::device_id, .subsystem = 1, .class_code = 0x020000};
    identity.bar_sizes[doorbell_bar] = ionic::memory_offset + tables_.identity.memory_size;
    return identity;
}

Capabilities IonicFormats::limit(Capabilities wanted) const {
    wanted.features &= features::atomics | features::windows;
    wanted.max_srqs = 0;
    wanted.max_contexts = std::min<std::uint32_t>(wanted.max_contexts, ionic::memory_offset / page_size);
    wanted.max_cq_entries = std::bit_floor(std::min(wanted.max_cq_entries, ionic::max_slots));
    wanted.max_queue_requests = std::bit_floor(wanted.max_queue_requests + 1) - 1;
    wanted.max_sges = std::min(wanted.max_sges, ionic::max_sges);
    wanted.max_inline_bytes = std::min(wanted.max_inline_bytes, ionic::max_stride - ionic::payload_offset);
    return wanted;
}

Doorbell IonicFormats::work_doorbell(ionic::QueueType type, const ionic::Doorbell& doorbell) const {
    const auto number = static_cast<std::uint32_t>(doorbell.queue);
    const auto found = tables_.handles.find(QpNumber{number});
    require(found != tables_.handles.end(), "doorbell-unknown-queue", "there is no QP {}", number);
    return {type == ionic::QueueType::send ? Doorbell::Kind::send : Doorbell::Kind::receive, Doorbell::Index::absolute,
            raw(found->second), static_cast<std::uint32_t>(doorbell.index)};
}

void IonicFormats::decode_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) {
    if (is_memory(offset)) {
        return tables_.memory.write(offset - ionic::memory_offset, data,
                                    [&](ionic::QueueType type, const ionic::Doorbell& doorbell) {
                                        out.push_back(work_doorbell(type, doorbell));
                                    });
    }
    const std::uint64_t type = offset % page_size / sizeof(ionic::Doorbell);
    require(data.size() == sizeof(ionic::Doorbell) && offset % data.size() == 0 &&
                type >= raw(ionic::QueueType::send) && type <= raw(ionic::QueueType::completion),
            "doorbell-format", "a doorbell is one write of 8 bytes to the word of a queue type; this is one of {}",
            data.size());
    const auto doorbell = load<ionic::Doorbell>(data.data());
    if (type != raw(ionic::QueueType::completion)) {
        return out.push_back(work_doorbell(static_cast<ionic::QueueType>(type), doorbell));
    }
    const auto cq = static_cast<std::uint32_t>(doorbell.queue);
    // The index of an arming counts the armings, and says nothing of the entries.
    switch (static_cast<ionic::CqRing>(doorbell.ring)) {
    case ionic::CqRing::consumed:
        return out.push_back(
            {Doorbell::Kind::poll, Doorbell::Index::absolute, cq, static_cast<std::uint32_t>(doorbell.index)});
    case ionic::CqRing::arm: return out.push_back({Doorbell::Kind::arm, Doorbell::Index::increment, cq});
    case ionic::CqRing::arm_solicited:
        return out.push_back({Doorbell::Kind::arm_solicited, Doorbell::Index::increment, cq});
    }
    device::refuse(Error::invalid, "doorbell-format", "a CQ has no ring {}", std::uint64_t{doorbell.ring});
}

} // namespace rnicsim::interfaces
