#pragma once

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

    static constexpr std::uint8_t least_automatic_timeout = 10;

    void declare(ParameterList& list) {
        list.add_choice("pattern", pattern,
                        {"demonstration", "incast", "permutation", "all-to-all", "ring-all-reduce", "flows"},
                        "What `rnicsim run` sends");
        list.add_choice("flows", flows, {}, "A CSV file of flows; setting it chooses the pattern 'flows'");
        list.add_choice("operation", operation, {"write", "send", "read"}, "The verb that moves a flow's bytes");
        list.add_size("size", size, {0, 1024 * GiB}, "Bytes in each flow; for all-reduce, in the whole vector");
        list.add_size("message_size", message_size, {1, 64 * MiB}, "A flow is cut into messages of this size");
        list.add("depth", depth, {1, 256}, "Messages that a flow keeps outstanding");
        list.add("target", target, {0, 4095}, "The host that an incast goes to");
        list.add_binary_size("mtu", mtu, {256, 4096}, "Path MTU; auto is the smaller of the two ports'");
        list.add("priority", priority, {0, 7}, "The upper three bits of the DSCP");
        list.add(
            "ack_timeout", ack_timeout, {1, 31},
            "The QPs' timeout attribute: 4.096 us times 2 to this power; auto is 10, or what the worst queueing needs");
    }
};

} // namespace rnicsim
