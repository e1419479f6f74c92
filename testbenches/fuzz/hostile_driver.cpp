#include "hostile_driver.hpp"

#include <rnicsim/abi/registers.hpp>
#include <rnicsim/driver/family.hpp>
#include <rnicsim/driver/pci.hpp>
#include <rnicsim/pcie/root_complex.hpp>

namespace rnicsim::fuzz {

void TamperingMachine::arm(Input& input) {
    input_ = &input;
    for (auto& [address, memory] : allocations_) memory.before.assign(memory.bytes.begin(), memory.bytes.end());
}

Bytes TamperingMachine::pick(std::size_t choice) const {
    return std::next(allocations_.begin(), static_cast<long>(choice % allocations_.size()))->second.bytes;
}

Input* TamperingMachine::spoil_memory() {
    if (input_ == nullptr) return nullptr;
    constexpr std::size_t line = 64;
    std::vector<Bytes> changes;
    for (auto& [address, memory] : allocations_) {
        memory.before.resize(memory.bytes.size());
        if (std::memcmp(memory.bytes.data(), memory.before.data(), memory.bytes.size()) == 0) continue;
        for (std::size_t at = 0; at < memory.bytes.size(); at += line) {
            const std::size_t size = std::min(line, memory.bytes.size() - at);
            if (std::memcmp(&memory.bytes[at], &memory.before[at], size) != 0)
                changes.push_back(memory.bytes.subspan(at, size));
        }
    }
    std::vector<std::uint8_t> joined;
    for (const Bytes change : changes) joined.insert(joined.end(), change.begin(), change.end());
    input_->spoil(joined);
    Input result(joined);
    for (const Bytes change : changes) result.fill(change);
    return std::exchange(input_, nullptr);
}

std::vector<std::uint8_t> TamperingMachine::spoiled(ConstBytes write) {
    std::vector<std::uint8_t> copy(write.begin(), write.end());
    if (Input* input = spoil_memory()) input->spoil(copy);
    return copy;
}

void TamperingMachine::write_mmio(BusAddress address, ConstBytes data) {
    ForwardingMachine::write_mmio(address, spoiled(data));
}

void TamperingMachine::write_combined(BusAddress address, ConstBytes data) {
    ForwardingMachine::write_combined(address, spoiled(data));
}

driver::DmaRange TamperingMachine::allocate(std::size_t size) {
    const driver::DmaRange range = ForwardingMachine::allocate(size);
    if (!range.bytes.empty()) allocations_[range.address] = {range.bytes};
    return range;
}

void TamperingMachine::free(const driver::DmaRange& range) {
    allocations_.erase(range.address);
    ForwardingMachine::free(range);
}

HostileDriver::HostileDriver(driver::Machine& machine, std::uint32_t ipv4)
    : machine_(machine), device_(machine_, {driver::InterruptMode::polling, ipv4}) {
    if (device_.capabilities().max_srqs != 0) srq_.emplace(pd_, 4, 2);
    if (offers(features::windows)) window_.emplace(pd_, WindowType::type2);
    if (offers(features::fast_registration)) fast_.emplace(pd_, driver::MemoryRegion::Fast{4});
    add_qp(0);
    address_.emplace(device_, qps_[0].path_to(qps_[0].address()));
}

bool HostileDriver::restart() {
    try {
        device_.restart();
        return true;
    } catch (const driver::DriverError&) {
        return false;
    }
}

void HostileDriver::step(Input& input) {
    const std::uint8_t choice = input.byte();
    const auto [first, second, third] = input.take<std::array<std::uint8_t, 3>>();
    const auto kind = static_cast<Step>((choice & ~spoiling) % steps);
    if (kind <= config || kind == run || (choice & spoiling) != 0) trusts_memory_ = false;
    if ((choice & spoiling) != 0) machine_.arm(input);
    std::array<Completion, 4> completions;
    try {
        switch (kind) {
        case scribble: input.spoil(machine_.pick(first)); break;
        case bar: write_to_bar(input); break;
        case config: machine_.write_config(pcie::device_config_base + first, 1, second); break;
        case send: post_send(first, second, third); break;
        case receive: post_receive(first, third); break;
        case run: device_.execute(valid_command(first, second)); break;
        case new_qp: add_qp(first); break;
        case wait: machine_.sleep_until(machine_.now() + 100ns * first); break;
        case poll: cq_.poll(std::span(completions).first(trusts_memory_ ? completions.size() : 0)); break;
        case arm: cq_.arm(first % 2 != 0); break;
        default: enable_interrupts();
        }
    } catch (const driver::DriverError&) {
        // A refusal is a good answer.
    }
    machine_.disarm();
}

BusAddress HostileDriver::bar_address(unsigned index) {
    return BusAddress{machine_.read_config(pcie::device_config_base + 0x10 + 4 * index, 4)};
}

void HostileDriver::write_to_bar(Input& input) {
    const std::uint8_t where = input.byte();
    const std::uint64_t offset = input.take<std::uint16_t>() % (2 * page_size);
    std::array<std::uint8_t, 64> data{};
    const Bytes bytes = Bytes(data).first(1U << (where / 4 % 7));
    const BusAddress address = bar_address(where % 4 % 3) + offset + (where % 4 == 3 ? 8 * MiB : 0);
    if (where >= 128) return machine_.read_mmio(address, bytes);
    input.fill(bytes);
    machine_.write_mmio(address, bytes);
}

void HostileDriver::enable_interrupts() {
    for (driver::PciFunction& function : driver::PciFunction::enumerate(machine_)) {
        function.enable();
        function.enable_msix(interrupt_vectors);
        machine_.write_mmio(function.bar(register_bar) + register_offset("IMR"), bytes_of(0U));
    }
}

void HostileDriver::add_qp(std::uint8_t kind) {
    constexpr std::array types{QpType::rc, QpType::ud, QpType::uc, QpType::gsi};
    if (qps_.size() == 6) return;
    driver::QueuePair& qp =
        qps_.emplace_back(pd_, cq_, cq_,
                          driver::QueuePair::Options{.type = types.at(kind % 4),
                                                     .capacity = {8, 4, 2, 2, 64},
                                                     .srq = kind / 4 % 2 != 0 && srq_ ? &*srq_ : nullptr,
                                                     .signal_all = kind / 8 % 2 != 0});
    qp.connect(qp.address(), {.mtu = 1024, .timeout = 3, .min_rnr_timer = 1});
}

void HostileDriver::post_send(std::uint8_t which, std::uint8_t choice, std::uint8_t size) {
    driver::QueuePair& qp = qps_[which % qps_.size()];
    const auto opcode = static_cast<Opcode>(choice % 16 % raw(Opcode::receive));
    const std::array sges{region_.sge(0, 8), region_.sge(64, 33U * size)};
    const MemoryKey key = fast_ && (opcode == Opcode::fast_register || !window_) ? fast_->local_key()
                          : window_                                              ? window_->key()
                                                                                 : MemoryKey{};
    qp.post_send({.opcode = opcode,
                  .flags = static_cast<std::uint8_t>(choice / 16 ^ send_flags::signalled),
                  .sges = std::span(sges).first(size == 0 ? 1 : 2),
                  .inline_data = buffer_.bytes().first(size % 64),
                  .remote_address = region_.address(),
                  .remote_key = which < 128 ? region_.remote_key() : key,
                  .invalidate_key = key,
                  .datagram = address_.value().to(qp.number(), driver::ConnectionOptions{}.qkey),
                  .binding = {key, region_.local_key(), region_.address(), buffer_.size(),
                              opcode == Opcode::bind_window ? rights::remote : rights::all, 12, tables_.directory()}});
}

void HostileDriver::post_receive(std::uint8_t which, std::uint8_t size) {
    const std::array sges{region_.sge(0, 64), region_.sge(64, 33U * size)};
    if (which >= 128 && srq_) {
        srq_->post({1, sges});
    } else {
        qps_[which % qps_.size()].post_receive({1, sges});
    }
}

Command HostileDriver::valid_command(std::uint8_t code, std::uint8_t choice) {
    using namespace command;
    driver::Family& family = device_.family();
    const std::uint32_t handle = choice % 4;
    const QpHandle qp{handle};
    const Gid group{0xff, static_cast<std::uint8_t>(choice / 4)};
    const CreateMr region{tables_.directory(), region_.address(), buffer_.size(), 0, pd_.handle(), rights::all};
    const auto cq_ring = [&] {
        RingSpec ring;
        rings_.push_back(family.make_cq(4, ring));
        return ring;
    };
    // DESTROY_CQ is left to the spoiler: after it the driver would drain its scribbled event rings.
    switch (code % 25) {
    case 0: return QueryPkey{1, handle};
    case 1: return BindGid{handle, {.gid = group}};
    case 2: return UnbindGid{handle};
    case 3: return CreateContext{handle};
    case 4: return DestroyContext{ContextHandle{handle}};
    case 5: return CreatePd{ContextHandle{handle}};
    case 6: return DestroyPd{PdHandle{handle}};
    case 7: return region;
    case 8: return ReregisterMr{MrHandle{handle}, choice / 4U % 8, region};
    case 9: return DestroyMr{MrHandle{handle}};
    case 10: return CreateWindow{pd_.handle()};
    case 11: return DestroyWindow{MwHandle{handle}};
    case 12: return CreateCq{cq_ring(), ContextHandle{handle}};
    case 13: return ResizeCq{cq_ring(), CqHandle{handle}};
    case 14: {
        CreateSrq create{.pd = pd_.handle(), .attributes = {4, 1}, .xrc_domain = PdHandle{handle}, .cq = cq_.handle()};
        if (srq_) rings_.push_back(family.make_srq(create));
        return create;
    }
    case 15: return ModifySrq{.srq = SrqHandle{handle}, .limit = choice / 4U};
    case 16: return DestroySrq{SrqHandle{handle}};
    case 17: return ModifyQp{qp, qp_mask::state, {.state = static_cast<QpState>(choice / 4 % 7)}};
    case 18: return QueryQp{qp};
    case 19: return DestroyQp{qp};
    case 20: return AttachMulticast{qp, group};
    case 21: return DetachMulticast{qp, group};
    case 22: return DestroyAddress{AhHandle{handle}};
    case 23: return CreateFlow{{.targets = {.qps = {qp}}}};
    default: return DestroyFlow{FlowHandle{handle}};
    }
}

std::vector<std::vector<Seed>> HostileDriver::examples() {
    // The same steps again, each ready to be spoiled: two empty lists of changes follow it.
    const auto spoilable = [](std::vector<Seed> list) {
        for (Seed& step : list) {
            step[0] |= spoiling;
            step.resize(step.size() + 2);
        }
        return list;
    };
    const Seed pause{wait, 100, 0, 0};
    const auto sending = [](Opcode opcode, std::uint8_t size, std::uint8_t which = 0, std::uint8_t flags = 0) {
        return Seed{send, which, static_cast<std::uint8_t>(flags * 16 + raw(opcode)), size};
    };
    std::vector<std::vector<Seed>> lists{{{interrupts, 0, 0, 0},
                                          {arm, 0, 0, 0},
                                          {receive, 0, 0, 200},
                                          sending(Opcode::send, 100),
                                          pause,
                                          {poll, 0, 0, 0},
                                          sending(Opcode::read, 90),
                                          sending(Opcode::fetch_add, 0),
                                          sending(Opcode::compare_swap, 0),
                                          sending(Opcode::write, 20, 0, send_flags::inline_data),
                                          pause,
                                          {poll, 0, 0, 0},
                                          {arm, 1, 0, 0}},
                                         {sending(Opcode::bind_window, 0), sending(Opcode::write, 9, 128),
                                          sending(Opcode::local_invalidate, 0), pause,
                                          sending(Opcode::fast_register, 0), pause},
                                         {{new_qp, 1, 0, 0},
                                          {receive, 1, 0, 9},
                                          sending(Opcode::send, 3, 1),
                                          pause,
                                          {new_qp, 4, 0, 0},
                                          {receive, 128, 0, 9},
                                          sending(Opcode::send_with_immediate, 0, 2),
                                          pause},
                                         {sending(Opcode::write, 255)}};
    for (std::uint8_t code = 0; code < 25; ++code) lists.back().push_back({run, code, 1, 0});
    for (std::size_t i = 0, count = lists.size(); i < count; ++i) lists.push_back(spoilable(lists[i]));
    lists.push_back(
        {{scribble, 0, 0, 0, 1, 0, 7, 7, 0}, {bar, 0, 0, 0, 9, 8, 0, 1, 0, 0, 0}, {config, 4, 2, 0}, pause});
    return lists;
}

} // namespace rnicsim::fuzz
