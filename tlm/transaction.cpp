#include <rnicsim/tlm/transaction.hpp>

#include <new>
#include <vector>

namespace rnicsim {

Buffer::Block* Buffer::new_block(std::size_t size, std::uint32_t size_class) {
    const std::size_t room = size_class != unpooled ? pooled_sizes[size_class] : size;
    return new (::operator new(sizeof(Block) + room)) Block{.size_class = size_class};
}

Buffer Buffer::copy_of(ConstBytes bytes) {
    Buffer buffer = allocate(bytes.size());
    std::copy(bytes.begin(), bytes.end(), buffer.bytes().begin());
    return buffer;
}

void Buffer::add_outlines() {
    constexpr std::size_t count = 1024;
    constexpr std::size_t stride = sizeof(Block) + longest_headers;
    auto* const slab =
        static_cast<std::uint8_t*>(::operator new (count* stride + longest_pooled, std::align_val_t{64}));
    for (std::size_t index = count; index-- > 0;) recycle(new (slab + index * stride) Block{.size_class = outline});
}

void Buffer::recycle(Block* block) {
    if (block->size_class == unpooled) {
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
