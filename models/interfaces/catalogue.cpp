#include <rnicsim/interfaces/catalogue.hpp>

#include <rnicsim/interfaces/ionic/ionic_formats.hpp>
#include <rnicsim/interfaces/mailbox/mailbox_interface.hpp>
#include <rnicsim/interfaces/mlx5/control/firmware_interface.hpp>
#include <rnicsim/interfaces/mlx5/mlx5_formats.hpp>
#include <rnicsim/interfaces/native/native_formats.hpp>
#include <rnicsim/interfaces/ocrdma/ocrdma_formats.hpp>
#include <rnicsim/interfaces/pvrdma/pvrdma_formats.hpp>
#include <rnicsim/interfaces/pvrdma/pvrdma_mailbox.hpp>
#include <rnicsim/support/input_error.hpp>

#include <list>

namespace rnicsim::interfaces {
namespace {

struct CatalogueEntry {
    std::string name;
    InterfaceFactory make;
};

template <typename Formats>
adapter::HostInterface on_native_mailbox(const Parameters& /*parameters*/) {
    return host_interface_of({Formats::identity(), std::make_shared<Formats>(), std::make_shared<NativeMailbox>()});
}

adapter::HostInterface pvrdma_interface(const Parameters& parameters) {
    const auto formats = std::make_shared<PvrdmaFormats>(parameters.pvrdma_version);
    pcie::Identity identity = PvrdmaFormats::identity();
    // Linux's driver asks for BARs 0, 1 and 2, so only the last has room for an upper half.
    identity.bar64[doorbell_bar] = parameters.bar64;
    return host_interface_of(
        {identity, formats, std::make_shared<PvrdmaMailbox>(parameters.pvrdma_version, formats->qp_names())});
}

adapter::HostInterface mlx5_interface(const Parameters& parameters) {
    return parameters.has_mlx5_firmware() ? mlx5_firmware_interface() : on_native_mailbox<Mlx5Formats>(parameters);
}

adapter::HostInterface ionic_interface(const Parameters& parameters) {
    const auto formats = std::make_shared<IonicFormats>(parameters.ionic);
    return host_interface_of({formats->identity(), formats, std::make_shared<IonicMailbox>(formats->own_identity())});
}

/// A list, so that the names stay where they are.
std::list<CatalogueEntry>& catalogue() {
    static std::list<CatalogueEntry> entries{{"pvrdma", pvrdma_interface},
                                             {"native", on_native_mailbox<NativeFormats>},
                                             {"mlx5", mlx5_interface},
                                             {"ionic", ionic_interface},
                                             {"ocrdma", on_native_mailbox<OcrdmaFormats>}};
    return entries;
}

} // namespace

void Mlx5Parameters::declare(ParameterList& list) {
    list.add_choice("control_plane", control_plane, {"mailbox", "firmware"},
                    "The native mailbox, or the firmware interface that Linux's driver knows, as under vm");
}

void Parameters::declare(ParameterList& list) {
    list.add_choice("interface", name, interface_names(), "The host interface that the adapter presents");
    list.add("pvrdma_version", pvrdma_version, {17, 20}, "What VERSION reads on pvrdma; 17 offers only RoCEv1");
    list.add("bar64", bar64,
             "The BARs are 64-bit ones, numbered 0, 2 and 4; on pvrdma only BAR 2 is, as its driver needs");
    list.group("ionic", ionic);
    list.group("mlx5", mlx5);
}

void add_interface(const std::string& name, InterfaceFactory factory) {
    if (name.empty() || !factory) throw InputError("a host interface needs a name and a factory");
    if (std::ranges::count(catalogue(), name, &CatalogueEntry::name) != 0)
        throw InputError("there already is a host interface named " + name);
    catalogue().push_back({name, std::move(factory)});
}

std::vector<std::string_view> interface_names() {
    std::vector<std::string_view> names;
    for (const CatalogueEntry& entry : catalogue()) names.emplace_back(entry.name);
    return names;
}

adapter::HostInterface make_interface(const Parameters& parameters) {
    const auto entry = std::ranges::find(catalogue(), parameters.name, &CatalogueEntry::name);
    if (entry == catalogue().end()) throw InputError("there is no host interface named " + parameters.name);
    adapter::HostInterface interface = entry->make(parameters);
    if (!interface.identity) return interface; // for the adapter to refuse
    interface.identity = [own = std::move(interface.identity), parameters](const Capabilities& capabilities) {
        pcie::Identity identity = own(capabilities);
        if (parameters.bar64 && std::ranges::count(identity.bar64, true) == 0) identity.bar64.fill(true);
        identity.resets_as_in_format_2 = parameters.resets_as_in_format_2;
        return identity;
    };
    return interface;
}

} // namespace rnicsim::interfaces
