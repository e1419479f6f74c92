#include <rnicsim/bridges/exec/process.hpp>

#include <rnicsim/bridges/exec/threads.hpp>

#include <cstdio>
#include <filesystem>

namespace rnicsim::exec {
namespace {

constexpr std::uint64_t address_space_bytes = 1ULL << 47;

bool is_in_address_space(std::uint64_t address, std::uint64_t length) {
    return address < address_space_bytes && length <= address_space_bytes - address;
}

} // namespace

Process::Pin::Pin(std::shared_ptr<Process> process, std::uint64_t address, std::uint64_t length, Use use)
    : process_(std::move(process)), address_(address), length_(length), use_(use) {
    if (use == Use::data) {
        process_->regions_.emplace(address, address + length);
    } else {
        process_->rings_[address] = {address + length, use};
    }
}

Process::Pin& Process::Pin::operator=(Pin&& other) noexcept {
    std::swap(process_, other.process_);
    std::swap(address_, other.address_);
    std::swap(length_, other.length_);
    std::swap(use_, other.use_);
    return *this;
}

Process::Pin::~Pin() {
    if (!process_) return;
    if (use_ != Use::data) {
        process_->rings_.erase(address_);
        return;
    }
    const auto [first, last] = process_->regions_.equal_range(address_);
    process_->regions_.erase(
        std::find_if(first, last, [&](const auto& each) { return each.second == address_ + length_; }));
}

void Process::Pin::append_pages_to(std::vector<BusAddress>& pages) const {
    for (std::uint64_t page = address_ - address_ % page_size; page < address_ + length_; page += page_size) {
        pages.push_back(process_->bus_address(page));
    }
}

Process::Process(int id, std::uint32_t host, bridges::Descriptor memory, std::uint32_t slot)
    : id_(id), host_(host), memory_(std::move(memory)), bus_base_(BusAddress{(slots + slot) * address_space_bytes}) {}

Process::~Process() {
    for (host::Memory* bus : buses_) bus->unmap(raw(bus_base_));
}

void Process::appear_in(host::Memory& memory) {
    if (memory.map(raw(bus_base_), address_space_bytes - page_size, *this)) buses_.push_back(&memory);
}

bool Process::is_mapped(std::uint64_t address, std::uint64_t length, bool writable) const {
    if (!is_in_address_space(address, length)) return false;
    const std::unique_ptr<FILE, int (*)(FILE*)> maps(fopen(fmt::format("/proc/{}/maps", id_).c_str(), "re"), fclose);
    const std::uint64_t end = address + length;
    unsigned long start = 0;
    unsigned long stop = 0;
    std::array<char, 5> rights{};
    while (maps && address < end && fscanf(maps.get(), "%lx-%lx %4s%*[^\n]", &start, &stop, rights.data()) == 3) {
        if (stop <= address) continue;
        if (start > address || rights[0] != 'r' || (writable && rights[1] != 'w')) return false;
        address = stop;
    }
    return address >= end;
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

Process::Ring* Process::ring_at(std::uint64_t address) {
    const auto next = rings_.upper_bound(address);
    return next != rings_.begin() && address < std::prev(next)->second.end ? &std::prev(next)->second : nullptr;
}

bool Process::is_pinned(std::uint64_t address) {
    return ring_at(address) != nullptr ||
           std::any_of(regions_.begin(), regions_.upper_bound(address),
                       [address](const auto& region) { return address < region.second; });
}

bool Process::read(std::uint64_t offset, Bytes data) {
    const bool copied = copy_from(offset, data);
    Ring* ring = data.size() <= sizeof(std::uint64_t) ? ring_at(offset) : nullptr;
    if (ring == nullptr) return copied;
    // Pinned pages would outlive their process. A dead one's rings stand still, but its data must not be made up.
    const Bytes last_read = writable_bytes_of(ring->indices[offset]).first(data.size());
    std::ranges::copy(copied ? data : last_read, (copied ? last_read : data).begin());
    return true;
}

void Process::note_write(std::uint64_t address, std::uint64_t length, Use use, Time at) {
    last_writes_[raw(use)] = std::max(last_writes_[raw(use)], at);
    for (Thread* thread : threads) thread->note_write(address, length, use, at);
}

bool Process::write(std::uint64_t offset, ConstBytes data, Time at) {
    const Ring* ring = ring_at(offset);
    note_write(offset, data.size(), ring != nullptr ? ring->use : Use::data, at);
    // Only now, for a thread that is spinning may read its clock as soon as it sees the data.
    copy_to(offset, data);
    return true;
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
