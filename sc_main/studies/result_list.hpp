#pragma once

#include <rnicsim/studies/measurements.hpp>

#include <map>

namespace rnicsim {

/// One result and its settings as text, by perftest's JSON names in lower case with blanks: "msgsize", "tx depth".
/// Also "test", such as "write_bw"; "unit" of the bandwidth, "gb" or "mib"; and "skip", a reason to leave it out.
using ResultFields = std::map<std::string, std::string, std::less<>>;

/// Turns the results that a file's reader finds into measurements.
class ResultList {
public:
    explicit ResultList(std::vector<std::string>& notes) : notes_(notes) {}

    /// Skips what the model cannot repeat. Throws InputError, with `place` in front, for what makes no sense.
    void add(const ResultFields& fields, const std::string& place);
    void skip(const std::string& place, const std::string& reason);
    void note(std::string text) { notes_.push_back(std::move(text)); }

    /// Throws InputError if there are none.
    std::vector<Measurement> take(const std::string& file);

private:
    std::vector<std::string>& notes_;
    std::vector<Measurement> rows_;
    std::string last_reason_;
};

} // namespace rnicsim
