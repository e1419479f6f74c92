#include <rnicsim/adapter/dma_engine.hpp>

#include <rnicsim/tlm/range_check.hpp>

namespace rnicsim::adapter {

void DmaEngine::Parameters::declare(ParameterList& list) {
    list.add("latency", latency, {0ns, 100us}, "From an engine's request to the link");
    list.add("request_time", request_time, {0ns, 100us}, "How long each read or write occupies the way out");
    list.add_binary_size("burst_size", burst_size, {4, 4096}, "Data crosses the on-chip bus in whole bursts of this");
    list.add("burst_time", burst_time, {0ns, 100us}, "How long one burst occupies that bus, each way; 0 is no limit");
}

DmaEngine::DmaEngine(const sc_core::sc_module_name& name, const Parameters& parameters,
                     const pcie::LinkParameters& link)
    : DmaBlock(name), upstream(
                          "upstream", [this](Payload& payload, Time at) { finish(payload, at); }, Ordering::here),
      parameters_(in_range(parameters)), link_(in_range(link)), longest_read_(link.tags * link.max_read_request),
      longest_write_(std::min(link.posted_header_credits * link.max_payload, link.posted_data_credits / 16 * 16)) {
    reads_.packets = link.tags;
    writes_.packets = link.posted_header_credits;
    writes_.bytes = static_cast<std::uint32_t>(link.posted_data_credits);
    if (link.has_read_credits()) read_credits_ = std::make_unique<ReadCredits>(link);
    if (parameters.request_time + parameters.burst_time != 0ns) bus_ = std::make_unique<Bus>(*this);
    upstream.on_dmi_invalidated = [this](std::uint64_t, std::uint64_t) { direct_ranges_.clear(); };
}

void DmaEngine::attach(const char* client_name, AnyInitiator& client) {
    const ParentScope inside(this);
    const auto take = [this, index = clients_.size()](Payload& payload, Time at, Timing) {
        accept(*clients_[index], payload, at);
    };
    TargetSocket& socket = *clients_.emplace_back(std::make_unique<TargetSocket>(client_name, take));
    socket.keeps_order = true;
    socket.on_debug = [this](Payload& payload) { return upstream.debug(payload); };
    socket.bind(client);
}

std::vector<Limit> DmaEngine::limits() const {
    std::vector<Limit> limits{{"posted_header_credits", &writes_.out_of_packets},
                              {"posted_data_credits", &writes_.out_of_bytes},
                              {"tags", &reads_.out_of_packets}};
    if (read_credits_) read_credits_->add_limits(limits);
    return limits;
}

inline DmaEngine::Request DmaEngine::request_for(TargetSocket& client, Payload& payload) {
    const std::uint64_t address = payload.get_address();
    const std::uint32_t size = payload.get_data_length();
    Request request{&payload, &client, writes_accepted_};
    if (payload.is_write()) {
        request.packets = link_.write_packets(address, size);
        request.bytes = round_up(size, 16);
        ++writes_accepted_;
    } else {
        request.packets = link_.read_requests(address, size);
    }
    return request;
}

inline bool DmaEngine::Pool::take(const Request& request, Time now) {
    while (!returning.empty() && returning.front().at <= now) {
        packets += returning.front().packets;
        bytes += returning.front().bytes;
        returning.drop_front();
    }
    if (packets < request.packets || bytes < request.bytes) return false;
    packets -= request.packets;
    bytes -= request.bytes;
    return true;
}

inline void DmaEngine::launch(Pool& pool, const Request& request, Time at) {
    pool.in_flight.push(request);
    if (&pool == &writes_) ++writes_issued_;
    if (bus_) [[unlikely]] {
        const std::uint64_t data = &pool == &writes_ ? request.payload->get_data_length() : 0;
        at = bus_->outbound.occupy(at, parameters_.request_time + parameters_.bus_time(data));
    }
    upstream.post(*request.payload, at + parameters_.latency);
}

void DmaEngine::accept(TargetSocket& client, Payload& payload, Time at) {
    const std::uint64_t address = payload.get_address();
    const std::uint32_t size = payload.get_data_length();
    ++(payload.is_write() ? write_count_ : read_count_);
    (payload.is_write() ? bytes_written_ : bytes_read_) += size;
    (payload.is_write() ? write_ : read_).pulse(1, at);
    address_.set(address, at);
    length_.set(size, at);
    if (logging()) {
        log("{} {} bytes at {:#x} for {}", payload.is_write() ? "write" : "read", size, address, client.basename());
    }
    if (write_posted.heard() && payload.is_write()) write_posted();
    if (loosely_timed()) return transfer_loosely(client, payload, at + parameters_.latency);

    if (link_.relaxed_ordering) [[unlikely]] {
        if (auto* ours = dynamic_cast<Transaction*>(&payload)) ours->relaxed = ours->content != WriteContent::control;
    }
    if (read_credits_ && !payload.is_write()) [[unlikely]]
        return queue_read(client, payload);
    if (address % 4 + size > (payload.is_write() ? longest_write_ : longest_read_))
        return queue_in_pieces(client, payload);
    const Request request = request_for(client, payload);
    Pool& pool = payload.is_write() ? writes_ : reads_;
    const auto all_gone = [this] { return reads_.waiting.empty() && writes_.waiting.empty(); };
    if (!issuing_ && all_gone() && pool.take(request, now())) [[likely]] {
        issuing_ = true;
        launch(pool, request, at);
        issuing_ = false;
        if (all_gone()) return;
    } else {
        pool.waiting.push(request);
    }
    issue();
}

std::uint64_t DmaEngine::longest_at(std::uint64_t address, bool write) const {
    return write ? longest_write_ - address % 4 : link_.longest_read(address);
}

void DmaEngine::queue_read(TargetSocket& client, Payload& payload) {
    if (payload.get_data_length() > longest_at(payload.get_address(), false)) return queue_in_pieces(client, payload);
    reads_.waiting.push(request_for(client, payload));
    issue();
}

void DmaEngine::queue_in_pieces(TargetSocket& client, Payload& whole) {
    const WriteContent content = ordered_as(whole);
    whole.set_response_status(tlm::TLM_OK_RESPONSE);
    std::uint64_t address = whole.get_address();
    for (Bytes rest = data_of(whole); !rest.empty(); ++pieces_left_[&whole]) {
        const Bytes part = rest.first(std::min<std::uint64_t>(rest.size(), longest_at(address, whole.is_write())));
        Transaction& piece = Transaction::make(whole.get_command(), address, part);
        if (all_bytes_disabled(whole)) piece.disable_bytes();
        piece.relaxed = content != WriteContent::control;
        if (piece.relaxed) piece.content = part.size() == rest.size() ? content : WriteContent::payload;
        Request request = request_for(client, piece);
        request.whole = &whole;
        (whole.is_write() ? writes_ : reads_).waiting.push(request);
        address += part.size();
        rest = rest.subspan(part.size());
    }
    issue();
}

bool DmaEngine::finish_piece(Payload& piece, Payload& whole) {
    if (!piece.is_response_ok()) {
        whole.set_response_status(piece.get_response_status());
        if (auto* ours = dynamic_cast<Transaction*>(&whole))
            ours->abandoned = static_cast<Transaction&>(piece).abandoned;
    }
    piece.release();
    if (--pieces_left_[&whole] != 0) return false;
    pieces_left_.erase(&whole);
    return true;
}

void DmaEngine::issue() {
    if (std::exchange(issuing_, true)) return; // a response inside send() has led back here
    for (bool progress = true; progress;) {
        progress =
            !reads_.waiting.empty() && reads_.waiting.front().writes_before <= writes_issued_ && issue_from(reads_);
        progress = progress || (!writes_.waiting.empty() && issue_from(writes_));
    }
    issuing_ = false;
}

bool DmaEngine::issue_from(Pool& pool) {
    const Time instant = now();
    const Request& next = pool.waiting.front();
    ReadCredits* const credits = &pool == &reads_ ? read_credits_.get() : nullptr;
    if (credits != nullptr && !credits->suffice_for(*next.payload, instant)) {
        ++credit_stalls_;
        retry_.wake_at(credits->next_return());
        return false;
    }
    const bool taken = pool.take(next, instant);
    pool.out_of_packets.set(!taken && pool.packets < next.packets, instant);
    pool.out_of_bytes.set(!taken && pool.bytes < next.bytes, instant);
    if (!taken) {
        ++(&pool == &reads_ ? tag_stalls_ : credit_stalls_);
        if (!pool.returning.empty()) retry_.wake_at(pool.returning.front().at);
        return false;
    }
    if (credits != nullptr) credits->take(*next.payload);
    launch(pool, pool.waiting.pop(), instant);
    return true;
}

inline DmaEngine::Request DmaEngine::take_answered(Fifo<Request>& requests, const Payload& payload) {
    // Our own memory answers in order; another platform's need not.
    std::size_t position = 0;
    while (requests[position].payload != &payload) ++position;
    for (; position > 0; --position) std::swap(requests[position - 1], requests[position]);
    return requests.pop();
}

void DmaEngine::finish(Payload& payload, Time at) {
    if (loosely_timed()) return finish_loosely(payload, at);
    Pool& pool = payload.is_write() ? writes_ : reads_;
    const Request request = take_answered(pool.in_flight, payload);
    if (bus_ && &pool == &reads_) [[unlikely]]
        at = bus_->inbound.occupy(at, parameters_.bus_time(payload.get_data_length()));
    if (read_credits_ && &pool == &reads_) [[unlikely]] {
        read_credits_->give_back(payload, now(), at);
        if (!pool.waiting.empty()) retry_.wake_at(std::max(read_credits_->next_return(), now()));
    }
    pool.returning.push({at, request.packets, request.bytes});
    if (!pool.waiting.empty()) retry_.wake_at(at);
    if (request.whole != nullptr && !finish_piece(payload, *request.whole)) return;
    Payload& burst = request.whole != nullptr ? *request.whole : payload;
    note_end(burst, at, now());
    if (!burst.is_response_ok()) report_fault(burst, *request.client);
    request.client->respond(burst, at);
}

inline void DmaEngine::note_end(const Payload& payload, Time answered, Time landed) {
    if (!payload.is_write()) {
        read_done_.pulse(1, answered);
    } else {
        write_landed(landed);
    }
}

void DmaEngine::report_fault(const Payload& payload, const TargetSocket& client) {
    if (!payload.is_read() && !payload.is_write()) return;
    ++faults_;
    // An engine names its own failed reads, and the endpoint says when bus mastering is off.
    if (payload.is_read() || payload.get_response_status() == tlm::TLM_COMMAND_ERROR_RESPONSE) return;
    const std::uint64_t page = payload.get_address() / (4 * KiB);
    if (std::exchange(last_fault_page_, page) == page) return;
    diagnose({"dma-unmapped", fmt::format("write for {}", client.basename()),
              fmt::format("no memory takes {} bytes at {:#x}", payload.get_data_length(), payload.get_address()),
              "the data is lost: a posted write has no answer"});
}

void DmaEngine::transfer_loosely(TargetSocket& client, Payload& payload, Time at) {
    if (!loose_transfers_.empty() || !transfer_directly(payload, at)) {
        loose_transfers_.push({&payload, &client});
        return upstream.post(payload, at);
    }
    note_end(payload, at, at);
    client.respond(payload, at);
}

void DmaEngine::finish_loosely(Payload& payload, Time at) {
    TargetSocket& client = *take_answered(loose_transfers_, payload).client;
    if (!payload.is_response_ok()) report_fault(payload, client);
    note_end(payload, at, at);
    client.respond(payload, at);
}

bool DmaEngine::transfer_directly(Payload& payload, Time& at) {
    if (!payload.is_read() && !payload.is_write()) return false;
    const std::uint64_t address = payload.get_address();
    const Bytes data = data_of(payload);
    auto range = std::ranges::find_if(direct_ranges_, [&](const DirectRange& known) {
        return known.for_write == payload.is_write() && known.dmi.get_start_address() <= address &&
               address <= known.dmi.get_end_address();
    });
    if (range == direct_ranges_.end()) {
        constexpr std::size_t most_ranges = 32;
        DirectRange asked{.for_write = payload.is_write()};
        asked.granted = upstream.get_dmi(payload, asked.dmi) &&
                        (payload.is_write() ? asked.dmi.is_write_allowed() : asked.dmi.is_read_allowed());
        asked.latency = from_sc_time(payload.is_write() ? asked.dmi.get_write_latency() : asked.dmi.get_read_latency());
        payload.set_address(address);
        if (direct_ranges_.size() == most_ranges) direct_ranges_.clear();
        range = direct_ranges_.insert(direct_ranges_.end(), asked);
    }
    if (!range->granted || data.size() - 1 > range->dmi.get_end_address() - address) return false;

    std::uint8_t* memory = range->dmi.get_dmi_ptr() + (address - range->dmi.get_start_address());
    if (!all_bytes_disabled(payload)) {
        std::memcpy(payload.is_write() ? memory : data.data(), payload.is_write() ? data.data() : memory, data.size());
    }
    at += range->latency;
    ++direct_count_;
    payload.set_response_status(tlm::TLM_OK_RESPONSE);
    return true;
}

} // namespace rnicsim::adapter
