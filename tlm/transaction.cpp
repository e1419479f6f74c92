#include <rnicsim/tlm/transaction.hpp>

#include <array>
#include <new>
#include <typeinfo>
#include <vector>

namespace rnicsim {
namespace {

// A completion entry or an ACK; a descriptor batch; a whole frame. Anything larger goes back to the heap.
constexpr std::array<std::size_t, 3> pooled_sizes{128, 1024, 4352};

} // namespace

Buffer::Block*& Buffer::free_list(std::uint32_t size_class) {
    static std::array<Block*, pooled_sizes.size()> lists{};
    return lists[size_class];
}

Buffer Buffer::allocate(std::size_t size) {
    std::uint32_t size_class = 0;
    while (size_class < pooled_sizes.size() && size > pooled_sizes[size_class]) ++size_class;
    const bool pooled = size_class < pooled_sizes.size();

    Buffer buffer;
    if (pooled && free_list(size_class) != nullptr) {
        buffer.block_ = std::exchange(free_list(size_class), free_list(size_class)->next_free);
    } else {
        buffer.block_ = static_cast<Block*>(::operator new(sizeof(Block) + (pooled ? pooled_sizes[size_class] : size)));
    }
    *buffer.block_ = {.next_free = nullptr, .size = size, .references = 1, .size_class = size_class};
    return buffer;
}

Buffer Buffer::copy_of(ConstBytes bytes) {
    Buffer buffer = allocate(bytes.size());
    std::copy(bytes.begin(), bytes.end(), buffer.bytes().begin());
    return buffer;
}

void Buffer::recycle(Block* block) {
    if (block->size_class == pooled_sizes.size()) {
        ::operator delete(block);
        return;
    }
    block->next_free = std::exchange(free_list(block->size_class), block);
}

class Transaction::Pool final : public tlm::tlm_mm_interface {
public:
    Transaction& take() {
        if (idle_.empty()) return *all_.emplace_back(new Transaction(this));
        Transaction& transaction = *idle_.back();
        idle_.pop_back();
        return transaction;
    }

    void free(Payload* payload) override {
        auto& transaction = static_cast<Transaction&>(*payload);
        transaction.reset();
        transaction.buffer = {};
        transaction.done = nullptr;
        idle_.push_back(&transaction);
    }

private:
    std::vector<Transaction*> all_; ///< keeps those in flight reachable for leak checkers
    std::vector<Transaction*> idle_;
};

Transaction& Transaction::make(tlm::tlm_command command, std::uint64_t address, Bytes data, Buffer buffer) {
    // Never destroyed: modules in static objects may still hold transactions.
    static auto* const pool = new Pool;
    Transaction& transaction = pool->take();
    transaction.set_command(command);
    transaction.set_address(address);
    transaction.set_data_ptr(data.data());
    transaction.set_data_length(static_cast<unsigned>(data.size()));
    transaction.set_streaming_width(static_cast<unsigned>(data.size()));
    transaction.set_dmi_allowed(false);
    transaction.set_response_status(tlm::TLM_INCOMPLETE_RESPONSE);
    transaction.buffer = std::move(buffer);
    transaction.acquire();
    return transaction;
}

Buffer keep_data(const Payload& payload) {
    const Bytes data = data_of(payload);
    if (typeid(payload) == typeid(Transaction)) {
        const Buffer& buffer = static_cast<const Transaction&>(payload).buffer;
        if (buffer && buffer.bytes().data() == data.data() && buffer.bytes().size() == data.size()) return buffer;
    }
    return Buffer::copy_of(data);
}

bool refuse_special_access(Payload& payload) {
    if (payload.get_byte_enable_ptr() != nullptr) {
        payload.set_response_status(tlm::TLM_BYTE_ENABLE_ERROR_RESPONSE);
        return true;
    }
    // Many initiators leave the streaming width at 0 when they mean no streaming.
    if (payload.get_streaming_width() != 0 && payload.get_streaming_width() < payload.get_data_length()) {
        payload.set_response_status(tlm::TLM_BURST_ERROR_RESPONSE);
        return true;
    }
    return false;
}

} // namespace rnicsim
