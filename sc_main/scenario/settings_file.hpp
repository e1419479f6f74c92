/// Scenario and preset files, read as a flat list of settings.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace rnicsim {

struct Setting {
    std::string path; ///< the key with its tables in front: "adapter.mac.rate"
    std::string value;
    std::string place;     ///< "incast.toml:12", for errors
    bool in_array = false; ///< an array gives a setting for each element
};

/// An empty list gives no setting. Where lists are axes, it would leave no point.
enum class EmptyLists : std::uint8_t { of_faults_and_presets, refused };

/// In the order of their lines, without `format` and `description`. Throws InputError.
std::vector<Setting> read_settings_file(const std::string& path,
                                        EmptyLists empty_lists = EmptyLists::of_faults_and_presets);
/// `name` is that of a shipped preset or, if it has a '/' or ends in ".toml", of a file.
std::vector<Setting> read_preset(const std::string& name);

bool is_preset_file(std::string_view name);
std::vector<std::string_view> preset_names();
/// The file of a shipped preset, and the `description` in it. Both throw InputError for an unknown name.
std::string_view preset_text(const std::string& name);
std::string preset_description(const std::string& name);

} // namespace rnicsim
