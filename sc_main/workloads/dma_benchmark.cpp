#include <rnicsim/workloads/dma_benchmark.hpp>

#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/quantities.hpp>

#include <numeric>

namespace rnicsim {
namespace {

std::uint64_t stride_of(std::uint64_t size) { return round_up(size, host::DmaCache::line_bytes); }

} // namespace

DmaBenchmark::BareAdapter::BareAdapter(const sc_core::sc_module_name& name, const NodeParameters& node)
    : Module(name), dma("dma", node.adapter.dma, node.pcie) {
    dma.attach("benchmark", port.socket);
}

DmaBenchmark::DmaBenchmark(const sc_core::sc_module_name& name, const NodeParameters& node, Options options)
    : Module(name), host_("system", node.host), link_("pcie", node.pcie), adapter_("adapter", node),
      options_(std::move(options)), random_(settings().seed, this->name()) {
    const std::uint64_t largest = std::ranges::max(options_.sizes);
    if (options_.window < largest) {
        throw InputError(fmt::format("the window, {}, is smaller than a transfer of {}", format_size(options_.window),
                                     format_size(largest)));
    }
    if (options_.window > node.host.memory.size) {
        throw InputError(fmt::format("the window, {}, is larger than memory.size, {}", format_size(options_.window),
                                     format_size(node.host.memory.size)));
    }
    order_stages({&host_, &link_, &adapter_});
    adapter_.dma.upstream.bind(link_.dma.in);
    link_.dma.out.bind(host_.root_complex.dma);
    adapter_.port.on_write_done = [this] { note_done(); };
    data_ = Buffer::allocate(std::max(largest, page_size));

    results_.columns = {{"bytes"}, {"iterations"}};
    if (options_.latency) {
        results_.columns.insert(results_.columns.end(), {{"lat_typical_ns", 1}, {"lat_avg_ns", 1}, {"lat_p99_ns", 1}});
    } else {
        results_.columns.insert(results_.columns.end(), {{"bw_avg_gbps"}, {"transfer_rate_mops"}});
    }
    needs_warming_ = node.host.memory.cache.size != 0 || node.host.iommu.enabled;
    begin_pass(needs_warming_);
}

void DmaBenchmark::begin_pass(bool warms_up) {
    if (warms_up) {
        pass_ = {.size = page_size, .count = divide_rounding_up(options_.window, page_size), .warms_up = true};
    } else {
        // The first transfers of a bandwidth test only fill the path.
        pass_ = {.size = options_.sizes[results_.rows.size()],
                 .count = options_.iterations + (options_.latency ? 0 : options_.depth)};
    }
    issuer_.wake_now();
}

void DmaBenchmark::issue() {
    const std::uint64_t stride = stride_of(pass_.size);
    const std::uint64_t places = pass_.warms_up ? pass_.count : (options_.window - pass_.size) / stride + 1;
    while (pass_.issued < pass_.count && pass_.issued - pass_.done < options_.depth) {
        const std::uint64_t place = options_.random && !pass_.warms_up ? random_.below(places) : pass_.issued % places;
        const BusAddress address{host_.memory.ram_base() + place * stride};
        const Bytes bytes = data_.bytes().first(std::min(pass_.size, options_.window - place * stride));
        ++pass_.issued;
        if (options_.latency) pass_.start = now();
        if (options_.writes) {
            adapter_.port.write_payload(address, bytes, data_, WriteContent::payload);
        } else {
            adapter_.port.read_payload(address, data_, bytes, [this](Transaction&) { note_done(); });
        }
    }
}

void DmaBenchmark::note_done() {
    ++pass_.done;
    if (options_.latency) {
        pass_.latencies.push_back(now() - pass_.start);
    } else if (pass_.done == options_.depth) {
        pass_.start = now();
    }
    if (pass_.done < pass_.count) return issuer_.wake_now();
    if (!pass_.warms_up) record_result();
    if (!finished()) begin_pass(needs_warming_ && !pass_.warms_up);
}

void DmaBenchmark::record_result() {
    std::vector<Table::Cell>& row = results_.rows.emplace_back();
    row = {pass_.size, options_.iterations};
    const auto count = static_cast<double>(options_.iterations);
    if (!options_.latency) {
        const double per_nanosecond = count / to_nanoseconds(now() - pass_.start);
        row.insert(row.end(), {per_nanosecond * 8 * static_cast<double>(pass_.size), per_nanosecond * 1e3});
        return;
    }
    std::vector<Duration>& latencies = pass_.latencies;
    std::ranges::sort(latencies);
    row.insert(row.end(), {to_nanoseconds(latencies[latencies.size() / 2]),
                           to_nanoseconds(std::accumulate(latencies.begin(), latencies.end(), Duration{})) / count,
                           to_nanoseconds(latencies[latencies.size() * 99 / 100])});
}

} // namespace rnicsim
