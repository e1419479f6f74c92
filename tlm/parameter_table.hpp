#pragma once

#include <rnicsim/tlm/parameters.hpp>

#include <functional>

namespace rnicsim {

/// The parameters of a struct by their dotted paths, to be read and set as text. It refers to the struct's members.
class ParameterTable final : public ParameterList {
public:
    struct Entry {
        std::string path;
        std::string range;
        std::string help;
        std::function<std::string()> get;
        std::function<void(std::string_view)> set; ///< throws InputError
    };

    ParameterTable() = default;
    template <typename Parameters>
    explicit ParameterTable(Parameters& parameters) {
        parameters.declare(*this);
    }

    /// Like set(), but makes only the one entry, which is much cheaper than a whole table.
    template <typename Parameters>
    static void set_one(Parameters& parameters, std::string_view path, std::string_view value) {
        ParameterTable table;
        table.only_ = path;
        parameters.declare(table);
        if (table.entries_.empty()) table = ParameterTable(parameters); // for the nearest valid path
        table.set(path, value);
    }

    const std::vector<Entry>& entries() const { return entries_; }
    /// Throws InputError, with the nearest valid path.
    const Entry& at(std::string_view path) const;
    /// Throws InputError, with the path and the cause.
    void set(std::string_view path, std::string_view value) const;

    void add(std::string_view name, Duration& value, Range<Duration> range, std::string_view help) override;
    void add(std::string_view name, BitRate& value, Range<BitRate> range, std::string_view help) override;
    void add(std::string_view name, double& value, Range<double> range, std::string_view help) override;
    void add(std::string_view name, std::uint32_t& value, Range<std::uint32_t> range, std::string_view help) override;
    void add(std::string_view name, bool& value, std::string_view help) override;
    void add_size(std::string_view name, std::uint64_t& bytes, Range<std::uint64_t> range,
                  std::string_view help) override;
    void add_binary_size(std::string_view name, std::uint64_t& bytes, Range<std::uint64_t> range,
                         std::string_view help) override;
    void add_hex(std::string_view name, std::uint64_t& value, Range<std::uint64_t> range,
                 std::string_view help) override;
    void add_choice(std::string_view name, std::string& value, const std::vector<std::string_view>& choices,
                    std::string_view help) override;
    void add(std::string_view name, std::optional<std::uint32_t>& value, Range<std::uint32_t> range,
             std::string_view help) override;
    void add_size(std::string_view name, std::optional<std::uint64_t>& bytes, Range<std::uint64_t> range,
                  std::string_view help) override;
    void add_binary_size(std::string_view name, std::optional<std::uint64_t>& bytes, Range<std::uint64_t> range,
                         std::string_view help) override;
    void enter(std::string_view group_name) override;
    void leave() override;

private:
    bool leaves_out(std::string_view name) const;
    template <typename T, typename Parsed, typename Shown>
    void add_ranged(std::string_view name, T& value, Range<T> range, std::string_view help,
                    Parsed (*parse)(std::string_view), std::string (*format)(Shown));
    /// `add_plain` adds the entry for a T, which then also takes "auto".
    template <typename T, typename AddPlain>
    void add_automatic(std::string_view name, std::optional<T>& value, AddPlain add_plain);

    std::vector<Entry> entries_;
    std::vector<std::string> prefixes_{""};
    std::string_view only_; ///< the one path that gets an entry; empty for all
};

} // namespace rnicsim
