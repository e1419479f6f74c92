#include <rnicsim/workloads/perf_run.hpp>

#include <rnicsim/scenario/queueing.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/text.hpp>

namespace rnicsim {
namespace {

constexpr std::array perf_opcodes{Opcode::send, Opcode::write, Opcode::read, Opcode::fetch_add};

} // namespace

driver::PerfOptions perf_test_named(const std::string& name) {
    const std::size_t index = parse_choice(name.starts_with("ib_") ? name.substr(3) : name, perf_test_names);
    return {.opcode = perf_opcodes.at(index / 2), .latency = index % 2 == 0};
}

std::string perf_test_name(const driver::PerfOptions& options) {
    const std::size_t operation = std::ranges::find(perf_opcodes, options.opcode) - perf_opcodes.begin();
    return std::string(perf_test_names.at(2 * operation + (options.latency ? 0 : 1)));
}

void fit_together(Scenario& scenario, driver::PerfOptions& options) {
    for (const std::size_t host : {0, 1}) {
        if (scenario.port_mtu(host) < options.mtu)
            scenario.set(fmt::format("host{}.adapter.roce.mtu", host), std::to_string(options.mtu));
    }
    const std::uint64_t path_mtu =
        options.mtu != 0 ? options.mtu : std::min(scenario.port_mtu(0), scenario.port_mtu(1));
    // The MTU bounds the sizes of datagrams.
    if (options.transport == QpType::ud || scenario.port_mtu(0) != scenario.port_mtu(1)) options.mtu = path_mtu;

    const std::uint64_t smallest = options.sizes.empty() ? 0 : std::ranges::min(options.sizes);
    const RoundTrip round_trip = round_trip_of(scenario, {.hosts = {0, 1},
                                                          .packet_bytes = std::min(smallest, path_mtu),
                                                          .connections = std::uint64_t{options.qps} * options.threads,
                                                          .reads = options.is_read_or_atomic()});
    options.ack_timeout = ack_timeout_for(round_trip.worst, options.ack_timeout);
    options.longest_delay = std::max(options.longest_delay, round_trip.worst);
    // Filling and draining the path take one round trip of a bandwidth test.
    if (options.duration != 0ns && !options.latency) {
        options.duration =
            std::max<Duration>(options.duration, std::chrono::ceil<std::chrono::microseconds>(100 * round_trip.idle));
    }
}

void start_perf(System& system, driver::PerfTest& test) {
    if (system.size() < 2) throw InputError("a perf test needs two hosts");
    test.landed = [&system](driver::PerfTest::End end) -> driver::PerfTest::Landed {
        const adapter::Backend::Writes writes = system.node(raw(end)).adapter.backend().writes();
        return {writes.finished_bytes, writes.last_end};
    };
    for (const auto end : {driver::PerfTest::End::client, driver::PerfTest::End::server}) {
        system.spawn(raw(end), [&test, end, &node = system.node(raw(end))] {
            Subscription payloads;
            if (test.options().transport != QpType::rc) {
                payloads = node.adapter.backend().payload_accepted.subscribe(
                    [&test, end](QpNumber, std::size_t) { test.note_payload(end, now()); });
            }
            driver::Device device(node.machine(), node.driver_options());
            test.run(end, device);
        });
    }
}

Table perf_table(const driver::PerfTest& test) {
    Table table{{{"bytes"}, {"iterations"}}};
    const bool latency = test.options().latency;
    if (latency) {
        table.columns.insert(table.columns.end(), {{"lat_typical_us"},
                                                   {"lat_avg_us"},
                                                   {"lat_p99_us"},
                                                   {"lat_min_us"},
                                                   {"lat_max_us"},
                                                   {"lat_stdev_us"},
                                                   {"lat_p999_us"}});
    } else {
        table.columns.insert(table.columns.end(), {{"bw_avg_gbps"}, {"msg_rate_mpps", 6}});
    }
    for (const driver::PerfResult& result : test.results()) {
        std::vector<Table::Cell>& row = table.rows.emplace_back();
        row = {std::uint64_t{result.bytes}, result.iterations};
        if (latency) {
            row.insert(row.end(),
                       {to_microseconds(result.typical_latency()), to_microseconds(result.average_latency()),
                        to_microseconds(result.latency_percentile(0.99)), to_microseconds(result.least_latency()),
                        to_microseconds(result.greatest_latency), to_microseconds(result.latency_deviation()),
                        to_microseconds(result.tail_latency(0.999))});
        } else {
            row.insert(row.end(), {result.gigabits_per_second(), result.messages_per_second / 1e6});
        }
    }
    return table;
}

} // namespace rnicsim
