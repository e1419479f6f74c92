/// Plain ends for the sockets of a module under test.
#pragma once

#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/sockets.hpp>

#include <memory>

namespace rnicsim::bench {

/// A transaction as one end saw it.
struct Access {
    tlm::tlm_command command = tlm::TLM_IGNORE_COMMAND;
    std::uint64_t address = 0;
    std::vector<std::uint8_t> data;
    tlm::tlm_response_status status = tlm::TLM_INCOMPLETE_RESPONSE;
    Time at{}; ///< of the response for an initiator, of the request for a target

    bool ok() const { return status == tlm::TLM_OK_RESPONSE; }
    template <typename T>
    T as() const {
        return load<T>(&data.at(sizeof(T) - 1) - (sizeof(T) - 1));
    }
};

std::vector<Time> times_of(const std::vector<Access>& accesses);

/// Its calls are for the bench's thread.
class Initiator : public Module {
public:
    InitiatorSocket socket;
    std::function<void(Payload&)> prepare; ///< sees each request first, to add an extension
    std::vector<Access> responses;

    explicit Initiator(const sc_core::sc_module_name& name);

    /// Starts a transaction `after` from now and does not wait for its response.
    void post(tlm::tlm_command command, std::uint64_t address, ConstBytes data, Duration after = {});
    void post_write(std::uint64_t address, ConstBytes data, Duration after = {}) {
        post(tlm::TLM_WRITE_COMMAND, address, data, after);
    }

    // These return at the time of the last outstanding response.
    void wait_for_responses();
    Access write(std::uint64_t address, ConstBytes data);
    Access read(std::uint64_t address, std::size_t length);
    Access write32(std::uint64_t address, std::uint32_t value) { return write(address, bytes_of(value)); }
    std::uint32_t read32(std::uint64_t address) { return read(address, 4).as<std::uint32_t>(); }

private:
    std::size_t outstanding_ = 0;
    Time latest_response_{};
    sc_core::sc_event responded_;
};

/// A memory that records what it is asked. Bytes never written read as 0.
class Target : public Module {
public:
    TargetSocket socket;
    Duration latency{};
    tlm::tlm_response_status status = tlm::TLM_OK_RESPONSE;
    bool holding = false;                           ///< keeps responses back until release()
    std::function<void(Payload&, Time)> on_request; ///< sees each request first
    std::vector<Access> requests;

    explicit Target(const sc_core::sc_module_name& name);

    /// Sends the responses that were kept back, and keeps no more.
    void release();

    void poke(std::uint64_t address, ConstBytes data);
    std::vector<std::uint8_t> peek(std::uint64_t address, std::size_t length) const;

private:
    using Page = std::array<std::uint8_t, 4096>;
    void serve(Payload& payload, Time at);

    std::map<std::uint64_t, Page> pages_;
    std::vector<std::pair<Payload*, Time>> held_;
};

} // namespace rnicsim::bench
