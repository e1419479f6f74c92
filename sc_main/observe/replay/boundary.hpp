#pragma once

#include <rnicsim/observe/replay/recording.hpp>
#include <rnicsim/system/system.hpp>

namespace rnicsim::replay {

/// Turns into records all that passes between the model and what is not simulated: the CPUs' accesses, the adapters'
/// use of host memory, and real peers' frames. The adapters' own frames and diagnoses are added, to check a replay by.
class Boundary {
public:
    Boundary(const Boundary&) = delete;
    Boundary& operator=(const Boundary&) = delete;
    virtual ~Boundary() = default;

    /// False if the run is over, so that the diagnosis is not to be shown.
    bool admit(const Module& module, Time at, const Diagnosis& diagnosis);

protected:
    explicit Boundary(System& system);

    /// False if the run is over, so that this is not to be shown.
    virtual bool note(const Header& header, std::string_view data) = 0;
    /// Does a DMA read, or a write, whose digest is `data`.
    virtual host::AccessResult access_memory(const Header& header, Bytes bytes, std::string_view data) = 0;

    static std::string_view text_of(ConstBytes bytes) {
        return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
    }

    System& system;

private:
    void tap_host(std::uint32_t port);
    void take_transaction(std::uint32_t port, pcie::RootComplex::Passage passage, const Payload& payload, Time at);
    bool note_digest(Header header, ConstBytes bytes);
};

} // namespace rnicsim::replay
