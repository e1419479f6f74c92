#include <rnicsim/studies/result_list.hpp>

#include <rnicsim/support/text.hpp>
#include <rnicsim/workloads/perf_run.hpp>

#include <charconv>
#include <cmath>

namespace rnicsim {
namespace {

/// Thrown for a sound result that the model cannot repeat.
struct Unrepeatable {
    std::string reason;
};

class MeasurementBuilder {
public:
    explicit MeasurementBuilder(const ResultFields& fields) : fields_(fields) {}

    Measurement build() const {
        if (!fields_.contains("test"))
            throw InputError("results with no test before them; keep perftest's title or its command line");
        Measurement row{fields_.at("test"), perf_test_named(fields_.at("test"))};
        take_options(row.options);
        if (fields_.contains("link type")) row.infiniband = is_infiniband(fields_.at("link type"));
        row.is_average = row.options.latency && !fields_.contains("t typical");
        row.value = row.options.latency ? number(row.is_average ? "t avg" : "t typical", 1e9, "") : gigabits(row);
        if (row.value == 0) throw Unrepeatable{"a result of 0"};
        if (row.options.latency) row.tail = {percentile("percentile 99"), percentile("percentile 99.9")};
        return row;
    }

private:
    /// A figure in Gb/s, and the worth of its last digit.
    struct Reading {
        double value;
        double step;
    };

    static bool is_infiniband(const std::string& link) {
        constexpr auto links = std::to_array<std::string_view>({"IB", "InfiniBand", "Ethernet", "RoCE"});
        return in_context("link type", [&] { return parse_choice(link, links); }) < 2;
    }

    std::string text(std::string_view key, const char* otherwise) const {
        const auto found = fields_.find(key);
        return found != fields_.end() ? found->second : otherwise;
    }

    double number(std::string_view key, double most, const char* otherwise = "0") const {
        const std::string typed = text(key, otherwise);
        double value = 0;
        const auto [end, error] = std::from_chars(typed.data(), typed.data() + typed.size(), value);
        if (error == std::errc{} && *end == 0 && value >= 0 && value <= most) return value;
        throw InputError(fmt::format("{} is {}, not a number from 0 to {}", key, in_quotes(typed), most));
    }

    std::optional<double> percentile(std::string_view key) const {
        const double value = number(key, 1e9);
        return value != 0 ? std::optional(value) : std::nullopt;
    }

    std::uint64_t count(std::string_view key, std::uint64_t most, const char* otherwise = "0") const {
        const double value = number(key, 1e18, otherwise);
        if (value != std::floor(value)) throw InputError(fmt::format("{} is {}, not a whole number", key, value));
        if (value > static_cast<double>(most)) throw Unrepeatable{fmt::format("a {} above {}", key, most)};
        return static_cast<std::uint64_t>(value);
    }

    void take_options(driver::PerfOptions& options) const {
        const std::string transport = text("connection type", "rc");
        if (transport != "rc" && transport != "uc" && transport != "ud")
            throw Unrepeatable{"the transport " + in_quotes(transport)};
        if (fields_.contains("skip")) throw Unrepeatable{fields_.at("skip")};
        options.transport = transport == "rc" ? QpType::rc : transport == "uc" ? QpType::uc : QpType::ud;
        const std::uint64_t mtu = count("mtu", UINT32_MAX);
        if (mtu != 0 && (mtu < 256 || mtu > 4096 || !std::has_single_bit(mtu)))
            throw InputError(fmt::format("{} is no MTU; perftest's is 256, 512, 1024, 2048 or 4096", mtu));
        options.mtu = mtu;
        options.sizes = {static_cast<std::uint32_t>(count("msgsize", 256 * MiB, ""))};
        options.qps = std::max<std::uint64_t>(1, count("number of qps", 4096));
        options.send_depth = count("tx depth", 16384);
        options.receive_depth = count("rx depth", 16384);
        options.outstanding_reads = count("outstand reads", 255);
        options.post_list = std::max<std::uint64_t>(1, count("post list", 16384));
        options.signal_interval = count("cq moderation", 1024);
        options.bidirectional = fields_.contains("bidirectional") && !options.latency;
        options.events = fields_.contains("events");
        options.verify = false;
        if (fields_.contains("max inline data")) options.inline_bytes = count("max inline data", 2048);
        // perftest counts the messages of all QPs together.
        const std::uint64_t iterations = count("n iterations", std::uint64_t{1} << 50) / options.qps;
        options.iterations = iterations == 0 ? 0 : round_up(std::max<std::uint64_t>(iterations, 5), options.post_list);
        try {
            options = options.completed();
        } catch (const std::invalid_argument& error) {
            throw Unrepeatable{fmt::format("settings that the model refuses: {}", error.what())};
        }
    }

    Reading reading(std::string_view key, double gigabits_each) const {
        const std::string typed = text(key, "");
        const std::size_t point = typed.find('.');
        const double decimals = point == std::string::npos ? 0 : static_cast<double>(typed.size() - point - 1);
        return {number(key, 1e9, "") * gigabits_each, std::pow(10, -decimals) * gigabits_each};
    }

    /// From whichever of the bandwidth and the message rate was printed more finely. JSON gives no unit for the first.
    double gigabits(const Measurement& row) const {
        if (row.bytes() == 0) throw Unrepeatable{"messages of 0 bytes, which have no bandwidth"};
        if (!fields_.contains("unit")) return reading("msgrate", row.bytes() * 8e-3).value;
        const Reading bandwidth = reading("bw average", fields_.at("unit") == "gb" ? 1 : MiB * 8e-9);
        if (!fields_.contains("msgrate")) return bandwidth.value;
        const Reading rate = reading("msgrate", row.bytes() * 8e-3);
        if (std::abs(rate.value - bandwidth.value) <= 0.1 * bandwidth.value + rate.step + bandwidth.step)
            return rate.step < bandwidth.step ? rate.value : bandwidth.value;
        if (row.options.bidirectional) return bandwidth.value; // the message rate may be that of one direction
        throw InputError(fmt::format("the bandwidth is {:.4g} Gb/s, but the message rate and size give {:.4g}; check "
                                     "the row and the unit in its title",
                                     bandwidth.value, rate.value));
    }

    const ResultFields& fields_;
};

} // namespace

void ResultList::add(const ResultFields& fields, const std::string& place) {
    if (rows_.size() == most_measurements)
        throw InputError(fmt::format("{}: there can be {} measurements at most", place, most_measurements));
    try {
        rows_.push_back(in_context(place, [&] { return MeasurementBuilder(fields).build(); }));
        last_reason_.clear();
        Measurement& row = rows_.back();
        if (!row.is_average &&
            std::min(row.tail.p99.value_or(row.value), row.tail.p999.value_or(row.value)) < row.value) {
            note(place + ": the percentiles are left out, because one is below the typical latency");
            row.tail = {};
        }
    } catch (const Unrepeatable& unrepeatable) {
        skip(place, unrepeatable.reason);
    }
}

void ResultList::skip(const std::string& place, const std::string& reason) {
    if (std::exchange(last_reason_, reason) != reason) note(fmt::format("{}: skipped, because of {}", place, reason));
}

std::vector<Measurement> ResultList::take(const std::string& file) {
    if (!rows_.empty()) return std::move(rows_);
    if (!last_reason_.empty())
        throw InputError(file + ": found no perftest results that the model can run, because of " + last_reason_);
    throw InputError(file + ": found no perftest results: no rows under '#bytes', no JSON report, and no rows under "
                            "the titles test, bytes, metric and value");
}

} // namespace rnicsim
