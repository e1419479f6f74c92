#pragma once

#include <rnicsim/abi/verbs.hpp>
#include <rnicsim/tlm/sockets.hpp>

namespace rnicsim::adapter {

/// An engine's way to host memory. Reads and fences finish in the order issued, each in a stage of its own, never
/// inside the call that started it. Writes are posted.
class DmaPort {
public:
    InitiatorSocket socket;
    std::function<void()> on_write_done;

    explicit DmaPort(const char* name);

    /// `into` lies within `buffer`. `owner` is for cancel().
    void read(BusAddress address, const Buffer& buffer, Bytes into, Transaction::Done done,
              const void* owner = nullptr);
    void read(BusAddress address, std::size_t size, Transaction::Done done, const void* owner = nullptr);
    /// Reads a message's bytes, unless the simulation moves none. `done` comes `head_start` before the last of them.
    void read_payload(BusAddress address, const Buffer& buffer, Bytes into, Transaction::Done done,
                      Duration head_start = 0ns);
    /// Takes as long as a read of `size` bytes, and moves nothing: for state that the model keeps in the adapter but
    /// real hardware would fetch from host memory.
    void read_for_timing(std::size_t size, Transaction::Done done);
    /// Finishes after every earlier read and write of the adapter.
    void fence(Transaction::Done done, const void* owner = nullptr);
    /// The owner's unfinished reads will not call back.
    void cancel(const void* owner);

    /// Copies `data` unless it lies within `buffer`.
    void write(BusAddress address, ConstBytes data, const Buffer& buffer = {});
    /// Writes a message's bytes, unless the simulation moves none.
    void write_payload(BusAddress address, ConstBytes data, const Buffer& buffer,
                       WriteContent content = WriteContent::control);
    std::uint64_t unfinished_write_bytes() const { return unfinished_write_bytes_; }
    std::uint64_t finished_write_bytes() const { return finished_write_bytes_; }
    /// When the latest finished write reached memory.
    Time last_write_end() const { return last_write_end_; }

private:
    struct Read {
        Transaction* transaction = nullptr;
        const void* owner = nullptr;
        std::uint64_t address = 0; ///< an interconnect may change the transaction's
        Duration head_start{};
        Time arrival = never;
    };

    Transaction& make_write(BusAddress address, ConstBytes data, const Buffer& buffer);
    void start(Transaction& transaction, Transaction::Done& done, const void* owner, Duration head_start = 0ns);
    void take_response(Payload& payload, Time at);
    void finish_reads();

    const SimulationSettings& settings_ = SimulationContext::current().settings;
    Fifo<Read> reads_;
    std::size_t answered_ = 0; ///< this many at the front of `reads_` have an arrival time
    Timer finisher_{StageOrder::dma_result, [this] { finish_reads(); }};
    std::uint64_t unfinished_write_bytes_ = 0;
    std::uint64_t finished_write_bytes_ = 0;
    Time last_write_end_{};
};

} // namespace rnicsim::adapter
