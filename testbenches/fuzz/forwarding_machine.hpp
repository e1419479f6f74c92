#pragma once

#include <rnicsim/driver/machine.hpp>

namespace rnicsim::fuzz {

/// Passes every call on to another machine. Derive from it to come between the reference driver and its platform.
class ForwardingMachine : public driver::Machine {
public:
    explicit ForwardingMachine(driver::Machine& inner) : inner_(inner) {}

    std::uint32_t read_config(std::uint32_t address, unsigned size) override {
        return inner_.read_config(address, size);
    }
    void write_config(std::uint32_t address, unsigned size, std::uint32_t value) override {
        inner_.write_config(address, size, value);
    }
    BusAddress mmio_window() const override { return inner_.mmio_window(); }
    void read_mmio(BusAddress address, Bytes data) override { inner_.read_mmio(address, data); }
    void write_mmio(BusAddress address, ConstBytes data) override { inner_.write_mmio(address, data); }
    void write_combined(BusAddress address, ConstBytes data) override { inner_.write_combined(address, data); }
    driver::DmaRange allocate(std::size_t size) override { return inner_.allocate(size); }
    void free(const driver::DmaRange& range) override { inner_.free(range); }
    Message message_for(std::uint32_t vector) const override { return inner_.message_for(vector); }
    void set_interrupt_handler(InterruptHandler handler) override { inner_.set_interrupt_handler(std::move(handler)); }
    Time now() override { return inner_.now(); }
    void charge(driver::Work work, std::size_t items) override { inner_.charge(work, items); }
    void note_wait(CqHandle cq, bool begins) override { inner_.note_wait(cq, begins); }
    void synchronize() override { inner_.synchronize(); }
    void sleep_until(Time time) override { inner_.sleep_until(time); }
    void idle(Time deadline) override { inner_.idle(deadline); }
    void watch(BusAddress address, std::size_t size) override { inner_.watch(address, size); }
    void wake() override { inner_.wake(); }

private:
    driver::Machine& inner_;
};

} // namespace rnicsim::fuzz
