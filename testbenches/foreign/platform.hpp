/// Computers made of the standard's own sockets, whose memories do all that the base protocol allows.
#pragma once

#include <support/bench.hpp>

#include <rnicsim/driver/verbs.hpp>
#include <rnicsim/platform/nic.hpp>
#include <rnicsim/support/random.hpp>

#include <tlm_utils/peq_with_cb_and_phase.h>
#include <tlm_utils/simple_initiator_socket.h>
#include <tlm_utils/simple_target_socket.h>

#include <deque>

namespace rnicsim::foreign {

/// All of them fail the case on an ignore command.
enum class MemoryKind : std::uint8_t {
    prompt,        ///< blocking, and only annotates
    direct,        ///< the same with DMI, which it takes back now and then
    waiting,       ///< waits in b_transport, longer for a longer access
    reordering,    ///< four-phase; each access takes effect after a time of its own
    back_pressure, ///< the same, and it is slow to end a request
};

class Computer : public sc_core::sc_module, public driver::Machine {
public:
    tlm_utils::simple_initiator_socket<Computer> config{"config"};
    tlm_utils::simple_initiator_socket<Computer> mmio{"mmio"};
    tlm_utils::simple_target_socket<Computer> dma{"dma"};
    sc_core::sc_in<bool> intx{"intx"};

    /// Added to each access of a memory that waits.
    Duration extra_wait{};
    /// The processor and DMA hold one bus for the length of each blocking call.
    bool shares_bus = false;
    /// Before it reads ERR, for a driver on a shared bus.
    Duration pause_before_status{};
    Duration longest_annotation{};
    std::uint64_t overtaken = 0; ///< accesses that took effect after a later one

    Computer(const sc_core::sc_module_name& name, MemoryKind kind) : sc_module(name), kind_(kind) {
        if (kind >= MemoryKind::reordering) {
            dma.register_nb_transport_fw(this, &Computer::take_phase);
        } else {
            dma.register_b_transport(this, &Computer::take_blocking);
        }
        if (kind == MemoryKind::direct) dma.register_get_direct_mem_ptr(this, &Computer::grant);
        sc_core::sc_spawn([this] { serve_interrupts(); });
        sc_core::sc_spawn([this] { serve_intx(); });
    }

    std::uint32_t read_config(std::uint32_t address, unsigned size) override {
        std::uint32_t value = 0;
        if (address >= 4096) return ~0U;
        transact(config, tlm::TLM_READ_COMMAND, address, bytes_of(value).first(size));
        return value;
    }
    void write_config(std::uint32_t address, unsigned size, std::uint32_t value) override {
        transact(config, tlm::TLM_WRITE_COMMAND, address, bytes_of(value).first(size));
    }
    BusAddress mmio_window() const override { return BusAddress{0x8000'0000}; }
    void read_mmio(BusAddress address, Bytes data) override {
        if (raw(address) % page_size == register_offset("ERR")) sleep_until(now() + pause_before_status);
        transact(mmio, tlm::TLM_READ_COMMAND, raw(address), data);
    }
    void write_mmio(BusAddress address, ConstBytes data) override {
        transact(mmio, tlm::TLM_WRITE_COMMAND, raw(address), data);
    }
    void write_combined(BusAddress address, ConstBytes data) override {
        for (std::size_t done = 0; done < data.size(); done += 64)
            write_mmio(address + done, data.subspan(done, std::min<std::size_t>(64, data.size() - done)));
    }

    driver::DmaRange allocate(std::size_t size) override {
        if (size > memory_size - used_) return {};
        const std::size_t start = std::exchange(used_, used_ + round_up(size, page_size));
        return {BusAddress{start}, {memory_.get() + start, size}};
    }
    void free(const driver::DmaRange& /*range*/) override {}
    Message message_for(std::uint32_t vector) const override { return {interrupt_address, vector}; }
    void set_interrupt_handler(InterruptHandler handler) override { handler_ = std::move(handler); }

    Time now() override { return kernel_time(); }
    void charge(driver::Work /*work*/, std::size_t /*items*/) override {}
    void synchronize() override {}
    void sleep_until(Time time) override {
        if (time > now()) sc_core::wait(to_sc_time(time - now()));
    }
    void idle(Time /*deadline*/) override { sc_core::wait(to_sc_time(20ns)); }
    void watch(BusAddress /*address*/, std::size_t /*size*/) override {}
    void wake() override {}

private:
    static constexpr std::size_t memory_size = 256 * MiB;
    static constexpr std::uint64_t interrupt_address = 0xfee0'0000;

    void transact(auto& socket, tlm::tlm_command command, std::uint64_t address, ConstBytes data) {
        Payload payload;
        payload.set_command(command);
        payload.set_address(address);
        payload.set_data_ptr(const_cast<std::uint8_t*>(data.data()));
        payload.set_data_length(data.size());
        payload.set_streaming_width(data.size());
        sc_core::sc_time delay;
        if (shares_bus) bus_.lock();
        socket->b_transport(payload, delay);
        sc_core::wait(delay);
        if (shares_bus) bus_.unlock();
    }

    void perform(Payload& payload) {
        EXPECT_TRUE(payload.is_read() || payload.is_write()) << "an ignore command has left the adapter";
        const std::uint64_t address = payload.get_address();
        const std::size_t length = payload.get_data_length();
        payload.set_response_status(tlm::TLM_OK_RESPONSE);
        if (address == interrupt_address) {
            vectors_.push_back(*payload.get_data_ptr());
            interrupted_.notify(sc_core::SC_ZERO_TIME);
        } else if (address < page_size || address + length > used_) {
            ADD_FAILURE() << "DMA at " << address << ", which the driver never gave out";
            payload.set_response_status(tlm::TLM_ADDRESS_ERROR_RESPONSE);
        } else if (payload.is_read()) {
            std::memcpy(payload.get_data_ptr(), memory_.get() + address, length);
        } else {
            std::memcpy(memory_.get() + address, payload.get_data_ptr(), length);
        }
    }

    Duration time_for(const Payload& payload) {
        return 20ns + Duration{250} * payload.get_data_length() + Duration{1ns} * random_.below(200);
    }

    void take_blocking(Payload& payload, sc_core::sc_time& delay) {
        longest_annotation = std::max(longest_annotation, from_sc_time(delay));
        if (shares_bus) bus_.lock();
        if (kind_ == MemoryKind::waiting) {
            sc_core::wait(std::exchange(delay, {}) + to_sc_time(time_for(payload) + extra_wait));
        } else {
            delay += to_sc_time(50ns);
        }
        perform(payload);
        if (kind_ == MemoryKind::direct && random_.chance(0.2)) dma->invalidate_direct_mem_ptr(0, ~0ULL);
        if (!shares_bus) return;
        bus_.unlock();
        sc_core::wait(sc_core::SC_ZERO_TIME); // the mutex is not fair, and DMA would keep the processor off the bus
    }

    bool grant(Payload& payload, tlm::tlm_dmi& dmi) {
        dmi.allow_read_write();
        const bool is_memory = payload.get_address() < memory_size;
        dmi.set_start_address(is_memory ? 0 : memory_size);
        dmi.set_end_address(is_memory ? memory_size - 1 : ~0ULL);
        if (is_memory) dmi.set_dmi_ptr(memory_.get());
        return is_memory;
    }

    tlm::tlm_sync_enum take_phase(Payload& payload, tlm::tlm_phase& phase, sc_core::sc_time& delay) {
        if (phase == tlm::END_RESP) {
            phases_.notify(payload, tlm::END_RESP, delay);
            return tlm::TLM_COMPLETED;
        }
        arrived_.push_back(&payload);
        const Duration slowness = kind_ == MemoryKind::back_pressure ? Duration{1ns} * random_.below(300) : 0ns;
        phases_.notify(payload, tlm::END_REQ, delay + to_sc_time(slowness));
        return tlm::TLM_ACCEPTED;
    }

    void reach_phase(Payload& payload, const tlm::tlm_phase& phase) {
        sc_core::sc_time delay;
        if (phase == tlm::END_REQ) {
            phases_.notify(payload, tlm::BEGIN_RESP, to_sc_time(time_for(payload)));
            tlm::tlm_phase ended = tlm::END_REQ;
            dma->nb_transport_bw(payload, ended, delay);
            return;
        }
        if (phase == tlm::BEGIN_RESP) {
            overtaken += arrived_.front() != &payload ? 1 : 0;
            std::erase(arrived_, &payload);
            perform(payload);
            answers_.push_back(&payload);
        } else {
            answering_ = false;
        }
        while (!answering_ && !answers_.empty()) {
            Payload& answer = *answers_.front();
            answers_.pop_front();
            tlm::tlm_phase begun = tlm::BEGIN_RESP;
            answering_ = dma->nb_transport_bw(answer, begun, delay) == tlm::TLM_ACCEPTED;
        }
    }

    void serve_interrupts() {
        for (;; vectors_.pop_front()) {
            while (vectors_.empty()) sc_core::wait(interrupted_);
            if (handler_) handler_(vectors_.front());
        }
    }

    void serve_intx() {
        for (;; sc_core::wait(to_sc_time(10ns))) {
            while (!intx.read()) sc_core::wait(intx.posedge_event());
            if (handler_) handler_(std::nullopt);
        }
    }

    const MemoryKind kind_;
    std::unique_ptr<std::uint8_t, decltype(&std::free)> memory_{static_cast<std::uint8_t*>(std::calloc(memory_size, 1)),
                                                                std::free};
    std::size_t used_ = page_size;
    Random random_{1, name()};
    sc_core::sc_mutex bus_;
    tlm_utils::peq_with_cb_and_phase<Computer> phases_{this, &Computer::reach_phase};
    std::deque<Payload*> arrived_;
    std::deque<Payload*> answers_;
    bool answering_ = false;
    InterruptHandler handler_;
    std::deque<std::uint32_t> vectors_;
    sc_core::sc_event interrupted_;
};

struct Board : sc_core::sc_module {
    Computer computer;
    Nic nic;

    Board(const sc_core::sc_module_name& name, MemoryKind kind, const Nic::Options& options)
        : sc_module(name), computer("computer", kind), nic("nic", options) {
        computer.config.bind(nic.config);
        computer.mmio.bind(nic.mmio);
        nic.dma.bind(computer.dma);
        computer.intx.bind(nic.intx);
    }
};

/// Two boards whose adapters are wired straight to each other. The protocol checker watches every socket.
class TwoBoards : public bench::Bench {
protected:
    /// Unless they say otherwise, both have the case's timing mode.
    void build(MemoryKind kind, Nic::Options left_options = {}, Nic::Options right_options = {}) {
        right_options.mac[5] = 2;
        for (Nic::Options* options : {&left_options, &right_options})
            options->settings.insert(options->settings.begin(), {"simulation.timing", loosely_timed() ? "lt" : "at"});
        left = std::make_unique<Board>("left", kind, left_options);
        right = std::make_unique<Board>("right", kind, right_options);
        left->nic.wire_out.bind(right->nic.wire_in);
        right->nic.wire_out.bind(left->nic.wire_in);
    }

    std::unique_ptr<Board> left;
    std::unique_ptr<Board> right;
};

/// A driver with one RC QP and a buffer.
struct End {
    static constexpr std::uint32_t bytes = 2048;

    Computer& computer;
    driver::Device device{computer, {}};
    driver::ProtectionDomain pd{device};
    driver::HostBuffer buffer{computer, bytes};
    driver::MemoryRegion region{pd, buffer};
    driver::CompletionQueue cq{device, 16};
    driver::QueuePair qp{pd, cq, cq, {}};
    Sge sge = region.sge(0, bytes);
};

inline void connect(End& one, End& other) {
    one.qp.connect(other.qp.address());
    other.qp.connect(one.qp.address());
}

} // namespace rnicsim::foreign
