#pragma once

#include <rnicsim/host/access_order.hpp>
#include <rnicsim/host/dma_cache.hpp>
#include <rnicsim/host/noise.hpp>
#include <rnicsim/host/ram.hpp>
#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/parameters.hpp>
#include <rnicsim/tlm/sockets.hpp>

namespace rnicsim::host {

/// Memory that the simulator cannot point into, such as another process's. False means that the access failed.
class Backing {
public:
    virtual ~Backing() = default;
    virtual bool read(std::uint64_t offset, Bytes data) = 0;
    /// A read that is no DMA, so that its failure is nobody's mistake.
    virtual bool peek(std::uint64_t offset, Bytes data) { return read(offset, data); }
    /// A loosely timed write comes ahead of its time, `at`.
    virtual bool write(std::uint64_t offset, ConstBytes data, Time at) = 0;
    /// Whether accesses fail because the process has ended.
    virtual bool is_abandoned() const { return false; }
};

enum class AccessResult : std::uint8_t { done, unmapped, abandoned };

/// A sparse 64-bit address space: the host's RAM and whatever else is mapped. Accesses take effect in the order
/// they arrive, but for what AccessOrder allows; in `at`, at the moment they finish.
class Memory : public Module {
public:
    TargetSocket port; ///< also answers an ignore command, once all earlier accesses are done

    struct Parameters {
        std::uint64_t base = 4 * GiB;
        std::uint64_t size = 16 * GiB;
        Duration read_latency = 110ns;
        Duration write_latency = 40ns;
        BitRate bandwidth = gigabits_per_second(800);
        bool shareable = false; ///< see Ram
        DmaCache::Parameters cache;
        void declare(ParameterList& list);
    };

    Memory(const sc_core::sc_module_name& name, const Parameters& parameters, const Stalls::Parameters& stalls = {});

    Ram& ram() { return ram_; }
    std::uint64_t ram_base() const { return parameters_.base; }

    /// False if the range overlaps another. What is mapped must stay valid until unmap().
    bool map(std::uint64_t base, Bytes bytes);
    bool map(std::uint64_t base, std::uint64_t size, Backing& backing);
    void unmap(std::uint64_t base);
    /// What is mapped at an address and the offset into it; null where the simulator has the bytes itself.
    std::pair<Backing*, std::uint64_t> backing_at(std::uint64_t address);

    /// Untimed; false if any byte is unmapped.
    bool read(std::uint64_t address, Bytes data) { return copy(address, data, false, {}) == AccessResult::done; }
    bool write(std::uint64_t address, ConstBytes data);
    /// A read that nothing hears of.
    bool peek(std::uint64_t address, Bytes data);
    AccessResult copy(std::uint64_t address, Bytes data, bool into_memory, Time at);
    /// If set, it takes the place of copy() for all that comes through `port`, and there is no DMI.
    std::function<AccessResult(std::uint64_t address, Bytes data, bool into_memory, Time at)> intercept;

    /// For whoever hands out this memory, when the adapter still has a page that is free.
    void report_freed_page(std::string subject, std::string detail, std::string reaction) const {
        diagnose({"page-freed", std::move(subject), std::move(detail), std::move(reaction)});
    }

    /// From now on DMA writes to these pages are told to `on_watched_write`, and get no DMI.
    void watch(std::uint64_t address, std::uint64_t size);
    void unwatch(std::uint64_t address, std::uint64_t size);
    std::function<void(Time at)> on_watched_write;

private:
    struct Region {
        std::uint64_t base = 0;
        std::uint64_t size = 0;
        std::uint8_t* bytes = nullptr;
        Backing* backing = nullptr;
    };

    struct Cache {
        Cache(Module& owner, const DmaCache::Parameters& parameters)
            : lines(parameters), port(owner, "cache"), hit_bytes(owner, "cache_hit_bytes", "B"),
              missed_bytes(owner, "cache_missed_bytes", "B") {}
        DmaCache lines;
        Resource port;
        Counter hit_bytes;
        Counter missed_bytes;
    };

    bool add_region(const Region& region);
    /// Of the RAM, it gives one block.
    const Region* find_region(std::uint64_t address);
    AccessResult serve(std::uint64_t address, Bytes data, bool into_memory, Time at) {
        return intercept ? intercept(address, data, into_memory, at) : copy(address, data, into_memory, at);
    }
    bool holds(std::uint64_t address, std::uint64_t size);
    bool watched(std::uint64_t address, std::uint64_t size) const;
    void accept(Payload& payload, Time at, Timing timing);
    Time pass_stalls_and_cache(const Payload& payload, Time at, Duration transfer, Duration latency);
    /// When a read or write is done whose hits the cache serves, and whose misses memory does.
    Time pass_cache(const Payload& payload, Time at, Duration memory_latency);
    void perform(Payload& payload, Time at);
    bool grant_dmi(Payload& payload, tlm::tlm_dmi& dmi);

    Parameters parameters_;
    TransferTime transfer_time_{parameters_.bandwidth};
    Stalls stalls_;
    Ram ram_;
    std::map<std::uint64_t, Region> regions_;
    Region last_region_;
    std::map<std::uint64_t, std::uint64_t> watched_; ///< disjoint ranges, end to start
    TimedQueue<Payload*> in_flight_{[this](Payload* payload) { perform(*payload, now()); }};
    AccessOrder order_;
    std::unique_ptr<Cache> cache_;

    Resource channel_{*this, "channel"};
    Counter bytes_read_{*this, "bytes_read", "B"};
    Counter bytes_written_{*this, "bytes_written", "B"};
    Probe read_{*this, "read", 1};
    Probe write_{*this, "write", 1};
    Probe address_{*this, "address", 64};
};

} // namespace rnicsim::host
