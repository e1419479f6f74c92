#include <rnicsim/exec/uverbs/verbs_file.hpp>

#include <rnicsim/exec/uverbs/dispatch.hpp>

namespace rnicsim::exec {

void VerbsFile::lock() {
    while (locked_) sc_core::wait(unlocked_);
    locked_ = true;
}

void VerbsFile::unlock() {
    locked_ = false;
    unlocked_.notify();
}

Result VerbsFile::write(Thread& caller, ConstBytes data) {
    caller.run_on(device_.host.cpu);
    caller.process().appear_in(device_.host.memory);
    Invocation call(device_.driver.machine(), caller.process(), data);
    lock();
    context_.objects().take_last_added();
    try {
        require(!released_, EBADF); // while this thread waited for the lock
        dispatch_command(context_, call);
    } catch (const Refusal& refusal) {
        call.result = {refusal.error};
    } catch (const driver::DriverError& failure) {
        call.result = {static_cast<int>(failure.error)};
    }
    if (call.result.error != 0) undo_creation();
    unlock();
    return std::move(call.result);
}

// A program that has not been told of an object could never destroy it.
void VerbsFile::undo_creation() {
    try {
        if (const auto created = context_.objects().take_last_added())
            context_.destroy(created->first, created->second);
    } catch (const Refusal&) {
        // It goes with its context.
    }
}

Result VerbsFile::map(Thread& /*caller*/, const Mapping& mapping) {
    if (auto result = context_.provider().map(mapping)) return std::move(*result);
    const std::uint32_t page = context_.provider().doorbell_page(mapping);
    require(context_.has_doorbells(page * page_size, mapping.length));
    return {.value = context_.doorbell_page(page) | (context_.provider().combines(mapping) ? write_combining : 0)};
}

Result VerbsFile::store(Thread& caller, const Store& store) {
    const std::uint64_t offset = store.address - context_.doorbell_page(0);
    require(store.size <= store.bytes.size() && (context_.has_doorbells(offset, store.size) ||
                                                 context_.provider().may_store(store.address, store.size)),
            EFAULT);
    host::Cpu& cpu = device_.host.cpu;
    caller.run_on(cpu);
    context_.provider().store(cpu, store.address, {store.bytes.data(), store.size});
    return {};
}

Result VerbsFile::load_from(Thread& caller, const Store& place) {
    const std::uint64_t offset = place.address - context_.doorbell_page(0);
    Result result;
    require(place.size <= sizeof result.value && context_.has_doorbells(offset, place.size), EFAULT);
    caller.run_on(device_.host.cpu);
    device_.host.cpu.read_mmio(place.address, writable_bytes_of(result.value).first(place.size));
    return result;
}

void VerbsFile::release() {
    lock();
    context_.close();
    released_ = true;
    unlock();
}

} // namespace rnicsim::exec
