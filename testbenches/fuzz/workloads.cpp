/// The readers of flow files and size distributions. Each may refuse its input only with an InputError, and what it
/// accepts must be fit to run.
#include "target.hpp"

#include <rnicsim/fabric/topology.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/workloads/formats/flow_file.hpp>
#include <rnicsim/workloads/formats/size_distribution.hpp>

#include <cstdlib>

using namespace rnicsim;

namespace {

void insist(bool condition) {
    if (!condition) std::abort();
}

void check_workload(const Workload& workload) {
    insist(!workload.flows().empty() && workload.hosts <= Topology::most_hosts);
    for (const Flow& flow : workload.flows()) {
        insist(flow.source < workload.hosts && flow.destination < workload.hosts && flow.source != flow.destination);
        insist(flow.bytes <= largest_flow && flow.start >= 0ns && flow.priority < 8);
        insist(flow.connection < workload.connections());
    }
    for (const Step& step : workload.steps()) insist(step.host < workload.hosts && step.duration >= 0ns);
    for (const auto& [task, prerequisite, event] : workload.dependencies())
        insist(workload.index_of(task) < workload.tasks() && workload.index_of(prerequisite) < workload.tasks());
}

void check_sizes(std::string_view text) {
    std::vector<std::string> notes;
    const SizeDistribution sizes = SizeDistribution::parse(text, "input", notes);
    insist(sizes.mean() >= 1 && sizes.quantile(0) >= 1 && sizes.quantile(0) <= sizes.quantile(0.5) &&
           sizes.quantile(0.5) <= sizes.quantile(1) && sizes.quantile(1) <= largest_flow);
}

} // namespace

std::vector<std::vector<std::uint8_t>> fuzz_seeds() {
    const char* matrix = "Nodes 4\nConnections 4\nTriggers 3\n0->1 id 1 start 1e6 size 9 send_done_trigger 1 prio 2\n"
                         "1->2 id 2 trigger 1 size 8 recv_done_trigger 2 send_done_trigger 2\n"
                         "2->3 trigger 2 size 7 send_done_trigger 3\n3->0 trigger 3 size 1\n"
                         "trigger id 1 oneshot\ntrigger id 2 barrier count 2\ntrigger id 3 multishot\n";
    const char* schedule = "num_ranks 3 // three\nrank 0 {\na: calc 5 cpu 1\nb: send 8b to 1 tag 2 cpu 1 nic 1\n"
                           "c: recv 8b from -1 tag -1\nb requires a\nc irequires b\n}\n/* next */ rank 1 {\n"
                           "a: recv 8b from 0 tag 2\nb: send 1b to 0\nb requires a\nsend 0b to 1\nrecv 0b from 1\n}\n";
    std::vector<std::vector<std::uint8_t>> seeds;
    for (const std::string_view text :
         {matrix, schedule, "2\n2 1 3 100 2000 2\n3 1 3 100 1e3 2.000001\n1 2 3 4 5 6\nsrc dst\n", "1\n1 2 3 500 0.5\n",
          "id,src,dst,after\n1,0,1,\n2,1,2,1\nc,2,0,\"1, 2\"\n", "id from to flowSize t_us\n#1 1 0 1,024 0.5 # one\n",
          "# format 1\nsrc;dst;Size (KiB);start_us;op\nhost1;0;\"4\";1,5;send\n", "0 0\n100 22.5\n3e+07 100\n",
          "size_kib;cdf\n1;0,5\n2 MiB;1\n", "6 1 0\n6 1 0.15\n20000 1 1\n"}) {
        seeds.emplace_back(text.begin(), text.end());
    }
    return seeds;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    constexpr std::array<std::uint32_t, 4> nodes{1, 2, 3, 7};
    for (int reader = 0; reader < 3; ++reader) {
        try {
            if (reader == 0) check_workload(parse_flow_file(text, "input", {.may_add_hosts = true}));
            if (reader == 1) check_workload(parse_flow_file(text, "input", {.hosts = 4, .host_nodes = nodes}));
            if (reader == 2) check_sizes(text);
        } catch (const InputError& error) {
            insist(std::string_view(error.what()).starts_with("input:"));
        }
    }
    return 0;
}

/// The SystemC library refers to this, though nothing here simulates.
extern "C" int sc_main(int /*argc*/, char** /*argv*/) { return EXIT_FAILURE; }
