#include <rnicsim/observe/replay/recording.hpp>

#include <rnicsim/net/frame.hpp>
#include <rnicsim/scenario/topology_file.hpp>
#include <rnicsim/support/run_files.hpp>
#include <rnicsim/support/text.hpp>

#include <sys/stat.h>

namespace rnicsim::replay {
namespace {

constexpr std::string_view signature = "rnicsim rec\n";
/// A topology file is kept whole, in settings that start like this.
constexpr std::string_view topology_piece = "fabric.file=";
constexpr std::uint64_t longest_preamble = 8 * MiB;
constexpr std::uint32_t longest_text = 4 * KiB;
constexpr std::uint32_t most_bridges = 64;
constexpr Time latest_time = 100 * 24h;

constexpr auto kind_names = std::to_array<std::string_view>(
    {"", "setting", "fault", "start", "turn of software", "configuration read", "configuration write", "MMIO read",
     "MMIO write", "DMA read", "peer's frame", "answer", "DMA write", "interrupt", "frame", "diagnosis", "end"});

/// Whether as much data follows as this kind of record has.
bool has_fitting_data(const Header& header) {
    switch (header.kind) {
    case Kind::setting:
    case Kind::fault:
    case Kind::diagnosis: return header.data_size <= longest_text;
    case Kind::config_write:
    case Kind::mmio_write:
    case Kind::peer_frame: return header.data_size == header.length;
    case Kind::dma_read: return header.data_size == (header.failed ? 0 : header.length);
    case Kind::answer:
    case Kind::dma_write:
    case Kind::interrupt:
    case Kind::frame: return header.data_size == sizeof(std::uint64_t);
    default: return header.data_size == 0;
    }
}

bool has_fitting_length(const Header& header) {
    switch (header.kind) {
    case Kind::config_read:
    case Kind::config_write: return header.length <= sizeof(std::uint32_t);
    case Kind::mmio_read:
    case Kind::mmio_write: return header.length <= longest_cpu_access;
    case Kind::peer_frame: return header.length >= net::shortest_frame && header.length <= net::longest_frame;
    default: return header.length <= longest_data;
    }
}

} // namespace

std::string describe(const Header& header, std::string_view data) {
    const std::string_view name = kind_names.at(raw(header.kind));
    const std::string when = fmt::format("at {:.3f} us", to_microseconds(header.time));
    if (header.kind == Kind::end || header.kind == Kind::turn) return fmt::format("the {}, {}", name, when);
    if (header.kind == Kind::diagnosis) {
        data.remove_prefix(data.find('\n') + 1);
        return fmt::format("diagnosis {}, {}", in_quotes(data.substr(0, data.find('\n'))), when);
    }
    const bool is_frame = header.kind == Kind::frame || header.kind == Kind::peer_frame;
    return fmt::format("host{}: {} of {} bytes{}, {}", header.port, name, header.length,
                       is_frame || header.kind == Kind::answer ? "" : fmt::format(" at {:#x}", header.address), when);
}

void append_record(std::string& file, Header header, std::string_view data) {
    if (header.kind == Kind::diagnosis) data = data.substr(0, longest_text);
    header.data_size = static_cast<std::uint32_t>(data.size());
    file.append(reinterpret_cast<const char*>(&header), sizeof header).append(data);
}

std::string preamble_of(const Scenario& scenario) {
    std::string file(signature);
    file.append(reinterpret_cast<const char*>(&format_version), sizeof format_version);
    for (const auto& [path, value] : scenario.values()) {
        if (path.starts_with("traffic.") || path == "simulation.time_limit" || path == "fabric.file") continue;
        if (path == "fabric.oversubscription" && scenario.fabric.has_leaves()) continue; // the uplinks' rate has it
        append_record(file, {Kind::setting}, fmt::format("{}={}", path, value));
    }
    if (const TopologyFile* topology = scenario.fabric.from_file()) {
        constexpr std::size_t piece = longest_text - topology_piece.size();
        for (std::size_t at = 0; at < topology->text.size(); at += piece)
            append_record(file, {Kind::setting}, std::string(topology_piece) + topology->text.substr(at, piece));
    }
    for (const Fault& fault : scenario.faults) append_record(file, {Kind::fault}, fault.text);
    const std::size_t bridges = scenario.external.open_ports + (scenario.external.peer.empty() ? 0 : 1);
    append_record(file, {.kind = Kind::start, .port = static_cast<std::uint32_t>(bridges)});
    return file;
}

Reader::Reader(std::FILE* stream) : stream_(stream, std::fclose) {
    read_signature();
    read_scenario();
}

Reader Reader::open(const std::string& path) {
    note_input(path);
    return in_context(path, [&] {
        struct stat status {};
        if (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode))
            throw InputError("a recording must be a plain file");
        std::FILE* stream = std::fopen(path.c_str(), "rbe");
        if (stream == nullptr) throw InputError(std::strerror(errno));
        return Reader(stream);
    });
}

void Reader::read_signature() {
    std::array<char, signature.size() + sizeof format_version> start{};
    offset_ = std::fread(start.data(), 1, start.size(), stream_.get());
    if (offset_ != start.size() || std::string_view(start.data(), signature.size()) != signature)
        throw InputError("this is not a file that --record has written");
    const auto version = load<std::uint32_t>(&bytes_of(start)[signature.size()]);
    if (version < 1 || version > format_version)
        throw InputError(fmt::format("this rnicsim reads formats 1 to {}, not {}", format_version, version));
    scenario_.every_host.node.adapter.work_queues.as_in_format_1 = version == 1;
    scenario_.every_host.node.interface.resets_as_in_format_2 = version <= 2;
    scenario_.every_host.node.adapter.roce.transport.deferred_cnp = false; // unless the recording sets it
}

void Reader::read_scenario() {
    std::string topology;
    for (const Record* record = next(); record != nullptr; record = next()) {
        if (offset_ > longest_preamble) throw InputError("its scenario is longer than 8 MiB");
        if (record->kind == Kind::fault) {
            scenario_.add_fault(record->data, "the recording");
        } else if (record->kind == Kind::setting && record->data.starts_with(topology_piece)) {
            topology += record->data.substr(topology_piece.size());
        } else if (record->kind == Kind::setting) {
            const std::size_t equals = record->data.find('=');
            if (equals == std::string::npos) throw InputError("a setting has no value");
            scenario_.set(record->data.substr(0, equals), record->data.substr(equals + 1));
        } else {
            if (scenario_.fabric.hosts == 0) throw InputError("its scenario has no host");
            if (!topology.empty()) scenario_.use_topology("its topology", parse_topology(topology, "its topology"));
            scenario_.external.open_ports = record->port;
            scenario_.validate();
            scenario_.external.all_frames_cross = scenario_.has_netdev();
            scenario_.simulation.time_limit = never;
            started_ = true;
            return;
        }
    }
    throw InputError(state_ == State::damaged ? damage_ : "the file ends within its scenario");
}

std::string_view Reader::flaw_of(const Header& header) const {
    if (header.kind < Kind::setting || header.kind > Kind::end || header.reserved != 0) return "is of no known kind";
    if (started_ == (header.kind <= Kind::start)) return "is out of place";
    if (!has_fitting_length(header) || !has_fitting_data(header)) return "has an impossible size";
    if (header.time < 0ns || header.time > latest_time ||
        (header.kind == Kind::turn && header.address > static_cast<std::uint64_t>(header.time.count()))) {
        return "has an impossible time";
    }
    const std::uint64_t hosts = scenario_.fabric.hosts;
    const std::uint64_t first_inlet = scenario_.external.all_frames_cross ? 0 : hosts;
    const bool exists = !started_ ? header.port <= most_bridges
                        : header.kind == Kind::peer_frame
                            ? header.port >= first_inlet && header.port < scenario_.ports()
                            : header.port < hosts;
    return exists ? "" : "names a host that does not exist";
}

const Record* Reader::next() {
    if (state_ != State::reading) return nullptr;
    state_ = State::cut_short;
    std::array<std::uint8_t, sizeof(Header)> bytes{};
    if (std::fread(bytes.data(), bytes.size(), 1, stream_.get()) != 1) return nullptr;
    bytes[offsetof(Header, failed)] &= 1;
    bytes[offsetof(Header, abandoned)] &= 1;
    static_cast<Header&>(record_) = load<Header>(bytes.data());
    if (const std::string_view flaw = flaw_of(record_); !flaw.empty()) {
        state_ = State::damaged;
        damage_ = fmt::format("the record at byte {} {}", offset_, flaw);
        return nullptr;
    }
    record_.data.resize(record_.data_size);
    if (std::fread(record_.data.data(), 1, record_.data_size, stream_.get()) != record_.data_size) return nullptr;
    offset_ += sizeof(Header) + record_.data_size;
    state_ = record_.kind == Kind::end ? State::complete : State::reading;
    return &record_;
}

} // namespace rnicsim::replay
