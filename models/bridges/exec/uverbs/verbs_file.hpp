#pragma once

#include <rnicsim/exec/uverbs/user_context.hpp>

namespace rnicsim::exec {

/// An open /dev/infiniband/uverbsN. It takes the system calls on one context, and runs its commands one at a time.
class VerbsFile : public File {
public:
    explicit VerbsFile(VerbsDevice& device) : device_(device), context_(device, *this) {}

    Result write(Thread& caller, ConstBytes data) override;
    Result map(Thread& caller, const Mapping& mapping) override;
    Result store(Thread& caller, const Store& store) override;
    Result load_from(Thread& caller, const Store& place) override;
    void release() override;

private:
    void lock();
    void unlock();
    void undo_creation();

    VerbsDevice& device_;
    UserContext context_;
    bool released_ = false;
    bool locked_ = false;
    sc_core::sc_event unlocked_;
};

} // namespace rnicsim::exec
