/// The reader of what --record writes, with the scenario in it. The input is a file.
#include "target.hpp"

#include <rnicsim/observe/replay/recording.hpp>
#include <rnicsim/support/input_error.hpp>

using namespace rnicsim;
using replay::append_record;
using replay::Kind;

namespace {

void append_run(std::string& file) {
    const std::string bytes(64, 'x');
    const auto add = [&](Kind kind, std::uint32_t port, std::uint32_t length, std::size_t data_size) {
        append_record(file, {.kind = kind, .port = port, .time = 5us, .address = 4096, .length = length},
                      bytes.substr(0, data_size));
    };
    add(Kind::turn, 0, 0, 0);
    for (const Kind kind : {Kind::config_read, Kind::mmio_read}) add(kind, 0, 4, 0);
    for (const Kind kind : {Kind::config_write, Kind::mmio_write, Kind::dma_read}) add(kind, 1, 4, 4);
    for (const Kind kind : {Kind::answer, Kind::dma_write, Kind::interrupt, Kind::frame}) add(kind, 1, 100, 8);
    add(Kind::peer_frame, 2, 64, 64);
    append_record(file, {Kind::diagnosis}, "host0.adapter\nlkey-range\nQP 3\ntoo long\nrefused");
    add(Kind::end, 0, 0, 0);
}

} // namespace

/// A real preamble sets every parameter, which is slow to read; these set a few.
std::vector<std::vector<std::uint8_t>> fuzz_seeds() {
    std::vector<std::vector<std::uint8_t>> seeds;
    for (const char* setting : {"fabric.hosts=2", "host1.adapter.mac.rate=25 Gb/s", "simulation.timing=lt"}) {
        std::string file = replay::preamble_of({}).substr(0, 16);
        append_record(file, {Kind::setting}, setting);
        append_record(file, {Kind::fault}, "drop ack nth=3");
        append_record(file, {.kind = Kind::start, .port = 1});
        append_run(file);
        seeds.emplace_back(file.begin(), file.end());
    }
    return seeds;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    if (size == 0) return 0;
    std::vector<std::uint8_t> file(data, data + size);
    try {
        replay::Reader reader(fmemopen(file.data(), file.size(), "rb"));
        const std::size_t ports = reader.scenario().fabric.hosts + reader.scenario().external.open_ports;
        while (const replay::Record* record = reader.next()) {
            // The replayer indexes by the port, and copies the data into a buffer of `length` bytes.
            const bool is_copied = is_cpu_access(record->kind) || record->kind == Kind::dma_read;
            if (record->port >= ports || (is_copied && record->data.size() > record->length)) std::abort();
            describe(*record, record->data);
        }
        if (reader.state() == replay::Reader::State::reading) std::abort();
    } catch (const InputError&) {
        return 0;
    }
    return 0;
}

extern "C" int sc_main(int /*argc*/, char** /*argv*/) { return EXIT_FAILURE; }
