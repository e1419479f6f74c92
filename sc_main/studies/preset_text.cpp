#include <rnicsim/studies/preset_text.hpp>

namespace rnicsim {
namespace {

std::string toml_string(std::string_view text) {
    std::string quoted = "\"";
    for (const char letter : text) {
        const bool special = letter == '"' || letter == '\\' || std::iscntrl(static_cast<unsigned char>(letter)) != 0;
        quoted += special ? fmt::format("\\u{:04x}", static_cast<int>(letter)) : std::string(1, letter);
    }
    return quoted + '"';
}

} // namespace

PresetRecord record_of(const std::vector<Measurement>& measurements, std::span<const Fold> folds) {
    std::map<std::string, std::vector<std::uint32_t>> sizes;
    PresetRecord record;
    for (const Measurement& row : measurements) {
        sizes[row.test].push_back(row.bytes());
        if (!row.options.latency) record.add_depth(std::uint64_t{row.options.send_depth} * row.options.qps);
    }
    for (const auto& [test, measured] : sizes) record.add_measured(test, measured);
    for (const Fold::Kind kind : {Fold::Kind::operations, Fold::Kind::sizes}) {
        for (const bool latency : {true, false}) {
            if (const auto error = summary_of(folds, kind, latency)) record.set_error(kind, latency, *error);
        }
    }
    return record;
}

std::string preset_text(const std::string& description, const Scenario& scenario,
                        const std::vector<std::string>& adopted, const std::vector<FittedParameter>& fitted,
                        const PresetRecord& record) {
    constexpr std::array headings{"Measured: stated or implied by the results.", "Fitted, and settled by the results.",
                                  "Fitted, but not settled: other values would do about as well.",
                                  "Fitted, and held at a bound: the model may lack a mechanism that this system has.",
                                  "Assumed. Every parameter that is not named here is assumed to have its default."};
    std::array<std::string, headings.size()> sections;
    const auto defaults = Scenario().values();
    for (const auto& setting : scenario.values()) {
        const auto& [path, value] = setting;
        const auto fit = std::ranges::find(fitted, path, &FittedParameter::path);
        const std::size_t section = fit != fitted.end()                      ? 1 + raw(fit->verdict)
                                    : std::ranges::count(adopted, path) != 0 ? 0
                                                                             : 4;
        // The link is always named, so that --compare does not infer another.
        const bool is_link = path == "adapter.mac.rate" || path == "adapter.mac.framing" || path == "pcie.generation" ||
                             path == "pcie.lanes";
        if (section != 4 || is_link || std::ranges::count(defaults, setting) == 0)
            sections.at(section) += path + " = " + toml_string(value) + "\n";
    }
    std::string text = "# Made by rnicsim calibrate.\nformat = 1\n";
    if (!description.empty()) text += "description = " + toml_string(description) + "\n";
    text +=
        "\n# The tests behind it, and the errors of predicting those that were left out of a fit.\n" + record.text();
    for (std::size_t i = 0; i < sections.size(); ++i) {
        if (!sections.at(i).empty()) text += fmt::format("\n# {}\n{}", headings.at(i), sections.at(i));
    }
    return text;
}

} // namespace rnicsim
