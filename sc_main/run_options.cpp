#include <rnicsim/platform/run_options.hpp>

#include <rnicsim/tlm/output_file.hpp>

#include <list>

namespace rnicsim {
namespace {

/// Each output's option and path.
std::vector<std::pair<std::string, std::string>> outputs_of(const RunOptions& options) {
    std::vector<std::pair<std::string, std::string>> outputs{
        {"--pcap", options.pcap},         {"--vcd", options.waves.vcd}, {"--fst", options.waves.fst},
        {"--gtkw", options.waves.layout}, {"--report", options.report}, {"--trace", options.timeline},
        {"--record", options.record}};
    std::erase_if(outputs, [](const auto& output) { return output.second.empty(); });
    return outputs;
}

} // namespace

bool RunOptions::has_outputs() const { return !outputs_of(*this).empty(); }

void RunOptions::check_outputs() const {
    std::list<OutputFile> files;
    for (const auto& [option, path] : outputs_of(*this)) files.emplace_back(path, option);
}

} // namespace rnicsim
