#pragma once

#include <rnicsim/pcie/link_parameters.hpp>
#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/sockets.hpp>

namespace rnicsim::pcie {

/// Delays transactions by their serialisation and flight. A transaction is a burst of TLPs, whose overhead is
/// computed. Each direction keeps its order, so nothing passes a write. A write's response stands for its credits.
/// It also holds the root port's queue of strictly ordered writes, since only here are a burst's TLPs known.
class Link : public Module {
    /// One direction of the link.
    struct Direction {
        Direction(Module& owner, BitRate rate, std::string_view name, std::string_view packets_name,
                  std::string_view bytes_name)
            : time_for(rate), wires(owner, name), packets(owner, packets_name), bytes(owner, bytes_name, "B") {}
        TransferTime time_for;
        Resource wires;
        Counter packets;
        Counter bytes;
    };

public:
    /// Carries one kind of request.
    class Path {
    public:
        TargetSocket in;
        InitiatorSocket out;

        Path(Link& link, const std::string& name, Direction& requests, Direction& completions);

    private:
        void request(Payload& payload, Time at, Timing timing);
        void respond(Payload& payload, Time at);
        Link& link_;
        Direction& requests_;
        Direction& completions_;
    };

private:
    const LinkParameters parameters_;
    const Duration one_way_ = parameters_.one_way();
    Direction downstream_{*this, parameters_.tlp_rate(), "downstream", "downstream_tlps", "downstream_bytes"};
    Direction upstream_{*this, parameters_.tlp_rate(), "upstream", "upstream_tlps", "upstream_bytes"};

public:
    Path config{*this, "config", downstream_, upstream_}; ///< from the root complex to the device
    Path mmio{*this, "mmio", downstream_, upstream_};     ///< likewise
    Path dma{*this, "dma", upstream_, downstream_};       ///< from the device to the root complex

    using Parameters = LinkParameters;

    Link(const sc_core::sc_module_name& name, const Parameters& parameters);

private:
    Time transmit(Direction& direction, Time at, std::uint64_t packets, std::uint64_t bytes);
    /// When a DMA write that has crossed the link at `at` has had its turns.
    Time order_write(const Payload& payload, Time at, std::uint64_t packets);

    std::optional<Resource> ordered_writes_;
};

} // namespace rnicsim::pcie
