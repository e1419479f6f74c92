#include <rnicsim/studies/knobs.hpp>

#include <rnicsim/studies/link_setup.hpp>
#include <rnicsim/support/quantities.hpp>
#include <rnicsim/tlm/parameter_table.hpp>

#include <cmath>

namespace rnicsim {
namespace {

using Test = driver::PerfOptions;

constexpr double least_delay_step = 20;

double offset_of(Knob::Kind kind) {
    return kind == Knob::Kind::rate || kind == Knob::Kind::count ? 0 : least_delay_step;
}

bool any_test(const Test& /*test*/) { return true; }
bool is_inline(const Test& test) { return test.sizes[0] <= test.inline_bytes.value_or(0); }
bool gathers(const Test& test) { return !is_inline(test); }
bool has_answer(const Test& test) { return test.is_read_or_atomic(); }
bool is_atomic(const Test& test) { return test.opcode == Opcode::fetch_add; }
bool is_send(const Test& test) { return test.opcode == Opcode::send; }
bool streams(const Test& test) { return !test.latency; }
bool streams_answers(const Test& test) { return streams(test) && has_answer(test); }
bool streams_reads(const Test& test) { return streams(test) && test.opcode == Opcode::read; }
bool may_have_packets(const Test& test) { return test.sizes[0] > std::max<std::uint32_t>(test.mtu, 256); }

} // namespace

double Knob::value_in(const Scenario& scenario) const {
    Scenario copy = scenario;
    const std::string text = ParameterTable(copy).at(paths[0]).get();
    return kind == Kind::rate    ? parse_bit_rate(text).bits_per_second / 1e9
           : kind == Kind::count ? parse_real(text)
                                 : to_nanoseconds(parse_duration(text));
}

double Knob::rounded(double value) const {
    const double steps = kind == Kind::rate ? 100 : kind == Kind::count ? 1 : 10;
    return std::round(value * steps) / steps;
}

std::string Knob::text(double value) const {
    return kind == Kind::rate    ? fmt::format("{:.2f} Gb/s", value)
           : kind == Kind::count ? fmt::format("{:.0f}", value)
                                 : fmt::format("{:.1f} ns", value);
}

void Knob::set(Scenario& scenario, double value) const {
    for (const std::string& path : paths) scenario.set(path, text(value));
}

double Knob::position_of(double value) const { return std::log(value + offset_of(kind)); }

double Knob::value_at(double position) const { return std::max(0.0, std::exp(position) - offset_of(kind)); }

double Knob::slower_than(double value) const {
    if (kind == Kind::rate) return value * (spread < 0.5 ? 0.98 : 0.85);
    return value + (kind == Kind::count ? 1 : std::max(least_delay_step, value / 20));
}

std::vector<Knob> knobs_for(const Scenario& scenario, const std::vector<Measurement>& measurements) {
    using enum Knob::Kind;
    const net::Mac::Parameters& port = scenario.every_host.node.adapter.mac;
    const double line_rate = port.rate.bits_per_second / 1e9;
    std::vector<Knob> knobs{
        {{"cpu.mmio_write"}, occupancy, 10, 2000, 1.2, any_test},
        {{"adapter.roce.message_gap"}, occupancy, 0, 1000, 1.0, streams},
        {{"adapter.roce.read_gap"}, occupancy, 0, 1000, 1.0, streams_reads},
        {{"adapter.work_queues.read_time"}, occupancy, 0, 2000, 0.8, streams_answers},
        {{"adapter.roce.receive_time"}, occupancy, 0, 2000, 0.8, is_send},
        {{"adapter.roce.atomic_time"}, occupancy, 0, 1000, 0.8, is_atomic},
    };
    // Ethernet's framing is modelled exactly; InfiniBand's flow-control packets and error correction are not.
    if (port.wire_framing() == net::Framing::infiniband)
        knobs.push_back({{"adapter.mac.rate"}, rate, 0.9 * line_rate, line_rate, 0.03, any_test});
    if (const std::optional<Plateau> plateau = plateau_of(scenario, measurements);
        plateau && plateau->is_set_by_memory())
        knobs.push_back({{"memory.bandwidth"}, rate, 0.9 * plateau->gigabits, 4 * plateau->gigabits, 0.3, any_test});
    knobs.insert(
        knobs.end(),
        {
            {{"adapter.roce.buffer_rate"}, rate, 1.25 * line_rate, 6400, 1.5, any_test},
            {{"pcie.latency"}, delay, 30, 600, 0.5, any_test},
            {{"root_complex.mmio_latency"}, delay, 30, 1500, 0.8, any_test},
            {{"adapter.roce.transmit_latency", "adapter.roce.receive_latency"}, delay, 40, 1500, 0.6, any_test},
            {{"cpu.combined_line"}, delay, 5, 200, 0.8, is_inline},
            {{"adapter.roce.gather_latency"}, delay, 0, 800, 1.2, gathers},
            {{"adapter.roce.response_latency"}, delay, 0, 1000, 1.2, has_answer},
            {{"adapter.roce.atomic_latency"}, delay, 0, 1000, 1.2, is_atomic},
            {{"adapter.roce.gather_packets"}, count, 1, 16, 1.0, may_have_packets},
        });
    return knobs;
}

} // namespace rnicsim
