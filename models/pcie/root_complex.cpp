#include <rnicsim/pcie/root_complex.hpp>

namespace rnicsim::pcie {

void RootComplex::Parameters::declare(ParameterList& list) {
    list.add("mmio_latency", mmio_latency, {0ns, 100us}, "From a core to the link, and back for a read");
    list.add("dma_latency", dma_latency, {0ns, 100us}, "From the link to the memory system");
}

RootComplex::RootComplex(const sc_core::sc_module_name& name, const Parameters& parameters)
    : Module(name),
      cpu_config("cpu_config", [this](Payload& payload, Time at, Timing timing) { route_config(payload, at, timing); }),
      cpu_mmio("cpu_mmio", [this](Payload& payload, Time at, Timing timing) { route_mmio(payload, at, timing); }),
      interrupts("interrupts", [this](Payload& payload, Time at) { dma.respond(payload, at); }),
      memory(
          "memory", [this](Payload& payload, Time at) { finish_memory_access(payload, at); }, Ordering::here),
      config("config", [this](Payload& payload, Time at) { answer_cpu(cpu_config, payload, at); }),
      mmio("mmio", [this](Payload& payload, Time at) { answer_cpu(cpu_mmio, payload, at); }),
      dma("dma", [this](Payload& payload, Time at, Timing timing) { route_dma(payload, at, timing); }),
      parameters_(parameters) {
    dma.fusable = memory.fusable = mmio.fusable = true;
    dma.keeps_order = true;
    dma.on_dmi_request = [this](Payload& payload, tlm::tlm_dmi& dmi) { return grant_dmi(payload, dmi); };
    dma.on_debug = [this](Payload& payload) { return memory.debug(payload); };
    memory.on_dmi_invalidated = [this](std::uint64_t first, std::uint64_t last) { dma.invalidate_dmi(first, last); };
}

void RootComplex::route_config(Payload& payload, Time at, Timing timing) {
    if (on_passage) on_passage(Passage::config, payload, at);
    const std::uint64_t offset = payload.get_address() - device_config_base;
    if (offset >= 4096) {
        payload.set_response_status(tlm::TLM_ADDRESS_ERROR_RESPONSE);
        return answer_cpu(cpu_config, payload, at + parameters_.mmio_latency);
    }
    payload.set_address(offset);
    config.send(payload, at + parameters_.mmio_latency, timing);
}

void RootComplex::route_mmio(Payload& payload, Time at, Timing timing) {
    if (on_passage) on_passage(Passage::mmio, payload, at);
    mmio.relay(payload, at + parameters_.mmio_latency, timing);
}

void RootComplex::answer_cpu(TargetSocket& socket, Payload& payload, Time at) {
    if (payload.is_response_error()) {
        ++master_aborts_;
        if (payload.is_read()) std::ranges::fill(data_of(payload), 0xff);
    }
    if (on_passage) on_passage(Passage::answer, payload, at);
    socket.respond(payload, at + parameters_.mmio_latency);
}

void RootComplex::route_dma(Payload& payload, Time at, Timing timing) {
    dma_request_.pulse(1, at);
    at += parameters_.dma_latency;
    if (payload.is_write() && payload.get_address() - interrupt_window < interrupt_window_size)
        return hold_message(payload, at, timing);
    ++(payload.is_write() ? dma_writes_ : dma_reads_);
    memory.relay(payload, at, timing);
}

[[gnu::noinline]] void RootComplex::hold_message(Payload& message, Time at, Timing timing) {
    Transaction& fence = Transaction::make(tlm::TLM_IGNORE_COMMAND, 0, {});
    held_messages_.push({&fence, &message, timing});
    memory.relay(fence, at, timing);
}

void RootComplex::finish_memory_access(Payload& payload, Time at) {
    if (held_messages_.empty() || held_messages_.front().fence != &payload) return dma.relay_response(payload, at);
    deliver_message(at);
}

[[gnu::noinline]] void RootComplex::deliver_message(Time at) {
    const HeldMessage held = held_messages_.pop();
    held.fence->release();
    ++messages_;
    message_.pulse(1, at);
    if (on_passage) on_passage(Passage::message, *held.message, at);
    interrupts.send(*held.message, at, held.timing);
}

bool RootComplex::grant_dmi(Payload& payload, tlm::tlm_dmi& dmi) {
    const std::uint64_t address = payload.get_address();
    constexpr std::uint64_t window_end = interrupt_window + interrupt_window_size;
    if (address - interrupt_window < interrupt_window_size) {
        dmi.set_start_address(interrupt_window);
        dmi.set_end_address(window_end - 1);
        dmi.allow_read_write();
        return false;
    }
    const bool granted = memory.get_dmi(payload, dmi);
    if (address < interrupt_window) {
        dmi.set_end_address(std::min<std::uint64_t>(dmi.get_end_address(), interrupt_window - 1));
    } else if (dmi.get_start_address() < window_end) {
        if (granted) dmi.set_dmi_ptr(dmi.get_dmi_ptr() + (window_end - dmi.get_start_address()));
        dmi.set_start_address(window_end);
    }
    dmi.set_read_latency(dmi.get_read_latency() + to_sc_time(parameters_.dma_latency));
    dmi.set_write_latency(dmi.get_write_latency() + to_sc_time(parameters_.dma_latency));
    return granted;
}

} // namespace rnicsim::pcie
