/// The golden peer's C functions. The input is a list of calls, each a byte that chooses one and then its arguments.
/// A second peer plays the design, so that sound frames and answers to the suite are within reach.
#include "target.hpp"

#include <rnicsim/peer.h>
#include <rnicsim/roce/packet.hpp>

#include <cstdlib>
#include <string>

using namespace rnicsim;

namespace {

enum class PeerCall : std::uint8_t {
    step,
    give,
    take,
    pass,
    spoil,
    add_fault,
    clear_faults,
    finding,
    add_region,
    remove_region,
    memory,
    create_qp,
    connect,
    destroy_qp,
    post_send,
    post_receive,
    poll,
    create_suite,
    run_suite,
    misuse_suite,
    destroy,
    create,
    count
};

class PeerInput {
public:
    explicit PeerInput(ConstBytes bytes) : rest_(bytes) {}

    bool empty() const { return rest_.empty(); }
    ConstBytes bytes(std::size_t count) {
        const ConstBytes taken = rest_.first(std::min(count, rest_.size()));
        rest_ = rest_.subspan(taken.size());
        return taken;
    }
    std::uint8_t byte() { return rest_.empty() ? 0 : bytes(1)[0]; }
    /// Small, or else any.
    std::uint64_t number() {
        std::uint64_t value = byte();
        if (value < 0xf0) return value;
        const ConstBytes whole = bytes(value % 8 + 1);
        value = 0;
        for (const std::uint8_t part : whole) value = value << 8 | part;
        return value;
    }
    std::string text() {
        const ConstBytes letters = bytes(byte());
        return {letters.begin(), letters.end()};
    }

private:
    ConstBytes rest_;
};

class PeerFuzzer {
public:
    explicit PeerFuzzer(ConstBytes bytes) : in_(bytes) {}
    ~PeerFuzzer() {
        rnicsim_suite_destroy(suite_);
        for (rnicsim_peer* peer : peers_) rnicsim_peer_destroy(peer);
    }

    void run() {
        for (int calls = 0; calls < 200 && !in_.empty(); ++calls) {
            const std::uint8_t choice = in_.byte();
            call(static_cast<PeerCall>((choice & 0x7f) % raw(PeerCall::count)), choice >> 7);
        }
    }

private:
    static void checked(std::int64_t result) {
        if (result < -1 || (result == -1 && *rnicsim_error() == '\0')) std::abort();
    }

    rnicsim_request request() {
        return {in_.number(), in_.number(), in_.number(), in_.number(), in_.number() % 100'000,
                in_.number(), in_.number(), in_.number(), in_.number(), in_.number()};
    }

    /// With `spoils`, one byte changes under a right ICRC.
    void pass(std::size_t from, bool spoils) {
        int is_last = 0;
        const int length = rnicsim_peer_take(peers_[from], room_.data(), room_.size(), &is_last);
        if (length <= 0) return;
        const Bytes frame = Bytes(room_).first(length);
        if (roce::Packet packet; spoils) {
            const std::size_t place = in_.byte() % length;
            frame[place] = in_.byte();
            if (roce::parse_headers(frame, packet) == roce::FrameFault::none) roce::seal_frame(packet, frame);
        }
        checked(rnicsim_peer_give(peers_[1 - from], frame.data(), length, 1));
    }

    void step(std::uint64_t length) {
        now_ = static_cast<std::int64_t>(now_ + length);
        for (rnicsim_peer* peer : peers_) checked(rnicsim_peer_step(peer, now_));
    }

    void answer(int kind, rnicsim_call& call) {
        rnicsim_peer* design = peers_[1];
        const rnicsim_connection& to = call.connection;
        if (kind == RNICSIM_CONNECT) {
            call.qp = static_cast<std::uint32_t>(rnicsim_qp_create(design, ""));
            call.address = call.qp << 24;
            call.key = static_cast<std::uint32_t>(
                rnicsim_region_create(design, call.address, to.bytes, to.access, RNICSIM_ANY_KEY));
            const std::string settings = "design_qp=" + std::to_string(to.peer_qp) + " mtu=" + std::to_string(to.mtu) +
                                         " send_psn=" + std::to_string(to.send_psn) +
                                         " receive_psn=" + std::to_string(to.receive_psn) +
                                         " timeout=" + std::to_string(to.timeout);
            rnicsim_qp_connect(design, call.qp, settings.c_str());
        }
        if (kind == RNICSIM_DISCONNECT) rnicsim_qp_destroy(design, call.qp);
        if (kind == RNICSIM_WRITE_MEMORY)
            rnicsim_memory_write(design, call.address, rnicsim_suite_data(suite_), call.length);
        if (kind == RNICSIM_READ_MEMORY)
            rnicsim_memory_read(design, call.address, rnicsim_suite_data(suite_), call.length);
        if (kind == RNICSIM_POST_SEND) rnicsim_post_send(design, call.qp, &call.request);
        if (kind == RNICSIM_POST_RECEIVE) rnicsim_post_receive(design, call.qp, &call.request);
        if (kind == RNICSIM_POLL) call.has_completion = rnicsim_poll(design, call.qp, &call.completion) == 1;
        checked(rnicsim_suite_answer(suite_, &call));
    }

    void run_suite(int turns) {
        for (rnicsim_call call; turns-- > 0 && suite_turns_++ < 300;) {
            const int kind = rnicsim_suite_next(suite_, &call);
            if (kind >= RNICSIM_CONNECT) answer(kind, call);
            if (kind != RNICSIM_WAIT) continue;
            step(1'000'000);
            for (const std::size_t from : {0, 1, 0, 1}) pass(from, false);
        }
    }

    void misuse_suite() {
        rnicsim_call call{in_.number(), in_.number(), 0, in_.number(), in_.number()};
        rnicsim_result result;
        switch (in_.byte() % 8) {
        case 0: return checked(rnicsim_suite_next(suite_, &call));
        case 1: return checked(rnicsim_suite_answer(suite_, &call));
        case 2: return checked(rnicsim_suite_refuse(suite_, in_.text().c_str()));
        case 3: return checked(rnicsim_suite_set_byte(suite_, call.qp, 1));
        case 4: return checked(rnicsim_suite_result(suite_, call.qp, &result));
        case 5:
            return checked(rnicsim_suite_count(suite_, static_cast<int>(call.qp)) +
                           (rnicsim_suite_report(suite_) == nullptr ? -9 : 0));
        case 6: return checked(rnicsim_peer_step(reinterpret_cast<rnicsim_peer*>(suite_), 0));
        default: return checked(rnicsim_suite_destroy(suite_));
        }
    }

    void work(PeerCall what, rnicsim_peer* peer) {
        const std::uint64_t first = in_.number();
        if (what == PeerCall::post_send || what == PeerCall::post_receive) {
            const rnicsim_request posted = request();
            return checked(
                (what == PeerCall::post_send ? rnicsim_post_send : rnicsim_post_receive)(peer, first, &posted));
        }
        rnicsim_completion completion;
        int is_last = 0;
        const std::uint32_t count = first % room_.size();
        switch (what) {
        case PeerCall::step: return step(first);
        case PeerCall::give: {
            const ConstBytes bytes = in_.bytes(count);
            return checked(rnicsim_peer_give(peer, bytes.data(), bytes.size(), in_.byte()));
        }
        case PeerCall::take: return checked(rnicsim_peer_take(peer, room_.data(), count, &is_last));
        case PeerCall::add_region: {
            const std::array more{in_.number() % (1 << 20), in_.number(), in_.number()};
            return checked(
                rnicsim_region_create(peer, first, more[0], more[1], static_cast<std::int64_t>(more[2] - 2)));
        }
        case PeerCall::remove_region: return checked(rnicsim_region_destroy(peer, first));
        case PeerCall::memory: {
            const std::uint64_t address = in_.number();
            checked(rnicsim_memory_read(peer, address, room_.data(), count));
            return checked(rnicsim_memory_write(peer, address, room_.data(), count));
        }
        case PeerCall::connect: return checked(rnicsim_qp_connect(peer, first, in_.text().c_str()));
        case PeerCall::destroy_qp: return checked(rnicsim_qp_destroy(peer, first));
        default: return checked(std::min(rnicsim_poll(peer, first, &completion), rnicsim_qp_state(peer, first)));
        }
    }

    void call(PeerCall what, std::size_t which) {
        rnicsim_peer*& peer = peers_[which];
        rnicsim_finding finding;
        switch (what) {
        case PeerCall::pass:
        case PeerCall::spoil: return pass(which, what == PeerCall::spoil);
        case PeerCall::add_fault: return checked(rnicsim_peer_add_fault(peer, in_.text().c_str()));
        case PeerCall::clear_faults: return checked(rnicsim_peer_clear_faults(peer));
        case PeerCall::finding:
            return checked(std::min<std::int64_t>(rnicsim_peer_finding(peer, &finding), rnicsim_peer_next_event(peer)));
        case PeerCall::create_qp: return checked(rnicsim_qp_create(peer, in_.text().c_str()));
        case PeerCall::create_suite:
            if (rnicsim_suite* made = rnicsim_suite_create(peers_[0], in_.text().c_str())) suite_ = made;
            return;
        case PeerCall::run_suite: return run_suite(in_.byte());
        case PeerCall::misuse_suite: return misuse_suite();
        case PeerCall::destroy: return checked(rnicsim_peer_destroy(peer));
        case PeerCall::create:
            if (which == 0) rnicsim_suite_destroy(suite_);
            rnicsim_peer_destroy(peer);
            peer = rnicsim_peer_create(("quiet=true " + in_.text()).c_str());
            return;
        default: return work(what, peer);
        }
    }

    PeerInput in_;
    std::array<rnicsim_peer*, 2> peers_{rnicsim_peer_create("quiet=true"),
                                        rnicsim_peer_create("quiet=true ip=10.0.0.1 design_ip=10.0.0.2")};
    rnicsim_suite* suite_ = nullptr;
    int suite_turns_ = 0;
    std::int64_t now_ = 0;
    std::vector<std::uint8_t> room_ = std::vector<std::uint8_t>(RNICSIM_LONGEST_FRAME + 100);
};

struct PeerSeed : std::vector<std::uint8_t> {
    void add(PeerCall call, std::size_t peer, std::initializer_list<std::uint8_t> numbers = {},
             const char* text = nullptr) {
        push_back(raw(call) | peer << 7);
        insert(end(), numbers);
        if (text == nullptr) return;
        push_back(std::strlen(text));
        insert(end(), text, text + std::strlen(text));
    }
};

PeerSeed traffic_seed(std::uint8_t opcode, const char* type, const char* fault, const std::string& settings) {
    PeerSeed seed;
    seed.add(PeerCall::create, 0, {}, settings.c_str());
    seed.add(PeerCall::create, 1, {}, (settings + " ip=10.0.0.1 design_ip=10.0.0.2").c_str());
    for (const std::size_t peer : {0, 1}) {
        seed.add(PeerCall::add_region, peer, {0, 0xf1, 0x10, 0, RNICSIM_REMOTE_ALL, 9});
        seed.add(PeerCall::create_qp, peer, {}, type);
        seed.add(PeerCall::connect, peer, {17},
                 *type == 0 ? "design_qp=17 mtu=256 timeout=1 send_psn=0xffffff receive_psn=0xffffff" : "design_qp=17");
        seed.add(PeerCall::post_receive, peer, {17, 0, 0, 0, 0, 0xf1, 4, 0, 0, 0, 0, 0, 0});
    }
    seed.add(PeerCall::add_fault, 0, {}, fault);
    const std::uint8_t pages = opcode == RNICSIM_COMPARE_SWAP || opcode == RNICSIM_FETCH_ADD ? 0 : 2;
    seed.add(PeerCall::post_send, 1, {17, 1, opcode, 0, 0, 0xf1, pages, 8, 16, 7, 7, 0, 1});
    for (std::size_t turn = 0; turn < 16; ++turn) {
        seed.add(PeerCall::pass, turn % 2);
        if (turn % 4 == 3) seed.add(PeerCall::step, 0, {0xf3, 1, 0, 0, 0});
    }
    seed.add(PeerCall::poll, 1, {17});
    seed.add(PeerCall::finding, 0);
    return seed;
}

} // namespace

std::vector<std::vector<std::uint8_t>> fuzz_seeds() {
    constexpr std::array faults{"drop nth=2", "rnr count=1 timer=1", "nak code=remote-access nth=2",
                                "reorder by=3us probability=50%"};
    constexpr std::array settings{"", "framing=udp-payload udp_port=5", "framing=no-icrc vlan=3",
                                  "pkey=0x8001 ignore=icrc seed=2"};
    std::vector<std::vector<std::uint8_t>> seeds;
    for (const std::uint8_t opcode : {0, 1, 2, 3, 4, 5, 6, 9})
        seeds.push_back(traffic_seed(opcode,
                                     opcode == 3   ? "type=ud"
                                     : opcode == 1 ? "type=uc"
                                                   : "",
                                     faults[opcode % 4], settings[opcode / 2 % 4]));
    for (int first = 1; first <= 73; first += 4) {
        PeerSeed seed;
        seed.add(PeerCall::create_suite, 0, {},
                 ("responder=all requester=all mtus=256 qps=2 patience=1us cases=" + std::to_string(first) + "-" +
                  std::to_string(first + 5))
                     .c_str());
        for (int round = 0; round < 4; ++round) seed.add(PeerCall::run_suite, 0, {70});
        seed.add(PeerCall::misuse_suite, 0, {0, 0, 0, 0, 5});
        seeds.push_back(seed);
    }
    return seeds;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    PeerFuzzer({data, size}).run();
    return 0;
}
