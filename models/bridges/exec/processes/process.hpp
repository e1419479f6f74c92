#pragma once

#include <rnicsim/abi/exec_protocol.hpp>
#include <rnicsim/abi/verbs.hpp>
#include <rnicsim/bridges/pinning_owner.hpp>
#include <rnicsim/exec/processes/pin_table.hpp>
#include <rnicsim/exec/processes/trim_watch.hpp>
#include <rnicsim/host/memory.hpp>
#include <rnicsim/support/file_descriptor.hpp>

#include <list>
#include <memory>
#include <set>

namespace rnicsim::exec {

class Thread;

/// A program's address space, which appears on its hosts' buses, and its alarm clock.
class Process : public std::enable_shared_from_this<Process> {
public:
    /// Memory that an adapter may reach. Unlike the kernel, we cannot stop the program from unmapping it.
    class Pin {
    public:
        /// `cq` is the user handle of the CQ whose ring this is.
        Pin(std::shared_ptr<Process> process, std::uint64_t address, std::uint64_t length, Use use,
            std::uint64_t cq = 0);
        Pin(Pin&& other) noexcept = default;
        Pin& operator=(Pin&& other) noexcept;
        ~Pin();

        BusAddress bus_address() const { return process_->bus_base_ + (entry_->start + entry_->shift); }
        void append_pages_to(std::vector<BusAddress>& pages, std::uint64_t page_bytes = page_size) const;

    private:
        std::shared_ptr<Process> process_;
        const PinTable::Entry* entry_;
    };

    /// `memory` is the process's own /proc/self/mem, which stays tied to this address space even if the id is used
    /// again. `slot` picks the window of bus addresses, and `census` numbers the pins.
    Process(int id, std::uint32_t host, FileDescriptor memory, std::uint32_t slot, PinCensus& census);
    ~Process();

    static constexpr std::uint32_t slots = 1U << 15;

    int id() const { return id_; }
    /// The one that it is confined to, or any_host.
    std::uint32_t host() const { return host_; }
    bool sees(std::uint32_t host) const { return host_ == any_host || host_ == host; }

    void appear_in(host::Memory& memory);
    bool is_mapped(std::uint64_t address, std::uint64_t length, bool writable) const;
    /// Whether another process may write to one of them.
    bool shares_any_of(const std::set<std::uint64_t>& addresses) const;
    bool copy_from(std::uint64_t address, Bytes data) const;
    bool copy_to(std::uint64_t address, ConstBytes data) const;
    /// The inode number of what one of its descriptors refers to, or 0.
    std::uint64_t file_behind(int descriptor) const;
    bool has_file(std::uint64_t inode) const;
    /// The inode numbers of the pipes that its threads are blocked in reading, if all others wait for their siblings.
    /// Empty if anything else could wake one, a time-out too.
    std::set<std::uint64_t> only_awaited_pipes() const;

    bool is_pinned(std::uint64_t address) { return pins_.overlaps(address, address + 1); }
    /// DMA no longer reaches what is pinned there, so that it cannot harm what the program maps in its place.
    void note_unmapped(const Unmap& unmap);
    /// Wakes whoever waits for a DMA write there.
    void note_write(std::uint64_t address, std::uint64_t length, Use use, std::uint64_t cq, Time at);
    Time last_write(Use use) const { return last_writes_[raw(use)]; }

    Alarm set_alarm(Time from, const Alarm& alarm);
    Time next_alarm() const { return alarm_.pending() ? alarm_due_ : never; }

    std::vector<Thread*> threads;
    std::vector<Thread*> blocked_threads; ///< in the real kernel, when last seen
    std::size_t spinning_threads = 0;     ///< in a Call::spin

private:
    /// The address space as one host's adapter reaches it.
    struct View final : host::Backing, bridges::PinningOwner {
        View(Process& process, host::Memory& bus) : process(process), bus(bus) {}
        bool read(std::uint64_t offset, Bytes data) override;
        bool peek(std::uint64_t offset, Bytes data) override {
            const auto address = process.pins_.reach(offset, data.size());
            return address && process.copy_from(*address, data);
        }
        bool write(std::uint64_t offset, ConstBytes data, Time at) override;
        bool is_abandoned() const override { return process.has_ended(); }
        PinResult pin(int device, const PinRequest& request) override;
        /// Follows a copy that has failed.
        void check_for_freed_page(std::uint64_t offset, std::size_t size, bool is_write) const;

        Process& process;
        host::Memory& bus;
    };

    /// Also if it has replaced its memory by exec().
    bool has_ended() const;
    bool has_only_cqs(std::uint64_t start, std::uint64_t end) const;
    void ring_alarm();

    int id_;
    std::uint32_t host_;
    FileDescriptor memory_;
    BusAddress bus_base_;
    std::list<View> views_;
    PinTable pins_;
    TrimWatch trim_watch_{id_};
    PinCensus& census_;
    std::array<Time, 3> last_writes_{Time::min(), Time::min(), Time::min()};

    Timer alarm_{[this] { ring_alarm(); }};
    Time alarm_due_ = never;
    Duration alarm_interval_{};
};

} // namespace rnicsim::exec
