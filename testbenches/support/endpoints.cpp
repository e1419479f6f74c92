#include <support/endpoints.hpp>

namespace rnicsim::bench {
namespace {

Access record_access(const Payload& payload, Time at) {
    const Bytes data = data_of(payload);
    return {
        payload.get_command(), payload.get_address(), {data.begin(), data.end()}, payload.get_response_status(), at};
}

} // namespace

std::vector<Time> times_of(const std::vector<Access>& accesses) {
    std::vector<Time> times(accesses.size());
    std::transform(accesses.begin(), accesses.end(), times.begin(), [](const Access& access) { return access.at; });
    return times;
}

Initiator::Initiator(const sc_core::sc_module_name& name)
    : Module(name), socket("socket", [this](Payload& payload, Time at) {
          responses.push_back(record_access(payload, at));
          payload.release();
          latest_response_ = std::max(latest_response_, at);
          --outstanding_;
          responded_.notify();
          SimulationContext::outermost().scheduler.yield();
      }) {}

void Initiator::post(tlm::tlm_command command, std::uint64_t address, ConstBytes data, Duration after) {
    const Buffer buffer = Buffer::copy_of(data);
    Transaction& transaction = Transaction::make(command, address, buffer.bytes(), buffer);
    if (prepare) prepare(transaction);
    ++outstanding_;
    socket.send(transaction, now() + after);
}

void Initiator::wait_for_responses() {
    while (outstanding_ > 0) wait(responded_);
    wait(to_sc_time(latest_response_ - kernel_time()));
}

Access Initiator::write(std::uint64_t address, ConstBytes data) {
    post_write(address, data);
    wait_for_responses();
    return responses.back();
}

Access Initiator::read(std::uint64_t address, std::size_t length) {
    post(tlm::TLM_READ_COMMAND, address, std::vector<std::uint8_t>(length));
    wait_for_responses();
    return responses.back();
}

Target::Target(const sc_core::sc_module_name& name)
    : Module(name), socket("socket", [this](Payload& payload, Time at, Timing) { serve(payload, at); }) {
    socket.keeps_order = true;
}

void Target::serve(Payload& payload, Time at) {
    if (on_request) on_request(payload, at);
    payload.set_response_status(status);
    if (payload.is_response_ok() && payload.is_write()) poke(payload.get_address(), data_of(payload));
    if (payload.is_response_ok() && payload.is_read()) {
        const auto bytes = peek(payload.get_address(), payload.get_data_length());
        std::copy(bytes.begin(), bytes.end(), payload.get_data_ptr());
    }
    requests.push_back(record_access(payload, at));
    if (holding) {
        held_.emplace_back(&payload, at);
    } else {
        socket.respond(payload, at + latency);
    }
}

void Target::release() {
    holding = false;
    for (const auto& [payload, at] : std::exchange(held_, {})) socket.respond(*payload, std::max(at, now()) + latency);
}

void Target::poke(std::uint64_t address, ConstBytes data) {
    while (!data.empty()) {
        const std::size_t offset = address % sizeof(Page);
        const std::size_t length = std::min(data.size(), sizeof(Page) - offset);
        std::copy_n(data.begin(), length, &pages_[address / sizeof(Page)][offset]);
        address += length;
        data = data.subspan(length);
    }
}

std::vector<std::uint8_t> Target::peek(std::uint64_t address, std::size_t length) const {
    std::vector<std::uint8_t> bytes(length);
    for (std::size_t i = 0; i < length; ++i) {
        const auto page = pages_.find((address + i) / sizeof(Page));
        if (page != pages_.end()) bytes[i] = page->second[(address + i) % sizeof(Page)];
    }
    return bytes;
}

} // namespace rnicsim::bench
