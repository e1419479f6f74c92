#include "mlx5_driver.hpp"

namespace rnicsim::fuzz {
namespace {

namespace mkc = mlx5::mkc;
namespace qpc = mlx5::qpc;
using Fields = Mlx5Driver::Fields;

constexpr Duration mlx5_patience = 100us;
constexpr std::uint32_t log_ring_slots = 6;
constexpr mlx5::Field first_page{mlx5::header::page_list, 64};
constexpr std::uint64_t gid_low = 0xffff0a000001, some_mac = 0x02000a000001;

Fields operator+(Fields first, const Fields& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

void append_segment(Mlx5Driver::Octets& to, const auto& segment) {
    to.insert(to.end(), bytes_of(segment).begin(), bytes_of(segment).end());
}

} // namespace

Mlx5Driver::Mlx5Driver(driver::Machine& machine)
    : function(driver::PciFunction::enumerate(machine).back()), machine_(machine) {}

const driver::HostBuffer& Mlx5Driver::allocate(std::size_t size) {
    buffers_.emplace_back(machine_, size).watch();
    return buffers_.back();
}

void Mlx5Driver::attach() {
    function.reset();
    function.enable();
    write(mlx5::segment_offset("CMDQ_ADDR_H"), raw(slots_.address()) >> 32);
    write(mlx5::segment_offset("CMDQ_ADDR_L"), raw(slots_.address()));
}

std::uint32_t Mlx5Driver::read(std::uint32_t offset) {
    mlx5::Big32 value;
    machine_.read_mmio(function.bar(0) + offset, writable_bytes_of(value));
    return value;
}

void Mlx5Driver::write(std::uint32_t offset, std::uint32_t value) {
    machine_.write_mmio(function.bar(0) + offset, bytes_of(mlx5::Big32(value)));
}

void Mlx5Driver::write_uar(std::uint32_t number, std::uint32_t offset, ConstBytes data) {
    Octets bytes(data.begin(), data.end());
    spoil(bytes);
    machine_.write_mmio(function.bar(0) + (number * page_size + offset), bytes);
}

std::uint64_t Mlx5Driver::chain(const driver::HostBuffer& blocks, ConstBytes message) const {
    for (std::uint32_t number = 0; 16 + number * 512 < message.size(); ++number) {
        mlx5::MailboxBlock block{
            .next = raw(blocks.address()) + (number + 1) * block_spacing, .number = number, .token = token_};
        const ConstBytes rest = message.subspan(16 + number * 512);
        std::copy_n(rest.begin(), std::min<std::size_t>(rest.size(), 512), block.data.begin());
        store(&blocks.bytes()[number * block_spacing], block);
    }
    return raw(blocks.address());
}

Mlx5Driver::Answer Mlx5Driver::run(std::uint16_t opcode, const Fields& fields, std::uint32_t input_size,
                                   std::uint32_t output_size) {
    Octets input(std::max(input_size, 16U));
    mlx5::set(input, mlx5::header::opcode, opcode);
    for (const auto& [field, value] : fields) mlx5::set(input, field, value);
    spoil(input);
    Answer answer{.output = Octets(output_size)};
    machine_.synchronize();
    ++token_;
    auto& slot = *reinterpret_cast<mlx5::CommandSlot*>(slots_.bytes().data());
    slot = {.input_length = input_size,
            .input_mailbox = chain(input_blocks_, input),
            .input = load<decltype(slot.input)>(input.data()),
            .output_mailbox = chain(output_blocks_, answer.output),
            .output_length = output_size,
            .token = token_};
    if (tamper) {
        std::exchange(tamper, nullptr)(slot, reinterpret_cast<mlx5::MailboxBlock*>(input_blocks_.bytes().data()),
                                       reinterpret_cast<mlx5::MailboxBlock*>(output_blocks_.bytes().data()));
    }
    spoil(writable_bytes_of(slot));
    if (input_size > 16) spoil(input_blocks_.bytes().first(sizeof(mlx5::MailboxBlock)).last(16));
    const bool given = (slot.status_and_owner & 1) != 0;
    write(mlx5::segment_offset("CMD_DBELL"), 1);
    if (!machine_.spin_until([&] { return given && (slot.status_and_owner & 1) == 0; }, mlx5_patience)) return answer;

    answer.delivery = mlx5::Delivery(slot.status_and_owner >> 1);
    for (std::size_t at = 0; at < output_size; ++at) {
        answer.output[at] =
            at < 16 ? slot.output.at(at) : output_blocks_.bytes()[(at - 16) / 512 * block_spacing + (at - 16) % 512];
    }
    return answer;
}

bool Mlx5Driver::initialise() {
    constexpr mlx5::Field count{0x60, 32};
    run(op::enable_hca);
    const std::uint32_t wanted = std::min(run(op::query_pages, {{mlx5::header::op_mod, 2}}).get(count), 512U);
    Fields pages{{mlx5::header::op_mod, 1}, {count, wanted}};
    for (std::uint32_t i = 0; i < wanted; ++i) pages.push_back({{0x80 + 64 * i, 64}, (i + 1) * page_size});
    run(op::manage_pages, pages, 16 + 8 * wanted);
    return run(op::init_hca).ok();
}

bool Mlx5Driver::make_basics() {
    uar = run(op::alloc_uar).number();
    pd = run(op::alloc_pd).number();
    const Fields physical{
        {mkc::pd.at(mkc::base), pd}, {mkc::length64.at(mkc::base), 1}, {mkc::local_write.at(mkc::base), 1}};
    dma_key = run(op::create_mkey, physical, with_context).number() << 8;
    eq = make_eq(0, 1);
    cq = make_cq();
    const Fields address{{{mlx5::roce_address::gid + 64, 64}, gid_low},
                         {{mlx5::roce_address::mac, 48}, some_mac},
                         {mlx5::roce_address::version, 2}};
    return run(op::set_roce_address, address, 48).ok() && cq.number != 0 && dma_key != 0;
}

Mlx5Driver::Ring Mlx5Driver::make_ring(std::uint16_t opcode, const std::function<Fields(const Ring&)>& fields) {
    Ring ring{.memory = &allocate(2 * page_size)};
    ring.number = run(opcode, Fields{{first_page, ring.page()}} + fields(ring), with_context + 8).number();
    return ring;
}

Mlx5Driver::Ring Mlx5Driver::make_eq(std::uint64_t events, std::uint32_t vector) {
    namespace eqc = mlx5::eqc;
    return make_ring(op::create_eq, [&](const Ring&) -> Fields {
        return {{eqc::log_size, log_ring_slots}, {eqc::uar, uar}, {eqc::vector, vector}, {eqc::event_bitmask, events}};
    });
}

Mlx5Driver::Ring Mlx5Driver::make_cq(const Fields& more) {
    namespace cqc = mlx5::cqc;
    return make_ring(op::create_cq, [&](const Ring& ring) {
        for (std::size_t at = 0; at < page_size; at += 64) store(&ring.memory->bytes()[at], mlx5::CompletionEntry{});
        return Fields{{cqc::log_size, log_ring_slots},
                      {cqc::uar, uar},
                      {cqc::eq, eq.number},
                      {cqc::record, ring.record()}} +
               more;
    });
}

Mlx5Driver::Ring Mlx5Driver::make_qp(qpc::Service service, bool registers_keys, const Fields& in_moves) {
    const Ring qp = make_ring(op::create_qp, [&](const Ring& ring) -> Fields {
        return {{qpc::service, raw(service)},
                {qpc::pd, service == qpc::Service::umr ? 0 : pd},
                {qpc::uar, uar},
                {qpc::send_cq, cq.number},
                {qpc::receive_cq, cq.number},
                {qpc::rq_type, raw(qpc::RqType::none)},
                {qpc::log_sq_size, log_ring_slots},
                {qpc::fast_registration, registers_keys ? 1 : 0},
                {qpc::record, ring.record()}};
    });
    const Fields context{{qpc::number, qp.number},    {qpc::port, 1}, {qpc::remote_write, 1},
                         {qpc::remote_qp, qp.number}, {qpc::mtu, 3},  {{qpc::remote_gid + 64, 64}, gid_low},
                         {qpc::hop_limit, 64}};
    for (const std::uint16_t move : {op::rst2init, op::init2rtr, op::rtr2rts})
        run(move, context + in_moves, with_context);
    return qp;
}

std::uint32_t Mlx5Driver::make_key(std::uint32_t pages, const Fields& more) {
    Fields fields{{mkc::pd, pd},
                  {mkc::free, 1},
                  {mkc::umr_enabled, 1},
                  {mkc::mode, mkc::paged_mode},
                  {mkc::octwords, (pages + 1) / 2},
                  {mkc::log_page_size, 12}};
    fields = fields + more;
    for (auto& [field, value] : fields) field = field.at(mkc::base);
    return run(op::create_mkey, fields, with_context).number() << 8;
}

Fields Mlx5Driver::region(std::uint64_t length) {
    return {{mkc::address, region_start}, {mkc::length, length},  {mkc::log_page_size, 12},
            {mkc::local_write, 1},        {mkc::remote_write, 1}, {mkc::remote_invalidation, 1}};
}

std::uint8_t Mlx5Driver::post(Ring& queue, std::uint8_t opcode, std::uint32_t immediate, ConstBytes segments) {
    const auto count = static_cast<std::uint32_t>(1 + divide_rounding_up(segments.size(), mlx5::segment_size));
    const mlx5::ControlSegment control{.head = {queue.index << 8 | opcode, queue.number << 8 | count},
                                       .flags = mlx5::ControlSegment::signalled,
                                       .immediate = immediate};
    Octets descriptor;
    append_segment(descriptor, control);
    descriptor.insert(descriptor.end(), segments.begin(), segments.end());
    spoil(descriptor);
    machine_.synchronize();
    std::ranges::copy(descriptor, &queue.memory->bytes()[queue.index * mlx5::block_size]);
    queue.index += control.head.blocks();
    store(&queue.memory->bytes()[page_size], mlx5::QpRecord{.send_index = queue.index});
    write_uar(uar, mlx5::uar::first_register, bytes_of(control.head));
    return await_completion();
}

std::uint8_t Mlx5Driver::await_completion() {
    const auto entry = [this] { return load<mlx5::CompletionEntry>(&cq.memory->bytes()[cq.index % 64 * 64]); };
    if (!machine_.spin_until([&] { return entry().belongs_to_software(cq.index, 64); }, mlx5_patience))
        return no_completion;
    const mlx5::CompletionEntry taken = entry();
    store(&cq.memory->bytes()[page_size], mlx5::Big32(++cq.index));
    return taken.kind() >= mlx5::EntryKind::request_error ? taken.timestamp & 0xff : 0;
}

std::uint8_t Mlx5Driver::post(Ring& qp, const Umr& umr) {
    Octets list;
    for (const std::uint64_t page : umr.pages) append_segment(list, mlx5::Big64(page | 3));
    list.resize(round_up(list.size(), 64));
    mlx5::KeyContext context;
    mlx5::set(writable_bytes_of(context), mkc::lowest_byte, umr.key & 0xff);
    for (const auto& [field, value] : umr.context) mlx5::set(writable_bytes_of(context), field, value);

    Octets segments;
    append_segment(segments, mlx5::UmrSegment{.flags = umr.flags,
                                              .list_segments = static_cast<std::uint16_t>(list.size() / 16),
                                              .offset = umr.offset,
                                              .mask = umr.mask});
    append_segment(segments, context);
    if ((umr.flags & mlx5::UmrSegment::is_inline) != 0) {
        segments.insert(segments.end(), list.begin(), list.end());
    } else {
        const driver::HostBuffer& memory = allocate(page_size);
        spoil(list);
        std::ranges::copy(list, memory.bytes().begin());
        append_segment(segments,
                       mlx5::DataSegment{static_cast<std::uint32_t>(list.size()), dma_key, raw(memory.address())});
    }
    return post(qp, mlx5::send_opcode::umr, umr.key, segments);
}

std::uint8_t Mlx5Driver::post_write(Ring& qp, std::uint32_t key, std::uint64_t address, std::uint32_t word) {
    Octets segments;
    append_segment(segments, mlx5::RemoteSegment{address, key});
    append_segment(segments, mlx5::Big32(mlx5::DataSegment::is_inline | sizeof word));
    append_segment(segments, word);
    const std::uint8_t syndrome = post(qp, mlx5::code_of(Opcode::write), 0, segments);
    machine_.sleep_until(machine_.now() + 2us);
    machine_.synchronize();
    return syndrome;
}

bool Mlx5Driver::exercise() {
    attach();
    if (!initialise() || !make_basics()) return false;
    const Ring command_eq = make_eq(1U << raw(mlx5::EventCode::command), 0);
    write_uar(uar, mlx5::uar::eq_arm, bytes_of(mlx5::Big32(command_eq.number << 24)));
    write_uar(uar, mlx5::uar::cq_doorbell, bytes_of(mlx5::CqDoorbell{0, cq.number}));
    const Ring srq = make_ring(op::create_rmp, [&](const Ring& ring) -> Fields {
        namespace rmpc = mlx5::rmpc;
        return {{rmpc::pd, pd}, {rmpc::log_size, 4}, {rmpc::log_stride, 6}, {rmpc::record, ring.record()}};
    });
    const bool worked =
        srq.number != 0 && run(op::query_hca_cap, {}, 16, 16 + 4096).ok() && exercise_keys() && exercise_netdev();
    const Ring resized = make_ring(op::modify_cq, [&](const Ring&) -> Fields {
        return {{mlx5::header::op_mod, 1}, {mlx5::cqc::number, cq.number}, {mlx5::cqc::log_size, 5}};
    });
    return worked && resized.number == 0 && run(op::teardown_hca, {{{0x50, 16}, 2}}).ok();
}

bool Mlx5Driver::exercise_keys() {
    Ring umr_qp = make_qp(qpc::Service::umr);
    Ring qp = make_qp(qpc::Service::rc);
    const driver::HostBuffer& memory = allocate(page_size);
    const std::uint32_t key = make_key(8);
    Umr umr{.key = key | 1, .context = region(page_size), .pages = {raw(memory.address())}};
    const Umr invalidation{key | 1, mlx5::UmrSegment::is_inline, mlx5::key_mask::free, {{mkc::free, 1}}};
    if (post(qp, umr) != 0 || post_write(qp, key | 1, region_start, 1) != 0 || post(qp, invalidation) != 0)
        return false;
    umr.flags = mlx5::UmrSegment::must_be_free;
    return post(umr_qp, umr) == 0 && post_write(qp, key | 1, region_start + 4, 2) == 0 &&
           load<std::uint64_t>(memory.bytes().data()) == 0x200000001 &&
           run(op::query_qp, {{qpc::number, qp.number}}, 16, with_context).ok() &&
           run(op::to_error, {{qpc::number, qp.number}}).ok() && run(op::destroy_qp, {{qpc::number, qp.number}}).ok() &&
           run(op::destroy_mkey, {{mkc::number, key >> 8}}).ok();
}

bool Mlx5Driver::exercise_netdev() {
    constexpr std::uint32_t context = 0x100, wq = 0x280;
    constexpr mlx5::Field number = mlx5::header::number(""), domain_field{context + 0x128, 24}, table_field{0xa8, 24};
    const auto make_queue = [&](std::uint16_t create, const Fields& more) {
        const Ring queue = make_ring(create, [&](const Ring& ring) {
            return more + Fields{{{context + 0x48, 24}, cq.number},
                                 {{wq, 4}, 1},
                                 {{wq + 0x48, 24}, pd},
                                 {{wq + 0x68, 24}, uar},
                                 {{wq + 0x80, 64}, ring.record()},
                                 {{wq + 0x10c, 4}, 6},
                                 {{wq + 0x11b, 5}, log_ring_slots}};
        });
        run(create + 1, {{number, queue.number}, {{context + 8, 4}, 1}}, with_context);
        return queue;
    };
    const std::uint32_t domain = run(0x816).number();
    const std::uint32_t tis = run(0x912, {{domain_field, domain}}, 192).number();
    Ring sq = make_queue(0x904, {{{context + 0x100, 16}, 1}, {{context + 0x168, 24}, tis}});
    const Ring rq = make_queue(0x908, {});
    const Fields spread{{{context + 0xb0, 16}, 1}, {{context + 0xd0, 16}, 1}, {{context + 0x788, 24}, rq.number}};
    const std::uint32_t rqt = run(0x916, spread, with_context + 4).number();
    const Fields hashing{
        {{context + 0x20, 4}, 1}, {{context + 0x108, 24}, rqt}, {{context + 0x120, 4}, 2}, {domain_field, domain}};
    const std::uint32_t tir = run(0x900, hashing, with_context).number();
    const std::uint32_t table = run(0x930, {{{0xd8, 8}, 2}}, 64).number();
    const std::uint32_t group = run(0x933, {{table_field, table}}, 1024).number();
    const Fields entry{{table_field, table}, {{0x220, 32}, group}, {{0x270, 16}, 4},
                       {{0x288, 24}, 1},     {{0x1a00, 8}, 2},     {{0x1a08, 24}, tir}};
    if (!run(0x936, entry, 840).ok() || !run(0x92f, {{table_field, table}}, 64).ok()) return false;

    // A TCP segment of 200 bytes over IPv4, to be cut into pieces of 100.
    const driver::HostBuffer& payload = allocate(page_size);
    Octets segments(14 + 54);
    for (const auto& [field, value] : Fields{{{32, 8}, 0xc0},
                                             {{48, 16}, 100},
                                             {{96, 16}, 54},
                                             {{112, 48}, ~0ULL},
                                             {{112 + 96, 24}, 0x080045},
                                             {{112 + 184, 8}, 6},
                                             {{112 + 368, 4}, 5}})
        mlx5::set(segments, field, value);
    segments.resize(round_up(segments.size(), mlx5::segment_size));
    append_segment(segments, mlx5::DataSegment{200, dma_key, raw(payload.address())});
    return post(sq, 0x0e, 0, segments) == 0;
}

} // namespace rnicsim::fuzz
