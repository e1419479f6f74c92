#include "operations.hpp"

#include <algorithm>
#include <cstring>

#include <unistd.h>

namespace check {
namespace {

using Data = std::vector<std::uint8_t>;

constexpr std::uint32_t grh_bytes = 40;
constexpr std::uint32_t guard_bytes = 64;

Data noise(std::uint64_t seed, std::size_t size) {
    std::mt19937_64 random(seed);
    Data data(size + 8);
    for (std::size_t i = 0; i < size; i += 8) {
        const std::uint64_t word = random();
        std::memcpy(&data[i], &word, 8);
    }
    data.resize(size);
    return data;
}

/// Up to three pieces at random places of one arena, with guard bytes around each. Only the side that owns it
/// touches the memory.
class Buffer {
public:
    Buffer(const Run& run, std::uint32_t size, std::uint32_t most_pieces, std::uint32_t alignment = 1)
        : arena_(&run.arenas[run.random() % run.arenas.size()]), seed_(run.random()) {
        if (arena_->bytes.size() < size + arena_slack) arena_ = run.arenas.data();
        const std::uint32_t count = std::min<std::uint32_t>(size, 1 + run.random() % most_pieces);
        end_ = start_ = run.random() % 4096;
        for (std::uint32_t left = size, i = count; i > 0; --i) {
            const std::uint32_t length = i == 1 ? left : 1 + run.random() % (left - i + 1);
            end_ += guard_bytes + run.random() % 64;
            // Arenas begin one byte past an aligned address.
            end_ += (alignment - (end_ + 1) % alignment) % alignment;
            pieces_.push_back({end_, length});
            end_ += length;
            left -= length;
        }
        end_ += guard_bytes;
    }

    /// Fills the pieces with `contents`, as far as those go, and all else with noise.
    void prepare(const Data& contents = {}) const { std::ranges::copy(image(contents), &arena_->bytes[start_]); }

    /// Checks every byte against what prepare() would have left, but for the first `unknown` ones of the contents.
    void verify(Data contents, std::uint32_t unknown = 0) const {
        for (std::uint32_t i = 0, done = 0; done < unknown; done += pieces_[i++].length) {
            std::copy_n(&arena_->bytes[pieces_[i].offset], std::min(pieces_[i].length, unknown - done),
                        &contents[done]);
        }
        const Data expected = image(contents);
        const auto [wanted, found] = std::mismatch(expected.begin(), expected.end(), &arena_->bytes[start_]);
        if (wanted == expected.end()) return;
        throw Failure("around " + std::to_string(contents.size()) + " bytes of data, byte " +
                      std::to_string(wanted - expected.begin()) + " is " + std::to_string(*found) + " instead of " +
                      std::to_string(*wanted));
    }

    std::vector<ibv_sge> sges() const {
        std::vector<ibv_sge> list;
        for (const Piece& piece : pieces_) {
            list.push_back(
                {reinterpret_cast<std::uintptr_t>(&arena_->bytes[piece.offset]), piece.length, arena_->region->lkey});
        }
        return list;
    }
    std::uint64_t peer_address() const { return arena_->peer_address + (pieces_.empty() ? start_ : pieces_[0].offset); }
    std::uint32_t peer_key() const { return arena_->peer_key; }

private:
    struct Piece {
        std::size_t offset;
        std::uint32_t length;
    };

    Data image(const Data& contents) const {
        Data all = noise(seed_, end_ - start_);
        auto next = contents.begin();
        for (const Piece& piece : pieces_) {
            const auto length = std::min<std::ptrdiff_t>(piece.length, contents.end() - next);
            std::copy_n(next, length, &all[piece.offset - start_]);
            next += length;
        }
        return all;
    }

    Arena* arena_;
    std::uint64_t seed_;
    std::size_t start_ = 0;
    std::size_t end_ = 0;
    std::vector<Piece> pieces_;
};

std::vector<std::uint32_t> sizes_for(const Run& run) {
    const std::uint32_t mtu = run.endpoint.mtu_bytes();
    const std::uint32_t largest = run.type == IBV_QPT_UD ? std::min(run.largest, mtu) : run.largest;
    std::vector<std::uint32_t> sizes{0, 1, 2, 3, 4, 63, 64, 65, mtu - 1, mtu, mtu + 1, 2 * mtu, 3 * mtu + 5, largest};
    for (int i = 0; i < 4; ++i) sizes.push_back(run.random() % (largest + 1) >> (3 * i));
    std::erase_if(sizes, [&](std::uint32_t size) { return size > largest; });
    return sizes;
}

ibv_send_wr request_for(std::uint64_t id, ibv_wr_opcode opcode, std::vector<ibv_sge>& sges) {
    return {.wr_id = id,
            .sg_list = sges.data(),
            .num_sge = static_cast<int>(sges.size()),
            .opcode = opcode,
            .send_flags = IBV_SEND_SIGNALED};
}

void complete(const Run& run, const ibv_send_wr& request, ibv_wc_opcode opcode) {
    run.endpoint.post_send(request);
    expect(run.endpoint.take_send_completion(request.wr_id).opcode == opcode, "the completion has the wrong opcode");
}

void check_arrival(const ibv_wc& completion, ibv_wc_opcode opcode, std::uint32_t size, const ibv_send_wr& request) {
    const bool immediate = request.opcode == IBV_WR_SEND_WITH_IMM || request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
    expect(completion.opcode == opcode, "the receive completion has the wrong opcode");
    expect(completion.byte_len == size,
           std::to_string(completion.byte_len) + " bytes arrived of " + std::to_string(size));
    expect(((completion.wc_flags & IBV_WC_WITH_IMM) != 0) == immediate, "the flag for immediate data is wrong");
    expect(!immediate || completion.imm_data == request.imm_data, "the immediate data is wrong");
}

void go_inline_at_random(const Run& run, ibv_send_wr& request, std::uint32_t size) {
    if (run.random() % 2 == 0 && size > 0 && size <= run.endpoint.inline_bytes()) request.send_flags |= IBV_SEND_INLINE;
}

/// The initiator's completion does not promise that data is in the target's memory, but one at the target does.
void await_landing(const Run& run) {
    std::vector<ibv_sge> none;
    if (!run.initiator) run.endpoint.post_receive(0, none);
    run.peer.meet();
    if (run.initiator) return complete(run, request_for(0, IBV_WR_SEND, none), IBV_WC_SEND);
    run.endpoint.take_receive_completion(0);
}

template <ibv_wr_opcode opcode>
void check_send(const Run& run) {
    const std::uint32_t header = run.type == IBV_QPT_UD ? grh_bytes : 0;
    for (const std::uint32_t size : sizes_for(run)) {
        Data data = noise(run.random(), size);
        const Buffer source(run, size, Endpoint::most_sges);
        const Buffer sink(run, header + size + run.random() % 2 * 100, Endpoint::most_sges);
        auto sges = run.initiator ? source.sges() : sink.sges();
        ibv_send_wr request = request_for(run.random(), opcode, sges);
        request.imm_data = static_cast<std::uint32_t>(run.random());
        go_inline_at_random(run, request, size);
        if (run.initiator) {
            source.prepare(data);
            run.peer.meet();
            complete(run, request, IBV_WC_SEND);
            source.verify(data);
            continue;
        }
        sink.prepare();
        run.endpoint.post_receive(request.wr_id, sges);
        run.peer.meet();
        const ibv_wc completion = run.endpoint.take_receive_completion(request.wr_id);
        check_arrival(completion, IBV_WC_RECV, header + size, request);
        expect(header == 0 ||
                   (completion.src_qp == run.endpoint.peer_qp_number() && (completion.wc_flags & IBV_WC_GRH) != 0),
               "the datagram's source is wrong");
        data.insert(data.begin(), header, 0);
        sink.verify(data, header);
    }
}

template <ibv_wr_opcode opcode>
void check_write(const Run& run) {
    constexpr bool immediate = opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
    for (const std::uint32_t size : sizes_for(run)) {
        const Data data = noise(run.random(), size);
        const Buffer source(run, size, Endpoint::most_sges);
        const Buffer sink(run, size, 1);
        auto sges = source.sges();
        ibv_send_wr request = request_for(run.random(), opcode, sges);
        request.imm_data = static_cast<std::uint32_t>(run.random());
        request.wr.rdma = {sink.peer_address(), sink.peer_key()};
        go_inline_at_random(run, request, size);
        if (run.initiator) {
            source.prepare(data);
            run.peer.meet();
            complete(run, request, IBV_WC_RDMA_WRITE);
        } else {
            sink.prepare();
            if (immediate) run.endpoint.post_receive(request.wr_id, {});
            run.peer.meet();
            if (immediate) {
                check_arrival(run.endpoint.take_receive_completion(request.wr_id), IBV_WC_RECV_RDMA_WITH_IMM, size,
                              request);
            }
        }
        if (!immediate) await_landing(run);
        (run.initiator ? source : sink).verify(data);
    }
}

void check_read(const Run& run) {
    for (const std::uint32_t size : sizes_for(run)) {
        const Data data = noise(run.random(), size);
        const Buffer source(run, size, 1);
        const Buffer sink(run, size, Endpoint::most_sges);
        auto sges = sink.sges();
        ibv_send_wr request = request_for(run.random(), IBV_WR_RDMA_READ, sges);
        request.wr.rdma = {source.peer_address(), source.peer_key()};
        run.initiator ? sink.prepare() : source.prepare(data);
        run.peer.meet();
        if (run.initiator) complete(run, request, IBV_WC_RDMA_READ);
        run.peer.meet();
        (run.initiator ? sink : source).verify(data);
    }
}

Data bytes_of(std::uint64_t value) {
    Data data(8);
    std::memcpy(data.data(), &value, 8);
    return data;
}

template <ibv_wr_opcode opcode>
void check_atomic(const Run& run) {
    constexpr bool adds = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    for (int round = 0; round < 6; ++round) {
        const std::uint64_t before = run.random();
        const std::uint64_t operand = !adds && round % 2 == 0 ? before : run.random();
        const std::uint64_t swap = run.random();
        const std::uint64_t after = adds ? before + operand : operand == before ? swap : before;
        const Buffer target(run, 8, 1, 8);
        const Buffer result(run, 8, 1, 8);
        auto sges = result.sges();
        ibv_send_wr request = request_for(run.random(), opcode, sges);
        request.wr.atomic = {target.peer_address(), operand, swap, target.peer_key()};
        run.initiator ? result.prepare() : target.prepare(bytes_of(before));
        run.peer.meet();
        if (run.initiator) complete(run, request, adds ? IBV_WC_FETCH_ADD : IBV_WC_COMP_SWAP);
        await_landing(run);
        run.initiator ? result.verify(bytes_of(before)) : target.verify(bytes_of(after));
    }
}

/// Full queues of messages, of which only the last is signalled, until the rings have wrapped.
void check_burst(const Run& run) {
    constexpr std::uint32_t size = 200;
    const std::uint32_t header = run.type == IBV_QPT_UD ? grh_bytes : 0;
    const Arena& arena = run.arenas[0];
    const auto slot = [&](std::uint32_t index) { return &arena.bytes[index * (size + grh_bytes)]; };
    for (int round = 0; round < 5; ++round) {
        const Data data = noise(run.random(), Endpoint::depth * size);
        if (run.initiator) run.peer.meet();
        for (std::uint32_t i = 0; i < Endpoint::depth; ++i) {
            std::vector sges{ibv_sge{reinterpret_cast<std::uintptr_t>(slot(i)), size, arena.region->lkey}};
            if (run.initiator) {
                std::copy_n(&data[i * size], size, slot(i));
                ibv_send_wr request = request_for(i, IBV_WR_SEND, sges);
                if (i + 1 < Endpoint::depth) request.send_flags = 0;
                run.endpoint.post_send(request);
            } else {
                sges[0].length += header;
                run.endpoint.post_receive(i, sges);
            }
        }
        if (run.initiator) {
            run.endpoint.take_send_completion(Endpoint::depth - 1);
            continue;
        }
        run.peer.meet();
        for (std::uint32_t i = 0; i < Endpoint::depth; ++i) {
            expect(run.endpoint.take_receive_completion(i).byte_len == header + size, "a message has the wrong length");
            expect(std::equal(slot(i) + header, slot(i) + header + size, &data[i * size]),
                   "a message has wrong contents");
        }
    }
}

/// A write that ends one byte past its region changes nothing, and breaks the connection on both sides.
void check_access_error(const Run& run) {
    const Arena& arena = run.arenas[0];
    const Buffer source(run, 16, 1);
    const auto tail = arena.bytes.last(15);
    if (!run.initiator) {
        std::ranges::fill(tail, 0xa5);
        run.peer.meet();
        run.device.await_event(IBV_EVENT_QP_ACCESS_ERR);
        expect(std::ranges::count(tail, 0xa5) == 15, "a refused write changed memory");
        return;
    }
    source.prepare();
    auto sges = source.sges();
    ibv_send_wr request = request_for(1, IBV_WR_RDMA_WRITE, sges);
    request.wr.rdma = {arena.peer_address + arena.bytes.size() - tail.size(), arena.peer_key};
    run.peer.meet();
    run.endpoint.post_send(request);
    run.endpoint.take_send_completion(1, IBV_WC_REM_ACCESS_ERR);
    // A provider that knows of the failure may refuse a further request instead of flushing it.
    request.wr_id = 2;
    ibv_send_wr* refused = nullptr;
    const int error = ibv_post_send(run.endpoint.qp(), &request, &refused);
    if (error == EINVAL) return run.endpoint.expect_no_completion();
    succeed(error, "ibv_post_send");
    run.endpoint.take_send_completion(2, IBV_WC_WR_FLUSH_ERR);
}

/// A short message that the initiator sends when both have come here, into a receive that is already posted.
class Note {
public:
    Note(const Run& run, std::uint64_t id)
        : run_(run), id_(id), header_(run.type == IBV_QPT_UD ? grh_bytes : 0), data_(noise(run.random(), 32)),
          bytes_(run.arenas[0].bytes.subspan(id * 128, 128)) {
        std::ranges::fill(bytes_, 0);
        auto room = sges(bytes_.size());
        if (!run.initiator) run.endpoint.post_receive(id, room);
    }

    void send(unsigned flags = 0) const {
        run_.peer.meet();
        if (!run_.initiator) return;
        std::ranges::copy(data_, bytes_.begin());
        auto source = sges(data_.size());
        ibv_send_wr request = request_for(id_, IBV_WR_SEND, source);
        request.send_flags |= flags;
        complete(run_, request, IBV_WC_SEND);
    }

    void take() const {
        if (run_.initiator) return;
        run_.endpoint.take_receive_completion(id_);
        expect(std::ranges::equal(data_, bytes_.subspan(header_, data_.size())), "a message arrived with wrong bytes");
    }

private:
    std::vector<ibv_sge> sges(std::size_t size) const {
        return {{reinterpret_cast<std::uintptr_t>(bytes_.data()), static_cast<std::uint32_t>(size),
                 run_.arenas[0].region->lkey}};
    }

    const Run& run_;
    std::uint64_t id_;
    std::uint32_t header_;
    Data data_;
    std::span<std::uint8_t> bytes_;
};

void check_solicited(const Run& run) {
    const Note plain(run, 0);
    const Note solicited(run, 1);
    if (!run.initiator) succeed(ibv_req_notify_cq(run.endpoint.qp()->recv_cq, 1), "ibv_req_notify_cq");
    plain.send();
    run.peer.meet();
    expect(run.initiator || !run.endpoint.take_event(200), "a message that was not solicited raised an event");
    solicited.send(IBV_SEND_SOLICITED);
    expect(run.initiator || run.endpoint.take_event(60'000), "a solicited message raised no event");
    plain.take();
    solicited.take();
}

/// The group is that of all hosts on the link, which no switch and no IP stack has to be told of.
void check_multicast(const Run& run) {
    const bool ipv4 = run.device.gid.global.subnet_prefix == 0;
    const ibv_gid group = ipv4 ? ibv_gid{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 224, 0, 0, 1}}
                               : ibv_gid{{0xff, 0x02, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};
    const Note to_member(run, 0);
    const Note to_nobody(run, 1);
    if (run.initiator) run.endpoint.send_to_group(group);
    if (!run.initiator) succeed(ibv_attach_mcast(run.endpoint.qp(), &group, 0), "ibv_attach_mcast");
    to_member.send();
    to_member.take();
    if (!run.initiator) succeed(ibv_detach_mcast(run.endpoint.qp(), &group, 0), "ibv_detach_mcast");
    to_nobody.send();
    usleep(100'000);
}

void check_srq_limit(const Run& run) {
    const std::array notes{Note(run, 0), Note(run, 1), Note(run, 2), Note(run, 3)};
    ibv_srq_attr limit{.srq_limit = 3};
    if (!run.initiator) succeed(ibv_modify_srq(run.endpoint.srq(), &limit, IBV_SRQ_LIMIT), "ibv_modify_srq");
    for (const Note& note : std::span(notes).first(2)) {
        note.send();
        note.take();
    }
    if (!run.initiator) run.device.await_event(IBV_EVENT_SRQ_LIMIT_REACHED);
}

/// For a wire that loses frames: nine messages in ten must arrive, in order, and each of those intact.
void check_lossy_stream(const Run& run) {
    constexpr std::uint32_t messages = 400;
    constexpr std::uint32_t burst = Endpoint::depth / 2;
    constexpr std::uint32_t room = 512;
    const std::uint32_t header = run.type == IBV_QPT_UD ? grh_bytes : 0;
    const Arena& arena = run.arenas[0];
    const auto message = [seed = run.random()](std::uint32_t number) { return noise(seed + number, 1 + number); };
    const auto slot_of = [&](std::uint64_t slot, std::size_t size) {
        return std::vector<ibv_sge>{{reinterpret_cast<std::uintptr_t>(&arena.bytes[slot * room]),
                                     static_cast<std::uint32_t>(size), arena.region->lkey}};
    };
    const auto send = [&](std::uint32_t number) {
        std::ranges::copy(message(number), arena.bytes.begin());
        auto sges = slot_of(0, message(number).size());
        ibv_send_wr request = request_for(number, IBV_WR_SEND_WITH_IMM, sges);
        request.imm_data = number;
        complete(run, request, IBV_WC_SEND);
    };
    const auto offer = [&](std::uint64_t slot) {
        auto sges = slot_of(slot, room);
        run.endpoint.post_receive(slot, sges);
    };
    std::uint32_t arrived = 0;
    std::uint32_t next = 0;
    const auto take_until = [&](std::uint32_t end) {
        for (int naps = 0; next < end && naps < 100;) {
            ibv_wc taken{};
            if (ibv_poll_cq(run.endpoint.qp()->recv_cq, 1, &taken) == 0) {
                ++naps;
                usleep(10'000);
                continue;
            }
            expect(taken.status == IBV_WC_SUCCESS && taken.imm_data >= next && taken.imm_data < messages,
                   "a message failed or came out of order");
            expect(std::ranges::equal(message(taken.imm_data),
                                      arena.bytes.subspan(taken.wr_id * room + header, taken.byte_len - header)),
                   "a message arrived with wrong bytes");
            next = taken.imm_data + 1;
            ++arrived;
            offer(taken.wr_id);
        }
    };

    for (std::uint32_t slot = 0; !run.initiator && slot < Endpoint::depth; ++slot) offer(slot);
    for (std::uint32_t first = 0; first < messages; first += burst) {
        run.peer.meet();
        for (std::uint32_t i = 0; run.initiator && i < burst; ++i) send(first + i);
        run.peer.meet();
        if (!run.initiator) take_until(first + burst);
    }
    expect(run.initiator || arrived >= messages / 10 * 9, "only " + std::to_string(arrived) + " messages arrived");
}

} // namespace

std::span<const Operation> all_operations() {
    static constexpr std::array operations{
        Operation{"send", true, true, check_send<IBV_WR_SEND>},
        Operation{"send-immediate", true, true, check_send<IBV_WR_SEND_WITH_IMM>},
        Operation{"write", true, false, check_write<IBV_WR_RDMA_WRITE>},
        Operation{"write-immediate", true, false, check_write<IBV_WR_RDMA_WRITE_WITH_IMM>},
        Operation{"read", false, false, check_read},
        Operation{"compare-swap", false, false, check_atomic<IBV_WR_ATOMIC_CMP_AND_SWP>},
        Operation{"fetch-add", false, false, check_atomic<IBV_WR_ATOMIC_FETCH_AND_ADD>},
        Operation{"burst", true, true, check_burst},
        Operation{"access-error", false, false, check_access_error},
        Operation{"solicited", true, true, check_solicited, true},
        Operation{"multicast", false, true, check_multicast, true},
        Operation{"srq-limit", false, true, check_srq_limit, true},
        Operation{"lossy-stream", true, true, check_lossy_stream, true},
    };
    return operations;
}

} // namespace check
