/// What the library preloaded by `rnicsim exec` and the simulator say to each other. Each thread of a program has a
/// SOCK_SEQPACKET connection of its own, on which every Request but `interrupt` gets one Reply. Either may take
/// the thread's Mailbox instead.
#pragma once

#include <rnicsim/support/bytes.hpp>
#include <rnicsim/support/time.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>

namespace rnicsim::exec {

inline constexpr std::uint32_t protocol_version = 8;

/// Names the run's private directory, which holds the socket and the views of sysfs.
inline constexpr const char* directory_variable = "RNICSIM_EXEC_DIR";
inline constexpr const char* host_variable = "RNICSIM_HOST";
inline constexpr const char* socket_name = "socket";

/// Asks a silent thread whether it is spinning. A process that does not expect this signal ignores it.
inline constexpr int probe_signal = SIGURG;

/// An open device is the read end of a pipe, told from other pipes by this mode and named by its inode number.
inline constexpr mode_t device_file_mode = S_ISVTX | S_IRUSR | S_IWUSR;
inline constexpr unsigned device_major = 231;
inline constexpr unsigned device_minor = 192;

inline constexpr std::uint32_t any_host = 0xffffffff;

/// Host N's network interface has this name and index, with N added. No real interface is likely to.
inline constexpr const char* interface_prefix = "roce";
inline constexpr std::uint32_t first_interface_index = 30000;

inline constexpr std::uint64_t address_space_bytes = 1ULL << 47;

constexpr bool is_in_address_space(std::uint64_t address, std::uint64_t length) {
    return address < address_space_bytes && length <= address_space_bytes - address;
}

enum class Call : std::uint32_t {
    hello,     ///< Hello, with /proc/self/mem attached -> Welcome, with the SharedPage attached
    open,      ///< a name under /dev/infiniband -> Costs, with the device attached
    write,     ///< bytes written to `file` -> perhaps a descriptor, whose number belongs at the address in `value`
    map,       ///< Mapping of `file` -> a bus address in `value` if stores must be trapped, else memory attached
    store,     ///< Store
    netlink,   ///< an RDMA netlink request -> its answer
    neighbour, ///< a GID -> a MAC address
    alarm,     ///< Alarm -> the one that it replaces
    catch_up,  ///< returns when the simulation has reached `time`
    sleep,     ///< Sleep
    idle,      ///< Idle, which ends early when the adapter has news for the process
    spin,      ///< Spin
    interrupt, ///< ends a sleep, idle or spin at once
    load,      ///< Store, whose bytes are ignored -> up to 8 bytes in `value`
    pinned,    ///< PinResult, after a reply of `pin_first` -> the reply to the call that is still open
    attribute, ///< names values in sysfs that change, and is answered once they are up to date
    block,     ///< Sleep, during which the thread also waits for real descriptors
    timer,     ///< TimerSetting, with a timerfd attached -> the Alarm that it replaces, and the overruns in `value`
    sample,    ///< addresses that a silent thread has touched -> in `value`, one that it spins on, or 0
    yield,     ///< returns once the threads that the caller may have woken have been noticed
    mailbox,   ///< -> a Mailbox attached, at once
    unmap,     ///< Unmap, which may also come in place of a hello
};

/// In place of an errno: before its write can be answered, the thread must carry out the PinRequest in the payload on
/// the real device that is attached.
inline constexpr std::int32_t pin_first = -1;

template <typename Header>
struct Message : Header {
    std::array<std::uint8_t, 8192> payload;
};

struct RequestHeader {
    Call call{};
    std::uint32_t size = 0; ///< of the payload
    Time time{};            ///< the thread's clock, which may be ahead of the simulation
    std::uint64_t file = 0;
    Duration worked{}; ///< how much of `time` it has been charged since its last call
};

struct ReplyHeader {
    std::int32_t error = 0; ///< an errno
    std::uint32_t size = 0;
    Time time{};
    std::uint64_t value = 0;
    Time last_completion{}; ///< later than `time` if a loosely timed write has come early
};

using Request = Message<RequestHeader>;
using Reply = Message<ReplyHeader>;

/// Room for a descriptor that travels with a message.
class alignas(cmsghdr) Attachment {
public:
    void receive_with(msghdr& message) {
        message.msg_control = bytes_.data();
        message.msg_controllen = bytes_.size();
    }
    void send_with(msghdr& message, int descriptor) {
        receive_with(message);
        cmsghdr* header = CMSG_FIRSTHDR(&message);
        header->cmsg_len = CMSG_LEN(sizeof descriptor);
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        store(CMSG_DATA(header), descriptor);
    }

private:
    std::array<std::uint8_t, CMSG_SPACE(sizeof(int))> bytes_{};
};

struct Hello {
    std::uint32_t version = protocol_version;
    std::int32_t thread_id = 0;
    std::uint32_t host = any_host;
    std::uint32_t process = 0; ///< from an earlier Welcome, or 0
};

/// Simulated CPU time that the library charges by itself.
struct Costs {
    Duration post_call{};
    Duration post_request{};
    Duration poll_call{};
    Duration poll_completion{};
    Duration clock_read{};
    Duration store{};
};

struct Welcome {
    Costs costs;
    std::uint32_t process = 0;
    std::int32_t simulator_id = 0;
    std::uint32_t real_clocks = 0;
    std::uint32_t reserved = 0;
    /// How long a posted receive takes to reach a real device. Zero if there is none.
    Duration receive_delay{};
    std::uint64_t cycles_per_second = 0; ///< of the machine's cycle counter
    double cpu_scale = 0;                ///< simulated time for each second of a thread's CPU time
};

/// The pins that any process has had. It lets a process give up other pages without a call.
class PinCensus {
public:
    /// Returns the pin's serial number.
    std::uint64_t add(std::uint64_t start, std::uint64_t end) {
        for (std::uint64_t zone = start / zone_bytes; zone < end_zone(start, end); ++zone) zones_[zone % zones] = 1;
        return count_++;
    }
    std::uint64_t count() const { return count_; }
    bool may_overlap(std::uint64_t start, std::uint64_t end) const {
        for (std::uint64_t zone = start / zone_bytes; zone < end_zone(start, end); ++zone) {
            if (zones_[zone % zones] != 0) return true;
        }
        return false;
    }

private:
    /// That of a heap which glibc makes for a thread.
    static constexpr std::uint64_t zone_bytes = 64 << 20;
    /// Addresses share these in turn.
    static constexpr std::uint64_t zones = 2048;

    static std::uint64_t end_zone(std::uint64_t start, std::uint64_t end) {
        return std::min((end - 1) / zone_bytes + 1, start / zone_bytes + zones);
    }

    std::atomic<std::uint64_t> count_;
    std::array<std::atomic<std::uint8_t>, zones> zones_;
};

struct SharedPage {
    std::atomic<std::int64_t> now; ///< picoseconds
    /// Counts real I/O, any of which may have woken a thread that the simulator believes to be blocked.
    std::atomic<std::uint64_t> transfers;
    /// Each free() reads it, so it keeps clear of the cache line that changes often.
    alignas(64) PinCensus pins;
};

struct Mapping {
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
};

/// Pages that a process has given up.
struct Unmap {
    enum class Kind : std::uint32_t {
        unmapped,
        discarded,   ///< by madvise(), which leaves shared pages as they are
        detached,    ///< by shmdt(), which does not say where they end
        before_trim, ///< malloc_trim() is about to discard some pages, and does not say which
        after_trim,
    };

    std::uint64_t start = 0;
    std::uint64_t end = 0;
    std::uint64_t pins_before = 0; ///< PinCensus::count() before they went; later pins are of other pages
    std::uint32_t process = 0;     ///< from a Welcome
    Kind kind = Kind::unmapped;
};

/// Added to the bus address of a mapping whose stores are combined into cache lines.
inline constexpr std::uint64_t write_combining = 1;

struct Store {
    std::uint64_t address = 0; ///< on the bus of `file`'s host
    std::uint64_t size = 0;
    std::array<std::uint8_t, 64> bytes{};
};

struct Alarm {
    Duration delay{}; ///< zero disarms
    Duration interval{};
};

/// In the `file` of a Call::sample.
enum class LoopKind : std::uint8_t {
    unknown,
    endless, ///< it may count or store, but nothing that it changes decides a branch
};

/// The id of the timer that stands for all those which a runtime keeps to itself.
inline constexpr std::int32_t runtime_timer_id = INT32_MAX;

struct TimerSetting {
    enum class Action : std::uint32_t { set, ask, close };

    Alarm alarm;
    std::int32_t id = 0; ///< a POSIX timer's, or for a timerfd -1 less its descriptor
    Action action = Action::set;
    // What a POSIX timer sends.
    std::int32_t signal = 0;
    std::int32_t thread_id = 0; ///< 0 for the process
    std::uint64_t value = 0;
};

struct Sleep {
    Time until{};
};

struct Idle {
    Store store;     ///< to `file`, and carried out first, unless its size is 0
    Time earliest{}; ///< at which the thread may go on
    Time until{};
    Time since = never;        ///< news of this time or later has not been seen yet
    std::uint32_t rounds = 0;  ///< how often in a row the thread has waited in vain
    std::uint32_t overdue = 0; ///< the real time has been spent already
    std::uint64_t sole_cq = 0; ///< the user handle of the CQ, if the thread polls nothing else
};

/// A loop that reads the same addresses on every pass and changes nothing, so that only a write to them can end it.
struct Spin {
    std::uint64_t count = 0;
    std::array<std::uint64_t, 16> addresses{};
    std::array<std::uint64_t, 16> values{}; ///< as the loop found them; another thread may have changed one since
};

inline constexpr std::size_t most_sampled_addresses = 1000;
/// Added to a sampled address that was read several times, and not written.
inline constexpr std::uint64_t read_repeatedly = 1ULL << 63;

} // namespace rnicsim::exec
