#pragma once

#include <rnicsim/observe/replay/boundary.hpp>
#include <rnicsim/support/table.hpp>

namespace rnicsim::replay {

/// Stands in for the software, the host memory and the real peers of a recorded run. It compares all that the adapters
/// do with the recording, and stops at the first difference.
class Replayer final : public Boundary {
public:
    /// `expected` has read the scenario of the file at `path`, from which the system was made.
    Replayer(System& system, Reader expected, const std::string& path);

    std::uint64_t frames() const { return counts_[raw(Kind::frame)]; }
    /// After the simulation: how it diverged or the file is damaged; empty if neither.
    std::string failure() const;
    /// Counts what was replayed, and warns of a file that was cut short.
    Table conclude();

private:
    bool note(const Header& header, std::string_view data) override;
    host::AccessResult access_memory(const Header& header, Bytes bytes, std::string_view data) override;
    bool is_expected(const Header& header, std::string_view data);
    void repeat_trusted_diagnoses();
    void advance();
    void diverge(const std::string& instead);
    void halt();

    // The thread that plays the CPUs.
    void play();
    void take_turn(Time at, Time kernel);
    void start_access(const Record& record);
    void serve_blocking_accesses();

    std::string path_;
    /// Two places in the one file, because the CPUs must know their next access while much else is still to come.
    Reader expected_;
    Reader inputs_;
    const Record* next_ = nullptr; ///< null once the replay is over
    bool repeating_ = false;
    std::string divergence_;
    std::array<std::uint64_t, raw(Kind::end) + 1> counts_{};
    Time reached_{};

    sc_core::sc_event woken_;
    Time turn_at_{};
    Timer alarm_;
    std::function<void()> blocking_access_;
    sc_core::sc_event access_wanted_;
    sc_core::sc_event access_started_;
    std::size_t idle_servers_ = 0;
    std::size_t servers_ = 0;
};

} // namespace rnicsim::replay
