/// Levenberg-Marquardt on logarithms, with Huber's loss against stray points and a prior at the starting values.
#include <rnicsim/platform/studies/fit.hpp>

#include <rnicsim/platform/studies/prediction.hpp>
#include <rnicsim/tlm/parameter_table.hpp>
#include <rnicsim/tlm/quantities.hpp>

#include <cmath>
#include <numeric>

namespace rnicsim {
namespace {

using Column = std::vector<double>;

/// The relative error that counts as one standard deviation of a measurement.
constexpr double measurement_noise = 0.02;

/// A parameter that the fit may move, in nanoseconds or Gb/s.
struct Knob {
    std::vector<std::string> paths; ///< all get the same value
    bool is_rate;
    double least;
    double most;
    double spread; ///< the prior's standard deviation, of the logarithm

    // The offset lets a delay start from zero.
    double offset() const { return is_rate ? 0 : 20; }
    double position(double value) const { return std::log(value + offset()); }
    std::string text(double position) const {
        const double value = std::max(0.0, std::exp(position) - offset());
        return is_rate ? fmt::format("{:.2f} Gb/s", value) : fmt::format("{:.1f} ns", value);
    }
};

std::vector<Knob> knobs_for(const Scenario& scenario) {
    const net::Mac::Parameters& port = scenario.every_host.node.adapter.mac;
    const double rate = port.rate.bits_per_second / 1e9;
    std::vector<Knob> knobs{
        {{"cpu.mmio_write"}, false, 10, 2000, 1.2},
        {{"cpu.combined_line"}, false, 5, 200, 0.8},
        {{"root_complex.mmio_latency"}, false, 30, 1500, 0.8},
        {{"pcie.latency"}, false, 30, 600, 0.5},
        {{"adapter.roce.transmit_latency", "adapter.roce.receive_latency"}, false, 40, 1500, 0.6},
        {{"adapter.roce.gather_latency"}, false, 0, 800, 1.2},
        {{"adapter.roce.response_latency"}, false, 0, 1000, 1.2},
        {{"adapter.roce.atomic_latency"}, false, 0, 1000, 1.2},
        {{"adapter.roce.message_gap"}, false, 0, 200, 1.0},
        {{"adapter.roce.buffer_rate"}, true, 1.25 * rate, 6400, 1.5},
    };
    // Ethernet's framing is modelled exactly; InfiniBand's flow-control packets and error correction are not.
    if (port.wire_framing() == net::Framing::infiniband)
        knobs.push_back({{"adapter.mac.rate"}, true, 0.9 * rate, rate, 0.03});
    return knobs;
}

/// Solves a symmetric positive definite system by Gauss-Jordan elimination.
Column solve(std::vector<Column> matrix, Column right) {
    for (std::size_t pivot = 0; pivot < right.size(); ++pivot) {
        for (std::size_t row = 0; row < right.size(); ++row) {
            const double factor = row == pivot ? 0 : matrix[row][pivot] / matrix[pivot][pivot];
            for (std::size_t column = 0; column < right.size(); ++column)
                matrix[row][column] -= factor * matrix[pivot][column];
            right[row] -= factor * right[pivot];
        }
    }
    for (std::size_t row = 0; row < right.size(); ++row) right[row] /= matrix[row][row];
    return right;
}

/// Very large messages take long to simulate and say nothing that those of 256 KiB do not.
std::vector<Measurement> informative(const std::vector<Measurement>& all) {
    std::vector<Measurement> kept;
    std::copy_if(all.begin(), all.end(), std::back_inserter(kept), [&all](const Measurement& row) {
        return row.bytes() <= 256 * KiB || std::ranges::none_of(all, [&row](const Measurement& other) {
                   return other.test == row.test && other.bytes() >= 64 * KiB && other.bytes() < row.bytes();
               });
    });
    return kept;
}

class Fitter {
public:
    Fitter(Scenario& scenario, const std::vector<Measurement>& measurements)
        : scenario_(scenario), rows_(informative(measurements)), knobs_(knobs_for(scenario)) {
        const ParameterTable table(scenario);
        for (Knob& knob : knobs_) {
            const std::string text = table.at(knob.paths[0]).get();
            const double value =
                knob.is_rate ? parse_bit_rate(text).bits_per_second / 1e9 : to_nanoseconds(parse_duration(text));
            knob.least = std::min(knob.least, value);
            knob.most = std::max(knob.most, value);
            start_.push_back(knob.position(value));
        }
        at_ = start_;
        errors_ = errors_at(at_);
    }

    /// False once a step gains next to nothing.
    bool step() {
        linearise();
        const double before = cost(at_, errors_);
        for (int attempt = 0; attempt < 6; ++attempt, damping_ = std::max(4 * damping_, 1.0)) {
            const Column next = damped_step();
            const Column errors = errors_at(next);
            if (cost(next, errors) >= before) continue;
            at_ = next;
            errors_ = errors;
            damping_ /= 4;
            return cost(at_, errors_) < 0.99 * before - 0.05;
        }
        return false;
    }

    std::vector<FittedParameter> finish() {
        apply(at_);
        std::vector<FittedParameter> result;
        for (std::size_t k = 0; k < knobs_.size(); ++k) {
            const Knob& knob = knobs_[k];
            Column unit(knobs_.size());
            unit[k] = 1;
            const bool narrowed = std::sqrt(solve(curvature_, unit)[k]) < knob.spread / 3;
            const bool at_bound =
                at_[k] != start_[k] && (at_[k] == knob.position(knob.least) || at_[k] == knob.position(knob.most));
            using Verdict = FittedParameter::Verdict;
            for (const std::string& path : knob.paths) {
                result.push_back({path, knob.text(start_[k]), knob.text(at_[k]),
                                  at_bound   ? Verdict::at_bound
                                  : narrowed ? Verdict::settled
                                             : Verdict::unsettled});
            }
        }
        return result;
    }

private:
    void apply(const Column& position) {
        const ParameterTable table(scenario_);
        for (std::size_t k = 0; k < knobs_.size(); ++k) {
            for (const std::string& path : knobs_[k].paths) table.set(path, knobs_[k].text(position[k]));
        }
    }

    Column errors_at(const Column& position) {
        apply(position);
        Column errors = predict(scenario_, rows_);
        for (std::size_t i = 0; i < errors.size(); ++i)
            errors[i] = std::log(errors[i] / rows_[i].value) / measurement_noise;
        return errors;
    }

    double cost(const Column& position, const Column& errors) const {
        double sum = 0;
        for (const double error : errors) sum += std::abs(error) <= 1 ? error * error : 2 * std::abs(error) - 1;
        for (std::size_t k = 0; k < knobs_.size(); ++k)
            sum += std::pow((position[k] - start_[k]) / knobs_[k].spread, 2);
        return sum;
    }

    void linearise() {
        const std::size_t count = knobs_.size();
        std::vector<Column> slopes;
        for (std::size_t k = 0; k < count; ++k) {
            Column moved = at_;
            const double change = knobs_[k].spread / 10;
            moved[k] += change;
            Column& slope = slopes.emplace_back(errors_at(moved));
            for (std::size_t i = 0; i < slope.size(); ++i) slope[i] = (slope[i] - errors_[i]) / change;
        }
        curvature_.assign(count, Column(count));
        descent_.assign(count, 0);
        for (std::size_t k = 0; k < count; ++k) {
            curvature_[k][k] = std::pow(knobs_[k].spread, -2);
            descent_[k] = (start_[k] - at_[k]) * curvature_[k][k];
            for (std::size_t i = 0; i < errors_.size(); ++i) {
                const double weighted = slopes[k][i] / std::max(1.0, std::abs(errors_[i]));
                descent_[k] -= weighted * errors_[i];
                for (std::size_t other = 0; other < count; ++other) curvature_[k][other] += weighted * slopes[other][i];
            }
        }
    }

    Column damped_step() const {
        std::vector<Column> matrix = curvature_;
        for (std::size_t k = 0; k < knobs_.size(); ++k) {
            const Knob& knob = knobs_[k];
            const bool pressed = at_[k] == knob.position(descent_[k] < 0 ? knob.least : knob.most);
            matrix[k][k] += (pressed ? 1e12 : damping_) / (knob.spread * knob.spread);
        }
        Column next = solve(matrix, descent_);
        for (std::size_t k = 0; k < knobs_.size(); ++k) {
            const Knob& knob = knobs_[k];
            const double change = std::abs(next[k]) < 1e-6 ? 0 : std::clamp(next[k], -knob.spread, knob.spread);
            next[k] = std::clamp(at_[k] + change, knob.position(knob.least), knob.position(knob.most));
        }
        return next;
    }

    Scenario& scenario_;
    std::vector<Measurement> rows_;
    std::vector<Knob> knobs_;
    Column start_;
    Column at_;
    Column errors_;
    std::vector<Column> curvature_;
    Column descent_;
    double damping_ = 1;
};

/// The slowest standard link that could have carried `gigabits`.
double standard_rate(double gigabits, bool infiniband) {
    const std::vector<double> rates = infiniband ? std::vector<double>{8, 16, 32, 40, 54.55, 100, 200, 400, 800}
                                                 : std::vector<double>{10, 25, 40, 50, 100, 200, 400, 800};
    const auto found = std::ranges::upper_bound(rates, gigabits);
    return found != rates.end() ? *found : rates.back();
}

} // namespace

std::vector<std::string> adopt_setup(Scenario& scenario, const std::vector<Measurement>& measurements,
                                     bool link_is_given) {
    std::vector<std::string> paths;
    const auto set = [&](const std::string& path, const std::string& value) {
        scenario.set(path, value);
        if (std::ranges::find(paths, path) == paths.end()) paths.push_back(path);
    };
    const Node::Parameters& node = scenario.every_host.node;
    double fastest = 0;
    bool saturated = false;
    std::uint16_t mtu = 0;
    for (const Measurement& row : measurements) {
        if (row.infiniband) set("adapter.mac.framing", *row.infiniband ? "infiniband" : "ethernet");
        mtu = std::max(mtu, row.options.mtu);
        if (row.options.latency) continue;
        fastest = std::max(fastest, row.value / (row.options.bidirectional ? 2 : 1));
        saturated = saturated || row.bytes() >= 16 * KiB;
    }
    if (mtu != 0) set("adapter.roce.mtu", std::to_string(mtu));
    if (fastest * 1e9 > node.adapter.mac.rate.bits_per_second || (saturated && !link_is_given)) {
        const bool infiniband = node.adapter.mac.wire_framing() == net::Framing::infiniband;
        set("adapter.mac.rate", fmt::format("{} Gb/s", standard_rate(fastest, infiniband)));
    }
    const auto pcie_is_too_slow = [&] {
        const auto payload = static_cast<double>(node.pcie.max_payload);
        return node.pcie.tlp_rate().bits_per_second * payload / (payload + 24) < fastest * 1e9;
    };
    if (pcie_is_too_slow()) set("pcie.lanes", "16");
    while (pcie_is_too_slow() && node.pcie.generation < 5)
        set("pcie.generation", std::to_string(node.pcie.generation + 1));
    return paths;
}

std::vector<FittedParameter> fit(Scenario& scenario, const std::vector<Measurement>& measurements,
                                 const std::function<void(unsigned)>& progress) {
    constexpr unsigned most_steps = 20;
    Fitter fitter(scenario, measurements);
    for (unsigned step = 1; step <= most_steps; ++step) {
        progress(step);
        if (!fitter.step()) break;
    }
    return fitter.finish();
}

} // namespace rnicsim
