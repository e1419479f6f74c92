#include <rnicsim/observe/module_names.hpp>

#include <rnicsim/support/text.hpp>

namespace rnicsim {

std::vector<Module*> modules_called(const std::vector<std::string>& patterns) {
    if (patterns.empty()) return {};
    const auto matches = [](const std::string& pattern, const Module* module) {
        return pattern == "all" || name_matches(pattern, module->name());
    };
    std::vector<Module*> modules = all_modules();
    for (const std::string& pattern : patterns) {
        if (std::ranges::any_of(modules, [&](const Module* module) { return matches(pattern, module); })) continue;
        std::vector<std::string_view> names;
        names.reserve(modules.size());
        for (const Module* module : modules) {
            names.emplace_back(pattern.find('.') == std::string::npos ? module->basename() : module->name());
        }
        throw InputError(fmt::format("no module is called {}; did you mean '{}'?", in_quotes(pattern),
                                     nearest_name(pattern, names)));
    }
    std::erase_if(modules, [&](const Module* module) {
        return std::ranges::none_of(patterns, [&](const std::string& pattern) { return matches(pattern, module); });
    });
    return modules;
}

} // namespace rnicsim
