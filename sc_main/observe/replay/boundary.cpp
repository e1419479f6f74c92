#include <rnicsim/observe/replay/boundary.hpp>

namespace rnicsim::replay {
namespace {

/// Part of the format. It tells apart what differs by accident, and no more.
std::uint64_t digest_of(ConstBytes bytes) {
    std::uint64_t digest = 0;
    for (std::size_t at = 0; at < bytes.size(); at += sizeof digest) {
        std::uint64_t word = 0;
        std::memcpy(&word, &bytes[at], std::min(sizeof word, bytes.size() - at));
        digest = (std::rotl(digest, 23) ^ word) * 0x9e37'79b9'7f4a'7c15;
    }
    return digest;
}

Header header_of(Kind kind, std::uint32_t port, Time at, std::uint64_t address, ConstBytes bytes) {
    return {
        .kind = kind, .port = port, .time = at, .address = address, .length = static_cast<std::uint32_t>(bytes.size())};
}

} // namespace

Boundary::Boundary(System& system) : system(system) {
    for (std::uint32_t port = 0; port < system.ports(); ++port) {
        if (port < system.size()) tap_host(port);
        if (system.inlet(port) == nullptr) continue;
        system.inlet(port)->on_arrival = [this, port](ConstBytes frame) {
            note(header_of(Kind::peer_frame, port, now(), 0, frame), text_of(frame));
        };
    }
}

bool Boundary::admit(const Module& module, Time at, const Diagnosis& diagnosis) {
    return note({.kind = Kind::diagnosis, .time = at},
                fmt::format("{}\n{}\n{}\n{}\n{}", module.name(), diagnosis.rule, diagnosis.subject, diagnosis.detail,
                            diagnosis.reaction));
}

void Boundary::tap_host(std::uint32_t port) {
    host::Host& host = system.node(port).host;
    host.root_complex.on_passage = [this, port](pcie::RootComplex::Passage passage, const Payload& payload, Time at) {
        take_transaction(port, passage, payload, at);
    };
    host.memory.intercept = [this, port](std::uint64_t address, Bytes bytes, bool is_write, Time at) {
        if (!is_write) return access_memory(header_of(Kind::dma_read, port, at, address, bytes), bytes, {});
        const std::uint64_t digest = digest_of(bytes);
        return access_memory(header_of(Kind::dma_write, port, at, address, bytes), bytes, text_of(bytes_of(digest)));
    };
    net::Lane::Tap& tap = system.fabric().lane_from(port).on_entry;
    tap = [this, port, capture = tap](ConstBytes frame, Time at) {
        if (note_digest(header_of(Kind::frame, port, at, 0, frame), frame) && capture) capture(frame, at);
    };
}

void Boundary::take_transaction(std::uint32_t port, pcie::RootComplex::Passage passage, const Payload& payload,
                                Time at) {
    using enum pcie::RootComplex::Passage;
    const ConstBytes bytes = data_of(payload);
    const bool is_write = payload.is_write();
    if (passage == answer) {
        // In `lt` an answer returns in software's own thread, and so has no fixed place among the other records.
        if (!is_write && SimulationContext::outermost().settings.timing == Timing::at)
            note_digest(header_of(Kind::answer, port, at, 0, bytes), bytes);
    } else if (passage == message) {
        note_digest(header_of(Kind::interrupt, port, at, payload.get_address(), bytes), bytes);
    } else {
        const Kind kind = passage == config ? (is_write ? Kind::config_write : Kind::config_read)
                                            : (is_write ? Kind::mmio_write : Kind::mmio_read);
        note(header_of(kind, port, at, payload.get_address(), bytes), is_write ? text_of(bytes) : "");
    }
}

bool Boundary::note_digest(Header header, ConstBytes bytes) {
    const std::uint64_t digest = digest_of(bytes);
    return note(header, text_of(bytes_of(digest)));
}

} // namespace rnicsim::replay
