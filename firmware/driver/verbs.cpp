/// Memory regions, completion queues, shared receive queues and address handles.
#include <rnicsim/driver/verbs.hpp>

#include <rnicsim/driver/family.hpp>

namespace rnicsim::driver {
namespace {

command::CreateMr paged_region(const MemoryRegion::Mapping& mapping, const PageTables& tables) {
    return {.directory = tables.directory(),
            .address = mapping.address,
            .length = mapping.length,
            .first_byte_offset = static_cast<std::uint32_t>(mapping.address % page_size)};
}

} // namespace

MemoryRegion::MemoryRegion(ProtectionDomain& pd, const HostBuffer& buffer, std::uint32_t access)
    : MemoryRegion(pd, Mapping{raw(buffer.address()), buffer.size(), buffer.pages()}, access) {}

MemoryRegion::MemoryRegion(ProtectionDomain& pd, const Mapping& mapping, std::uint32_t access)
    : DeviceObject(pd.device()), address_(mapping.address), zero_based_(is_zero_based(access)) {
    // The adapter copies the page list, so the tables can go once the command is done.
    const PageTables tables(device().machine(), mapping.pages);
    command::CreateMr command = paged_region(mapping, tables);
    command.pd = pd.handle();
    command.access = access;
    take_keys(create(command));
}

MemoryRegion::MemoryRegion(ProtectionDomain& pd, Physical /*kind*/, std::uint32_t access) : DeviceObject(pd.device()) {
    take_keys(create(command::CreateMr{.pd = pd.handle(), .access = access, .kind = MrKind::physical}));
}

MemoryRegion::MemoryRegion(ProtectionDomain& pd, Fast kind) : DeviceObject(pd.device()) {
    take_keys(create(
        command::CreateMr{.directory = {.pages = kind.max_pages}, .pd = pd.handle(), .kind = MrKind::fast_register}));
}

void MemoryRegion::take_keys(const Reply& reply) {
    local_key_ = reply.local_key;
    remote_key_ = reply.remote_key;
}

void MemoryRegion::reregister(const ProtectionDomain* pd, const Mapping* mapping, std::optional<std::uint32_t> access) {
    using Change = command::ReregisterMr;
    Change change{.mr = handle()};
    PageTables tables;
    if (mapping != nullptr) {
        tables = PageTables(device().machine(), mapping->pages);
        change.region = paged_region(*mapping, tables);
        change.changes |= Change::change_translation;
    }
    if (pd != nullptr) {
        change.region.pd = pd->handle();
        change.changes |= Change::change_pd;
    }
    if (access) {
        change.region.access = *access;
        change.changes |= Change::change_access;
    }
    device().require(change);
    if (mapping != nullptr) address_ = mapping->address;
    if (access) zero_based_ = is_zero_based(*access);
}

CompletionQueue::CompletionQueue(Device& device, std::uint32_t entries) : DeviceObject(device) {
    require_within(entries, device.capabilities().max_cq_entries, "the CQ's size");
    command::CreateCq command;
    ring_ = device.family().make_cq(entries, command.ring);
    create(command);
    ring_->created(handle());
}

CompletionQueue::~CompletionQueue() { destroy(); }

std::size_t CompletionQueue::poll(std::span<Completion> out) {
    Machine& machine = device().machine();
    machine.synchronize();
    std::size_t count = 0;
    for (; count < out.size() && !set_aside_.empty(); set_aside_.pop_front()) out[count++] = set_aside_.front();
    if (count < out.size()) count += ring_->poll(out.subspan(count));
    machine.charge(Work::poll, count);
    return count;
}

bool CompletionQueue::may_have_completion() const { return !set_aside_.empty() || ring_->may_have_entry(); }

std::size_t CompletionQueue::wait(std::span<Completion> out, Duration patience) {
    std::size_t count = 0;
    device().machine().spin_until([&] { return (count = poll(out)) != 0; }, patience);
    return count;
}

std::optional<Completion> CompletionQueue::wait(Duration patience) {
    Completion completion;
    return wait({&completion, 1}, patience) != 0 ? std::optional(completion) : std::nullopt;
}

void CompletionQueue::arm(bool solicited_only) { ring_->arm(solicited_only); }
void CompletionQueue::arm_before_poll() { ring_->arm_before_poll(); }

void CompletionQueue::resize(std::uint32_t entries) {
    require_within(entries, device().capabilities().max_cq_entries, "the CQ's size");
    command::ResizeCq command{.cq = handle()};
    std::unique_ptr<CqRing> ring = device().family().make_cq(entries, command.ring);
    // The device may look at the new ring's consumer index before the command has returned.
    set_aside_all();
    ring->continue_from(*ring_);
    device().require(command);
    set_aside_all();
    ring->created(handle());
    ring->continue_from(*ring_);
    ring_ = std::move(ring);
}

void CompletionQueue::set_aside_all() {
    device().machine().synchronize();
    for (Completion completion; ring_->poll({&completion, 1}) != 0;) set_aside_.push_back(completion);
}

void CompletionQueue::discard_completions_of(QpHandle qp) {
    set_aside_all();
    std::erase_if(set_aside_, [qp](const Completion& completion) { return completion.qp == qp; });
}

SharedReceiveQueue::SharedReceiveQueue(ProtectionDomain& pd, std::uint32_t requests, std::uint32_t sges)
    : DeviceObject(pd.device()) {
    require_within(requests, device().capabilities().max_queue_requests, "the SRQ's size");
    require_within(sges, device().capabilities().max_sges, "the SRQ's SGE count");
    command::CreateSrq command{.pd = pd.handle(), .attributes = {requests, sges}};
    ring_ = device().family().make_srq(command);
    create(command);
    ring_->created(handle());
}

SharedReceiveQueue::~SharedReceiveQueue() { destroy(); }

Error SharedReceiveQueue::post(std::span<const ReceiveRequest> requests) {
    device().machine().charge(Work::post, requests.size());
    device().machine().synchronize();
    return ring_->post(requests);
}

AddressHandle::AddressHandle(Device& device, const AddressVector& vector) : device_(device), vector_(vector) {
    if (device.address_handles_ >= device.capabilities().max_address_handles) {
        throw DriverError(Error::no_resources, "the adapter allows no more address handles");
    }
    if (!is_defined(vector.static_rate)) throw DriverError(Error::invalid, "the address has no valid static rate");
    if (AddressBook* book = device.family().address_book()) {
        handle_ = AhHandle{device.require(command::CreateAddress{vector}).handle};
        book->emplace_back(*handle_, vector);
    }
    ++device.address_handles_;
}

AddressHandle::~AddressHandle() {
    --device_.address_handles_;
    if (!handle_ || generation_ != device_.generation()) return;
    std::erase_if(*device_.family().address_book(), [this](const auto& entry) { return entry.first == handle_; });
    device_.execute(command::DestroyAddress{*handle_});
}

} // namespace rnicsim::driver
