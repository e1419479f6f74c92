#pragma once

#include <rnicsim/abi/verbs.hpp>

#include <functional>
#include <optional>

namespace rnicsim::driver {

/// Memory that both software and the device can reach, contiguous for both.
struct DmaRange {
    BusAddress address{};
    Bytes bytes;
};

/// What software does that takes a processor time.
enum class Work : std::uint8_t { post, poll, read_clock };

/// All that the reference driver needs of a platform; implement it to port the driver. Its threads are cooperative:
/// another runs only while one of them is inside a call to the machine.
class Machine {
public:
    struct Message {
        std::uint64_t address = 0;
        std::uint32_t data = 0;
    };
    /// Gets the vector, or nothing for INTx.
    using InterruptHandler = std::function<void(std::optional<std::uint32_t> vector)>;

    virtual ~Machine() = default;

    /// `address` is bus << 20 | device << 15 | function << 12 | offset.
    virtual std::uint32_t read_config(std::uint32_t address, unsigned size) = 0;
    virtual void write_config(std::uint32_t address, unsigned size, std::uint32_t value) = 0;
    /// Where BARs may be placed, below 4 GiB.
    virtual BusAddress mmio_window() const = 0;
    virtual void read_mmio(BusAddress address, Bytes data) = 0;
    virtual void write_mmio(BusAddress address, ConstBytes data) = 0;
    /// Through a write-combining mapping.
    virtual void write_combined(BusAddress address, ConstBytes data) = 0;

    /// Whole, zeroed pages; no bytes if memory has run out.
    virtual DmaRange allocate(std::size_t size) = 0;
    virtual void free(const DmaRange& range) = 0;

    /// The MSI-X message that reaches the handler as `vector`.
    virtual Message message_for(std::uint32_t vector) const = 0;
    virtual void set_interrupt_handler(InterruptHandler handler) = 0;

    /// The calling thread's clock.
    virtual Time now() = 0;
    /// Accounts for one call that handled `items` requests or completions.
    virtual void charge(Work work, std::size_t items) = 0;
    /// For tracing: the call that began at `start` has posted `count` send requests.
    virtual void note_post(QpHandle /*qp*/, std::size_t /*count*/, Time /*start*/) {}
    /// For tracing: whether software has been waiting for room in a send queue since `at`.
    virtual void note_full_queues(bool /*full*/, Time /*at*/) {}
    /// For the report of a hang: a thread begins, or ceases, to wait for this CQ's notification.
    virtual void note_wait(CqHandle /*cq*/, bool /*begins*/) {}
    /// A memory barrier: comes before each look at, or change to, memory that the device may be using.
    virtual void synchronize() = 0;
    virtual void sleep_until(Time time) = 0;
    /// Stands for spinning: returns by the deadline, and as soon as the device has written to watched memory, an
    /// interrupt has been handled, or wake() has been called.
    virtual void idle(Time deadline) = 0;
    virtual void watch(BusAddress address, std::size_t size) = 0;
    virtual void wake() = 0;

    /// Runs `software` in `count` threads at once, and returns when all have ended. False if the machine cannot.
    virtual bool run_threads(std::uint32_t /*count*/, const std::function<void(std::uint32_t thread)>& /*software*/) {
        return false;
    }
    /// Idles again and again until `ready`, which only looks, and so may be called from outside the thread.
    virtual void idle_until(const std::function<bool()>& ready) {
        do {
            idle(never);
        } while (!ready());
    }
    /// For timing: a thread takes, and frees, the spin lock of a doorbell register that several QPs share.
    virtual void lock_doorbell(std::uint32_t /*doorbell*/) {}
    virtual void unlock_doorbell(std::uint32_t /*doorbell*/) {}

    /// Spins until `condition` holds, and says whether it did within `patience`.
    template <typename Condition>
    bool spin_until(const Condition& condition, Duration patience = never) {
        const Time deadline = patience == never ? never : now() + patience;
        for (;;) {
            synchronize();
            if (condition()) return true;
            if (now() >= deadline) return false;
            idle(deadline);
        }
    }
};

} // namespace rnicsim::driver
