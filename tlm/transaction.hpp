#pragma once

#include <rnicsim/support/bytes.hpp>

#include <tlm>

#include <array>
#include <functional>
#include <typeinfo>
#include <utility>

namespace rnicsim {

using Payload = tlm::tlm_generic_payload;

/// A counted reference to pooled bytes, so that a frame crosses the fabric and reaches memory without being copied.
class Buffer {
public:
    /// Any longer buffer goes back to the heap.
    static constexpr std::size_t longest_pooled = 64 * KiB;

    Buffer() = default;
    /// The bytes are not cleared.
    static Buffer allocate(std::size_t size) {
        std::uint32_t size_class = 0;
        while (size_class < unpooled && size > pooled_sizes[size_class]) ++size_class;
        Block*& idle = idle_blocks_[size_class];
        return {idle != nullptr ? std::exchange(idle, idle->next_free) : new_block(size, size_class), size};
    }
    static Buffer copy_of(ConstBytes bytes);
    static constexpr std::size_t longest_headers = 160;
    using Headers = std::span<const std::uint8_t, longest_headers>;
    /// For a frame whose payload nobody needs, of at most `longest_pooled` bytes. It has room only for a copy of the
    /// first. The rest can be read, but are another's, so they must not be written.
    static Buffer outline_of(Headers headers, std::size_t size) {
        if (idle_blocks_[outline] == nullptr) [[unlikely]]
            add_outlines();
        Buffer buffer(std::exchange(idle_blocks_[outline], idle_blocks_[outline]->next_free), size);
        std::memcpy(buffer.bytes().data(), headers.data(), headers.size());
        return buffer;
    }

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

    void swap(Buffer& other) noexcept { std::swap(block_, other.block_); }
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
    /// A completion entry or an ACK; a descriptor batch; a whole frame; a train of frames.
    static constexpr std::array<std::size_t, 4> pooled_sizes{128, 1024, 4352, longest_pooled};
    static constexpr std::uint32_t unpooled = pooled_sizes.size();
    static constexpr std::uint32_t outline = unpooled + 1;
    static inline std::array<Block*, outline + 1> idle_blocks_{};

    Buffer(Block* block, std::size_t size) : block_(block) {
        block->size = size;
        block->references = 1;
    }
    [[gnu::cold]] static Block* new_block(std::size_t size, std::uint32_t size_class);
    [[gnu::cold]] static void add_outlines();
    static void recycle(Block* block);

    Block* block_ = nullptr;
};

/// What a DMA write holds, which decides whether PCI Express's relaxed ordering may apply to it.
enum class WriteContent : std::uint8_t {
    control,     ///< a completion, an index or an interrupt
    payload,     ///< data of a message that goes on
    message_end, ///< data whose last byte software may be polling
};

/// A pooled generic payload that keeps its data alive. It carries no extension, so any TLM-2.0 target can take it.
class Transaction final : public Payload {
public:
    using Done = std::function<void(Transaction&)>;

    /// The transaction has one reference, which its maker releases after the response. `data` lies within `buffer`,
    /// or outlives the transaction.
    [[gnu::always_inline]] static Transaction& make(tlm::tlm_command command, std::uint64_t address, Bytes data,
                                                    Buffer buffer = {}) {
        Transaction& transaction = idle_ != nullptr ? *std::exchange(idle_, idle_->next_idle_) : new_transaction();
        transaction.set_command(command);
        transaction.set_address(address);
        transaction.set_data_ptr(data.data());
        transaction.set_data_length(static_cast<unsigned>(data.size()));
        transaction.set_streaming_width(static_cast<unsigned>(data.size()));
        transaction.set_byte_enable_ptr(nullptr);
        transaction.set_dmi_allowed(false);
        transaction.set_response_status(tlm::TLM_INCOMPLETE_RESPONSE);
        transaction.abandoned = transaction.non_posted = transaction.relaxed = false;
        transaction.content = WriteContent::control;
        transaction.buffer.swap(buffer);
        transaction.acquire();
        return transaction;
    }

    /// Disables every byte, so that the transfer takes its time and moves nothing.
    void disable_bytes() {
        set_byte_enable_ptr(&no_byte_);
        set_byte_enable_length(1);
    }

    Buffer buffer;
    Done done; ///< for the maker's own use; captures of up to two words cost no allocation
    /// The read failed because the process that had the memory has ended, which is no mistake of any software.
    bool abandoned = false;
    /// A write to a register that is answered only once it has taken effect, as under a hypervisor.
    bool non_posted = false;
    /// Its TLPs have the Relaxed Ordering attribute, but for the last of a message.
    bool relaxed = false;
    WriteContent content = WriteContent::control;

private:
    class Pool;
    using Payload::Payload;
    [[gnu::cold]] static Transaction& new_transaction();

    static inline Transaction* idle_ = nullptr;
    static inline std::uint8_t no_byte_ = TLM_BYTE_DISABLED;
    Transaction* next_idle_ = nullptr;
};

inline Bytes data_of(const Payload& payload) { return {payload.get_data_ptr(), payload.get_data_length()}; }

/// A buffer that holds exactly the payload's data: shared if it is ours, copied if the payload is foreign.
inline Buffer keep_data(const Payload& payload) {
    const Bytes data = data_of(payload);
    if (&typeid(payload) == &typeid(Transaction)) {
        const Buffer& buffer = static_cast<const Transaction&>(payload).buffer;
        if (buffer && buffer.bytes().data() == data.data() && buffer.bytes().size() == data.size()) [[likely]]
            return buffer;
    }
    return Buffer::copy_of(data);
}

/// How a write counts for ordering. Without the attribute all is ordered as strictly as `control`.
inline WriteContent ordered_as(const Payload& payload) {
    if (&typeid(payload) != &typeid(Transaction)) return WriteContent::control;
    const auto& ours = static_cast<const Transaction&>(payload);
    return ours.relaxed ? ours.content : WriteContent::control;
}

inline bool all_bytes_disabled(const Payload& payload) {
    return payload.get_byte_enable_ptr() != nullptr && payload.get_byte_enable_length() == 1 &&
           *payload.get_byte_enable_ptr() == TLM_BYTE_DISABLED;
}

/// Whether a payload uses byte enables or streaming, which none of our targets support. Sets the response if so.
inline bool refuse_special_access(Payload& payload) {
    if (payload.get_byte_enable_ptr() != nullptr) [[unlikely]] {
        payload.set_response_status(tlm::TLM_BYTE_ENABLE_ERROR_RESPONSE);
        return true;
    }
    // Many initiators leave the streaming width at 0 when they mean no streaming.
    if (payload.get_streaming_width() < payload.get_data_length() && payload.get_streaming_width() != 0) [[unlikely]] {
        payload.set_response_status(tlm::TLM_BURST_ERROR_RESPONSE);
        return true;
    }
    return false;
}

} // namespace rnicsim
