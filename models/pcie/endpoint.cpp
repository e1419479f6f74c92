#include <rnicsim/pcie/endpoint.hpp>

#include <rnicsim/support/input_error.hpp>
#include <rnicsim/tlm/range_check.hpp>

namespace rnicsim::pcie {
namespace {

const Identity& sound(const Identity& identity) {
    for (unsigned bar = 0; bar < bar_count; ++bar) {
        const std::uint64_t size = identity.bar_sizes[bar];
        if (size == 0 && bar != msix_bar) continue;
        const std::uint64_t least = bar == msix_bar ? msix_bar_size : 16;
        if (!std::has_single_bit(size) || size < least || size > 2 * GiB)
            throw InputError(
                fmt::format("BAR {} must have a power of two from {} bytes to 2 GiB, not {}", bar, least, size));
    }
    if (identity.msix_vectors == 0 || identity.msix_vectors > most_msix_vectors)
        throw InputError(
            fmt::format("a function has 1 to {} MSI-X vectors, not {}", most_msix_vectors, identity.msix_vectors));
    return identity;
}

} // namespace

Endpoint::Endpoint(const sc_core::sc_module_name& name, const Identity& identity, const LinkParameters& link)
    : EndpointBlock(name),
      config("config", [this](Payload& payload, Time at, Timing) { config_requests_.push(at, &payload); }),
      mmio("mmio", [this](Payload& payload, Time at, Timing timing) { route_mmio(payload, at, timing); }),
      dma(
          "dma", [this](Payload& payload, Time at) { finish_dma(payload, at); }, Ordering::here),
      bars{{{"bar0", [this](Payload& payload, Time at) { mmio.respond(payload, at); }},
            {"bar1", [this](Payload& payload, Time at) { mmio.respond(payload, at); }},
            {"bar2", [this](Payload& payload, Time at) { mmio.respond(payload, at); }}}},
      device_dma("device_dma", [this](Payload& payload, Time at, Timing timing) { forward_dma(payload, at, timing); }),
      space_(sound(identity), in_range(link)) {
    intx.bind(intx_line_);
    config.on_debug = [this](Payload& payload) -> unsigned {
        if (!payload.is_read() || payload.get_address() >= ConfigSpace::size) return 0;
        const Bytes data = data_of(payload);
        const Bytes part = data.first(std::min<std::size_t>(data.size(), ConfigSpace::size - payload.get_address()));
        space_.read(payload.get_address(), part);
        return static_cast<unsigned>(part.size());
    };
    dma.fusable = true;
    device_dma.keeps_order = true;
    device_dma.on_debug = [this](Payload& payload) { return dma.debug(payload); };
    device_dma.on_dmi_request = [this](Payload& payload, tlm::tlm_dmi& dmi) {
        return may_master() && dma.get_dmi(payload, dmi);
    };
    dma.on_dmi_invalidated = [this](std::uint64_t first, std::uint64_t last) {
        device_dma.invalidate_dmi(first, last);
    };
}

void Endpoint::access_config(Payload& payload) {
    const std::uint64_t offset = payload.get_address();
    const Bytes data = data_of(payload);
    config_access_.pulse(1, now());
    config_offset_.set(offset % ConfigSpace::size);
    if (removed_) return config.respond(payload, now(), tlm::TLM_ADDRESS_ERROR_RESPONSE);
    if (refuse_special_access(payload)) return config.respond(payload, now());
    if (offset >= ConfigSpace::size || offset % 4 + data.size() > 4) {
        ++refused_;
        diagnose({"config-access", fmt::format("configuration offset {:#x}", offset),
                  fmt::format("{} bytes here do not lie within one aligned 32-bit register", data.size()), "refused"});
        return config.respond(payload, now(), tlm::TLM_ADDRESS_ERROR_RESPONSE);
    }

    std::uint32_t value = 0;
    if (payload.is_read()) {
        ++config_reads_;
        space_.read(offset, data);
    } else if (payload.is_write()) {
        ++config_writes_;
        write_config(offset, data);
    }
    std::copy(data.begin(), data.end(), writable_bytes_of(value).begin());
    log("config {} {:#05x} = {:#0{}x}", payload.is_read() ? "read" : "write", offset, value, 2 + 2 * data.size());
    config.respond(payload, now(), tlm::TLM_OK_RESPONSE);
}

void Endpoint::write_config(std::uint64_t offset, ConstBytes data) {
    const bool was_master = may_master();
    if (space_.write(offset, data)) {
        ++function_resets_;
        log("function-level reset");
        space_.reset_function();
        legacy_pending_ = false;
        reset_listeners();
    }
    if (was_master != may_master()) {
        master_fault_reported_ = false;
        bus_master_.set(may_master() ? 1 : 0);
        device_dma.invalidate_dmi(0, ~0ULL);
    }
    set_legacy_interrupt(legacy_pending_);
    for (int i = 0; i < listeners.size(); ++i)
        listeners[i]->set_msix_control(space_.msix_enabled(), space_.msix_function_masked());
}

void Endpoint::reset_listeners() {
    for (int i = 0; i < listeners.size(); ++i) listeners[i]->reset_function();
}

void Endpoint::remove() {
    removed_ = true;
    set_legacy_interrupt(false);
    device_dma.invalidate_dmi(0, ~0ULL);
    reset_listeners();
}

std::vector<Endpoint::MmioAccess> Endpoint::recent_accesses() const {
    std::vector<MmioAccess> recent;
    for (std::size_t i = 0; i < history_.size(); ++i) {
        const MmioAccess& entry = history_[(accesses_ + i) % history_.size()];
        if (entry.time <= now()) recent.push_back(entry);
    }
    return recent;
}

void Endpoint::set_legacy_interrupt(bool pending) {
    legacy_pending_ = pending;
    space_.set_interrupt_status(pending);
    const bool level = pending && !space_.intx_disabled() && !space_.msix_enabled();
    if (level != intx_line_.read()) context().scheduler.yield();
    intx_line_.write(level);
    intx_level_.set(level ? 1 : 0);
}

void Endpoint::route_mmio(Payload& payload, Time at, Timing timing) {
    ++(payload.is_read() ? mmio_reads_ : mmio_writes_);
    mmio_access_.pulse(1, at);
    mmio_address_.set(payload.get_address(), at);
    if (removed_) return mmio.respond(payload, at, tlm::TLM_ADDRESS_ERROR_RESPONSE);
    if (refuse_special_access(payload)) return mmio.respond(payload, at);
    if (!payload.is_read() && !payload.is_write()) return mmio.respond(payload, at, tlm::TLM_OK_RESPONSE);

    const auto hit = space_.find_bar(payload.get_address(), payload.get_data_length());
    if (!hit) return refuse_mmio(payload, at, "mmio-unmapped", "no BAR holds this access");
    if (!space_.memory_enabled()) {
        return refuse_mmio(payload, at, "mmio-disabled", "Memory Space Enable is clear in the command register");
    }
    if (!space_.powered()) return refuse_mmio(payload, at, "mmio-powered-down", "the function is in D3");
    if (bars[hit->bar].size() == 0)
        return refuse_mmio(payload, at, "mmio-unmapped", "no block is bound behind this BAR");
    MmioAccess& entry = history_[accesses_++ % history_.size()];
    entry = {at, hit->bar, hit->offset, payload.get_data_length()};
    if (payload.is_write()) std::memcpy(&entry.written.emplace(0), payload.get_data_ptr(), std::min(entry.length, 8U));
    payload.set_address(hit->offset);
    bars[hit->bar].send(payload, at, timing);
}

void Endpoint::refuse_mmio(Payload& payload, Time at, std::string_view rule, std::string detail) {
    ++refused_;
    diagnose({rule,
              fmt::format("{} of {} bytes at {:#x}", payload.is_read() ? "read" : "write", payload.get_data_length(),
                          payload.get_address()),
              std::move(detail), "answered as an unsupported request"});
    mmio.respond(payload, at, tlm::TLM_ADDRESS_ERROR_RESPONSE);
}

void Endpoint::forward_dma(Payload& payload, Time at, Timing timing) {
    if (may_master()) return dma.relay(payload, at, timing);
    if (!payload.is_read() && !payload.is_write()) return device_dma.respond(payload, at, tlm::TLM_OK_RESPONSE);
    ++refused_;
    if (!std::exchange(master_fault_reported_, true) && !removed_) {
        diagnose({"dma-bus-master-off",
                  fmt::format("DMA {} at {:#x}", payload.is_read() ? "read" : "write", payload.get_address()),
                  space_.powered() ? "Bus Master Enable is clear in the command register" : "the function is in D3",
                  "this and all further DMA is dropped"});
    }
    device_dma.respond(payload, at, tlm::TLM_COMMAND_ERROR_RESPONSE);
}

void Endpoint::finish_dma(Payload& payload, Time at) {
    if (payload.is_read() && payload.is_response_error()) space_.note_master_abort();
    device_dma.respond(payload, at);
}

} // namespace rnicsim::pcie
