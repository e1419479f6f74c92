/// Levenberg-Marquardt within bounds. A throughput is the least of several limits, so it has no slope towards a limit
/// that does not bind yet; where the descent stalls, each unknown is therefore tried across its range.
#include <rnicsim/studies/least_squares.hpp>

#include <Eigen/Cholesky>

#include <algorithm>
#include <cmath>

namespace rnicsim {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

// In standard deviations: where an error's pull stops growing, and where it starts to fade.
constexpr double level_from = 1.5;
constexpr double fading_from = 6;

double loss_of(double error) {
    const double size = std::abs(error);
    if (size <= level_from) return size * size;
    const double beyond = size <= fading_from ? size : fading_from * (1 + std::log(size / fading_from));
    return level_from * (2 * beyond - level_from);
}

/// The loss's slope, over that of the square.
double weight_of(double error) {
    const double size = std::abs(error);
    return level_from / std::max(size, level_from) * fading_from / std::max(size, fading_from);
}

class Minimiser {
public:
    Minimiser(const std::vector<Unknown>& unknowns, const ErrorFunction& errors)
        : unknowns_(unknowns), errors_(errors), start_(gather(unknowns, &Unknown::start)),
          usual_(gather(unknowns, &Unknown::usual)), least_(gather(unknowns, &Unknown::least)),
          most_(gather(unknowns, &Unknown::most)), spread_(gather(unknowns, &Unknown::spread)) {}

    std::vector<Estimate> run() const {
        Trial best = search(evaluate(start_));
        if (usual_ != start_) {
            const Trial other = search(evaluate(usual_));
            if (other.is_better_than(best)) best = other;
        }
        const VectorXd variances =
            linearise(best).curvature.ldlt().solve(MatrixXd::Identity(size(), size())).diagonal();
        std::vector<Estimate> estimates;
        for (Eigen::Index k = 0; k < size(); ++k) estimates.push_back({best.at[k], std::sqrt(variances[k])});
        return estimates;
    }

private:
    struct Trial {
        VectorXd at;
        VectorXd errors;
        double cost;

        bool is_better_than(const Trial& other) const { return cost < 0.9995 * other.cost - 0.002; }
    };
    struct Quadratic {
        MatrixXd curvature;
        VectorXd descent;
    };

    static VectorXd gather(const std::vector<Unknown>& unknowns, double Unknown::*member) {
        VectorXd values(unknowns.size());
        std::ranges::transform(unknowns, values.data(), member);
        return values;
    }

    Eigen::Index size() const { return start_.size(); }

    Trial evaluate(const VectorXd& at) const {
        const std::vector<double> values(at.data(), at.data() + at.size());
        const std::vector<double> errors = errors_(values);
        return {at, VectorXd::Map(errors.data(), static_cast<Eigen::Index>(errors.size())),
                cost_of(unknowns_, values, errors)};
    }

    Trial search(Trial trial) const {
        constexpr int most_leaps = 8;
        trial = descend(trial);
        for (int leap = 0; leap < most_leaps; ++leap) {
            Trial other = scan(trial);
            if (other.at != trial.at) other = descend(other);
            if (!other.is_better_than(trial)) break;
            trial = other;
        }
        return trial;
    }

    /// The best of the points that differ from `from` in one unknown.
    Trial scan(const Trial& from) const {
        constexpr double grid = 0.15;
        Trial best = from;
        for (Eigen::Index k = 0; k < size(); ++k) {
            for (const double bound : {least_[k], most_[k]}) {
                const int points = static_cast<int>(std::ceil(std::abs(bound - from.at[k]) / grid));
                // From the bound inwards, for as long as the unknown changes the errors.
                for (int i = points; i > 0; --i) {
                    VectorXd at = from.at;
                    at[k] += (bound - at[k]) * i / points;
                    const Trial trial = evaluate(at);
                    if (trial.cost < best.cost) best = trial;
                    if ((trial.errors - from.errors).cwiseAbs().maxCoeff() < 0.5) break;
                }
            }
        }
        return best;
    }

    Trial descend(Trial trial) const {
        constexpr int most_steps = 60;
        constexpr int most_attempts = 6;
        double damping = 1;
        for (int step = 0; step < most_steps; ++step) {
            const Quadratic model = linearise(trial);
            const Trial before = trial;
            for (int attempt = 0; attempt < most_attempts && trial.cost == before.cost; ++attempt) {
                const Trial next = evaluate(damped_step(trial.at, model, damping));
                if (next.cost < trial.cost) trial = next;
                damping = next.cost < before.cost ? damping / 4 : std::max(4 * damping, 1.0);
            }
            if (!trial.is_better_than(before)) break;
        }
        return trial;
    }

    Quadratic linearise(const Trial& trial) const {
        MatrixXd slopes(trial.errors.size(), size());
        for (Eigen::Index k = 0; k < size(); ++k) {
            VectorXd moved = trial.at;
            const double change = spread_[k] / 100;
            moved[k] += change;
            slopes.col(k) = (evaluate(moved).errors - trial.errors) / change;
        }
        const MatrixXd weighted = slopes.transpose() * trial.errors.unaryExpr(&weight_of).eval().asDiagonal();
        const VectorXd prior = spread_.cwiseAbs2().cwiseInverse();
        Quadratic model{weighted.lazyProduct(slopes),
                        prior.cwiseProduct(start_ - trial.at) - weighted.lazyProduct(trial.errors)};
        model.curvature.diagonal() += prior;
        return model;
    }

    VectorXd damped_step(const VectorXd& from, Quadratic model, double damping) const {
        for (Eigen::Index k = 0; k < size(); ++k) {
            const bool pressed = from[k] == (model.descent[k] < 0 ? least_[k] : most_[k]);
            model.curvature(k, k) += (pressed ? 1e12 : damping) / (spread_[k] * spread_[k]);
        }
        VectorXd to = model.curvature.ldlt().solve(model.descent);
        for (Eigen::Index k = 0; k < size(); ++k) {
            const double change = std::abs(to[k]) < 1e-6 ? 0 : std::clamp(to[k], -spread_[k], spread_[k]);
            to[k] = std::clamp(from[k] + change, least_[k], most_[k]);
        }
        return to;
    }

    const std::vector<Unknown>& unknowns_;
    const ErrorFunction& errors_;
    VectorXd start_;
    VectorXd usual_;
    VectorXd least_;
    VectorXd most_;
    VectorXd spread_;
};

} // namespace

double cost_of(const std::vector<Unknown>& unknowns, const std::vector<double>& values,
               const std::vector<double>& errors) {
    double cost = 0;
    for (std::size_t k = 0; k < unknowns.size(); ++k) {
        const double distance = (values[k] - unknowns[k].start) / unknowns[k].spread;
        cost += distance * distance;
    }
    for (const double error : errors) cost += loss_of(error);
    return cost;
}

std::vector<Estimate> least_squares(const std::vector<Unknown>& unknowns, const ErrorFunction& errors) {
    return Minimiser(unknowns, errors).run();
}

} // namespace rnicsim
