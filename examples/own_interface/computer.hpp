#pragma once

#include "driver.h"

#include <tlm_utils/simple_initiator_socket.h>
#include <tlm_utils/simple_target_socket.h>

#include <cstring>
#include <deque>

/// Just enough of a computer for driver.c: a memory, and a processor's way to the adapter.
class Computer : public sc_core::sc_module {
public:
    tlm_utils::simple_initiator_socket<Computer> config{"config"};
    tlm_utils::simple_initiator_socket<Computer> mmio{"mmio"};
    tlm_utils::simple_target_socket<Computer> dma{"dma"};

    explicit Computer(const sc_core::sc_module_name& name) : sc_module(name) {
        dma.register_b_transport(this, &Computer::access_memory);
    }

    /// Its functions wait, so only a thread may call them.
    machine as_machine() {
        return {this, 0x8000'0000, read_config, write_config, read_mmio, write_mmio, allocate_page, sleep};
    }

private:
    static constexpr std::size_t page_size = 4096;

    static Computer& self(void* context) { return *static_cast<Computer*>(context); }

    static std::uint32_t read_config(void* context, std::uint32_t offset) {
        std::uint32_t value = 0;
        transact(self(context).config, tlm::TLM_READ_COMMAND, offset, &value, sizeof value);
        return value;
    }
    static void write_config(void* context, std::uint32_t offset, std::uint32_t value) {
        transact(self(context).config, tlm::TLM_WRITE_COMMAND, offset, &value, sizeof value);
    }
    static void read_mmio(void* context, std::uint64_t address, void* data, std::size_t size) {
        transact(self(context).mmio, tlm::TLM_READ_COMMAND, address, data, size);
    }
    static void write_mmio(void* context, std::uint64_t address, const void* data, std::size_t size) {
        transact(self(context).mmio, tlm::TLM_WRITE_COMMAND, address, const_cast<void*>(data), size);
    }
    static void* allocate_page(void* context, std::uint64_t* bus_address) {
        *bus_address = self(context).pages_.size() * page_size;
        return self(context).pages_.emplace_back().bytes;
    }
    static void sleep(void* /*context*/, std::uint32_t nanoseconds) { sc_core::wait(nanoseconds, sc_core::SC_NS); }

    static void transact(auto& socket, tlm::tlm_command command, std::uint64_t address, void* data, std::size_t size) {
        tlm::tlm_generic_payload payload;
        payload.set_command(command);
        payload.set_address(address);
        payload.set_data_ptr(static_cast<unsigned char*>(data));
        payload.set_data_length(size);
        payload.set_streaming_width(size);
        sc_core::sc_time delay;
        socket->b_transport(payload, delay);
        sc_core::wait(delay);
    }

    /// Each of the driver's rings and buffers is one page, so no access has a reason to cross into the next.
    void access_memory(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay) {
        const std::uint64_t page = payload.get_address() / page_size;
        const std::size_t offset = payload.get_address() % page_size;
        const std::size_t length = payload.get_data_length();
        delay += sc_core::sc_time(50, sc_core::SC_NS);
        payload.set_response_status(tlm::TLM_OK_RESPONSE);
        if (page >= pages_.size() || length > page_size - offset) {
            payload.set_response_status(tlm::TLM_ADDRESS_ERROR_RESPONSE);
        } else if (payload.is_read()) {
            std::memcpy(payload.get_data_ptr(), &pages_[page].bytes[offset], length);
        } else {
            std::memcpy(&pages_[page].bytes[offset], payload.get_data_ptr(), length);
        }
    }

    struct Page {
        alignas(std::uint64_t) unsigned char bytes[page_size];
    };
    std::deque<Page> pages_ = std::deque<Page>(1); ///< the driver gets no page at address 0
};
