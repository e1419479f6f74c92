#pragma once

#include <rnicsim/driver/machine.hpp>

#include <tlm_utils/simple_initiator_socket.h>
#include <tlm_utils/simple_target_socket.h>

#include <cstring>
#include <deque>
#include <utility>

/// A computer of stock sockets, with a memory that waits in b_transport, and an interrupt controller. Being a
/// driver::Machine lets it run the reference driver; a platform with a CPU model would run its own.
class Computer : public sc_core::sc_module, public rnicsim::driver::Machine {
public:
    tlm_utils::simple_initiator_socket<Computer> config{"config"};
    tlm_utils::simple_initiator_socket<Computer> mmio{"mmio"};
    tlm_utils::simple_target_socket<Computer> dma{"dma"};

    explicit Computer(const sc_core::sc_module_name& name) : sc_module(name) {
        dma.register_b_transport(this, &Computer::access_memory);
        sc_core::sc_spawn([this] { serve_interrupts(); });
    }

    std::uint32_t read_config(std::uint32_t address, unsigned size) override {
        std::uint32_t value = 0;
        if (address >= 4096) return ~0U; // the adapter is device 0
        transact(config, tlm::TLM_READ_COMMAND, address, rnicsim::bytes_of(value).first(size));
        return value;
    }
    void write_config(std::uint32_t address, unsigned size, std::uint32_t value) override {
        transact(config, tlm::TLM_WRITE_COMMAND, address, rnicsim::bytes_of(value).first(size));
    }
    rnicsim::BusAddress mmio_window() const override { return rnicsim::BusAddress{0x8000'0000}; }
    void read_mmio(rnicsim::BusAddress address, rnicsim::Bytes data) override {
        transact(mmio, tlm::TLM_READ_COMMAND, raw(address), data);
    }
    void write_mmio(rnicsim::BusAddress address, rnicsim::ConstBytes data) override {
        transact(mmio, tlm::TLM_WRITE_COMMAND, raw(address), data);
    }
    void write_combined(rnicsim::BusAddress address, rnicsim::ConstBytes data) override { write_mmio(address, data); }

    rnicsim::driver::DmaRange allocate(std::size_t size) override {
        if (size > memory_.size() - used_) return {};
        const std::size_t start = std::exchange(used_, used_ + rnicsim::round_up(size, page));
        return {rnicsim::BusAddress{start}, rnicsim::Bytes(memory_).subspan(start, size)};
    }
    void free(const rnicsim::driver::DmaRange& /*range*/) override {}
    Message message_for(std::uint32_t vector) const override { return {interrupt_address, vector}; }
    void set_interrupt_handler(InterruptHandler handler) override { handler_ = std::move(handler); }

    rnicsim::Time now() override { return rnicsim::Time{sc_core::sc_time_stamp().value()}; } // at a resolution of 1 ps
    void charge(rnicsim::driver::Work /*work*/, std::size_t /*items*/) override {}
    void synchronize() override {}
    void sleep_until(rnicsim::Time time) override {
        if (time > now()) wait(sc_core::sc_time::from_value((time - now()).count()));
    }
    void idle(rnicsim::Time /*deadline*/) override { wait(100, sc_core::SC_NS); }
    void watch(rnicsim::BusAddress /*address*/, std::size_t /*size*/) override {}
    void wake() override {}

private:
    static constexpr std::size_t page = 4096;
    static constexpr std::uint64_t interrupt_address = 0xfee0'0000;

    static void transact(auto& socket, tlm::tlm_command command, std::uint64_t address, rnicsim::ConstBytes data) {
        tlm::tlm_generic_payload payload;
        payload.set_command(command);
        payload.set_address(address);
        payload.set_data_ptr(const_cast<std::uint8_t*>(data.data()));
        payload.set_data_length(data.size());
        payload.set_streaming_width(data.size());
        sc_core::sc_time delay;
        socket->b_transport(payload, delay);
        sc_core::wait(delay);
    }

    void access_memory(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay) {
        wait(std::exchange(delay, {}) + sc_core::sc_time(50, sc_core::SC_NS));
        const std::uint64_t address = payload.get_address();
        const std::size_t length = payload.get_data_length();
        payload.set_response_status(tlm::TLM_OK_RESPONSE);
        if (address == interrupt_address) {
            vectors_.push_back(*payload.get_data_ptr());
            interrupted_.notify(sc_core::SC_ZERO_TIME);
        } else if (address > memory_.size() || length > memory_.size() - address) {
            payload.set_response_status(tlm::TLM_ADDRESS_ERROR_RESPONSE);
        } else if (payload.is_read()) {
            std::memcpy(payload.get_data_ptr(), &memory_[address], length);
        } else {
            std::memcpy(&memory_[address], payload.get_data_ptr(), length);
        }
    }

    void serve_interrupts() {
        for (;; vectors_.pop_front()) {
            while (vectors_.empty()) wait(interrupted_);
            if (handler_) handler_(vectors_.front());
        }
    }

    std::vector<std::uint8_t> memory_ = std::vector<std::uint8_t>(4 << 20);
    std::size_t used_ = page;
    InterruptHandler handler_;
    std::deque<std::uint32_t> vectors_;
    sc_core::sc_event interrupted_;
};
