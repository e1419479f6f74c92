#include <rnicsim/tlm/trace_file.hpp>

#include <stdexcept>
#include <utility>

namespace rnicsim {
namespace {

constexpr std::size_t most_held_bytes = 64 << 20;
unsigned trace_holds = 0;

} // namespace

TraceHold::TraceHold() { ++trace_holds; }

void TraceHold::release() {
    if (std::exchange(holding_, false)) --trace_holds;
}

void TraceFile::flush() {
    if (trace_holds != 0 && !file_.is_stream() && buffer.size() < most_held_bytes) return;
    try {
        if (!closed_ && error_.empty()) file_.append(buffer);
    } catch (const std::runtime_error& error) {
        error_ = error.what();
    }
    buffer.clear();
}

void TraceFile::close() {
    flush();
    closed_ = true;
    try {
        file_.close();
    } catch (const std::runtime_error& error) {
        if (error_.empty()) error_ = error.what();
    }
}

} // namespace rnicsim
