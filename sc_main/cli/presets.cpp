#include "command.hpp"
#include <rnicsim/scenario/preset_record.hpp>
#include <rnicsim/scenario/settings_file.hpp>

#include <fmt/core.h>

namespace rnicsim::cli {
namespace {

class Presets final : public Command {
public:
    void declare(Options& options) override {
        options.argument("NAME", name_, "Print this preset's file, to read it or to start one of your own", false);
        options.offer(preset_names);
        options.output_format(format_);
    }

    int run() override {
        if (name_.empty()) {
            fmt::print("{}", format_tables({list()}, format_.value_or(OutputFormat::table)));
        } else {
            if (format_) throw InputError("--format is for the list; a preset is printed as the TOML file that it is");
            fmt::print("{}", preset_text(name_));
        }
        return 0;
    }

private:
    static Table list() {
        Table table{{{"preset"}, {"basis"}, {"description"}}};
        for (const std::string_view listed : preset_names()) {
            const std::string name(listed);
            PresetRecord record;
            for (const Setting& setting : read_preset(name)) {
                if (PresetRecord::has_key(setting.path)) record.read(setting, name);
            }
            table.rows.push_back({name, std::string(record.basis()), preset_description(name)});
        }
        return table;
    }

    std::string name_;
    std::optional<OutputFormat> format_;
};

const bool has_presets = add_command<Presets>("presets", "List the presets, or print one");

} // namespace
} // namespace rnicsim::cli
