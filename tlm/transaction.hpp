#pragma once

#include <rnicsim/support/bytes.hpp>

#include <tlm>

#include <functional>
#include <utility>

namespace rnicsim {

using Payload = tlm::tlm_generic_payload;

/// A counted reference to pooled bytes, so that a frame crosses the fabric and reaches memory without being copied.
class Buffer {
public:
    Buffer() = default;
    /// The bytes are not cleared.
    static Buffer allocate(std::size_t size);
    static Buffer copy_of(ConstBytes bytes);

    Buffer(const Buffer& other) : block_(other.block_) {
        if (block_ != nullptr) ++block_->references;
    }
    Buffer(Buffer&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
    Buffer& operator=(Buffer other) noexcept {
        std::swap(block_, other.block_);
        return *this;
    }
    ~Buffer() {
        if (block_ != nullptr && --block_->references == 0) recycle(block_);
    }

    explicit operator bool() const { return block_ != nullptr; }
    Bytes bytes() const { return {reinterpret_cast<std::uint8_t*>(block_ + 1), block_->size}; }
    /// Every holder sees the new size.
    void shrink(std::size_t size) { block_->size = size; }
    bool shared() const { return block_->references > 1; }
    bool contains(ConstBytes part) const {
        return block_ != nullptr && std::less_equal<>{}(bytes().data(), part.data()) &&
               std::less_equal<>{}(part.data() + part.size(), bytes().data() + block_->size);
    }

private:
    struct alignas(16) Block {
        Block* next_free;
        std::size_t size;
        std::uint32_t references;
        std::uint32_t size_class;
    };
    static void recycle(Block* block);
    static Block*& free_list(std::uint32_t size_class);

    Block* block_ = nullptr;
};

/// A pooled generic payload that keeps its data alive. It carries no extension, so any TLM-2.0 target can take it.
class Transaction final : public Payload {
public:
    using Done = std::function<void(Transaction&)>;

    /// The transaction has one reference, which its maker releases after the response. `data` lies within `buffer`,
    /// or outlives the transaction.
    static Transaction& make(tlm::tlm_command command, std::uint64_t address, Bytes data, Buffer buffer = {});

    Buffer buffer;
    Done done; ///< for the maker's own use; captures of up to two words cost no allocation

private:
    class Pool;
    using Payload::Payload;
};

inline Bytes data_of(const Payload& payload) { return {payload.get_data_ptr(), payload.get_data_length()}; }

/// A buffer that holds exactly the payload's data: shared if it is ours, copied if the payload is foreign.
Buffer keep_data(const Payload& payload);

/// Whether a payload uses byte enables or streaming, which none of our targets support. Sets the response if so.
bool refuse_special_access(Payload& payload);

} // namespace rnicsim
