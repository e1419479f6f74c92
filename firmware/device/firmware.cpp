#include <rnicsim/device/firmware.hpp>

namespace rnicsim::device {
namespace {

/// Runs the command on the first owner that takes it. A command that none takes does not compile.
Reply dispatch(const auto& command, std::vector<PageList>& pages, auto& owner, auto&... others) {
    if constexpr (requires { owner.run(command, pages); }) {
        return owner.run(command, pages);
    } else if constexpr (requires { owner.run(command); }) {
        return owner.run(command);
    } else {
        return dispatch(command, pages, others...);
    }
}

} // namespace

std::vector<PageDirectory> directories_of(const Command& command) {
    const auto of_region = [](const command::CreateMr& region) {
        return is_paged(region.kind) ? std::vector{region.directory} : std::vector<PageDirectory>{};
    };
    if (const auto* create = std::get_if<command::CreateMr>(&command)) return of_region(*create);
    if (const auto* change = std::get_if<command::ReregisterMr>(&command)) {
        if ((change->changes & command::ReregisterMr::change_translation) != 0) return of_region(change->region);
    }
    if (const auto* create = std::get_if<command::CreateCq>(&command)) return {create->ring.directory};
    if (const auto* resize = std::get_if<command::ResizeCq>(&command)) return {resize->ring.directory};
    if (const auto* create = std::get_if<command::CreateSrq>(&command)) return {create->ring.directory};
    if (const auto* create = std::get_if<command::CreateQp>(&command)) {
        const auto of_ring = [](const RingSpec& ring) { return ring.slots != 0 ? ring.directory : PageDirectory{}; };
        return {of_ring(create->send_ring), of_ring(create->receive_ring)};
    }
    return {};
}

Firmware::Firmware(const Capabilities& limits, Hardware& hardware, roce::Control& transport)
    : limits_(limits), transport_(transport), port_(limits_, transport), contexts_(limits_, hardware),
      pds_(limits_, transport, contexts_), addresses_(limits_, hardware, contexts_), mrs_(limits_, transport, pds_),
      windows_(limits_, transport, pds_), cqs_(limits_, hardware, transport, contexts_),
      srqs_(limits_, hardware, transport, pds_, cqs_), qps_(limits_, hardware, transport, port_, pds_, cqs_, srqs_),
      groups_(limits_, transport, qps_), flows_(limits_, transport, qps_) {}

Reply Firmware::execute(const Command& command, std::vector<PageList> pages) {
    // The owner moves the pages away.
    const std::vector<PageList> noted = keeps_ledger_ ? pages : std::vector<PageList>{};
    const Reply reply = std::visit(
        [&](const auto& body) {
            return dispatch(body, pages, port_, contexts_, pds_, addresses_, mrs_, windows_, cqs_, srqs_, qps_, groups_,
                            flows_);
        },
        command);
    if (keeps_ledger_) ledger_.note(command, reply, noted);
    return reply;
}

// Objects go before those that they use.
void Firmware::reset() {
    ledger_.clear();
    flows_.clear();
    groups_.clear();
    qps_.clear();
    srqs_.clear();
    cqs_.clear();
    windows_.clear();
    mrs_.clear();
    addresses_.clear();
    pds_.clear();
    contexts_.clear();
    port_.clear();
}

std::vector<std::pair<std::string_view, std::size_t>> Firmware::census() const {
    return {{"contexts", contexts_.size()}, {"pds", pds_.size()},   {"mrs", mrs_.size()}, {"windows", windows_.size()},
            {"cqs", cqs_.size()},           {"srqs", srqs_.size()}, {"qps", qps_.size()}};
}

} // namespace rnicsim::device
