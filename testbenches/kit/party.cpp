#include <rnicsim/kit/party.hpp>

#include <rnicsim/abi/names.hpp>
#include <rnicsim/support/input_error.hpp>

#include <fmt/core.h>

namespace rnicsim::kit {
namespace {

namespace feature = conformance::feature;

void join(std::vector<rig::Piece>& pieces) {
    for (; pieces.size() > 1; pieces.pop_back()) pieces[0].length += pieces.back().length;
}

} // namespace

Party::Party(conformance::Design& design, const std::string& offer, const Gid& ip, const MacAddress& mac)
    : design_(&design), offer_(conformance::Offer::parse(offer)), address_{ip, mac} {
    if (offer_.alignment != 1 || !offer_.has(feature::padding))
        throw InputError("scored traffic has buffers of any address and length, so it needs alignment=1 and padding");
}

// The scoreboard goes by completions, but for what a responder does unnoticed.
bool Party::can(Opcode opcode, bool as_requester) const {
    if (device_ != nullptr)
        return opcode < Opcode::compare_swap || (device_->capabilities().features & features::atomics) != 0;
    const bool completes = as_requester || rig::Step{opcode}.takes_receive();
    return std::ranges::count(offer_.opcodes(as_requester), opcode) != 0 &&
           (!completes || offer_.has(feature::completions));
}

bool Party::takes_inline_data() const {
    return device_ != nullptr && device_->capabilities().max_inline_bytes >= rig::Program::most_inline_bytes;
}

// RTL may be far slower than the line, and has a whole round's frames queued before it.
std::uint8_t Party::least_timeout() const { return device_ != nullptr ? 6 : std::max<std::uint8_t>(offer_.timeout, 9); }

void Party::narrow(Constraints& constraints) const {
    if (device_ != nullptr) return;
    std::erase_if(constraints.mtus, [this](std::uint16_t mtu) { return std::ranges::count(offer_.mtus, mtu) == 0; });
    if (constraints.mtus.empty()) throw InputError("the design offers none of the constraints' MTUs");
    constraints.most_connections = std::min(constraints.most_connections, offer_.qps);
    if (constraints.mistake_rate != 0 && !offer_.has(feature::keys))
        throw InputError("the design lacks keys, so mistake_rate must be 0");
}

void Party::require_offered(const std::vector<Message>& messages, std::uint16_t mtu, bool as_requester) const {
    if (device_ != nullptr) return;
    if (std::ranges::count(offer_.mtus, mtu) == 0) throw InputError(fmt::format("the design offers no MTU of {}", mtu));
    for (const Message& message : messages) {
        if (!can(message.opcode, as_requester))
            throw InputError(fmt::format("the design does not offer {} as the {}, with the completions that it makes",
                                         name_of(message.opcode), as_requester ? "requester" : "responder"));
        if (as_requester && message.mistake == Mistake::local_key)
            throw InputError("a design's requests have no local key");
    }
}

void Party::simplify(rig::Program& program, std::size_t end) const {
    if (device_ != nullptr) return;
    for (rig::Connection& connection : program.connections) {
        for (rig::Step& step : connection.flows[end].steps) {
            join(step.local);
            step.flags |= send_flags::signalled;
            if (step.mistake == Mistake::local_key) step.mistake = Mistake::none;
        }
        rig::Flow& incoming = connection.flows[1 - end];
        for (rig::Step& step : incoming.steps) join(step.receive);
        incoming.late_receives = incoming.late_receives && offer_.has(feature::rnr);
    }
}

} // namespace rnicsim::kit
