#include <rnicsim/kit/traffic_coverage.hpp>

#include <rnicsim/abi/names.hpp>
#include <rnicsim/roce/opcodes.hpp>
#include <rnicsim/roce/psn.hpp>

#include <algorithm>

namespace rnicsim::kit {
namespace {

constexpr std::array size_bins{"empty", "under_mtu", "mtu", "over_mtu"};
constexpr std::array flag_bins{"fence", "signalled", "solicited", "inline"}; ///< by bit
constexpr std::array mistake_bins{"local_key", "remote_key", "remote_range", "short_receive"};
constexpr std::array covered_statuses{Status::success, Status::local_length_error,     Status::local_protection_error,
                                      Status::flushed, Status::remote_invalid_request, Status::remote_access_error};

std::string bin_name(auto value) { return std::string(name_of(value)); }

void sample_step(Coverage& coverage, const rig::Step& step, std::uint32_t mtu) {
    coverage.hit("opcode", bin_name(step.opcode));
    const std::size_t size = step.length == 0 ? 0 : step.length < mtu ? 1 : step.length == mtu ? 2 : 3;
    if (step.opcode <= Opcode::read) coverage.hit("size", bin_name(step.opcode) + "/" + size_bins[size]);
    coverage.hit("sges", std::to_string(step.local.size()));
    coverage.hit("mtu", std::to_string(mtu));
    for (std::size_t bit = 0; bit < flag_bins.size(); ++bit) {
        if ((step.flags >> bit & 1) != 0) coverage.hit("flag", flag_bins[bit]);
    }
    if ((step.flags & send_flags::signalled) == 0) coverage.hit("flag", "unsignalled");
}

} // namespace

void add_traffic_points(Coverage& coverage) {
    const std::vector<std::string> opcodes(opcode_names.begin(), &opcode_names[raw(Opcode::fetch_add) + 1]);
    coverage.add_point("opcode", opcodes);
    coverage.add_cross("size", {opcodes.begin(), opcodes.begin() + raw(Opcode::read) + 1},
                       {size_bins.begin(), size_bins.end()});
    coverage.add_point("sges", {"0", "1", "2", "3"});
    coverage.add_point("mtu", {"256", "512", "1024", "2048", "4096"});
    coverage.add_point("flag", {flag_bins.begin(), flag_bins.end()});
    coverage.add_point("flag", {"unsignalled"});
    coverage.add_point("mistake", {mistake_bins.begin(), mistake_bins.end()});
    for (const Status status : covered_statuses) coverage.add_point("status", {bin_name(status)});
    coverage.add_point("psn", {"wraps"});
}

void ignore_unreachable_bins(Coverage& coverage, const Capabilities& adapter) {
    if (adapter.max_inline_bytes < rig::Program::most_inline_bytes) coverage.ignore("flag", "inline");
    if ((adapter.features & features::atomics) != 0) return;
    for (const Opcode opcode : {Opcode::compare_swap, Opcode::fetch_add}) coverage.ignore("opcode", bin_name(opcode));
    for (const auto operation :
         {roce::Operation::compare_swap, roce::Operation::fetch_add, roce::Operation::atomic_acknowledge})
        coverage.ignore("packet", name_of(opcode_of(roce::Service::rc, operation)));
}

void sample_flow(Coverage& coverage, const rig::Flow& flow, std::uint32_t mtu, const rig::Observed& observed) {
    const auto failure =
        std::ranges::find_if(observed.sends, [](const Completion& sent) { return sent.status != Status::success; });
    const std::size_t succeeded = failure == observed.sends.end() ? flow.steps.size() : failure->id;
    std::uint64_t psn = flow.first_psn;
    for (const rig::Step& step : std::span(flow.steps).first(succeeded)) {
        sample_step(coverage, step, mtu);
        psn += std::max(1U, (step.length + mtu - 1) / mtu);
    }
    if (psn > roce::Psn::mask + 1) coverage.hit("psn", "wraps");
    if (succeeded < flow.steps.size() && failure->status != Status::flushed &&
        failure->status != Status::retry_exceeded)
        coverage.hit("mistake", mistake_bins.at(raw(flow.steps[succeeded].mistake) - 1));
    for (const auto* completions : {&observed.sends, &observed.receives}) {
        for (const Completion& completion : *completions) {
            if (std::ranges::count(covered_statuses, completion.status) != 0)
                coverage.hit("status", bin_name(completion.status));
        }
    }
}

} // namespace rnicsim::kit
