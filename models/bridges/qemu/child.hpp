#pragma once

#include <rnicsim/support/file_descriptor.hpp>

#include <vector>

namespace rnicsim::qemu {

/// A process that does not outlive this object, nor this process.
class Child {
public:
    enum class Terminal : std::uint8_t { shared, detached };

    /// `inherited` stay open in it, under their numbers. A detached child gets no input, and no signal from the keys.
    Child(const std::vector<std::string>& command, const std::vector<int>& inherited, Terminal terminal);
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;
    ~Child() { end(); }

    /// Returns the exit status, as a shell gives it.
    int wait();
    /// Kills the process and waits. One that shares the terminal gets two seconds to restore it.
    int end();

private:
    bool reap(int options);

    Terminal terminal_;
    int id_;
    int status_ = -1;
};

} // namespace rnicsim::qemu
