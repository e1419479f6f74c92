#include <roce_rig/verbs_program.hpp>

#include <rnicsim/support/random.hpp>

#include <algorithm>

namespace rnicsim::rig {
namespace {

/// WRITEs, READs and atomics all aim at the start of the far buffer, so that their order shows.
constexpr std::uint32_t shared_bytes = 24 * KiB;
constexpr std::uint32_t atomic_words = 3;

class FlowMaker {
public:
    FlowMaker(Random& random, std::uint32_t mtu, bool with_inline_data)
        : random_(random), mtu_(mtu), with_inline_data_(with_inline_data) {}

    Flow make(bool with_mistake) {
        Flow flow;
        flow.steps.resize(1 + random_.below(Program::most_steps));
        const std::size_t mistaken = with_mistake ? random_.below(flow.steps.size()) : flow.steps.size();
        for (std::size_t index = 0; index < flow.steps.size(); ++index)
            flow.steps[index] = make_step(index == mistaken);
        flow.steps.back().flags |= send_flags::signalled;
        flow.near = pattern(near_used_ + 1, random_.next());
        flow.far = pattern(far_used_, random_.next());
        std::fill_n(flow.far.begin(), atomic_words * 8, 0); // so that some comparisons succeed
        flow.first_psn = random_.chance(0.5) ? roce::Psn::mask - random_.below(40) : random_.below(roce::Psn::mask);
        flow.late_receives = random_.chance(0.25);
        return flow;
    }

private:
    std::uint32_t random_length() {
        switch (random_.below(4)) {
        case 0: return random_.below(9);
        case 1: return random_.below(mtu_);
        case 2: return mtu_ * (1 + random_.below(3)) - 1 + random_.below(3);
        default: return random_.below(std::min(mtu_ * 24, shared_bytes));
        }
    }

    std::vector<Piece> cut(std::uint32_t length, std::uint32_t& used, std::uint32_t count) {
        std::vector<Piece> pieces;
        for (; count != 0; --count) {
            const std::uint32_t bytes = count == 1 ? length : random_.below(length + 1);
            used += 1 + random_.below(8);
            if (bytes != 0) pieces.push_back({used, bytes});
            used += bytes;
            length -= bytes;
        }
        return pieces;
    }

    std::uint32_t piece_count() { return 1 + random_.below(Program::most_pieces); }

    Step make_step(bool mistaken) {
        Step step;
        step.opcode = static_cast<Opcode>(random_.below(raw(Opcode::fetch_add) + 1));
        const bool atomic = step.opcode >= Opcode::compare_swap;
        step.length = atomic ? 8 : std::max(random_length(), mistaken ? 2U : 0U);
        step.local = cut(step.length, near_used_, atomic ? 1 : piece_count());
        step.remote_offset = atomic ? 8 * random_.below(atomic_words) : random_.below(shared_bytes - step.length + 1);
        step.immediate = random_.next();
        step.compare = random_.below(3);
        step.swap_or_add = random_.below(3);
        if (mistaken) {
            const Mistake remote = random_.chance(0.5) ? Mistake::remote_key : Mistake::remote_range;
            step.mistake = random_.chance(0.3) ? Mistake::local_key : step.is_send() ? Mistake::short_receive : remote;
        }
        if (step.is_send()) {
            const bool is_short = step.mistake == Mistake::short_receive;
            step.receive = cut(is_short ? step.length - 1 : step.length + random_.below(3), far_used_, piece_count());
        }
        step.flags = flags_for(step);
        return step;
    }

    std::uint8_t flags_for(const Step& step) {
        std::uint8_t flags = random_.chance(0.6) ? send_flags::signalled : 0;
        if (random_.chance(0.2)) flags |= send_flags::solicited;
        if (with_inline_data_ && step.opcode < Opcode::read && step.length <= Program::most_inline_bytes &&
            step.local.size() == 1 && step.mistake == Mistake::none && random_.chance(0.5))
            flags |= send_flags::inline_data;
        // Without a fence, a READ may see what a later request writes.
        const auto overlaps = [&](const Piece& read) {
            return read.offset < step.remote_offset + step.length && step.remote_offset < read.offset + read.length;
        };
        const bool writes = !step.is_send() && step.opcode != Opcode::read;
        if (random_.chance(0.05) || (writes && std::any_of(reads_.begin(), reads_.end(), overlaps))) {
            flags |= send_flags::fence;
            reads_.clear();
        }
        if (step.opcode == Opcode::read) reads_.push_back({step.remote_offset, step.length});
        return flags;
    }

    Random& random_;
    std::uint32_t mtu_;
    bool with_inline_data_;
    std::uint32_t near_used_ = 0;
    std::uint32_t far_used_ = shared_bytes;
    std::vector<Piece> reads_; ///< since the last fence
};

MemoryKey spoiled(MemoryKey key) { return MemoryKey{raw(key) ^ 0x55}; }

} // namespace

Program random_program(std::uint64_t seed, bool with_inline_data) {
    Random random{seed, "program"};
    Program program;
    if (random.chance(0.85))
        program.faults = {0.1 * random.fraction(), 0.05 * random.fraction(), 0.05 * random.fraction(),
                          0.02 * random.fraction()};
    program.connections.resize(1 + random.below(3));
    for (Connection& connection : program.connections) {
        connection.mtu = 256U << random.below(5);
        connection.read_depth = 1U << random.below(4);
        const std::uint64_t mistaken_flow = random.below(12);
        for (std::size_t host = 0; host < 2; ++host)
            connection.flows[host] = FlowMaker{random, connection.mtu, with_inline_data}.make(host == mistaken_flow);
    }
    return program;
}

SendRequest send_request(const Flow& flow, std::size_t index, const Placed& placed, std::vector<Sge>& sges) {
    const Step& step = flow.steps[index];
    sges.clear();
    for (const Piece& piece : step.local)
        sges.push_back({placed.near_address + piece.offset, piece.length, placed.near_key});
    SendRequest request{.id = index,
                        .opcode = step.opcode,
                        .flags = step.flags,
                        .sges = sges,
                        .remote_address = placed.far_address + step.remote_offset,
                        .remote_key = placed.far_key,
                        .immediate = step.immediate,
                        .compare = step.compare,
                        .swap_or_add = step.swap_or_add};
    if ((step.flags & send_flags::inline_data) != 0) {
        request.inline_data = ConstBytes{flow.near}.subspan(step.local[0].offset, step.length);
        request.sges = {};
    }
    if (step.mistake == Mistake::local_key) sges.back().key = spoiled(placed.near_key);
    if (step.mistake == Mistake::remote_key) request.remote_key = spoiled(placed.far_key);
    if (step.mistake == Mistake::remote_range)
        request.remote_address = placed.far_address + round_up(flow.far.size() - step.length + 1, 8);
    return request;
}

std::vector<Sge> receive_sges(const Step& step, const Placed& placed) {
    std::vector<Sge> sges;
    sges.reserve(step.receive.size());
    for (const Piece& piece : step.receive)
        sges.push_back({placed.far_address + piece.offset, piece.length, placed.far_key});
    return sges;
}

} // namespace rnicsim::rig
