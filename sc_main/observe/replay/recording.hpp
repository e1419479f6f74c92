/// The file of `--record`: a signature, then records in the order in which they happened. docs/drivers/debugging.md has
/// the layout.
#pragma once

#include <rnicsim/scenario/scenario.hpp>

#include <cstdio>

namespace rnicsim::replay {

inline constexpr std::uint32_t format_version = 3;
inline constexpr std::uint32_t longest_data = 16 * MiB;
inline constexpr std::uint32_t longest_cpu_access = 4 * KiB;

enum class Kind : std::uint8_t {
    // The scenario, which comes first.
    setting = 1, ///< PATH=VALUE
    fault,
    start, ///< `port` bridges follow the hosts on the fabric
    // What the adapters were fed.
    turn, ///< software runs, at `time` and at the kernel's time `address`
    config_read,
    config_write,
    mmio_read,
    mmio_write,
    dma_read,
    peer_frame,
    // What they did. The data is a digest of `length` bytes, or a diagnosis's five lines.
    answer,
    dma_write,
    interrupt,
    frame,
    diagnosis,
    end,
};

struct Header {
    Kind kind{};
    bool failed = false;
    bool abandoned = false; ///< why it failed: see host::AccessResult
    std::uint8_t reserved = 0;
    std::uint32_t port = 0;
    Time time{};
    std::uint64_t address = 0;
    std::uint32_t length = 0;
    std::uint32_t data_size = 0; ///< this many bytes follow
};
static_assert(sizeof(Header) == 32);

struct Record : Header {
    std::string data;
};

constexpr bool is_cpu_access(Kind kind) { return kind >= Kind::config_read && kind <= Kind::mmio_write; }

/// "host0: DMA read of 64 bytes at 0x1000, at 12.480 us"
std::string describe(const Header& header, std::string_view data);

void append_record(std::string& file, Header header, std::string_view data = {});
/// All of a file up to and with its `start`.
std::string preamble_of(const Scenario& scenario);

/// Reads a recording that nobody vouches for. Whatever it hands out is within the limits, and names a port that exists.
class Reader {
public:
    enum class State : std::uint8_t { reading, complete, cut_short, damaged };

    /// Takes the stream over, and reads the scenario. Throws InputError.
    explicit Reader(std::FILE* stream);
    static Reader open(const std::string& path);

    const Scenario& scenario() const { return scenario_; }
    /// Null after the `end`, or where the file stops making sense. Valid until the next call.
    const Record* next();
    State state() const { return state_; }
    /// What is wrong with a damaged file, and where.
    const std::string& damage() const { return damage_; }

private:
    void read_signature();
    void read_scenario();
    std::string_view flaw_of(const Header& header) const;

    std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_;
    Scenario scenario_;
    Record record_;
    bool started_ = false;
    std::uint64_t offset_ = 0;
    State state_ = State::reading;
    std::string damage_;
};

} // namespace rnicsim::replay
