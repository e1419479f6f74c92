#include <rnicsim/exec/processes/process.hpp>

#include <rnicsim/exec/processes/thread.hpp>

#include <cstdio>
#include <filesystem>
#include <fstream>

#include <sys/syscall.h>

namespace rnicsim::exec {
namespace {

struct MappedRange {
    unsigned long start = 0;
    unsigned long end = 0;
    std::array<char, 5> rights{}; ///< such as "rw-p"
};

/// Calls `visit` with each, in ascending order, until it returns true.
bool find_mapping(int process, const auto& visit) {
    const std::unique_ptr<FILE, int (*)(FILE*)> maps(fopen(fmt::format("/proc/{}/maps", process).c_str(), "re"),
                                                     fclose);
    MappedRange range;
    while (maps && fscanf(maps.get(), "%lx-%lx %4s%*[^\n]", &range.start, &range.end, range.rights.data()) == 3) {
        if (visit(range)) return true;
    }
    return false;
}

} // namespace

Process::Pin::Pin(std::shared_ptr<Process> process, std::uint64_t address, std::uint64_t length, Use use,
                  std::uint64_t cq)
    : process_(std::move(process)),
      entry_(
          process_->pins_.add({address, address + length, use, cq, process_->census_.add(address, address + length)})) {
    require(entry_ != nullptr, ENOMEM);
}

Process::Pin& Process::Pin::operator=(Pin&& other) noexcept {
    std::swap(process_, other.process_);
    std::swap(entry_, other.entry_);
    return *this;
}

Process::Pin::~Pin() {
    if (process_) process_->pins_.remove(*entry_);
}

void Process::Pin::append_pages_to(std::vector<BusAddress>& pages, std::uint64_t page_bytes) const {
    for (std::uint64_t page = entry_->start - entry_->start % page_bytes; page < entry_->end; page += page_bytes) {
        pages.push_back(process_->bus_base_ + (page + entry_->shift));
    }
}

Process::Process(int id, std::uint32_t host, FileDescriptor memory, std::uint32_t slot, PinCensus& census)
    : id_(id), host_(host), memory_(std::move(memory)), bus_base_(BusAddress{(slots + slot) * PinTable::window_bytes}),
      census_(census) {}

Process::~Process() {
    for (const View& view : views_) view.bus.unmap(raw(bus_base_));
}

void Process::appear_in(host::Memory& memory) {
    if (!memory.map(raw(bus_base_), PinTable::window_bytes - page_size, views_.emplace_back(*this, memory)))
        views_.pop_back();
}

bool Process::is_mapped(std::uint64_t address, std::uint64_t length, bool writable) const {
    if (!is_in_address_space(address, length)) return false;
    const std::uint64_t end = address + length;
    find_mapping(id_, [&](const MappedRange& range) {
        if (range.end <= address) return false;
        // It is the preloaded library that closes a CQ's pages, and not the program.
        const bool allows = range.rights[0] == 'r' ? !writable || range.rights[1] == 'w'
                                                   : has_only_cqs(address, std::min<std::uint64_t>(range.end, end));
        if (range.start > address || !allows) return true;
        address = range.end;
        return address >= end;
    });
    return address >= end;
}

bool Process::has_only_cqs(std::uint64_t start, std::uint64_t end) const {
    for (start -= start % page_size; start < end;) {
        const PinTable::Entry* ring = pins_.ring_at(start);
        if (ring == nullptr || ring->use != Use::completions) return false;
        start = round_up(ring->end, page_size);
    }
    return true;
}

bool Process::shares_any_of(const std::set<std::uint64_t>& addresses) const {
    return !addresses.empty() && find_mapping(id_, [&](const MappedRange& range) {
        const auto next = addresses.lower_bound(range.start);
        return range.rights[3] == 's' && next != addresses.end() && *next < range.end;
    });
}

bool Process::copy_from(std::uint64_t address, Bytes data) const {
    return pread(memory_.get(), data.data(), data.size(), static_cast<off_t>(address)) == std::ssize(data);
}

bool Process::copy_to(std::uint64_t address, ConstBytes data) const {
    return pwrite(memory_.get(), data.data(), data.size(), static_cast<off_t>(address)) == std::ssize(data);
}

std::uint64_t Process::file_behind(int descriptor) const {
    struct stat status {};
    const bool found = stat(fmt::format("/proc/{}/fd/{}", id_, descriptor).c_str(), &status) == 0;
    return found && S_ISFIFO(status.st_mode) ? status.st_ino : 0;
}

bool Process::has_file(std::uint64_t inode) const {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(fmt::format("/proc/{}/fd", id_), error), end; entry != end;
         entry.increment(error)) {
        if (file_behind(std::atoi(entry->path().filename().c_str())) == inode) return true;
    }
    return false;
}

std::set<std::uint64_t> Process::only_awaited_pipes() const {
    std::set<std::uint64_t> pipes;
    std::error_code error;
    for (std::filesystem::directory_iterator task(fmt::format("/proc/{}/task", id_), error), end; task != end;
         task.increment(error)) {
        long call = -1;
        std::array<std::uint64_t, 4> arguments{};
        std::ifstream text(task->path() / "syscall");
        if (!(text >> call >> std::hex >> arguments[0] >> arguments[1] >> arguments[2] >> arguments[3])) return {};
        if (call == SYS_futex && arguments[3] == 0) continue;
        const std::uint64_t pipe = call == SYS_read ? file_behind(static_cast<int>(arguments[0])) : 0;
        if (pipe == 0) return {};
        pipes.insert(pipe);
    }
    return pipes;
}

// The memory of a process that has ended reads as an empty file, and a hole in a live one's as an error.
bool Process::has_ended() const {
    std::uint8_t byte = 0;
    return pread(memory_.get(), &byte, 1, 0) == 0;
}

void Process::note_unmapped(const Unmap& unmap) {
    switch (unmap.kind) {
    case Unmap::Kind::unmapped: return pins_.note_unmapped(unmap.start, unmap.end, unmap.pins_before);
    case Unmap::Kind::before_trim: return trim_watch_.look_before(pins_);
    case Unmap::Kind::after_trim: return trim_watch_.look_after(pins_, unmap.pins_before);
    case Unmap::Kind::detached:
        find_mapping(id_, [&](const MappedRange& next) {
            if (next.end > unmap.start) pins_.note_unmapped(unmap.start, next.start, unmap.pins_before);
            return next.end > unmap.start;
        });
        return;
    case Unmap::Kind::discarded:
        if (!pins_.overlaps(unmap.start, unmap.end)) return;
        find_mapping(id_, [&](const MappedRange& range) {
            if (range.rights[3] == 'p')
                pins_.note_unmapped(std::max(unmap.start, range.start), std::min(unmap.end, range.end),
                                    unmap.pins_before);
            return range.end >= unmap.end;
        });
    }
}

void Process::View::check_for_freed_page(std::uint64_t offset, std::size_t size, bool is_write) const {
    std::uint8_t byte = 0;
    const auto is_hole = [&](std::uint64_t at) {
        return pread(process.memory_.get(), &byte, 1, static_cast<off_t>(at)) < 0;
    };
    PinTable::Entry* pin = process.pins_.at_offset(offset);
    if (pin == nullptr) return;
    const std::uint64_t address = offset - pin->shift;
    const bool is_gone = !process.pins_.reach(offset, size) || is_hole(address) || is_hole(address + size - 1);
    if (!is_gone || std::exchange(pin->is_reported, true)) return;
    bus.report_freed_page(fmt::format("process {}, {} of {} bytes at {:#x}", process.id_,
                                      is_write ? "DMA write" : "DMA read", size, address),
                          fmt::format("the program has unmapped memory that is still registered ({:#x} + {})",
                                      pin->start, pin->end - pin->start),
                          is_write ? "the data is lost" : "the read fails, where Linux would have kept the old pages");
}

bool Process::View::read(std::uint64_t offset, Bytes data) {
    const bool copied = peek(offset, data);
    if (!copied) check_for_freed_page(offset, data.size(), false);
    return copied;
}

void Process::note_write(std::uint64_t address, std::uint64_t length, Use use, std::uint64_t cq, Time at) {
    last_writes_[raw(use)] = std::max(last_writes_[raw(use)], at);
    // To wake every poller for each completion would cost the square of their number.
    const bool is_claimed = cq != 0 && std::ranges::find(threads, cq, &Thread::sole_cq) != threads.end();
    for (Thread* thread : threads) thread->note_write(address, length, use, is_claimed ? cq : 0, at);
}

bool Process::View::write(std::uint64_t offset, ConstBytes data, Time at) {
    const auto address = process.pins_.reach(offset, data.size());
    if (address) {
        const PinTable::Entry* ring = process.pins_.ring_at(*address);
        process.note_write(*address, data.size(), ring != nullptr ? ring->use : Use::data,
                           ring != nullptr ? ring->cq : 0, at);
    }
    // Only now, for a thread that is spinning may read its clock as soon as it sees the data.
    if (!address || !process.copy_to(*address, data)) check_for_freed_page(offset, data.size(), true);
    return true;
}

PinResult Process::View::pin(int device, const PinRequest& request) {
    const auto caller = std::ranges::find_if(process.threads, &Thread::awaits_command);
    const auto address = process.pins_.reach(request.start, request.length);
    if (caller == process.threads.end() || !address) return {EFAULT};
    PinRequest in_process = request;
    in_process.start = *address;
    return (*caller)->pin(device, in_process);
}

Alarm Process::set_alarm(Time from, const Alarm& alarm) {
    const Alarm previous{alarm_.pending() ? std::max<Duration>(alarm_due_ - from, 1ns) : 0ns, alarm_interval_};
    alarm_.cancel();
    constexpr Duration shortest_interval = 1us; // that setitimer() can express
    alarm_interval_ = alarm.interval > 0ns ? std::clamp(alarm.interval, shortest_interval, longest_delay) : 0ns;
    alarm_due_ = from + std::clamp(alarm.delay, Duration::zero(), longest_delay);
    if (alarm_due_ > from) alarm_.wake_at(alarm_due_);
    return previous;
}

void Process::ring_alarm() {
    if (threads.empty()) return;
    kill(id_, SIGALRM);
    for (Thread* thread : threads) thread->note_signal();
    if (alarm_interval_ > Duration::zero()) alarm_.wake_at(alarm_due_ += alarm_interval_);
}

} // namespace rnicsim::exec
