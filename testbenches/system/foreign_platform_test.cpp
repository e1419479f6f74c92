/// The adapter in a platform made only of TLM-2.0's own utility sockets, with a memory that waits in b_transport.
#include <support/bench.hpp>

#include <rnicsim/adapter/adapter.hpp>
#include <rnicsim/driver/verbs.hpp>
#include <rnicsim/interfaces/catalogue.hpp>

#include <tlm_utils/simple_initiator_socket.h>
#include <tlm_utils/simple_target_socket.h>

namespace rnicsim::bench {
namespace {

/// A computer that polls, and takes no interrupts.
class ForeignComputer : public sc_core::sc_module, public driver::Machine {
public:
    tlm_utils::simple_initiator_socket<ForeignComputer> config{"config"};
    tlm_utils::simple_initiator_socket<ForeignComputer> mmio{"mmio"};
    tlm_utils::simple_target_socket<ForeignComputer> dma{"dma"};

    explicit ForeignComputer(const sc_core::sc_module_name& name) : sc_module(name) {
        dma.register_b_transport(this, &ForeignComputer::access_memory);
    }

    std::uint32_t read_config(std::uint32_t address, unsigned size) override {
        std::uint32_t value = 0;
        if (address >= 4096) return ~0U; // the adapter is device 0
        transact(config, tlm::TLM_READ_COMMAND, address, bytes_of(value).first(size));
        return value;
    }
    void write_config(std::uint32_t address, unsigned size, std::uint32_t value) override {
        transact(config, tlm::TLM_WRITE_COMMAND, address, bytes_of(value).first(size));
    }
    BusAddress mmio_window() const override { return BusAddress{0x8000'0000}; }
    void read_mmio(BusAddress address, Bytes data) override {
        transact(mmio, tlm::TLM_READ_COMMAND, raw(address), data);
    }
    void write_mmio(BusAddress address, ConstBytes data) override {
        transact(mmio, tlm::TLM_WRITE_COMMAND, raw(address), data);
    }
    void write_combined(BusAddress address, ConstBytes data) override { write_mmio(address, data); }

    driver::DmaRange allocate(std::size_t size) override {
        const std::size_t start = std::exchange(used_, used_ + round_up(size, page_size));
        return {BusAddress{start}, Bytes(memory_).subspan(start, size)};
    }
    void free(const driver::DmaRange&) override {}
    Message message_for(std::uint32_t) const override { return {}; }
    void set_interrupt_handler(InterruptHandler) override {}

    Time now() override { return kernel_time(); }
    void charge(driver::Work, std::size_t) override {}
    void synchronize() override {}
    void sleep_until(Time time) override { wait(to_sc_time(time - now())); }
    void idle(Time) override { wait(100, sc_core::SC_NS); }
    void watch(BusAddress, std::size_t) override {}
    void wake() override {}

private:
    static void transact(auto& socket, tlm::tlm_command command, std::uint64_t address, ConstBytes data) {
        Payload payload;
        payload.set_command(command);
        payload.set_address(address);
        payload.set_data_ptr(const_cast<std::uint8_t*>(data.data()));
        payload.set_data_length(data.size());
        payload.set_streaming_width(data.size());
        sc_core::sc_time delay;
        socket->b_transport(payload, delay);
        sc_core::wait(delay);
    }

    void access_memory(Payload& payload, sc_core::sc_time& delay) {
        wait(std::exchange(delay, {}) + sc_core::sc_time(50, sc_core::SC_NS));
        if (payload.is_read())
            std::memcpy(payload.get_data_ptr(), &memory_.at(payload.get_address()), payload.get_data_length());
        if (payload.is_write())
            std::memcpy(&memory_.at(payload.get_address()), payload.get_data_ptr(), payload.get_data_length());
        payload.set_response_status(tlm::TLM_OK_RESPONSE);
    }

    std::vector<std::uint8_t> memory_ = std::vector<std::uint8_t>(MiB);
    std::size_t used_ = page_size;
};

class ForeignPlatform : public Bench {
protected:
    ForeignPlatform() {
        computer.config.bind(adapter.endpoint.config);
        computer.mmio.bind(adapter.endpoint.mmio);
        adapter.endpoint.dma.bind(computer.dma);
    }

    ForeignComputer computer{"computer"};
    adapter::Adapter adapter{"adapter", {}, {}, {2, 0, 0, 0, 0, 1}, interfaces::make_interface({})};
};

BENCH(ForeignPlatform, RunsTheDriverAndMovesData) {
    driver::Device device(computer, {.interrupts = driver::InterruptMode::polling});
    driver::ProtectionDomain pd(device);
    driver::CompletionQueue cq(device, 4);
    driver::QueuePair qp(pd, cq, cq, {});
    qp.connect(qp.address());

    const driver::HostBuffer buffer(computer, 40000);
    const driver::MemoryRegion region(pd, buffer);
    std::ranges::fill(buffer.bytes().first(20000), 7);
    const Sge first_half = region.sge(0, 20000);
    qp.post_send({.opcode = Opcode::write,
                  .sges = {&first_half, 1},
                  .remote_address = region.address() + 20000,
                  .remote_key = region.remote_key()});
    EXPECT_EQ(cq.wait(1ms).value().status, Status::success);
    EXPECT_EQ(std::ranges::count(buffer.bytes(), 7), 40000);
}

} // namespace
} // namespace rnicsim::bench
