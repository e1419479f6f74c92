#include <rnicsim/observe/replay/recorder.hpp>

namespace rnicsim::replay {

Recorder::Recorder(System& system, const Scenario& scenario, const std::string& path) : Boundary(system), file_(path) {
    file_.buffer = preamble_of(scenario);
    file_.flush();
}

void Recorder::close() {
    note({.kind = Kind::end, .time = now()}, {});
    file_.close();
}

bool Recorder::note(const Header& header, std::string_view data) {
    // Software runs only between stages, once all that are due have run. A turn says where in their order that was.
    const std::uint64_t stages = SimulationContext::outermost().scheduler.stages_run();
    if (is_cpu_access(header.kind) && std::exchange(stages_at_last_turn_, stages) != stages) {
        append_record(
            file_.buffer,
            {.kind = Kind::turn, .time = now(), .address = static_cast<std::uint64_t>(kernel_time().count())});
    }
    append_record(file_.buffer, header, data);
    file_.end_record();
    return true;
}

host::AccessResult Recorder::access_memory(const Header& header, Bytes bytes, std::string_view data) {
    const bool is_write = header.kind == Kind::dma_write;
    Header done = header;
    const host::AccessResult access =
        system.node(header.port).host.memory.copy(header.address, bytes, is_write, header.time);
    done.failed = access != host::AccessResult::done;
    done.abandoned = access == host::AccessResult::abandoned;
    note(done, is_write || done.failed ? data : text_of(bytes));
    return access;
}

} // namespace rnicsim::replay
