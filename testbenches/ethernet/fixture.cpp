#include <ethernet/fixture.hpp>

namespace rnicsim::ethernet_bench {

using interfaces::hca::Message;

EthernetBench::EthernetBench() {
    for (const auto& set : sets_) set->declare(table);
    pd_ = PdHandle{hca_.execute(command::CreatePd{}).handle};
    routes.domains[pd_] = false;
    routes.uars[4] = {};
    cq_ = hca_.execute(command::CreateCq{{.directory = {{}, 1}, .slots = 64, .stride = 64}}, {{BusAddress{0x1000}}})
              .handle;
    source_ = node.make_buffer(300 * KiB, rights::all, pd_);
    domain = create(opcode::alloc_domain);
}

Octets EthernetBench::run(std::uint16_t code, const Fields& fields) {
    const auto& row = table.commands.at(code);
    Octets input(row.input_size);
    for (const auto& [field, value] : fields) {
        input.resize(std::max(input.size(), round_up(field.end(), 8)));
        mlx5::set(input, field, value);
    }
    Octets output(row.output_size + 64);
    Message message(input, output);
    row.run(message);
    return output;
}

Octets EthernetBench::access(std::uint16_t id, bool write, const Fields& fields) {
    const auto& row = table.registers.at(id);
    Octets input(row.size);
    for (const auto& [field, value] : Fields{{{0x8, 8}, 1}} + fields) mlx5::set(input, field, value);
    Octets output = input;
    Message message(input, output);
    (write ? row.write : row.read)(message);
    return output;
}

std::string EthernetBench::refusal(const std::function<void()>& action) {
    try {
        action();
    } catch (const device::Refusal& refused) {
        return std::string(refused.rule);
    }
    return "";
}

std::string EthernetBench::diagnosed() {
    std::string rules;
    for (const Diagnosis& diagnosis : std::exchange(node.diagnoses, {})) rules += diagnosis.rule;
    return rules;
}

std::size_t EthernetBench::objects() {
    interfaces::hca::Census census = firmware_.census();
    for (const auto& set : sets_) set->count(census);
    std::size_t all = 0;
    for (const auto& [kind, count] : census) all += count;
    return all;
}

void EthernetBench::reset() {
    for (auto set = sets_.rbegin(); set != sets_.rend(); ++set) (*set)->clear();
    firmware_.reset();
}

Fields EthernetBench::queue_fields(std::uint32_t log_stride) const {
    return {{{0x148, 24}, cq_},    {{0x280, 4}, 1},          {{0x2c8, 24}, raw(pd_)}, {{0x2e8, 24}, 4},
            {{0x300, 64}, 0x3000}, {{0x38c, 4}, log_stride}, {{0x39b, 5}, 6},         {{0x880, 64}, 0x2000}};
}

void EthernetBench::move(std::uint16_t code, std::uint32_t queue, std::uint32_t from, std::uint32_t to,
                         const Fields& more) {
    run(code, Fields{{{0x40, 4}, from}, {object_number, queue}, {{0x108, 4}, to}} + more);
}

std::uint32_t EthernetBench::make_sq(std::uint32_t in_domain) {
    const std::uint32_t tis = create(opcode::create_tis, {{{0x228, 24}, in_domain}});
    const std::uint32_t sq = create(opcode::create_sq, queue_fields(6) + Fields{{{0x200, 16}, 1}, {{0x268, 24}, tis}});
    move(opcode::modify_sq, sq, 0, 1);
    return sq;
}

std::uint32_t EthernetBench::make_rq(const Fields& more) {
    const std::uint32_t rq = create(opcode::create_rq, queue_fields(5) + more);
    move(opcode::modify_rq, rq, 0, 1);
    receivers_[rq] = {node.make_buffer(4407, rights::all, pd_)};
    return rq;
}

std::uint32_t EthernetBench::make_tir(std::uint32_t rq, const Fields& more) {
    return create(opcode::create_tir, Fields{{{0x1e8, 24}, rq}, {{0x228, 24}, domain}} + more);
}

std::uint32_t EthernetBench::make_table(std::uint32_t level, std::uint32_t miss_table) {
    return create(opcode::create_table,
                  {{{0xc4, 4}, miss_table != 0}, {{0xc8, 8}, level}, {{0xd8, 8}, 7}, {{0xe8, 24}, miss_table}});
}

Fields EthernetBench::group_fields(std::uint32_t in_table, std::uint32_t first, std::uint32_t last,
                                   const std::vector<Match>& match) {
    Fields fields{{table_number, in_table}, {{0xe0, 32}, first}, {{0x120, 32}, last}};
    for (const Match& one : match) {
        fields.push_back({{0x1ff - one.field.offset / 0x200, 1}, 1});
        fields.push_back({one.field.at(0x200), one.mask});
    }
    return fields;
}

Fields EthernetBench::entry_fields(std::uint32_t in_table, std::uint32_t group, std::uint32_t index,
                                   const std::vector<Match>& match, const std::vector<Destination>& to) {
    Fields fields{{table_number, in_table},
                  {{0x100, 32}, index},
                  {{0x220, 32}, group},
                  {{0x270, 16}, to.empty() ? 2U : 4U},
                  {{0x288, 24}, to.size()}};
    for (const Match& one : match) fields.push_back({one.field.at(0x400), one.value});
    for (std::uint32_t at = 0; at < to.size(); ++at)
        fields.push_back({{0x1a00 + at * 64, 32}, std::uint32_t{to[at].type} << 24 | to[at].number});
    return fields;
}

std::uint32_t EthernetBench::add_rule(std::uint32_t in_table, std::uint32_t index, const std::vector<Match>& match,
                                      const std::vector<Destination>& to, const Fields& more) {
    const std::uint32_t group = create(opcode::create_group, group_fields(in_table, index, index, match));
    run(opcode::set_entry, entry_fields(in_table, group, index, match, to) + more);
    return group;
}

void EthernetBench::steer_all_to(std::uint32_t tir) {
    const std::uint32_t root = make_table(0);
    add_rule(root, 0, {}, {to_tir(tir)});
    run(opcode::set_root, {{table_number, root}});
}

void EthernetBench::post_buffers() {
    for (auto& [number, receiver] : receivers_) {
        if (buffer_bytes == 0 || std::exchange(receiver.has_request, true)) continue;
        Octets descriptor;
        for (const Sge& sge : {receiver.buffer.sge(0, 13), receiver.buffer.sge(20, buffer_bytes - 13)}) {
            // Linux's netdev sets the highest bit of each length.
            put(descriptor, 1U << 31 | sge.length, 4);
            put(descriptor, raw(sge.key), 4);
            put(descriptor, sge.address, 8);
        }
        adapter::Descriptor decoded;
        codecs_.at(number)->decode(descriptor, 0, decoded);
        node.post_receive({qps_.at(number).handle}, number, decoded.sges);
    }
}

std::vector<EthernetBench::Received> EthernetBench::take_received() {
    std::vector<Received> all;
    for (const Completion& completion : std::exchange(node.receives, {})) {
        const auto rq = static_cast<std::uint32_t>(completion.id);
        receivers_.at(rq).has_request = false;
        completions_->encode({completion, qps_.at(rq), 0, true, {}}, *this);
        Octets bytes = node.read(receivers_.at(rq).buffer);
        bytes.erase(bytes.begin() + 13, bytes.begin() + 20);
        bytes.resize(mlx5::get(entry_, {44 * 8, 32}));
        all.push_back({rq, bytes, entry_});
    }
    return all;
}

std::vector<EthernetBench::Received> EthernetBench::receive(const Octets& frame) {
    post_buffers();
    node.deliver({}, frame);
    return take_received();
}

std::vector<std::uint32_t> EthernetBench::takers_of(const Spec& spec) {
    std::vector<std::uint32_t> rqs;
    for (const Received& one : receive(spec.frame())) rqs.push_back(one.rq);
    return rqs;
}

Octets EthernetBench::descriptor_of(std::uint32_t sq, const Send& send) {
    Octets all;
    put(all, send.segment_size ? 0x0e : 0x0a, 4);
    put(all, sq << 8, 4);
    put(all, std::uint64_t{0x08} << 32, 8);
    put(all, std::uint64_t{send.checksum_flags} << 24 | send.segment_size.value_or(0), 8);
    put(all, 0, 4);
    put(all, !send.tag ? send.inline_bytes : send.tag->type == 0x8100 ? 0x8000 : 0x8001, 2);
    if (send.tag) put(all, send.tag->value, 2);
    put(all, ConstBytes(send.bytes).first(send.inline_bytes));
    all.resize(round_up(all.size(), 16));
    std::vector<std::size_t> ends = send.cuts;
    ends.push_back(send.bytes.size());
    std::size_t start = send.inline_bytes;
    // The pieces lie apart in memory.
    for (std::uint32_t piece = 0; piece < ends.size(); start = ends[piece++]) {
        if (ends[piece] == start) continue;
        const Sge sge = source_.sge(start + std::size_t{7} * piece, ends[piece] - start);
        node.write(source_, ConstBytes(send.bytes).subspan(start, sge.length), start + std::size_t{7} * piece);
        put(all, std::uint64_t{sge.length} << 32 | raw(sge.key), 8);
        put(all, sge.address, 8);
    }
    all[7] = all.size() / 16;
    all.resize(round_up(all.size(), 64));
    return all;
}

std::vector<Octets> EthernetBench::send(std::uint32_t sq, const Send& descriptor) {
    post_buffers();
    adapter::Descriptor decoded;
    codecs_.at(sq)->decode(descriptor_of(sq, descriptor), 0, decoded);
    decoded.request.sges = decoded.sges;
    node.post({qps_.at(sq).handle}, decoded.request);
    std::vector<Octets> frames;
    while (node.take({}) || node.unfinished() != 0) {
        node.take({});
        if (const std::optional<rig::Frame> frame = node.finish({})) frames.push_back(frame->bytes);
    }
    node.sent.clear();
    node.capture.clear();
    looped = take_received();
    return frames;
}

void EthernetBench::open_qp(const device::QpInfo& qp, const command::CreateQp& command, device::PageList send_pages,
                            device::PageList receive_pages) {
    if (command.send_ring.slots != 0) {
        codecs_[raw(qp.number)] = interfaces::open_mlx5_send_queue(
            qp, command.send_ring, std::move(send_pages), sender_handles_, interfaces::make_window_umr_decoder());
    } else {
        codecs_[raw(qp.number)] =
            interfaces::open_mlx5_receive_queue(command.receive_ring, std::move(receive_pages), false);
    }
    qps_[raw(qp.number)] = qp;
}

void EthernetBench::close_qp(QpHandle qp) {
    const auto gone = std::ranges::find_if(qps_, [qp](const auto& entry) { return entry.second.handle == qp; });
    codecs_.erase(gone->first);
    receivers_.erase(gone->first);
    qps_.erase(gone);
}

} // namespace rnicsim::ethernet_bench
