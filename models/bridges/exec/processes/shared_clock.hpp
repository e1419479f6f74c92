#pragma once

#include <rnicsim/abi/exec_protocol.hpp>
#include <rnicsim/support/file_descriptor.hpp>

namespace rnicsim::exec {

/// The page from which programs read the simulated time.
class SharedClock {
public:
    SharedClock();
    SharedClock(const SharedClock&) = delete;
    SharedClock& operator=(const SharedClock&) = delete;
    ~SharedClock();

    /// For a program to map.
    FileDescriptor share() const;

    /// Brings the page up to the simulation's time.
    void publish();
    Time published() const { return published_; }
    /// Rises when a program reads or writes a descriptor, and so may have woken another thread.
    std::uint64_t transfers() const { return page_->transfers; }
    PinCensus& pin_census() { return page_->pins; }

private:
    FileDescriptor file_;
    SharedPage* page_ = nullptr;
    Time published_{};
};

} // namespace rnicsim::exec
