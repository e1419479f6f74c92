#include <rnicsim/interfaces/catalogue.hpp>

#include <rnicsim/interfaces/ionic/ionic_interface.hpp>
#include <rnicsim/interfaces/mlx5/mlx5_interface.hpp>
#include <rnicsim/interfaces/native/native_interface.hpp>
#include <rnicsim/interfaces/ocrdma/ocrdma_interface.hpp>
#include <rnicsim/interfaces/pvrdma/pvrdma_interface.hpp>

namespace rnicsim::interfaces {
namespace {

using Made = std::unique_ptr<adapter::HostInterface>;

struct CatalogueEntry {
    std::string_view name;
    Made (*make)(const Parameters&);
};

constexpr std::array catalogue{
    CatalogueEntry{"pvrdma",
                   [](const Parameters& p) -> Made { return std::make_unique<PvrdmaInterface>(p.pvrdma_version); }},
    CatalogueEntry{"native", [](const Parameters&) -> Made { return std::make_unique<NativeInterface>(); }},
    CatalogueEntry{"mlx5", [](const Parameters&) -> Made { return std::make_unique<Mlx5Interface>(); }},
    CatalogueEntry{"ionic", [](const Parameters& p) -> Made { return std::make_unique<IonicInterface>(p.ionic); }},
    CatalogueEntry{"ocrdma", [](const Parameters&) -> Made { return std::make_unique<OcrdmaInterface>(); }},
};

} // namespace

void Parameters::declare(ParameterList& list) {
    list.add_choice("interface", name, interface_names(), "The host interface that the adapter presents");
    list.add("pvrdma_version", pvrdma_version, {17, 20}, "What VERSION reads on pvrdma; 17 offers only RoCEv1");
    list.group("ionic", ionic);
}

std::vector<std::string_view> interface_names() {
    std::vector<std::string_view> names(catalogue.size());
    std::ranges::transform(catalogue, names.begin(), &CatalogueEntry::name);
    return names;
}

Made make_interface(const Parameters& parameters) {
    const auto* entry = std::ranges::find(catalogue, parameters.name, &CatalogueEntry::name);
    if (entry == catalogue.end()) throw std::invalid_argument("there is no host interface named " + parameters.name);
    return entry->make(parameters);
}

} // namespace rnicsim::interfaces
