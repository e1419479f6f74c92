#include <rnicsim/conformance/trial.hpp>

#include <rnicsim/abi/names.hpp>
#include <rnicsim/golden/framing.hpp>
#include <rnicsim/support/input_error.hpp>

namespace rnicsim::conformance {
namespace {

/// No case needs a tenth of these, so a design that gets there would never stop.
constexpr std::size_t most_frames_of_a_case = 5000;
constexpr int most_extensions_of_a_wait = 10'000;
/// Clear of the addresses that a user is likely to give regions of their own.
constexpr std::uint64_t peer_regions = 0x00c0'f0e0'0000'0000;

} // namespace

Trial::Trial(golden::Peer& peer, Design& design, const Offer& offer, Wait wait, std::uint32_t number)
    : peer(peer), design(design), offer(offer), wait_(std::move(wait)),
      random_(peer.settings().seed, fmt::format("case {}", number)) {
    peer.witness().on_frame = std::bind_front(&Trial::see, this);
    peer.witness().on_finding = [this](const golden::Finding& finding) {
        if (!broken_rule_.empty()) return;
        blamed_frame_ = finding.frame;
        broken_rule_ = fmt::format("frame {} breaks the rule {}: {}", finding.frame, finding.rule, finding.detail);
    };
}

Trial::~Trial() {
    for (const Pair& pair : pairs_) release(pair);
    peer.witness().on_frame = nullptr;
    peer.witness().on_finding = nullptr;
}

void Trial::see(std::uint64_t number, ConstBytes frame, bool from_design) {
    if (frames_.size() == most_frames_of_a_case) return;
    Seen& seen = frames_.emplace_back(Seen{number, peer.now(), from_design, {frame.begin(), frame.end()}});
    if (roce::Packet packet; roce::parse_frame(seen.frame, packet) == roce::FrameFault::none) seen.packet = packet;
}

Connection Trial::usual() { return usual(offer.mtus.front()); }

Connection Trial::usual(std::uint16_t mtu) {
    constexpr std::uint32_t far_from_wrapping = 0x400000;
    Connection connection{.peer_ip = peer.settings().own.ip, .peer_mac = peer.settings().own.mac, .mtu = mtu};
    connection.send_psn = far_from_wrapping + random_.below(far_from_wrapping);
    connection.receive_psn = far_from_wrapping + random_.below(far_from_wrapping);
    connection.timeout = std::min(offer.timeout + 8, 31);
    connection.max_reads = std::min<std::uint8_t>(offer.max_reads, 2);
    connection.bytes = 4 * mtu + 2 * offset(64);
    return connection;
}

Pair& Trial::connect(Connection connection) {
    const std::uint64_t address = peer_regions + pairs_.size() * MiB;
    // Both fill their fields, so that it shows if a design cuts them short.
    const MemoryKey key{0x80000001 | static_cast<std::uint32_t>(random_.below(0x7f000000))};
    peer.add_region(address, connection.bytes, rights::remote, key);
    connection.peer_qp = peer.create_qp({.number = static_cast<QpNumber>(0x800000 + random_.below(0x7f0000))});
    connection.peer_address = address;
    connection.peer_key = key;
    Pair& pair = pairs_.emplace_back(
        Pair{connection, {}, {connection.peer_qp, address, key}, random_bytes(connection.bytes), frames_.size()});
    std::ranges::copy(random_bytes(connection.bytes), peer.memory(address, connection.bytes).begin());

    pair.design = design.connect(connection);
    require(raw(pair.design.qp) >= 2 && pair.design.qp < multicast_qp_number,
            "connect gave {}, which is no number for an RC QP", raw(pair.design.qp));
    require(pair.design.address % 8 == 0, "connect gave the address {:#x}, which is no multiple of 8",
            pair.design.address);
    QpAttributes attributes = golden::default_attributes();
    attributes.destination_qp = pair.design.qp;
    attributes.path_mtu = connection.mtu;
    attributes.send_psn = connection.receive_psn;
    attributes.receive_psn = connection.send_psn;
    attributes.timeout = offer.timeout;
    attributes.max_reads_outgoing = attributes.max_reads_incoming = connection.max_reads;
    peer.connect(connection.peer_qp, attributes);
    design.write_memory(pair.design.qp, pair.design.address, pair.memory);
    return pair;
}

void Trial::release(const Pair& pair) {
    try {
        peer.destroy_qp(pair.peer.qp);
        peer.remove_region(pair.peer.address);
    } catch (const InputError& error) { // the user has taken them away
        broken_rule_ = error.what();
    }
}

void Trial::close() {
    for (Pair& pair : pairs_) expect_memory(pair);
    abandon();
    require(broken_rule_.empty(), "{}", broken_rule_);
}

// What is still on its way must not reach a later connection, which may have the same QP number.
void Trial::abandon() {
    if (pairs_.empty()) return;
    const std::deque<Pair> ending = std::exchange(pairs_, {});
    for (const Pair& pair : ending) release(pair);
    peer.clear_faults();
    wait_({});
    const Time deadline = peer.now() + 100 * offer.patience;
    while (peer.has_output() && peer.now() < deadline) wait_(deadline);
    for (const Pair& pair : ending) {
        if (pair.design.qp != QpNumber{}) design.disconnect(pair.design.qp);
    }
}

Data Trial::random_bytes(std::size_t count) {
    Data data(count);
    for (std::uint8_t& byte : data) byte = random_.next();
    return data;
}

std::vector<std::uint32_t> Trial::boundaries(std::uint32_t mtu) {
    return {mtu - 1, mtu, mtu + 1, 2 * mtu - 2, 2 * mtu, 2 * mtu + 3, 3 * mtu};
}

bool Trial::await(const std::function<bool()>& condition, Duration longer) {
    wait_({}); // the design's calls may have taken time that the peer has not been told
    const Time start = peer.now();
    while (!condition()) {
        require(frames_.size() < most_frames_of_a_case &&
                    peer.now() - start < longer + most_extensions_of_a_wait * offer.patience,
                "the design does not stop sending");
        const Time deadline = std::max(start, peer.last_activity()) + offer.patience + longer;
        if (peer.now() >= deadline) {
            require(!peer.has_output(), "the design has taken no byte for longer than the patience");
            return false;
        }
        // In steps, for a condition that no frame announces.
        wait_(std::min(deadline, peer.now() + (offer.patience + longer / 16) / 4 + Duration{1}));
    }
    return true;
}

const Seen* Trial::next(Pair& pair, Duration longer) {
    const auto has_come = [&] {
        for (; pair.unread < frames_.size(); ++pair.unread) {
            const Seen& seen = frames_[pair.unread];
            if (seen.from_design && seen.packet && seen.packet->destination_qp == pair.peer.qp &&
                seen.packet->opcode != roce::PacketOpcode::cnp)
                return true;
        }
        return false;
    };
    return await(has_come, longer) ? &frames_[pair.unread++] : nullptr;
}

std::vector<const Seen*> Trial::requests(const Pair& pair) const {
    std::vector<const Seen*> found;
    for (const Seen& seen : frames_) {
        if (seen.from_design && seen.packet && seen.packet->destination_qp == pair.peer.qp &&
            seen.packet->info().is_request())
            found.push_back(&seen);
    }
    return found;
}

// An ACK may leave before the data has landed.
void Trial::expect_memory(Pair& pair) {
    Data found(pair.memory.size());
    const auto is_right = [&] {
        design.read_memory(pair.design.qp, pair.design.address, found);
        return found == pair.memory;
    };
    if (is_right()) return;
    settle();
    if (is_right()) return;
    const auto [wrong, right] = std::ranges::mismatch(found, pair.memory);
    throw Failure(
        fmt::format("byte {} of the design's region is {:#04x}, not {:#04x}", wrong - found.begin(), *wrong, *right));
}

std::optional<Completion> Trial::expect_completion(Pair& pair, std::uint64_t id, Status status, Duration longer) {
    if (!offer.has(feature::completions)) return {};
    std::optional<Completion> polled;
    await([&] { return (polled = design.poll(pair.design.qp)).has_value(); }, longer);
    require(polled.has_value(), "request {} has not completed", id);
    const Completion completion = polled.value_or(Completion{});
    require(completion.id == id, "request {} has completed in place of {}", completion.id, id);
    require(completion.status == status, "request {} has completed with {}, not {}", id, name_of(completion.status),
            name_of(status));
    return completion;
}

void Trial::expect_no_completion(Pair& pair, std::string_view when) {
    settle();
    const std::optional<Completion> polled =
        offer.has(feature::completions) ? design.poll(pair.design.qp) : std::nullopt;
    require(!polled, "request {} has completed {}", polled.value_or(Completion{}).id, when);
}

roce::Packet Trial::packet(const Pair& pair, roce::Operation operation, roce::Psn psn) const {
    return {.route = golden::route_of(peer.settings(), false),
            .opcode = opcode_of(roce::Service::rc, operation),
            .pkey = peer.settings().pkey,
            .destination_qp = pair.design.qp,
            .psn = psn};
}

golden::Frame Trial::frame_of(const roce::Packet& packet) {
    golden::Frame frame(roce::max_frame_bytes);
    frame.resize(roce::build_frame(packet, frame).size());
    return frame;
}

} // namespace rnicsim::conformance
