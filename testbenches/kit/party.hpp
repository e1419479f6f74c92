#pragma once

#include <rnicsim/conformance/design.hpp>
#include <rnicsim/conformance/offer.hpp>
#include <rnicsim/driver/verbs.hpp>
#include <rnicsim/stimulus/verbs_program.hpp>

namespace rnicsim::kit {

/// One end of scored traffic, and what it can do: a host's reference driver, or a design of the user's.
class Party {
public:
    Party(driver::Device* device) : device_(device) {} // NOLINT(google-explicit-constructor): for {&one, &other}
    /// Throws InputError for the offer.
    Party(conformance::Design& design, const std::string& offer, const Gid& ip, const MacAddress& mac);

    /// One of the two is null.
    driver::Device* device() const { return device_; }
    conformance::Design* design() const { return design_; }
    /// A design's.
    const driver::QpAddress& address() const { return address_; }

    bool can(Opcode opcode, bool as_requester) const;
    bool takes_inline_data() const;
    std::uint32_t max_reads() const {
        return device_ != nullptr ? device_->capabilities().max_reads : offer_.max_reads;
    }
    std::uint8_t least_timeout() const;
    /// Leaves out what the party lacks, but for opcodes. Throws InputError if nothing is left, like the next.
    void narrow(Constraints& constraints) const;
    void require_offered(const std::vector<Message>& messages, std::uint16_t mtu, bool as_requester) const;
    /// Fits the program to a design that is its host number `end`: one buffer for each request, and a completion.
    void simplify(rig::Program& program, std::size_t end) const;

private:
    driver::Device* device_ = nullptr;
    conformance::Design* design_ = nullptr;
    conformance::Offer offer_;
    driver::QpAddress address_;
};

} // namespace rnicsim::kit
