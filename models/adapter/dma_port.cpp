#include <rnicsim/adapter/dma_port.hpp>

namespace rnicsim::adapter {

DmaPort::DmaPort(const char* name)
    : socket(
          name, [this](Payload& payload, Time at) { take_response(payload, at); }, Ordering::here) {}

void DmaPort::read(BusAddress address, const Buffer& buffer, Bytes into, Transaction::Done done, const void* owner) {
    start(Transaction::make(tlm::TLM_READ_COMMAND, raw(address), into, buffer), done, owner);
}

void DmaPort::read(BusAddress address, std::size_t size, Transaction::Done done, const void* owner) {
    const Buffer buffer = Buffer::allocate(size);
    read(address, buffer, buffer.bytes(), std::move(done), owner);
}

void DmaPort::read_payload(BusAddress address, const Buffer& buffer, Bytes into, Transaction::Done done,
                           Duration head_start) {
    Transaction& transaction = Transaction::make(tlm::TLM_READ_COMMAND, raw(address), into, buffer);
    if (!settings_.payload) transaction.disable_bytes();
    start(transaction, done, nullptr, head_start);
}

void DmaPort::read_for_timing(std::size_t size, Transaction::Done done) {
    const Buffer buffer = Buffer::allocate(size);
    start(Transaction::make(tlm::TLM_IGNORE_COMMAND, 4 * GiB, buffer.bytes(), buffer), done, nullptr);
}

void DmaPort::fence(Transaction::Done done, const void* owner) {
    start(Transaction::make(tlm::TLM_IGNORE_COMMAND, 0, {}), done, owner);
}

inline void DmaPort::start(Transaction& transaction, Transaction::Done& done, const void* owner, Duration head_start) {
    transaction.done.swap(done);
    reads_.push({&transaction, owner, transaction.get_address(), head_start});
    socket.post(transaction, finisher_.now());
}

void DmaPort::cancel(const void* owner) {
    for (std::size_t i = 0; i < reads_.size(); ++i) {
        if (reads_[i].owner == owner) reads_[i].transaction->done = nullptr;
    }
}

inline Transaction& DmaPort::make_write(BusAddress address, ConstBytes data, const Buffer& buffer) {
    const bool shared = buffer.contains(data);
    Buffer holder = shared ? buffer : Buffer::copy_of(data);
    const Bytes bytes = shared ? Bytes{const_cast<std::uint8_t*>(data.data()), data.size()} : holder.bytes();
    unfinished_write_bytes_ += data.size();
    return Transaction::make(tlm::TLM_WRITE_COMMAND, raw(address), bytes, std::move(holder));
}

void DmaPort::write(BusAddress address, ConstBytes data, const Buffer& buffer) {
    if (!data.empty()) socket.post(make_write(address, data, buffer), finisher_.now());
}

void DmaPort::write_payload(BusAddress address, ConstBytes data, const Buffer& buffer, WriteContent content) {
    Transaction& transaction = make_write(address, data, buffer);
    transaction.content = content;
    if (!settings_.payload) transaction.disable_bytes();
    socket.post(transaction, finisher_.now());
}

void DmaPort::take_response(Payload& payload, Time at) {
    if (payload.is_write()) {
        unfinished_write_bytes_ -= payload.get_data_length();
        finished_write_bytes_ += payload.get_data_length();
        // In `at` the response is that of the credits, which have still to travel back.
        last_write_end_ = settings_.timing == Timing::lt ? std::max(at, last_write_end_) : finisher_.now();
        payload.release();
        if (on_write_done) on_write_done();
        return;
    }
    std::size_t position = answered_;
    while (reads_[position].transaction != &payload) ++position;
    if (const Duration lead = reads_[position].head_start; lead != 0ns) at = std::max(at - lead, finisher_.now());
    reads_[position].arrival = at;
    while (answered_ < reads_.size() && reads_[answered_].arrival != never) ++answered_;
    if (position == 0) finisher_.wake_at(at);
}

void DmaPort::finish_reads() {
    const Time instant = finisher_.now();
    while (answered_ > 0 && reads_.front().arrival <= instant) {
        const Read read = reads_.pop();
        Transaction& transaction = *read.transaction;
        transaction.set_address(read.address);
        --answered_;
        if (transaction.done) transaction.done(transaction);
        transaction.release();
    }
    if (answered_ > 0) finisher_.wake_at(reads_.front().arrival);
}

} // namespace rnicsim::adapter
