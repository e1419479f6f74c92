/// The readers of what users type: quantities, fault rules, scenario files, perftest logs and tables of
/// measurements. Each gets the whole input, and may refuse it only with an InputError.
#include "target.hpp"

#include <rnicsim/frames/fault_text.hpp>
#include <rnicsim/scenario/preset_record.hpp>
#include <rnicsim/studies/measurements.hpp>
#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/text.hpp>

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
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
    const char* perftest_log = "$ ib_send_bw -Ft 8 --qp=2\nn1: Send BW Test\nn2: RDMA_Read Latency Test\n"
                               "n1: TX depth : 8\nn1: Mtu : 1024[B]\nn1: Post List : 2\n"
                               "n1: #bytes #iterations BW peak[MB/sec] BW average[MB/sec] MsgRate[Mpps]\n"
                               "n2: #bytes #iterations t_avg[usec]\n\x1b[0mn1: 2 10 1.4 1.34 0.7\nn2: 2 10 1,5\n";
    const char* tails = "Read Latency Test\n#bytes #iterations t_typical t_stdev 99% percentile 99.9% percentile\n"
                        "2 10 1.5 0.1 1.6 2.5\n";
    std::vector<std::vector<std::uint8_t>> seeds;
    for (const std::string_view text :
         {"1,5 µs", "12.5 GB/s", "1,048,576", "0x10 KiB", "delay read-resp from=host0 qp=5 nth=3 by=2 us", perftest_log,
          "{test_info: {test: Read_Latency_Test,\nMtu: 512},\nresults: {MsgSize: 2,\nt_avg: 1.5}}\n",
          "test;bytes;metric;value;txDepth;id\nsend_bw;8.192;bw_avg_gbps;1,5;4;\"a\nb\"\n", tails,
          "measured.read_bw = '2 B to 8 B, 1 KiB'\nexpected_error.other_sizes.bandwidth.median_percent = 1.5\n",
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
    const std::string path = file_holding(text);
    allow_refusal([&path] {
        std::vector<std::string> notes;
        for (const Measurement& row : parse_measurements(read_text_file(path, MiB), "log", notes)) {
            if (!std::isfinite(row.value) || row.value <= 0) std::abort();
        }
    });
    allow_refusal([&path] {
        PresetRecord record;
        for (const Setting& setting : read_settings_file(path)) {
            if (PresetRecord::has_key(setting.path)) record.read(setting, "preset");
        }
        record.caveat("read_bw", std::array<std::uint32_t, 2>{0, 64}, 128);
    });
    return 0;
}

/// The SystemC library refers to this, though nothing here simulates.
extern "C" int sc_main(int /*argc*/, char** /*argv*/) { return EXIT_FAILURE; }
