#pragma once

#include <rnicsim/support/bytes.hpp>
#include <rnicsim/support/time.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rnicsim {

template <typename T>
struct Range {
    T least;
    T most;
};

/// Visits the members of a module's Parameters struct, whose `void declare(ParameterList&)` names each of them once
/// with its range and help. The member's initialiser is the default, and its type gives the unit.
class ParameterList {
public:
    virtual ~ParameterList() = default;

    virtual void add(std::string_view name, Duration& value, Range<Duration> range, std::string_view help) = 0;
    virtual void add(std::string_view name, BitRate& value, Range<BitRate> range, std::string_view help) = 0;
    virtual void add(std::string_view name, double& value, Range<double> range, std::string_view help) = 0;
    virtual void add(std::string_view name, std::uint32_t& value, Range<std::uint32_t> range,
                     std::string_view help) = 0;
    virtual void add(std::string_view name, bool& value, std::string_view help) = 0;
    virtual void add_size(std::string_view name, std::uint64_t& bytes, Range<std::uint64_t> range,
                          std::string_view help) = 0;
    /// A size that must be a power of two.
    virtual void add_binary_size(std::string_view name, std::uint64_t& bytes, Range<std::uint64_t> range,
                                 std::string_view help) = 0;
    /// An address or identifier, shown in hexadecimal.
    virtual void add_hex(std::string_view name, std::uint64_t& value, Range<std::uint64_t> range,
                         std::string_view help) = 0;
    /// One of `choices`, or any text if there are none.
    virtual void add_choice(std::string_view name, std::string& value, const std::vector<std::string_view>& choices,
                            std::string_view help) = 0;

    /// These three are also "auto", for a value that follows from others.
    virtual void add(std::string_view name, std::optional<std::uint32_t>& value, Range<std::uint32_t> range,
                     std::string_view help) = 0;
    virtual void add_size(std::string_view name, std::optional<std::uint64_t>& bytes, Range<std::uint64_t> range,
                          std::string_view help) = 0;
    virtual void add_binary_size(std::string_view name, std::optional<std::uint64_t>& bytes, Range<std::uint64_t> range,
                                 std::string_view help) = 0;

    /// Declares `parameters` under the prefix "name.".
    template <typename Parameters>
    void group(std::string_view name, Parameters& parameters) {
        enter(name);
        parameters.declare(*this);
        leave();
    }

    virtual void enter(std::string_view group_name) = 0;
    virtual void leave() = 0;
};

} // namespace rnicsim
