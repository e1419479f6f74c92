/// A small driver for mlx5's firmware interface, whose every byte a test can change before the adapter sees it.
#pragma once

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/abi/mlx5_commands.hpp>
#include <rnicsim/abi/mlx5_firmware.hpp>
#include <rnicsim/driver/memory.hpp>
#include <rnicsim/driver/pci.hpp>

#include <deque>

namespace rnicsim::fuzz {

namespace op {
inline constexpr std::uint16_t query_hca_cap = 0x100, init_hca = 0x102, teardown_hca = 0x103, enable_hca = 0x104,
                               disable_hca = 0x105, query_pages = 0x107, manage_pages = 0x108, set_hca_cap = 0x109,
                               create_mkey = 0x200, destroy_mkey = 0x202, create_eq = 0x301, destroy_eq = 0x302,
                               create_cq = 0x400, destroy_cq = 0x401, modify_cq = 0x403, create_qp = 0x500,
                               destroy_qp = 0x501, rst2init = 0x502, init2rtr = 0x503, rtr2rts = 0x504,
                               to_error = 0x507, query_qp = 0x50b, set_roce_address = 0x761, alloc_pd = 0x800,
                               dealloc_pd = 0x801, alloc_uar = 0x802, dealloc_uar = 0x803, access_reg = 0x805,
                               nop = 0x80d, create_rmp = 0x90c;
} // namespace op

class Mlx5Driver {
public:
    using Fields = std::vector<std::pair<mlx5::Field, std::uint64_t>>;
    using Octets = std::vector<std::uint8_t>;

    struct Answer {
        std::optional<mlx5::Delivery> delivery; ///< empty if the slot never came back
        Octets output;

        std::uint32_t get(mlx5::Field field) const { return mlx5::get(output, field); }
        mlx5::CommandStatus status() const { return mlx5::CommandStatus(get(mlx5::header::status)); }
        std::uint32_t number() const { return get(mlx5::header::number("")); }
        bool ok() const { return delivery == mlx5::Delivery::ok && status() == mlx5::CommandStatus::ok; }
    };

    /// A page of 64-byte slots, and one for its doorbell record.
    struct Ring {
        std::uint32_t number = 0;
        const driver::HostBuffer* memory = nullptr;
        std::uint32_t index = 0;

        std::uint64_t page() const { return raw(memory->address()); }
        std::uint64_t record() const { return page() + page_size; }
    };

    struct Umr {
        std::uint32_t key = 0;
        std::uint8_t flags = mlx5::UmrSegment::must_be_free | mlx5::UmrSegment::is_inline;
        std::uint64_t mask = mlx5::key_mask::all & ~mlx5::key_mask::pd;
        Fields context{};
        std::vector<std::uint64_t> pages{};
        std::uint16_t offset = 0;
    };

    static constexpr std::uint32_t with_context = mlx5::header::creation_size;
    static constexpr std::uint64_t region_start = 0x7f0000000000;
    static constexpr std::uint8_t no_completion = 0xff;

    explicit Mlx5Driver(driver::Machine& machine);

    /// Resets the function, and sets the command queue.
    void attach();
    /// Up to INIT_HCA.
    bool initialise();
    /// Makes `uar`, `pd`, `dma_key`, `eq`, `cq` and a GID.
    bool make_basics();

    std::uint32_t read(std::uint32_t offset);
    void write(std::uint32_t offset, std::uint32_t value);
    void write_uar(std::uint32_t number, std::uint32_t offset, ConstBytes data);

    Answer run(std::uint16_t opcode, const Fields& fields = {}, std::uint32_t input_size = 16,
               std::uint32_t output_size = 16);
    const driver::HostBuffer& allocate(std::size_t size);
    Ring make_ring(std::uint16_t opcode, const std::function<Fields(const Ring&)>& fields);
    Ring make_eq(std::uint64_t events, std::uint32_t vector);
    Ring make_cq(const Fields& more = {});
    /// It has only a send queue, is in RTS, and if RC is its own peer.
    Ring make_qp(mlx5::qpc::Service service, bool registers_keys = true, const Fields& in_moves = {});
    /// Free, with room for `pages`. The lowest byte is 0.
    std::uint32_t make_key(std::uint32_t pages, const Fields& more = {});
    /// The context of a valid, writable region at `region_start`.
    static Fields region(std::uint64_t length);

    /// These three return the completion's syndrome, which is 0 for success.
    std::uint8_t post(Ring& queue, std::uint8_t opcode, std::uint32_t immediate, ConstBytes segments);
    std::uint8_t post(Ring& qp, const Umr& umr);
    std::uint8_t post_write(Ring& qp, std::uint32_t key, std::uint64_t address, std::uint32_t word);

    /// Makes objects of every kind, registers memory both ways, and sends frames. True if all of it worked.
    bool exercise();

    /// Is given each command's input and mailboxes, each descriptor and page list, and each doorbell.
    std::function<void(Bytes)> spoil = [](Bytes) {};
    /// Is given the slot and the two chains, last of all.
    std::function<void(mlx5::CommandSlot&, mlx5::MailboxBlock* input, mlx5::MailboxBlock* output)> tamper;

    driver::PciFunction function;
    std::uint32_t uar = 0;
    std::uint32_t pd = 0;
    std::uint32_t dma_key = 0;
    Ring eq;
    Ring cq;

private:
    static constexpr std::size_t block_spacing = 1024;

    std::uint64_t chain(const driver::HostBuffer& blocks, ConstBytes message) const;
    std::uint8_t await_completion();
    bool exercise_keys();
    bool exercise_netdev();

    driver::Machine& machine_;
    std::deque<driver::HostBuffer> buffers_;
    const driver::HostBuffer& slots_ = allocate(page_size);
    const driver::HostBuffer& input_blocks_ = allocate(16 * block_spacing);
    const driver::HostBuffer& output_blocks_ = allocate(16 * block_spacing);
    std::uint8_t token_ = 0;
};

} // namespace rnicsim::fuzz
