/// What the writers of traces share.
#pragma once

#include <rnicsim/tlm/scheduler.hpp>

#include <algorithm>
#include <span>
#include <string>

namespace rnicsim {

/// A file of records. When a write fails, it is cut back to a whole record and takes no more, so it stays readable.
class TraceFile {
public:
    /// Throws InputError if the file cannot be made.
    explicit TraceFile(std::string path);
    TraceFile(const TraceFile&) = delete;
    TraceFile& operator=(const TraceFile&) = delete;
    ~TraceFile() { close(); }

    /// Append to this, and call end_record() after each record.
    std::string buffer;
    void end_record() {
        if (buffer.size() >= block_bytes) flush();
    }
    void flush();
    void close();

    /// Empty while all is well.
    const std::string& error() const { return error_; }

private:
    static constexpr std::size_t block_bytes = 64 * 1024;
    void fail();

    std::string path_;
    std::string error_;
    int descriptor_;
    std::int64_t whole_bytes_ = 0;
};

/// Puts records that come ahead of their time (the member `at`) in order, holding only those that the kernel's time
/// has not passed. Records of one instant keep the order in which they came.
template <typename Record>
class TimeSorter {
public:
    TimeSorter(std::size_t batch, std::function<void(std::span<const Record>)> write)
        : write_(std::move(write)), batch_(batch), limit_(batch) {}

    void push(Record record) {
        record.at = std::max(record.at, written_until_);
        records_.push_back(std::move(record));
        if (records_.size() >= limit_) write_before(kernel_time());
    }

    void write_before(Time time) {
        std::stable_sort(records_.begin(), records_.end(),
                         [](const Record& a, const Record& b) { return a.at < b.at; });
        const auto end =
            std::partition_point(records_.begin(), records_.end(), [time](const Record& r) { return r.at < time; });
        if (end != records_.begin()) written_until_ = std::prev(end)->at;
        write_({records_.begin(), end});
        records_.erase(records_.begin(), end);
        limit_ = std::max(batch_, 2 * records_.size());
    }

private:
    std::function<void(std::span<const Record>)> write_;
    std::vector<Record> records_;
    Time written_until_{};
    std::size_t batch_;
    std::size_t limit_;
};

} // namespace rnicsim
