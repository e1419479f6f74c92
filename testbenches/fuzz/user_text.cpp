/// The readers of what users type: quantities, fault rules, flow lists, scenario files and perftest logs. Each gets the
/// whole input, and may refuse it only with an InputError.
#include "target.hpp"

#include <rnicsim/platform/fault_text.hpp>
#include <rnicsim/platform/flows.hpp>
#include <rnicsim/platform/settings_file.hpp>
#include <rnicsim/platform/studies/measurements.hpp>
#include <rnicsim/tlm/quantities.hpp>

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

using namespace rnicsim;

namespace {

void allow_refusal(const std::function<void()>& reader) {
    try {
        reader();
    } catch (const InputError& error) {
        if (*error.what() == '\0') std::abort();
    }
}

std::string file_holding(std::string_view text) {
    static const int descriptor = memfd_create("input", 0);
    if (ftruncate(descriptor, 0) != 0 || pwrite(descriptor, text.data(), text.size(), 0) < 0) std::abort();
    return "/proc/self/fd/" + std::to_string(descriptor);
}

} // namespace

std::vector<std::vector<std::uint8_t>> fuzz_seeds() {
    const char* perftest_log = "Send BW Test\nMtu : 1024[B]\nPost List : 2\n"
                               "#bytes #iterations BW average[MB/sec] MsgRate[Mpps]\n2 10 1.5 0.7\n";
    std::vector<std::vector<std::uint8_t>> seeds;
    for (const std::string_view text :
         {"1,5 µs", "12.5 GB/s", "1,048,576", "0x10 KiB", "delay read-resp from=host0 qp=5 nth=3 by=2 us", perftest_log,
          "test: Read_Latency_Test,\nMsgSize: 2,\nt_avg: 1.5\ntest,bytes,metric,value\nsend_bw,8,bw_avg_gbps,1\n",
          "# format 1\nsrc;dst;Size (KiB);start_us;op\nhost1;0;\"4\";1,5;send\n",
          "format = 1\nfaults = [\"drop\"]\n[host1.link]\ndelay = \"1us\"\nloss = 0.5\n"}) {
        seeds.emplace_back(text.begin(), text.end());
    }
    return seeds;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    allow_refusal([text] { parse_duration(text); });
    allow_refusal([text] { parse_bit_rate(text); });
    allow_refusal([text] { parse_real(text); });
    allow_refusal([text] { parse_fault(text); });
    allow_refusal([text] {
        if (parse_size(format_size(parse_size(text))) != parse_size(text)) std::abort();
    });
    allow_refusal([text] {
        std::vector<std::string> notes;
        parse_measurements(text, "log", notes);
    });
    const std::string path = file_holding(text);
    allow_refusal([&path] { read_settings_file(path); });
    allow_refusal([&path] {
        for (const Flow& flow : read_flow_file(path, {}, 4)) {
            if (flow.source >= 4 || flow.destination >= 4) std::abort();
        }
    });
    return 0;
}

/// The SystemC library refers to this, though nothing here simulates.
extern "C" int sc_main(int /*argc*/, char** /*argv*/) { return EXIT_FAILURE; }
