#include "perftest_flags.hpp"
#include <rnicsim/support/column_title.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/text.hpp>

#include <arpa/inet.h>

#include <algorithm>

namespace rnicsim::cli {
namespace {

struct RefusedFlags {
    std::vector<const char*> switches;
    std::vector<const char*> with_value;
    const char* reason;
};

/// A number, a file, a transport or a test is more likely the value of an option whose name was forgotten.
bool names_a_host(const std::string& word) {
    in6_addr address{};
    if (inet_pton(AF_INET, word.c_str(), &address) == 1 ||
        inet_pton(AF_INET6, word.substr(0, word.find('%')).c_str(), &address) == 1)
        return true;
    const auto is_allowed = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter == '.' || letter == '-';
    };
    if (word.empty() || std::isalpha(static_cast<unsigned char>(word[0])) == 0 ||
        !std::ranges::all_of(word, is_allowed))
        return false;
    for (const char* ending : {".toml", ".json", ".csv", ".html", ".pcap", ".vcd", ".fst"}) {
        if (word.ends_with(ending)) return false;
    }
    return !is_listed(lower_case(word), " rc uc ud lat bw mlx5 pvrdma native ionic ocrdma lt at json csv true false ");
}

void take_server(const std::string& word) {
    if (names_a_host(word)) return;
    throw InputError("unexpected argument " + in_quotes(word) +
                     ": only a server such as 10.0.0.2 or node2 may follow the test, and it can be left out");
}

} // namespace

void accept_perftest_surroundings(Options& options) {
    options.argument("SERVER", take_server, "Not used: the server is always host 1", false);
    const std::size_t first = options.all().size();
    const auto ignore = [](const std::string&) {};
    const auto number = [](const std::string& text) { parse_integer(text); };
    const char* side_channel = "The side channel on which perftest connects its QPs is not simulated";
    options.value("-d,--ib-dev", "NAME", ignore, "Each host has one adapter");
    options.value("-i,--ib-port", "N", number, "Each adapter has one port");
    options.value("-p,--port", "N", number, side_channel);
    options.value("--source_ip", "ADDRESS", ignore, side_channel);
    for (const char* names :
         {"-R,--rdma_cm", "-z,--comm_rdma_cm", "--bind_source_ip", "--ipv6-addr", "--dont_xchg_versions"})
        options.flag(names, ignore, side_channel);
    options.value("-f,--margin", "N", number, "The model has no warm-up to leave out");
    options.value("--wait_destroy", "N", number, "Nothing is measured then");
    options.flag("-F,--CPU-freq", ignore, "The simulated clock is steady");
    options.flag("--report_gbits", ignore, "Bandwidth is always in Gb/s");
    options.flag("--use_old_post_send", ignore, "Either way of posting costs what cpu.* says");
    options.group_since(first, "Accepted from perftest, without effect");
}

void refuse_perftest_extras(Options& options) {
    const std::vector<RefusedFlags> refused{
        {{"--run_infinitely"}, {}, "a simulation must end; give -D or -n"},
        {{"-C,--report-cycles", "-H,--report-histogram", "-U,--report-unsorted", "--report-both", "--report-per-port",
          "--cpu_util", "--out_json"},
         {"--output", "--out_json_file", "-W,--report-counters"},
         "perf has no such output; see --format, --stats, --explain and --report"},
        {{"--use_hugepages"}, {}, "set adapter.roce.translation_span instead"},
        {{}, {"--force-link"}, "set adapter.mac.framing instead"},
        {{"--disable_pcie_relaxed"}, {}, "the link is set by the pcie.* parameters"},
        {{"--reversed"}, {}, "host 0 always sends; exchange the two hosts' settings instead"},
        {{"-O,--dualport"}, {}, "the adapter has one port"},
        {{"--odp", "--use_cuda_dmabuf", "--use_rocm_dmabuf"},
         {"--use_cuda", "--use_cuda_bus_id", "--use_rocm", "--mmap"},
         "the buffers are always pinned host memory"},
        {{}, {"--numa_node", "--pin_cores"}, "all cores are equally near to the adapter"},
        {{"-g,--mcg", "--use-srq", "--mr_per_qp", "--write_with_imm", "--send_with_imm", "--perform_warm_up",
          "--use-null-mr"},
         {"--recv_post_list", "--rate_limit", "--rate_limit_type", "--rate_units", "--burst_size", "--latency_gap",
          "--cqe_poll", "--pkey_index", "-L,--hop_limit", "-X,--vector", "-w,--limit_bw", "-y,--limit_msgrate"},
         "perf cannot repeat this; 'rnicsim exec' runs perftest itself"}};
    const std::size_t first = options.all().size();
    for (const RefusedFlags& flags : refused) {
        const auto refuse = [reason = flags.reason](const std::string&) { throw InputError(reason); };
        for (const char* names : flags.switches) options.flag(names, refuse, "");
        for (const char* names : flags.with_value) options.value(names, "VALUE", refuse, "");
    }
    options.group_since(first, "");
}

} // namespace rnicsim::cli
