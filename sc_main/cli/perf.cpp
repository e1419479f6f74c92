#include "perftest_flags.hpp"
#include <rnicsim/run/session.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/text.hpp>
#include <rnicsim/workloads/perf_run.hpp>

namespace rnicsim::cli {
namespace {

class Perf final : public Command {
public:
    void declare(Options& options) override {
        options.argument("TEST", name_, "send, write, read or atomic, followed by _lat or _bw");
        options.offer([] { return perf_test_names; });
        options.size("-s,--size", size_, {0, 512 * MiB - page_size},
                     "Message size (2 for latency, 65536 for bandwidth)");
        options.flag("-a,--all", all_sizes_, "Every power of two from 2 bytes to 8 MiB");
        options.number("-n,--iters", iterations_, {1, 100'000'000}, "Messages for each QP (1000; write_bw 5000)");
        options.value(
            "-D,--duration", "TIME", [this](const std::string& text) { take_duration(text); },
            "Simulated time for each size instead: seconds, or with a unit, like 2ms");
        options.number("-q,--qp", qps_, {1, 1 << 20}, "Queue pairs (1)");
        options.number("-t,--tx-depth", send_depth_, {1, 32768}, "Send queue depth (1 for latency, 128 for bandwidth)");
        options.number("-r,--rx-depth", receive_depth_, {1, 32768}, "Receive queue depth of send tests (512)");
        options.size("-m,--mtu", mtu_, {256, 4096},
                     "Path MTU; it raises the ports' MTU if need be (the smaller port's)");
        options.value(
            "-c,--connection", "RC|UC|UD", [this](const std::string& text) { take_transport(text); }, "Transport (RC)");
        options.size("-I,--inline_size", inline_bytes_, {0, 2048},
                     "Longest inline message (220 for write_lat, 236 for send_lat, else 0); pvrdma has none");
        options.number("-l,--post_list", post_list_, {1, 32768}, "Requests for each doorbell (1)");
        options.number("-Q,--cq-mod", signal_interval_, {1, 1024},
                       "Requests for each signalled completion, at most -t (100; 1 above 8 KiB)");
        options.number("-o,--outs", outstanding_reads_, {1, 255},
                       "Outstanding READs and atomics (the adapter's limit)");
        options.flag("-b,--bidirectional", bidirectional_, "Both hosts send; the result is the sum");
        options.flag("-e,--events", events_, "Wait for interrupts instead of polling");
        options.flag("-N,--noPeak", no_peak_, "Do not read the clock for each message of a bandwidth test");
        declare_connection(options);
        declare_threads(options);
        options.text("--scenario", "FILE", run_.scenario_file, "Run between hosts 0 and 1 of this scenario");
        options.shared_options(run_);
        accept_perftest_surroundings(options);
        refuse_perftest_extras(options);
    }

    int run() override {
        Scenario scenario = scenario_of(run_);
        driver::PerfOptions options = make_options();
        refuse_too_many_threads(scenario);
        options.seed = scenario.simulation.seed;
        fit_together(scenario, options);
        if (ack_timeout_ != unset) options.ack_timeout = ack_timeout_;
        if (options.duration != duration_ && !run_.quiet) {
            fmt::print(stderr, "rnicsim: -D is too short for this path to settle, so each size runs for {}\n",
                       format_duration(options.duration));
        }
        if (all_sizes_) options.sizes = options.all_sizes();
        // write_lat's ends watch for each other's last byte.
        scenario.bytes_unread = run_.pcap.empty() && !(options.latency && options.opcode == Opcode::write);
        scenario.scrutiny = run_.scrutiny();
        options.verify = scenario.moves_payload();
        driver::PerfTest test = make_test(options);
        warn_of_preset(scenario.record, test.options());
        SimulationContext::outermost().settings.run_ahead = true;
        run_.title = "rnicsim perf " + name_;
        Session session(run_, scenario);
        if (Explainer* explainer = session.explainer()) {
            explainer->software_names() = {"--tx-depth", "--rx-depth",
                                           outstanding_reads_ != 0 ? "--outs" : "adapter.limits.reads",
                                           ack_timeout_ != unset ? "--qp-timeout" : ""};
            explain_each_size(test, *explainer);
        }
        session.awaits_first_work = true;
        test.on_start = [&session, explain = std::move(test.on_start)] {
            session.commit_outputs();
            if (explain) explain();
        };
        start_perf(session.system(), test);
        session.progress = [&test] {
            return fmt::format("{} of {} sizes done", test.results().size(), test.options().sizes.size());
        };
        session.simulate();
        return session.finish({perf_table(test)});
    }

private:
    static constexpr std::uint64_t unset = ~0ULL;

    void declare_connection(Options& options) {
        options.number("-u,--qp-timeout", ack_timeout_, {0, 31},
                       "ACK time-out of 4.096 us times 2^N; 0 for none (14, or what the queues need)");
        options.number("--retry_count", retry_count_, {0, 7}, "Retries after a time-out (7)");
        options.number("-x,--gid-index", gid_index_, {0, 255},
                       "Source GID: 0 is the link-local IPv6 address, any other the IPv4 one (IPv4)");
        options.flag("--ipv6", ipv6_, "Send from the link-local IPv6 address, unless -x is given");
        options.number("-S,--sl", service_level_, {0, 15}, "Service level (0)");
        options.number("--tclass", traffic_class_, {0, 255}, "Traffic class: DSCP and ECN (0)");
        options.number("-T,--tos", traffic_class_, {0, 255}, "The same as --tclass; perftest takes it with -R");
        options.number("--flow_label", flow_label_, {0, 0xfffff}, "Flow label (0)");
        const auto take_atomic_type = [](const std::string& text) {
            if (parse_choice(text, std::to_array<std::string_view>({"FETCH_AND_ADD", "CMP_AND_SWAP"})) != 0)
                throw InputError("perf only fetches and adds; 'rnicsim exec' runs perftest itself");
        };
        options.value("-A,--atomic_type", "FETCH_AND_ADD", take_atomic_type, "The only atomic operation of the tests");
    }

    void declare_threads(Options& options) {
        options.number("--threads", threads_, {1, 1024}, "Threads on each host, each with -q QPs and its own CQs (1)");
        options.number("--doorbells", shared_doorbells_, {0, 1 << 20},
                       "Doorbell registers that the QPs share, each under a lock; mlx5 has 12 (0: one for each QP)");
        options.number("--private-doorbells", private_doorbells_, {0, 1 << 20},
                       "Further registers, one for each of the first QPs; mlx5 has 4 (0)");
        const auto take_order = [this](const std::string& text) {
            qp_order_ = static_cast<driver::QpOrder>(
                parse_choice(text, std::to_array<std::string_view>({"fill", "turn", "random"})));
        };
        options.value("--qp-order", "fill|turn|random", take_order,
                      "Fill each QP that has room, as perftest does; or post once to each in turn, or to any");
        options.flag("--batch", batch_, "Post -t requests to a QP, and wait for them all before the next");
    }

    void refuse_too_many_threads(const Scenario& scenario) const {
        for (std::size_t host = 0; host < std::min<std::size_t>(scenario.fabric.hosts, 2); ++host) {
            const std::uint64_t cores = scenario.host(host).node.host.cpu.cores;
            if (cores != 0 && threads_ > 2 * cores) {
                throw InputError(fmt::format("--threads {}: host{} runs at most {}, two on each of its cpu.cores",
                                             threads_, host, 2 * cores));
            }
        }
    }

    /// Also with --quiet, because a sweep gives each point's warnings in its results.
    static void warn_of_preset(const PresetRecord& record, const driver::PerfOptions& options) {
        const std::uint64_t outstanding = std::uint64_t{options.send_depth} * options.qps * options.threads;
        const std::string caveat = record.caveat(perf_test_name(options), options.sizes, outstanding);
        if (!caveat.empty()) fmt::print(stderr, "rnicsim: warning: {}\n", caveat);
    }

    static void explain_each_size(driver::PerfTest& test, Explainer& explainer) {
        const driver::PerfOptions& options = test.options();
        const bool one_sided = options.opcode == Opcode::read || options.opcode == Opcode::fetch_add;
        const Journey journey = !options.latency ? Journey::to_completion
                                : one_sided      ? Journey::back_to_back
                                                 : Journey::ping_pong;
        test.on_start = [&explainer] { explainer.begin(); };
        test.on_end = [&explainer, journey](std::uint32_t size) { explainer.end(journey, size); };
    }

    void take_duration(const std::string& text) {
        duration_ = parse_duration(text, "s");
        if (duration_ <= 0ns) throw InputError("the duration must be above 0");
    }

    void take_transport(const std::string& text) {
        constexpr auto names = std::to_array<std::string_view>({"RC", "UC", "UD"});
        transport_ = std::array{QpType::rc, QpType::uc, QpType::ud}.at(parse_choice(text, names));
    }

    driver::PerfOptions make_options() const {
        if (mtu_ != 0 && !std::has_single_bit(mtu_)) throw InputError("the MTU must be 256, 512, 1024, 2048 or 4096");
        driver::PerfOptions options = perf_test_named(name_);
        options.transport = transport_;
        options.iterations = iterations_;
        options.duration = duration_;
        options.qps = qps_;
        options.send_depth = send_depth_;
        options.receive_depth = receive_depth_;
        options.mtu = mtu_;
        options.outstanding_reads = outstanding_reads_;
        options.post_list = post_list_;
        options.signal_interval = signal_interval_;
        options.bidirectional = bidirectional_;
        options.events = events_;
        options.no_peak = no_peak_;
        options.retry_count = retry_count_;
        options.service_level = service_level_;
        options.traffic_class = traffic_class_;
        options.flow_label = flow_label_;
        options.threads = threads_;
        options.shared_doorbells = shared_doorbells_;
        options.private_doorbells = private_doorbells_;
        options.qp_order = qp_order_;
        options.batch = batch_;
        if (gid_index_ == 0 || (ipv6_ && gid_index_ == unset)) options.gid_index = 0;
        if (inline_bytes_ != unset) options.inline_bytes = inline_bytes_;
        if (size_ != unset) options.sizes = {static_cast<std::uint32_t>(size_)};
        refuse_contradictions(options);
        return options;
    }

    void refuse_contradictions(const driver::PerfOptions& options) const {
        if (all_sizes_ && size_ != unset) throw InputError("-a and -s both choose the size: leave one out");
        if (iterations_ != 0 && duration_ != 0ns) throw InputError("-n and -D both choose the length: leave one out");
        if (outstanding_reads_ != 0 && !options.is_read_or_atomic())
            throw InputError("-o has no effect here: it is for READ and atomic tests");
        if (receive_depth_ > 1 && options.opcode != Opcode::send)
            throw InputError("-r has no effect here: it is for send tests");
        if (signal_interval_ > 1 && options.latency && options.is_read_or_atomic())
            throw InputError("-Q: this test waits for the completion of every request");
        if (const std::uint64_t depth = send_depth_ != 0 ? send_depth_ : options.default_send_depth();
            signal_interval_ > depth)
            throw InputError(
                fmt::format("-Q {} needs a send queue at least as deep, but -t is {}", signal_interval_, depth));
    }

    static driver::PerfTest make_test(const driver::PerfOptions& options) {
        try {
            return driver::PerfTest(options);
        } catch (const std::invalid_argument& error) {
            throw InputError(error.what());
        }
    }

    RunOptions run_;
    std::string name_;
    std::uint64_t size_ = unset;
    std::uint64_t inline_bytes_ = unset;
    std::uint64_t iterations_ = 0;
    std::uint64_t qps_ = 1;
    std::uint64_t send_depth_ = 0;
    std::uint64_t receive_depth_ = 0;
    std::uint64_t mtu_ = 0;
    std::uint64_t post_list_ = 1;
    std::uint64_t signal_interval_ = 0;
    std::uint64_t outstanding_reads_ = 0;
    std::uint64_t ack_timeout_ = unset;
    std::uint64_t retry_count_ = 7;
    std::uint64_t gid_index_ = unset;
    std::uint64_t service_level_ = 0;
    std::uint64_t traffic_class_ = 0;
    std::uint64_t flow_label_ = 0;
    std::uint64_t threads_ = 1;
    std::uint64_t shared_doorbells_ = 0;
    std::uint64_t private_doorbells_ = 0;
    Duration duration_{};
    driver::QpOrder qp_order_ = driver::QpOrder::fill;
    QpType transport_ = QpType::rc;
    bool all_sizes_ = false;
    bool bidirectional_ = false;
    bool events_ = false;
    bool no_peak_ = false;
    bool ipv6_ = false;
    bool batch_ = false;
};

const bool has_perf = add_command<Perf>("perf", "Measure latency or bandwidth between two hosts, as perftest does");

} // namespace
} // namespace rnicsim::cli
