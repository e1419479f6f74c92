#pragma once

#include <rnicsim/driver/pci.hpp>
#include <rnicsim/host/host.hpp>
#include <rnicsim/tlm/trace_point.hpp>

#include <set>

namespace rnicsim {

/// Runs the reference driver on a simulated host.
class SimulatedMachine final : public driver::Machine, public driver::HighMmioWindow {
public:
    std::function<void(const driver::DmaRange&)> on_free;
    /// Software began at that time to post so many send requests with one doorbell.
    TracePoint<QpHandle, std::size_t, Time> posted;

    explicit SimulatedMachine(host::Host& host) : cpu_(host.cpu), memory_(host.memory) {}

    std::uint32_t read_config(std::uint32_t address, unsigned size) override { return cpu_.read_config(address, size); }
    void write_config(std::uint32_t address, unsigned size, std::uint32_t value) override {
        cpu_.write_config(address, size, value);
    }
    BusAddress mmio_window() const override { return BusAddress{0xc000'0000}; }
    BusAddress high_mmio_window() const override { return BusAddress{0x3800'0000'0000}; }
    void read_mmio(BusAddress address, Bytes data) override { cpu_.read_mmio(raw(address), data); }
    void write_mmio(BusAddress address, ConstBytes data) override { cpu_.write_mmio(raw(address), data); }
    void write_combined(BusAddress address, ConstBytes data) override { cpu_.write_combined(raw(address), data); }

    driver::DmaRange allocate(std::size_t size) override;
    void free(const driver::DmaRange& range) override;

    Message message_for(std::uint32_t vector) const override { return {pcie::interrupt_window, vector}; }
    void set_interrupt_handler(InterruptHandler handler) override;

    Time now() override { return cpu_.time(); }
    void charge(driver::Work work, std::size_t items) override;
    void note_post(QpHandle qp, std::size_t count, Time start) override { posted(qp, count, start); }
    void note_full_queues(bool full, Time at) override { cpu_.note_full_queues(full, at); }
    void note_wait(CqHandle cq, bool begins) override;
    void synchronize() override { cpu_.synchronize(); }
    void sleep_until(Time time) override { cpu_.sleep_until(time); }
    void idle(Time deadline) override { cpu_.idle(deadline); }
    void watch(BusAddress address, std::size_t size) override { memory_.watch(raw(address), size); }
    void wake() override { cpu_.wake_idle(cpu_.time()); }
    bool run_threads(std::uint32_t count, const std::function<void(std::uint32_t)>& software) override {
        cpu_.run_threads(count, software);
        return true;
    }
    void idle_until(const std::function<bool()>& ready) override { cpu_.idle_until(ready); }
    void lock_doorbell(std::uint32_t doorbell) override { cpu_.lock_doorbell(doorbell); }
    void unlock_doorbell(std::uint32_t doorbell) override { cpu_.unlock_doorbell(doorbell); }

    bool awaits(CqHandle cq) const { return awaited_.contains(cq); }

private:
    host::Cpu& cpu_;
    host::Memory& memory_;
    std::multiset<CqHandle> awaited_;
};

} // namespace rnicsim
