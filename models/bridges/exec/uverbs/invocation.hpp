#pragma once

#include <rnicsim/exec/providers/provider.hpp>

namespace rnicsim::exec {

/// A command on its way through a handler.
class Invocation {
public:
    Invocation(driver::Machine& machine, Process& process, ConstBytes data);

    /// Takes the common part of the input, and leaves the rest to `udata`.
    template <typename T>
    T take();
    /// Writes the response, followed by the provider's.
    template <typename T>
    void give(const T& response) {
        give(bytes_of(response));
    }
    void give(ConstBytes response);
    /// The program gets the descriptor, and its number at this offset of the response.
    void attach(FileDescriptor descriptor, std::size_t offset);

    std::uint32_t code = 0;
    Process& process;
    std::optional<UserData> udata;
    Result result;

private:
    driver::Machine& machine_;
    ConstBytes input_;
    bool extended_ = false;
    std::size_t common_input_size_ = 0; ///< of an extended command, like the next
    std::size_t common_output_size_ = 0;
    std::uint64_t output_address_ = 0;
    std::size_t output_size_ = 0;
};

template <typename T>
T Invocation::take() {
    const std::size_t size = extended_ ? common_input_size_ : sizeof(T);
    require(size <= input_.size());
    udata.emplace(machine_, process, input_.subspan(size)).common = input_.first(size);
    return UserData(machine_, process, input_.first(size)).take<T>();
}

} // namespace rnicsim::exec
