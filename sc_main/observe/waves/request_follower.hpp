#pragma once

#include <rnicsim/observe/analysis/request_recorder.hpp>
#include <rnicsim/observe/wave_options.hpp>
#include <rnicsim/support/table.hpp>
#include <rnicsim/tlm/vcd_writer.hpp>

namespace rnicsim {

/// Picks the first send request with a given id, and shows where it is as the signal `request.stage`.
class RequestFollower : public Module {
public:
    /// Throws InputError if there is no such host.
    RequestFollower(const WaveOptions& options, RequestRecorder& recorder);

    bool found() const { return request_ != nullptr; }
    bool completed() const { return found() && request_->at(Milestone::visible) != never; }
    /// So long ago that its payload has landed too, which the ACK does not wait for.
    bool long_completed() const { return completed() && now() > request_->at(Milestone::visible) + 100us; }
    std::string why_not_found() const;

    /// Adds the stages to a trace that is being held, and returns the request's life with a margin.
    VcdWriter::Window draw(VcdWriter& trace) const;
    /// The table "request", with a row for each stage.
    Table stages_table() const;

private:
    struct Stay {
        std::size_t stage;
        Time from;
        Duration length;
    };
    std::vector<Stay> stays() const;

    std::uint64_t id_;
    const RequestRecorder& recorder_;
    const RequestRecord* request_ = nullptr;
    Probe stage_;
};

} // namespace rnicsim
