#include <rnicsim/conformance/asker.hpp>

#include <rnicsim/abi/names.hpp>

namespace rnicsim::conformance {
namespace {

bool takes_receive(Opcode opcode) {
    return opcode >= Opcode::write_with_immediate && opcode <= Opcode::send_with_immediate;
}

} // namespace

Asker::Asker(Trial& trial, const Connection& connection)
    : pair(trial.connect(connection)), first_psn(connection.send_psn), trial_(trial) {
    const Bytes far = trial.peer.memory(pair.peer.address, connection.bytes);
    far_.assign(far.begin(), far.end());
}

Opcode Asker::message_opcode() const { return trial_.offer.has(feature::makes_write) ? Opcode::write : Opcode::send; }

Request Asker::post(Opcode opcode, std::uint32_t offset, std::uint32_t bytes, std::uint64_t swap_or_add,
                    std::uint64_t compare) {
    const std::uint64_t id = ++last_id_;
    bytes = trial_.length(bytes);
    const Request request{id,
                          opcode,
                          0,
                          pair.design.address + offset,
                          bytes,
                          pair.peer.address + offset,
                          pair.peer.key,
                          static_cast<std::uint32_t>(0x01020304 * id),
                          compare,
                          swap_or_add};
    if (opcode < Opcode::read) std::copy_n(pair.memory.begin() + offset, bytes, far_.begin() + offset);
    if (opcode == Opcode::read) std::copy_n(far_.begin() + offset, bytes, pair.memory.begin() + offset);
    if (opcode > Opcode::read) {
        const auto word = originals_[id] = load<std::uint64_t>(&far_[offset]);
        store(&far_[offset], opcode == Opcode::fetch_add ? word + swap_or_add : word == compare ? swap_or_add : word);
    }
    if (takes_receive(opcode))
        trial_.peer.post_receive(pair.peer.qp, {.id = id, .address = request.remote_address, .length = bytes});
    end_psn_ += check::packets_in(bytes, pair.connection.mtu);
    outstanding_.push_back(request);
    trial_.design.post_send(pair.design.qp, request);
    return request;
}

void Asker::expect_effect(const Request& request) {
    if (takes_receive(request.opcode)) {
        const Completion receive = trial_.peer.poll(pair.peer.qp).value_or(Completion{.status = Status::general_error});
        const bool has_immediate = (receive.flags & completion_flags::has_immediate) != 0;
        require(receive.status == Status::success && receive.length == request.length &&
                    has_immediate == (request.opcode != Opcode::send),
                "request {} has not arrived as {} of {} bytes", request.id, name_of(request.opcode), request.length);
        require(!has_immediate || receive.immediate == request.immediate,
                "request {} has brought the immediate data {:#x}, not {:#x}", request.id, receive.immediate,
                request.immediate);
    } else if (request.opcode > Opcode::read) {
        // Adapters differ in the byte order in which they store it.
        const Bytes result = Bytes(pair.memory).subspan(request.address - pair.design.address, 8);
        trial_.design.read_memory(pair.design.qp, request.address, result);
        const auto found = load<std::uint64_t>(result.data());
        const std::uint64_t original = originals_.at(request.id);
        require(found == original || big_endian(found) == original, "request {} has stored {:#x}, not {:#x}",
                request.id, found, original);
    }
}

void Asker::expect_done(Duration longer) {
    const auto progress = [this] { return trial_.peer.progress_of(pair.peer.qp); };
    trial_.await([&] { return !progress().expected_psn.before(end_psn_) || progress().state == QpState::error; },
                 longer);
    roce::Psn end = outstanding_psn_;
    for (const Request& request : outstanding_) {
        end += check::packets_in(request.length, pair.connection.mtu);
        require(!progress().expected_psn.before(end),
                "request {}, {} of {} bytes, has not arrived: the peer still waits for PSN {}", request.id,
                name_of(request.opcode), request.length, progress().expected_psn.value());
    }
    require(progress().expected_psn == end_psn_, "packets have come from PSN {} on, which no request stands for",
            end_psn_.value());
    outstanding_psn_ = end_psn_;
    if (!trial_.offer.has(feature::completions)) trial_.await([] { return false; }, longer);
    for (const Request& request : std::exchange(outstanding_, {})) {
        trial_.expect_completion(pair, request.id, Status::success, longer);
        expect_effect(request);
    }
    const Bytes far = trial_.peer.memory(pair.peer.address, far_.size());
    const auto [wrong, right] = std::ranges::mismatch(far, far_);
    if (wrong != far.end())
        throw Failure(
            fmt::format("byte {} of the peer's region is {:#04x}, not {:#04x}", wrong - far.begin(), *wrong, *right));
    trial_.expect_memory(pair);
}

void Asker::add_fault(std::string_view rule, std::uint32_t index) {
    trial_.peer.add_fault(fmt::format("{} psn={}", rule, (first_psn + index).value()));
}

std::vector<const Seen*> Asker::copies(std::uint32_t index) const {
    std::vector<const Seen*> found = trial_.requests(pair);
    std::erase_if(found, [&](const Seen* seen) { return !seen->packet || seen->packet->psn != first_psn + index; });
    return found;
}

void Asker::await_copies(std::uint32_t index, std::size_t count, Duration longer) {
    const bool have_come = trial_.await([&] { return copies(index).size() >= count; }, longer);
    require(have_come, "PSN {} has come {} times, not {}", (first_psn + index).value(), copies(index).size(), count);
}

roce::Packet Asker::ack(std::uint32_t index, std::uint32_t msn) const {
    roce::Packet packet = trial_.packet(pair, roce::Operation::acknowledge, first_psn + index);
    packet.message_number = msn;
    return packet;
}

} // namespace rnicsim::conformance
