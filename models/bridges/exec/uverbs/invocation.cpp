#include <rnicsim/exec/uverbs/invocation.hpp>

namespace rnicsim::exec {

Invocation::Invocation(driver::Machine& machine, Process& caller, ConstBytes data)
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

void Invocation::give(ConstBytes response) {
    std::vector<std::uint8_t> output(response.begin(), response.end());
    if (extended_) output.resize(common_output_size_);
    require(output.size() <= output_size_, ENOSPC);
    output.insert(output.end(), udata->output.begin(), udata->output.end());
    output.resize(output_size_);
    require(process.copy_to(output_address_, output), EFAULT);
}

void Invocation::attach(FileDescriptor descriptor, std::size_t offset) {
    result.descriptor = std::move(descriptor);
    result.value = output_address_ + offset;
}

} // namespace rnicsim::exec
