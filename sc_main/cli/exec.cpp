#include "command.hpp"
#include <rnicsim/exec/kernel.hpp>
#include <rnicsim/exec/uverbs/limits.hpp>
#include <rnicsim/run/supervisor.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/quantities.hpp>
#include <rnicsim/verbs/verbs_backend.hpp>

namespace rnicsim::cli {
namespace {

class Exec final : public Command {
public:
    void declare(Options& options) override {
        options.arguments("PROGRAM", settings_.command, "The command to run, after \"--\"");
        options.value(
            "--hosts", "N",
            [this](const std::string& text) {
                run_.assignments.push_back({"--hosts", "fabric.hosts", text});
            },
            "The number of hosts (default: 2)");
        options.text("--scenario", "FILE", run_.scenario_file, "Take the hosts and the fabric from this scenario");
        options.flag("--real-clocks", settings_.time.real_clocks, "Leave the programs' clocks, sleeps and alarms real");
        options.value(
            "--cpu-scale", "FACTOR", [this](const std::string& text) { set_cpu_scale(text); },
            "Charge each thread's CPU time, multiplied by this (default: 0)");
        options.value(
            "--patience", "TIME", [this](const std::string& text) { settings_.time.patience = parse_duration(text); },
            "CPU time after which a thread that makes no call is taken to be waiting");
        options.peer_option(run_);
        options.backend_options(run_);
        options.shared_options(run_);
        options.record_option(run_);
    }

    int run() override {
        if (settings_.command.empty()) throw InputError("name a program, as in: rnicsim exec -- ibv_devinfo");
        if (run_.external.verbs_backend && !run_.external.peer.empty())
            throw InputError("give --peer or --backend verbs, not both");
        if (run_.external.verbs_backend && std::getenv(exec::directory_variable) != nullptr)
            throw InputError("exec --backend verbs needs a device of the kernel's, and cannot run under another exec");
        Scenario defaults = Supervisor::defaults();
        exec::raise_default_limits(defaults.every_host.node.adapter.limits);
        const Scenario scenario = scenario_of(run_, defaults);
        note_command_inputs(settings_.command);
        Supervisor::check(run_, scenario);
        SimulationContext::outermost().settings.run_ahead = true;
        exec::Kernel* kernel = nullptr;
        Session session(run_, scenario, [&](System& system) {
            if (!run_.external.peer.empty()) settings_.peers = {stations_of(system.ports()).back()};
            if (system.real_port() != nullptr) use_real_port(*system.real_port());
            auto made = std::make_shared<exec::Kernel>("exec", system.event_loop(), hosts_of(system), settings_);
            kernel = made.get();
            return made;
        });
        Supervisor supervisor(session, run_, scenario);
        supervisor.on_time_limit = [&] { session.system().event_loop().stop(); };
        supervisor.describe_threads = [&] { return kernel->describe_threads(); };
        supervisor.witness = [&](const HangWatch::Suspect& suspect) { return leeway_of(*kernel, suspect); };
        kernel->on_interruption([&] { supervisor.note_interruption(); });
        kernel->on_open = [&](std::string_view name) {
            session.commit_outputs();
            if (verbs::SharedPort* port = session.system().real_port(); port != nullptr && name == "rdma_cm")
                port->real.warn_once(
                    "under exec, rdma_cm connects only the simulated hosts; under vm it reaches real peers");
        };
        supervisor.simulate([&] { return kernel->exit_status().value_or(0) != 0; });

        kernel->check_start();
        if (kernel->users() > 1 && !run_.external.verbs_backend && !has_sent_frames()) {
            fmt::print(
                stderr,
                "rnicsim: warning: {} processes opened an adapter, but no frame was sent. If they exchanged data, it "
                "went through shared memory, sockets or one adapter, and their times say nothing of the network\n",
                kernel->users());
        }
        if (kernel->users() == 0 && kernel->exit_status() != 0 && scenario.host(0).node.interface.name == "ionic") {
            fmt::print(stderr,
                       "rnicsim: no program opened the adapter. ionic needs a newer rdma-core than Debian 12's; "
                       "see docs/drivers/interfaces.md\n");
        }
        const int own_status = session.finish();
        const int status = kernel->exit_status().value_or(1);
        return status != 0 ? status : own_status;
    }

private:
    void set_cpu_scale(const std::string& text) {
        constexpr double largest = 1000;
        const double scale = parse_real(text);
        if (!(scale >= 0 && scale <= largest)) throw InputError(fmt::format("expected a number from 0 to {}", largest));
        settings_.time.cpu_scale = scale;
    }

    static bool has_sent_frames() {
        const Table::Cell frames = std::string("tx_frames");
        return std::ranges::any_of(statistics_table().rows, [&](const auto& row) { return row[1] == frames; });
    }

    void use_real_port(verbs::SharedPort& port) {
        port.real.serve_other_processes();
        settings_.real_port = {{port.addresses.own_gid(false), port.addresses.own_gid(true)},
                               port.real.attributes().lid};
        for (const unsigned index : {0, 1}) {
            if (settings_.real_port->gids[index]) continue;
            port.real.warn_once(fmt::format("the port has no IPv{} GID, so GID {} reaches only simulated hosts",
                                            index == 0 ? 6 : 4, index));
        }
        settings_.time.receive_delay = verbs::VerbsBackend::longest_look_interval + 100us;
    }

    /// Completions may lie unpolled for good. They are a hang only if their process waits for nothing but their event.
    static std::optional<Duration> leeway_of(const exec::Kernel& kernel, const HangWatch::Suspect& suspect) {
        if (!kernel.is_at_rest()) return std::nullopt;
        if (suspect.omission.kind != adapter::Omission::Kind::poll) return HangWatch::look_interval;
        const std::vector<CqHandle> awaited = kernel.awaited_with(suspect.host, suspect.omission.cq);
        const auto is_armed = [&](CqHandle cq) {
            return suspect.node.adapter.completions().attention_to(cq, suspect.node.peek()).armed;
        };
        if (awaited.empty() || std::ranges::any_of(awaited, is_armed)) return std::nullopt;
        return HangWatch::look_interval;
    }

    static std::vector<exec::Kernel::Host> hosts_of(System& system) {
        std::vector<exec::Kernel::Host> hosts;
        for (std::size_t i = 0; i < system.size(); ++i) {
            Node& node = system.node(i);
            hosts.push_back({node.host, node.machine(), node.address().ipv4, node.adapter});
        }
        return hosts;
    }

    RunOptions run_;
    exec::Kernel::Settings settings_;
};

const bool has_exec = add_command<Exec>("exec", "Run unmodified verbs programs on simulated hosts");

} // namespace
} // namespace rnicsim::cli
