#include <rnicsim/tlm/module.hpp>

#include <algorithm>
#include <unordered_map>

namespace rnicsim {
namespace {

using ModulePlaces = std::unordered_map<const sc_core::sc_object*, std::size_t>;

void place_module(const sc_core::sc_object& module, ModulePlaces& places) {
    if (places.contains(&module)) return;
    if (const auto* ours = dynamic_cast<const Module*>(&module)) {
        for (const sc_core::sc_object* child : ours->stated_order()) place_module(*child, places);
    }
    for (const sc_core::sc_object* child : module.get_child_objects()) {
        if (dynamic_cast<const sc_core::sc_module*>(child) != nullptr) place_module(*child, places);
    }
    places.emplace(&module, places.size());
}

} // namespace

void sort_stages(std::vector<UnrankedStage>& stages) {
    ModulePlaces places;
    for (const sc_core::sc_object* top : sc_core::sc_get_top_level_objects()) place_module(*top, places);

    std::vector<std::tuple<std::size_t, StageOrder, std::size_t>> keys;
    keys.reserve(stages.size());
    for (const UnrankedStage& stage : stages) {
        const auto place = places.find(stage.module);
        keys.emplace_back(place != places.end() ? place->second : places.size(), stage.order, keys.size());
    }
    std::ranges::sort(keys);
    const std::vector<UnrankedStage> unsorted = stages;
    std::ranges::transform(keys, stages.begin(), [&](const auto& key) { return unsorted[std::get<2>(key)]; });
}

} // namespace rnicsim
