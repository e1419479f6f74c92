#include <rnicsim/adapter/doorbell_decoder.hpp>

#include <rnicsim/tlm/range_check.hpp>

namespace rnicsim::adapter {

void DoorbellDecoder::Parameters::declare(ParameterList& list) {
    list.add("latency", latency, {0ns, 100us}, "From a doorbell's arrival to its engine");
}

DoorbellDecoder::DoorbellDecoder(const sc_core::sc_module_name& name, const Parameters& parameters,
                                 QueueFormats& formats)
    : DoorbellBlock(name), pages("pages", [this](Payload& payload, Time at, Timing) { accept(payload, at); }),
      parameters_(in_range(parameters)), formats_(formats) {}

void DoorbellDecoder::assign_pages(ContextHandle context, std::uint32_t first_page, std::uint32_t count) {
    if (page_owners_.size() < first_page + count) page_owners_.resize(first_page + count);
    std::fill_n(page_owners_.begin() + first_page, count, context);
}

void DoorbellDecoder::release_pages(ContextHandle context) {
    std::replace(page_owners_.begin(), page_owners_.end(), std::optional(context), std::optional<ContextHandle>());
}

void DoorbellDecoder::accept(Payload& payload, Time at) {
    if (refuse_special_access(payload)) return pages.respond(payload, at);
    if (payload.is_write()) {
        if (doorbell_stored.heard()) foresee(payload.get_address(), data_of(payload));
        writes_.push(at + parameters_.latency, {payload.get_address(), keep_data(payload)});
    } else if (payload.is_read()) {
        std::ranges::fill(data_of(payload), 0);
        formats_.read_doorbell_page(payload.get_address(), data_of(payload), at);
    }
    pages.respond(payload, at, tlm::TLM_OK_RESPONSE);
}

void DoorbellDecoder::foresee(std::uint64_t offset, ConstBytes data) {
    const std::uint64_t page = offset / page_size;
    if (page >= page_owners_.size() || !page_owners_[page]) return;
    std::vector<Doorbell> doorbells;
    try {
        formats_.foresee_doorbell(offset, data, doorbells);
    } catch (const device::Refusal&) {
        return; // it is reported when it arrives
    }
    for (const Doorbell& doorbell : doorbells) {
        const std::optional<ContextHandle> owner = engine_for(doorbell).owner_of(doorbell);
        if (owner && (page_owners_[page] == kernel_context || page_owners_[page] == owner)) doorbell_stored(doorbell);
    }
}

void DoorbellDecoder::decode(const Write& write) {
    const std::uint64_t page = write.offset / page_size;
    try {
        const bool owned = page < page_owners_.size() && page_owners_[page].has_value();
        device::require(owned || formats_.is_memory(write.offset), "doorbell-page-unowned",
                        "no user context has this page");
        const ContextHandle writer = owned ? page_owners_[page].value_or(kernel_context) : kernel_context;
        decoded_.clear();
        formats_.decode_doorbell(write.offset, write.data.bytes(), decoded_);
        for (const Doorbell& doorbell : decoded_) deliver(doorbell, writer);
    } catch (const device::Refusal& refusal) {
        ++ignored_;
        diagnose({refusal.rule, fmt::format("doorbell page {}, offset {:#x}", page, write.offset % page_size),
                  refusal.what(), "ignored"});
    }
}

void DoorbellDecoder::deliver(const Doorbell& doorbell, ContextHandle writer) {
    const std::string_view name = doorbell_names[raw(doorbell.kind) + 1];
    DoorbellIf& engine = engine_for(doorbell);
    const std::optional<ContextHandle> owner = engine.owner_of(doorbell);
    device::require(owner.has_value(), "doorbell-unknown-queue", "{} names handle {}, which has no such queue", name,
                    doorbell.handle);
    device::require(writer == kernel_context || writer == owner, "doorbell-wrong-context",
                    "{} names handle {}, which is not this page's context's", name, doorbell.handle);
    ++doorbells_;
    if (doorbell.kind == Doorbell::Kind::send) ++send_doorbells_;
    kind_.pulse(raw(doorbell.kind) + 1, now(), 10ns);
    handle_.set(doorbell.handle & 0xffffff);
    log("{} for handle {}{}", name, doorbell.handle, doorbell.pushed.empty() ? "" : ", with its descriptor");
    engine.ring(doorbell);
}

} // namespace rnicsim::adapter
