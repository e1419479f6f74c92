/// A hostile peer of exec's connection manager: it spoils, repeats and loses the datagrams of programs that connect,
/// accept, reject and end in any order.
#include "../exec/connections/protocol_rig.hpp"
#include "input.hpp"
#include "target.hpp"

using namespace rnicsim;
using namespace rnicsim::exec;
using namespace rnicsim::fuzz;

namespace {

/// Each step is one of these and a choice: of an identifier, or of a kind of QP.
enum class Action : std::uint8_t {
    listen,
    connect,
    accept,
    confirm,
    reject,
    disconnect,
    establish,
    query,
    destroy,
    deliver,
    repeat,
    lose,
    forge,
    time_out,
    count
};

void check_codec(const MadBytes& bytes) {
    const std::optional<CmMessage> message = decode(bytes);
    if (!message) return;
    const std::optional<CmMessage> again = decode(encode(*message));
    check(again && encode(*again) == encode(*message), "a message has changed in being encoded");
}

void act_on(ProtocolRig& rig, CmId& id, Action action) {
    switch (action) {
    case Action::accept: return rig.accept(id);
    case Action::confirm: return rig.protocol.accept(id, {});
    case Action::reject: return rig.protocol.reject(id, {});
    case Action::disconnect: return rig.protocol.disconnect(id);
    case Action::establish: return rig.protocol.establish(id);
    case Action::destroy: return rig.protocol.destroy(id);
    default:
        route_of(id);
        for (const QpState state : {QpState::init, QpState::rtr, QpState::rts}) {
            const ib_uverbs_qp_attr qp = qp_attributes_of(id, raw(state));
            check((qp.qp_attr_mask & qp_mask::path_mtu) == 0 || mtu_bytes(qp.path_mtu) != 0, "an MTU is not valid");
        }
    }
}

void step(ProtocolRig& rig, Input& input, Action action, std::uint8_t choice) {
    constexpr std::array types{QpType::rc, QpType::ud, QpType::uc, QpType::xrc_send};
    const QpType type = types.at(choice % types.size());
    if (action == Action::listen) {
        rig.listen(choice / types.size(), type == QpType::xrc_send ? QpType::xrc_receive : type);
    } else if (action == Action::connect) {
        rig.connect(choice / types.size(), type);
    } else if (action == Action::time_out) {
        rig.time_out();
    } else if (action < Action::deliver) {
        if (CmId* id = rig.ids.find(choice)) act_on(rig, *id, action);
    } else if (!rig.wire.empty()) {
        Mad mad = action == Action::repeat || action == Action::forge ? rig.wire.front() : rig.take();
        if (action == Action::lose) return;
        if (action == Action::forge) {
            mad.bytes[mad::header::attribute.end() - 1] = raw(mad::Attribute::req) + choice % 16;
            if (choice / 16 % 2 != 0) mad.route = mad.route.reversed();
        }
        input.spoil(mad.bytes);
        check_codec(mad.bytes);
        try {
            rig.deliver(mad);
        } catch (const Refusal&) {
            check(false, "a datagram has thrown what only a program's call may");
        }
    }
}

Seed seed_of(std::initializer_list<std::pair<Action, std::uint8_t>> steps) {
    Seed seed;
    for (const auto& [action, choice] : steps) {
        seed.insert(seed.end(), {raw(action), choice});
        if (action == Action::deliver || action == Action::repeat || action == Action::forge) seed.push_back(0);
    }
    return seed;
}

} // namespace

std::vector<Seed> fuzz_seeds() {
    using enum Action;
    constexpr std::uint8_t client = 2;
    constexpr std::uint8_t server = 3;
    std::vector<Seed> seeds;
    for (std::uint8_t type = 0; type < 4; ++type) {
        seeds.push_back(
            seed_of({{listen, type},  {connect, type},   {repeat, 0},          {deliver, 0},    {deliver, 0},
                     {query, server}, {accept, server},  {repeat, 0},          {deliver, 0},    {deliver, 0},
                     {query, client}, {confirm, client}, {deliver, 0},         {connect, type}, {deliver, 0},
                     {deliver, 0},    {deliver, 0},      {disconnect, client}, {deliver, 0},    {time_out, 0}}));
        seeds.push_back(seed_of({{listen, type},
                                 {connect, type},
                                 {forge, 5},
                                 {lose, 0},
                                 {time_out, 0},
                                 {deliver, 0},
                                 {deliver, 0},
                                 {reject, server},
                                 {deliver, 0},
                                 {destroy, client}}));
    }
    return seeds;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    Input input({data, size});
    ProtocolRig rig;
    for (int steps = 0; steps < 200 && !input.empty(); ++steps) {
        const auto [action, choice] = input.take<std::array<std::uint8_t, 2>>();
        try {
            step(rig, input, static_cast<Action>(action % raw(Action::count)), choice);
        } catch (const Refusal&) {
            // A call out of turn.
        }
    }
    for (int rounds = 0; !rig.wire.empty(); ++rounds) {
        check(rounds < 100'000, "two hosts answer each other for ever");
        rig.deliver(rig.take());
    }
    while (rig.ids.begin() != rig.ids.end()) rig.protocol.destroy(rig.ids.begin()->second);
    check(rig.alarm == never && rig.client_events.size() + rig.server_events.size() == 0,
          "a timeout or an event has outlived its identifier");
    return 0;
}

/// The SystemC library refers to this, but the fuzzer has the main function.
extern "C" int sc_main(int /*argc*/, char** /*argv*/) { return EXIT_FAILURE; }
