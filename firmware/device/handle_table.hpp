#pragma once

#include <rnicsim/device/refusal.hpp>

#include <optional>
#include <vector>

namespace rnicsim::device {

/// The objects of one kind. Handles count from 1, because the PVRDMA provider takes 0 to mean "none".
template <typename Handle, typename Record>
class HandleTable {
public:
    /// `parameter` is the name below adapter.limits that sets their number, if one does.
    explicit HandleTable(std::string_view kind, std::string_view parameter = {}) : kind_(kind), parameter_(parameter) {}

    /// The handle that add() will use next. Refuses unless it is below `limit`.
    Handle next(std::uint32_t limit) const {
        const auto handle = free_.empty() ? static_cast<std::uint32_t>(records_.size()) + 1 : free_.back();
        if (handle >= limit) {
            refuse(Error::no_resources, "resource-limit", "no {} is left: handles must stay below the published {}{}",
                   kind_, limit, advice_to_raise(parameter_));
        }
        return Handle{handle};
    }

    void add(Record record) {
        if (free_.empty()) {
            records_.emplace_back(std::move(record));
        } else {
            records_[free_.back() - 1] = std::move(record);
            free_.pop_back();
        }
    }

    Record* find(Handle handle) {
        const std::uint32_t index = raw(handle) - 1;
        return index < records_.size() && records_[index] ? &*records_[index] : nullptr;
    }

    Record& at(Handle handle) {
        Record* record = find(handle);
        if (record == nullptr) refuse(Error::invalid, "unknown-handle", "there is no {} {}", kind_, raw(handle));
        return *record;
    }

    void remove(Handle handle) {
        records_[raw(handle) - 1].reset();
        free_.push_back(raw(handle));
        if (size() == 0) *this = HandleTable(kind_, parameter_);
    }

    std::vector<Handle> handles() const {
        std::vector<Handle> live;
        for (std::uint32_t index = 0; index < records_.size(); ++index) {
            if (records_[index]) live.push_back(Handle{index + 1});
        }
        return live;
    }

    std::size_t size() const { return records_.size() - free_.size(); }
    std::string_view kind() const { return kind_; }

private:
    std::string_view kind_;
    std::string_view parameter_;
    std::vector<std::optional<Record>> records_;
    std::vector<std::uint32_t> free_;
};

} // namespace rnicsim::device
