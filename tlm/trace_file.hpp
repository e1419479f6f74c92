/// What the writers of traces share.
#pragma once

#include <rnicsim/support/output_file.hpp>
#include <rnicsim/tlm/scheduler.hpp>

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <string>

namespace rnicsim {

/// While one holds, traces stay in memory and closing them writes no file, so a run that never gets going leaves those
/// of the last run alone.
class TraceHold {
public:
    TraceHold();
    TraceHold(const TraceHold&) = delete;
    TraceHold& operator=(const TraceHold&) = delete;
    ~TraceHold() { release(); }

    bool holding() const { return holding_; }
    void release();

private:
    bool holding_ = true;
};

/// A file of records. When a write fails, it is cut back to a whole record and takes no more, so it stays readable.
class TraceFile {
public:
    /// Throws InputError, as OutputFile does.
    explicit TraceFile(std::string path) : file_(std::move(path)) {}
    ~TraceFile() { close(); }

    /// Append to this, and call end_record() after each record.
    std::string buffer;
    void end_record() {
        if (buffer.size() >= block_bytes) flush();
    }
    void flush();
    void close();
    /// Writes no more. Before the first flush, that leaves the old file.
    void discard() { closed_ = true; }

    /// Empty while all is well.
    const std::string& error() const { return error_; }
    const OutputFile& file() const { return file_; }

private:
    static constexpr std::size_t block_bytes = 64 * 1024;

    OutputFile file_;
    std::string error_;
    bool closed_ = false;
};

/// Puts records that come ahead of their time (the member `at`) in order, holding only those that the kernel's time
/// has not passed. Records of one instant keep the order in which they came.
template <typename Record>
class TimeSorter {
public:
    TimeSorter(std::size_t batch, std::function<void(std::span<const Record>)> write)
        : write_(std::move(write)), batch_(batch), limit_(batch) {}

    [[gnu::always_inline]] void push(Record record) {
        record.at = std::max(record.at, written_until_);
        latest_ = std::max(latest_, record.at);
        if (count_ == records_.size()) [[unlikely]]
            make_room();
        records_[count_++] = std::move(record);
        if (count_ >= limit_) [[unlikely]]
            write_before(kernel_time());
    }

    [[gnu::noinline]] void write_before(Time time) {
        if (time > written_until_ && count_ != 0) {
            const std::span<Record> due = sort_before(time);
            if (!due.empty()) written_until_ = due.back().at;
            write_(due);
            count_ = std::move(due.data() + due.size(), sorted_.data() + count_, records_.data()) - records_.data();
            if constexpr (!std::is_trivially_destructible_v<Record>) std::ranges::fill(due, Record{});
        }
        limit_ = std::max(batch_, 2 * count_);
    }

private:
    [[gnu::noinline]] void make_room() {
        records_.resize(2 * count_ + 1);
        sorted_.resize(records_.size());
    }

    /// Moves all records to `sorted_`, and returns those before `time`, which come first. A pass into buckets of equal
    /// time leaves few in each, so the whole takes linear time.
    std::span<Record> sort_before(Time time) {
        const auto span = static_cast<std::uint64_t>((std::min(time - Duration{1}, latest_) - written_until_).count());
        const unsigned shift = std::bit_width(span / count_);
        const std::size_t later = (span >> shift) + 1;
        const auto bucket_of = [time, later, shift, origin = written_until_](const Record& record) {
            return record.at < time ? static_cast<std::size_t>((record.at - origin).count()) >> shift : later;
        };
        const std::span records(records_.data(), count_);
        places_.assign(later + 1, 0);
        for (const Record& record : records) ++places_[bucket_of(record)];
        std::exclusive_scan(places_.begin(), places_.end(), places_.begin(), 0U);
        const std::span due(sorted_.data(), places_[later]);
        for (Record& record : records) sorted_[places_[bucket_of(record)]++] = std::move(record);
        sort_within_buckets(due);
        return due;
    }

    static void sort_within_buckets(std::span<Record> records) {
        std::size_t moves = 0;
        for (std::size_t next = 1; next < records.size(); ++next) {
            if (records[next - 1].at <= records[next].at) continue;
            // After a long pause most records share a bucket.
            if (moves > 16 * records.size()) return void(std::ranges::stable_sort(records, {}, &Record::at));
            Record record = std::move(records[next]);
            std::size_t place = next;
            for (; place > 0 && records[place - 1].at > record.at; --place)
                records[place] = std::move(records[place - 1]);
            records[place] = std::move(record);
            moves += next - place;
        }
    }

    std::function<void(std::span<const Record>)> write_;
    std::vector<Record> records_; ///< the first `count_`
    std::vector<Record> sorted_;
    std::vector<std::uint32_t> places_;
    std::size_t count_ = 0;
    Time latest_{};
    Time written_until_{};
    std::size_t batch_;
    std::size_t limit_;
};

} // namespace rnicsim
