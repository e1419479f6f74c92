#pragma once

#include <rnicsim/tlm/parameters.hpp>

namespace rnicsim {

/// Throws InputError for a parameter that is outside its declared range.
class RangeCheck final : public ParameterList {
public:
    void add(std::string_view name, Duration& value, Range<Duration> range, std::string_view help) override;
    void add(std::string_view name, BitRate& value, Range<BitRate> range, std::string_view help) override;
    void add(std::string_view name, double& value, Range<double> range, std::string_view help) override;
    void add(std::string_view name, std::uint32_t& value, Range<std::uint32_t> range, std::string_view help) override;
    void add(std::string_view /*name*/, bool& /*value*/, std::string_view /*help*/) override {}
    void add_size(std::string_view name, std::uint64_t& bytes, Range<std::uint64_t> range,
                  std::string_view help) override;
    void add_binary_size(std::string_view name, std::uint64_t& bytes, Range<std::uint64_t> range,
                         std::string_view help) override;
    void add_hex(std::string_view name, std::uint64_t& value, Range<std::uint64_t> range,
                 std::string_view help) override {
        add_size(name, value, range, help);
    }
    void add_choice(std::string_view name, std::string& value, const std::vector<std::string_view>& choices,
                    std::string_view help) override;
    void add(std::string_view name, std::optional<std::uint32_t>& value, Range<std::uint32_t> range,
             std::string_view help) override {
        if (value) add(name, *value, range, help);
    }
    void add_size(std::string_view name, std::optional<std::uint64_t>& bytes, Range<std::uint64_t> range,
                  std::string_view help) override {
        if (bytes) add_size(name, *bytes, range, help);
    }
    void add_binary_size(std::string_view name, std::optional<std::uint64_t>& bytes, Range<std::uint64_t> range,
                         std::string_view help) override {
        if (bytes) add_binary_size(name, *bytes, range, help);
    }
    void enter(std::string_view group_name) override { groups_.push_back(group_name); }
    void leave() override { groups_.pop_back(); }

private:
    [[noreturn]] void refuse(std::string_view name, const std::string& wanted) const;

    std::vector<std::string_view> groups_;
};

/// For a block's constructor, whose parameters need not have come through a ParameterTable. Throws InputError.
template <typename Parameters>
Parameters in_range(Parameters parameters) {
    RangeCheck check;
    parameters.declare(check);
    return parameters;
}

} // namespace rnicsim
