#include <rnicsim/platform/perf_run.hpp>

#include <rnicsim/support/input_error.hpp>
#include <rnicsim/tlm/text.hpp>

namespace rnicsim {

driver::PerfOptions perf_test_named(const std::string& name) {
    static const std::vector<std::string_view> names{"send_lat", "send_bw", "write_lat",  "write_bw",
                                                     "read_lat", "read_bw", "atomic_lat", "atomic_bw"};
    constexpr std::array opcodes{Opcode::send, Opcode::write, Opcode::read, Opcode::fetch_add};
    const std::size_t index = parse_choice(name.starts_with("ib_") ? name.substr(3) : name, names);
    return {.opcode = opcodes.at(index / 2), .latency = index % 2 == 0};
}

void start_perf(Platform& platform, driver::PerfTest& test) {
    if (platform.size() < 2) throw InputError("a perf test needs two hosts");
    for (const auto end : {driver::PerfTest::End::client, driver::PerfTest::End::server}) {
        platform.spawn(raw(end), [&test, end, &node = platform.node(raw(end))] {
            driver::Device device(node.machine(), node.driver_options());
            test.run(end, device);
        });
    }
}

Table perf_table(const driver::PerfTest& test) {
    Table table{{{"bytes"}, {"iterations"}}};
    const bool latency = test.options().latency;
    if (latency) {
        table.columns.insert(table.columns.end(), {{"lat_typical_us"}, {"lat_avg_us"}, {"lat_p99_us"}});
    } else {
        table.columns.insert(table.columns.end(), {{"bw_avg_gbps"}, {"msg_rate_mpps", 6}});
    }
    for (const driver::PerfResult& result : test.results()) {
        std::vector<Table::Cell>& row = table.rows.emplace_back();
        row = {std::uint64_t{result.bytes}, result.iterations};
        if (latency) {
            row.insert(row.end(), {to_microseconds(result.typical_latency()), to_microseconds(result.average_latency()),
                                   to_microseconds(result.latency_percentile(0.99))});
        } else {
            row.insert(row.end(), {result.gigabits_per_second(), result.messages_per_second / 1e6});
        }
    }
    return table;
}

} // namespace rnicsim
