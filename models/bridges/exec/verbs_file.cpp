#include <rnicsim/exec/verbs_file.hpp>

namespace rnicsim::exec {

std::uint32_t EventFile::withdraw(std::uint64_t subject) {
    const std::vector<std::uint8_t> unread = unqueue();
    std::uint32_t withdrawn = 0;
    for (std::size_t at = 0; at + record_size_ <= unread.size(); at += record_size_) {
        if (load<std::uint64_t>(&unread[at]) == subject) {
            ++withdrawn;
        } else {
            queue({&unread[at], record_size_});
        }
    }
    return withdrawn;
}

VerbsFile::Invocation::Invocation(driver::Machine& machine, Process& caller, ConstBytes data)
    : process(caller), machine_(machine) {
    require(data.size() >= sizeof(ib_uverbs_cmd_hdr));
    const auto header = load<ib_uverbs_cmd_hdr>(data.data());
    code = header.command;
    extended_ = (code & IB_USER_VERBS_CMD_FLAG_EXTENDED) != 0;
    input_ = data.subspan(sizeof header);
    if (!extended_) {
        require(header.in_words * 4U == data.size());
        output_size_ = header.out_words * 4U;
        // Every such command that has a response begins with its address.
        if (input_.size() >= sizeof output_address_) output_address_ = load<std::uint64_t>(input_.data());
        return;
    }
    require(input_.size() >= sizeof(ib_uverbs_ex_cmd_hdr));
    const auto more = load<ib_uverbs_ex_cmd_hdr>(input_.data());
    input_ = input_.subspan(sizeof more);
    require((header.in_words + more.provider_in_words) * 8U == input_.size());
    common_input_size_ = header.in_words * 8U;
    common_output_size_ = header.out_words * 8U;
    output_address_ = more.response;
    output_size_ = common_output_size_ + more.provider_out_words * 8U;
}

void VerbsFile::Invocation::give(ConstBytes response) {
    std::vector<std::uint8_t> output(response.begin(), response.end());
    if (extended_) output.resize(common_output_size_);
    require(output.size() <= output_size_, ENOSPC);
    output.insert(output.end(), exchange->output.begin(), exchange->output.end());
    output.resize(output_size_);
    require(process.copy_to(output_address_, output), EFAULT);
}

void VerbsFile::Invocation::attach(FileDescriptor descriptor, std::size_t offset) {
    result.descriptor = std::move(descriptor);
    result.value = output_address_ + offset;
}

VerbsFile::VerbsFile(VerbsDevice& device)
    : device_(device), provider_(device.provider.make(device.driver, device.host.memory)) {
    device_.contexts.push_back(this);
}

void VerbsFile::take_turn() {
    while (busy_) sc_core::wait(turn_ended_);
    busy_ = true;
}

void VerbsFile::end_turn() {
    busy_ = false;
    turn_ended_.notify();
}

Result VerbsFile::write(Thread& caller, ConstBytes data) {
    caller.run_on(device_.host.cpu);
    caller.process().appear_in(device_.host.memory);
    Invocation call(device_.driver.machine(), caller.process(), data);
    take_turn();
    created_.reset();
    try {
        require(!released_, EBADF); // while this thread waited for its turn
        dispatch(call);
    } catch (const Refusal& refusal) {
        call.result = {refusal.error};
    } catch (const driver::DriverError& failure) {
        call.result = {static_cast<int>(failure.error)};
    }
    if (call.result.error != 0) undo_creation();
    end_turn();
    return std::move(call.result);
}

// A program that has not been told of an object could never destroy it.
void VerbsFile::undo_creation() {
    try {
        if (created_) destroy(created_->first, created_->second);
    } catch (const Refusal&) {
        // It goes with its context.
    }
}

void VerbsFile::dispatch(Invocation& call) {
    require(context_.has_value() != (call.code == IB_USER_VERBS_CMD_GET_CONTEXT));
    switch (call.code) {
    case IB_USER_VERBS_CMD_GET_CONTEXT: return get_context(call);
    case IB_USER_VERBS_CMD_QUERY_DEVICE: return query_device(call);
    case IB_USER_VERBS_CMD_QUERY_PORT: return query_port(call);
    case IB_USER_VERBS_CMD_ALLOC_PD: return allocate_pd(call);
    case IB_USER_VERBS_CMD_DEALLOC_PD: destroy(Kind::pd, call.take<ib_uverbs_dealloc_pd>().pd_handle); return;
    case IB_USER_VERBS_CMD_REG_MR: return register_memory(call);
    case IB_USER_VERBS_CMD_DEREG_MR: destroy(Kind::mr, call.take<ib_uverbs_dereg_mr>().mr_handle); return;
    case IB_USER_VERBS_CMD_REREG_MR: return reregister_memory(call);
    case IB_USER_VERBS_CMD_ALLOC_MW: return allocate_window(call);
    case IB_USER_VERBS_CMD_DEALLOC_MW: destroy(Kind::window, call.take<ib_uverbs_dealloc_mw>().mw_handle); return;
    case IB_USER_VERBS_CMD_CREATE_AH: return create_address(call);
    case IB_USER_VERBS_CMD_DESTROY_AH: destroy(Kind::address, call.take<ib_uverbs_destroy_ah>().ah_handle); return;
    case IB_USER_VERBS_CMD_ATTACH_MCAST: return attach_multicast(call);
    case IB_USER_VERBS_CMD_DETACH_MCAST: return detach_multicast(call);
    case IB_USER_VERBS_CMD_RESIZE_CQ: return resize_cq(call);
    case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL: return create_channel(call);
    case IB_USER_VERBS_CMD_CREATE_CQ: return create_cq(call);
    case IB_USER_VERBS_CMD_DESTROY_CQ: return destroy_cq(call);
    case IB_USER_VERBS_CMD_CREATE_SRQ: return create_srq(call);
    case IB_USER_VERBS_CMD_MODIFY_SRQ: return modify_srq(call);
    case IB_USER_VERBS_CMD_QUERY_SRQ: return query_srq(call);
    case IB_USER_VERBS_CMD_DESTROY_SRQ:
        return call.give(
            ib_uverbs_destroy_srq_resp{destroy(Kind::srq, call.take<ib_uverbs_destroy_srq>().srq_handle).events});
    case IB_USER_VERBS_CMD_CREATE_QP: return create_qp(call);
    case IB_USER_VERBS_CMD_MODIFY_QP: return modify_qp(call);
    case IB_USER_VERBS_CMD_QUERY_QP: return query_qp(call);
    case IB_USER_VERBS_CMD_DESTROY_QP:
        return call.give(
            ib_uverbs_destroy_qp_resp{destroy(Kind::qp, call.take<ib_uverbs_destroy_qp>().qp_handle).events});
    case IB_USER_VERBS_CMD_OPEN_XRCD: return open_xrc_domain(call);
    case IB_USER_VERBS_CMD_CLOSE_XRCD: destroy(Kind::xrc_domain, call.take<ib_uverbs_close_xrcd>().xrcd_handle); return;
    case IB_USER_VERBS_CMD_CREATE_XSRQ: return create_xrc_srq(call);
    case IB_USER_VERBS_CMD_OPEN_QP: return open_qp(call);
    default: return dispatch_extended(call);
    }
}

void VerbsFile::dispatch_extended(Invocation& call) {
    switch (call.code ^ IB_USER_VERBS_CMD_FLAG_EXTENDED) {
    case IB_USER_VERBS_EX_CMD_QUERY_DEVICE: return query_device_extended(call);
    case IB_USER_VERBS_EX_CMD_CREATE_CQ: return create_cq_extended(call);
    case IB_USER_VERBS_EX_CMD_CREATE_QP: return create_qp_extended(call);
    case IB_USER_VERBS_EX_CMD_CREATE_FLOW: return create_flow(call);
    case IB_USER_VERBS_EX_CMD_DESTROY_FLOW:
        destroy(Kind::flow, call.take<ib_uverbs_destroy_flow>().flow_handle);
        return;
    case IB_USER_VERBS_EX_CMD_CREATE_WQ: return create_work_queue(call);
    case IB_USER_VERBS_EX_CMD_MODIFY_WQ: return modify_work_queue(call);
    case IB_USER_VERBS_EX_CMD_DESTROY_WQ:
        return call.give(ib_uverbs_ex_destroy_wq_resp{
            0, sizeof(ib_uverbs_ex_destroy_wq_resp),
            destroy(Kind::work_queue, call.take<ib_uverbs_ex_destroy_wq>().wq_handle).events});
    case IB_USER_VERBS_EX_CMD_CREATE_RWQ_IND_TBL: return create_indirection_table(call);
    case IB_USER_VERBS_EX_CMD_DESTROY_RWQ_IND_TBL:
        destroy(Kind::indirection_table, call.take<ib_uverbs_ex_destroy_rwq_ind_table>().ind_tbl_handle);
        return;
    default: throw Refusal{EOPNOTSUPP};
    }
}

rnicsim::Reply VerbsFile::execute(const Command& command) {
    const rnicsim::Reply reply = device_.driver.execute(command);
    require(reply.error == Error::none, static_cast<int>(reply.error));
    return reply;
}

rnicsim::Reply VerbsFile::create(Kind kind, const Command& command, Invocation& call, Object object) {
    const rnicsim::Reply reply = execute(command);
    object.holdings = std::move(call.exchange->holdings);
    objects_[created_.emplace(kind, reply.handle)] = std::move(object);
    provider_->answer(command, reply, *call.exchange);
    return reply;
}

VerbsFile::Object& VerbsFile::find(Kind kind, std::uint32_t handle) {
    const auto found = objects_.find({kind, handle});
    require(found != objects_.end());
    return found->second;
}

std::optional<Command> VerbsFile::destruction_of(Kind kind, std::uint32_t handle) {
    switch (kind) {
    case Kind::flow: return command::DestroyFlow{FlowHandle{handle}};
    case Kind::qp:
    case Kind::work_queue: return command::DestroyQp{QpHandle{handle}};
    case Kind::srq: return command::DestroySrq{SrqHandle{handle}};
    case Kind::cq: return command::DestroyCq{CqHandle{handle}};
    case Kind::window: return command::DestroyWindow{MwHandle{handle}};
    case Kind::mr: return command::DestroyMr{MrHandle{handle}};
    case Kind::address: return command::DestroyAddress{AhHandle{handle}};
    case Kind::xrc_domain:
    case Kind::pd: return command::DestroyPd{PdHandle{handle}};
    default: return std::nullopt;
    }
}

VerbsFile::Object VerbsFile::destroy(Kind kind, std::uint32_t handle) {
    if (Object& held = find(kind, handle); held.opens > 1) {
        --held.opens;
        return {};
    }
    const auto uses_it = [&](const auto& entry) {
        return std::ranges::count(entry.second.uses, std::pair{kind, handle}) != 0;
    };
    require(std::ranges::none_of(objects_, uses_it), EBUSY);
    if (const std::optional<Command> command = destruction_of(kind, handle);
        command && !let_go_of_shared(kind, handle)) {
        provider_->prepare_destruction(*command);
        execute(*command);
    }
    Object object = std::move(objects_.extract({kind, handle}).mapped());
    if (object.events > 0) object.events -= events_->withdraw(object.user_name);
    if (object.completion_events > 0) object.completion_events -= object.channel->withdraw(object.user_name);
    return object;
}

bool VerbsFile::has_doorbells(std::uint64_t offset, std::uint64_t length) const {
    const std::uint64_t size = doorbells_.pages * page_size;
    return offset < size && length > 0 && length <= size - offset;
}

void VerbsFile::require_feature(std::uint32_t feature) const {
    require((device_.node.capabilities.features & feature) != 0, EOPNOTSUPP);
}

Result VerbsFile::map(Thread& /*caller*/, const Mapping& mapping) {
    if (auto result = provider_->map(mapping)) return std::move(*result);
    const std::uint32_t page = provider_->doorbell_page(mapping);
    require(has_doorbells(page * page_size, mapping.length));
    return {.value = raw(device_.driver.doorbell_page(doorbells_.first_page + page)) |
                     (provider_->combines(mapping) ? write_combining : 0)};
}

Result VerbsFile::store(Thread& caller, const Store& store) {
    const std::uint64_t offset = store.address - raw(device_.driver.doorbell_page(doorbells_.first_page));
    require(store.size <= store.bytes.size() &&
                (has_doorbells(offset, store.size) || provider_->may_store(store.address, store.size)),
            EFAULT);
    host::Cpu& cpu = device_.host.cpu;
    caller.run_on(cpu);
    provider_->store(cpu, store.address, {store.bytes.data(), store.size});
    return {};
}

Result VerbsFile::load_from(Thread& caller, const Store& place) {
    const std::uint64_t offset = place.address - raw(device_.driver.doorbell_page(doorbells_.first_page));
    Result result;
    require(place.size <= sizeof result.value && has_doorbells(offset, place.size), EFAULT);
    caller.run_on(device_.host.cpu);
    device_.host.cpu.read_mmio(place.address, writable_bytes_of(result.value).first(place.size));
    return result;
}

void VerbsFile::release() {
    take_turn();
    try {
        for (const auto& [name, object] : objects_) {
            for (const Gid& group : object.groups) execute(command::DetachMulticast{QpHandle{name.second}, group});
        }
        while (!objects_.empty()) destroy(objects_.begin()->first.first, objects_.begin()->first.second);
        if (context_) execute(command::DestroyContext{*context_});
    } catch (const Refusal&) {
        // The adapter has failed, and has said so; there is nobody left to tell.
    }
    device_.driver.free_doorbell_pages(doorbells_.first_page, std::exchange(doorbells_.pages, 0));
    context_.reset();
    released_ = true;
    std::erase(device_.contexts, this);
    end_turn();
}

void VerbsFile::notify(CqHandle cq) {
    const auto found = objects_.find({Kind::cq, raw(provider_->visible_cq(cq))});
    if (found == objects_.end() || !found->second.channel) return;
    Object& object = found->second;
    if (object.channel->queue(bytes_of(ib_uverbs_comp_event_desc{object.user_name}))) ++object.completion_events;
}

void VerbsFile::notify(const AsyncEvent& event) {
    Kind kind = Kind::qp;
    switch (event.type) {
    case EventType::device_fatal:
    case EventType::port_active:
    case EventType::port_error:
    case EventType::gid_change:
        events_->queue(bytes_of(ib_uverbs_async_event_desc{event.subject, raw(event.type)}));
        return;
    case EventType::cq_error: kind = Kind::cq; break;
    case EventType::srq_error:
    case EventType::srq_limit_reached: kind = Kind::srq; break;
    default: break;
    }
    const auto found =
        objects_.find({kind, kind == Kind::cq ? raw(provider_->visible_cq(CqHandle{event.subject})) : event.subject});
    if (found == objects_.end()) return;
    Object& object = found->second;
    if (events_->queue(bytes_of(ib_uverbs_async_event_desc{object.user_name, raw(event.type)}))) ++object.events;
}

} // namespace rnicsim::exec
