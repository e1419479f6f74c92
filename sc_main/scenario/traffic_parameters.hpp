#pragma once

#include <rnicsim/fabric/topology.hpp>
#include <rnicsim/tlm/parameters.hpp>

namespace rnicsim {

struct TrafficParameters {
    std::string pattern = "demonstration";
    std::string flows;
    std::string operation = "write";
    std::uint64_t size = MiB;
    std::uint64_t message_size = 64 * KiB;
    std::uint32_t depth = 16;
    std::uint32_t target = 0;
    std::optional<std::uint64_t> mtu;
    std::uint32_t priority = 0;
    std::optional<std::uint32_t> ack_timeout;
    std::uint32_t retry_count = 7;
    double load = 0.5;
    std::string sizes;
    std::optional<std::uint32_t> count;
    Duration duration = never;
    std::string connections = "auto";

    static constexpr std::uint32_t most_flows = 4'000'000;
    static constexpr std::uint8_t least_automatic_timeout = 10;

    void declare(ParameterList& list) {
        list.add_choice("pattern", pattern,
                        {"demonstration", "incast", "permutation", "all-to-all", "ring-all-reduce", "tree-all-reduce",
                         "halving-doubling-all-reduce", "poisson", "flows"},
                        "What `rnicsim run` sends");
        list.add_choice("flows", flows, {},
                        "A file of flows: CSV, htsim, ns-3 RDMA or GOAL; setting it chooses the pattern 'flows'");
        list.add_choice("operation", operation, {"write", "send", "read"}, "The verb that moves a flow's bytes");
        list.add_size("size", size, {0, 1024 * GiB}, "Bytes in each flow; for all-reduce, in the whole vector");
        list.add_size("message_size", message_size, {1, 64 * MiB}, "A flow is cut into messages of this size");
        list.add("depth", depth, {1, 256}, "Messages that a flow keeps outstanding");
        list.add("target", target, {0, Topology::most_hosts - 1}, "The host that an incast goes to");
        list.add_binary_size("mtu", mtu, {256, 4096}, "Path MTU; auto is the smaller of the two ports'");
        list.add("priority", priority, {0, 7}, "The upper three bits of the DSCP");
        list.add(
            "ack_timeout", ack_timeout, {1, 31},
            "The QPs' timeout attribute: 4.096 us times 2 to this power; auto is 10, or what the worst queueing needs");
        list.add("retry_count", retry_count, {0, 7}, "The QPs' retry_cnt attribute");
        list.add("load", load, {0.0001, 10}, "For poisson: the payload that each host offers, over its port's rate");
        list.add_choice("sizes", sizes, {}, "For poisson: a file with the cumulative distribution of flow sizes");
        list.add("count", count, {1, most_flows},
                 "For poisson: the number of flows; auto is all within traffic.duration, or else 1000");
        list.add("duration", duration, {1ns, never}, "For poisson: no flow starts later");
        list.add_choice("connections", connections, {"auto", "dedicated", "pooled"},
                        "Whether all QPs are made before the traffic starts, or as flows need them");
    }
};

} // namespace rnicsim
