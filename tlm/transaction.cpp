#include <rnicsim/tlm/transaction.hpp>

#include <new>
#include <vector>

namespace rnicsim {

Buffer::Block* Buffer::new_block(std::size_t size, std::uint32_t size_class) {
    const std::size_t room = size_class < pooled_sizes.size() ? pooled_sizes[size_class] : size;
    return new (::operator new(sizeof(Block) + room)) Block{.size_class = size_class};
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
    block->next_free = std::exchange(idle_blocks_[block->size_class], block);
}

class Transaction::Pool final : public tlm::tlm_mm_interface {
public:
    Transaction& grow() { return *all_.emplace_back(new Transaction(this)); }

    void free(Payload* payload) override {
        auto& transaction = static_cast<Transaction&>(*payload);
        transaction.reset();
        transaction.done = nullptr;
        transaction.next_idle_ = std::exchange(idle_, &transaction);
        Buffer{}.swap(transaction.buffer);
    }

private:
    std::vector<Transaction*> all_; ///< keeps those in flight reachable for leak checkers
};

Transaction& Transaction::new_transaction() {
    // Never destroyed: modules in static objects may still hold transactions.
    static auto* const pool = new Pool;
    return pool->grow();
}

} // namespace rnicsim
