#include "command.hpp"
#include <rnicsim/ethernet/neighbour_proxy.hpp>
#include <rnicsim/qemu/guest.hpp>
#include <rnicsim/run/supervisor.hpp>
#include <rnicsim/support/text.hpp>
#include <rnicsim/verbs/shared_port.hpp>

#include <csignal>

#include <sys/signalfd.h>

namespace rnicsim::cli {
namespace {

/// The guests of one run, from their start until the first has ended and the others have been stopped.
class Guests {
public:
    std::function<void()> on_start;
    std::function<void()> on_interruption;

    Guests(System& system, const qemu::Job& job, std::size_t count) : job_(job), event_loop_(system.event_loop()) {
        watch_signals();
        if (!system.scenario().external.all_frames_cross) {
            for (bridges::EthernetBridge& bridge : system.ethernet_bridges()) bridge.join(hub_);
        }
        if (system.real_port() != nullptr) join_real_port(system, count);
        for (std::size_t i = 0; i < count; ++i) {
            qemu::Guest::Place place{i, address_of_host(i).mac};
            if (i < system.size()) {
                place.host = &system.node(i).host;
                place.shared_mac = system.shared_mac(i);
                place.fence = system.fence(i);
            } else {
                place.bridge = &system.ethernet_bridges().at(i - system.size());
            }
            guests_.emplace_back(job, place, event_loop_, hub_).on_end = [this, i] { note_end(i); };
            if (i == 0) guests_[0].on_start = [this] { on_start(); };
        }
    }

    void stop(int status) {
        if (status_) return;
        status_ = status;
        for (qemu::Guest& guest : guests_) guest.stop();
    }
    pid_t process_of(std::size_t guest) const { return guests_.at(guest).process_id(); }
    int exit_status() const { return status_.value_or(1); }

private:
    void join_real_port(System& system, std::size_t count) {
        verbs::SharedPort& port = *system.real_port();
        port.datagrams.claim_port();
        const ExternalLinks& external = system.scenario().external;
        if (!external.peer.empty()) return;
        proxy_.emplace(address_of_host(count).mac, [&port, guests = stations_of(count)](const Gid& address) {
            const auto has_it = [&](const bridges::Station& guest) { return guest.has(address); };
            return !port.addresses.is_bound(address) && std::ranges::none_of(guests, has_it);
        });
        external.all_frames_cross ? proxy_->join(system.ethernet_bridges().back(), event_loop_) : proxy_->join(hub_);
    }

    void watch_signals() {
        sigset_t handled;
        sigemptyset(&handled);
        for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) sigaddset(&handled, number);
        sigprocmask(SIG_BLOCK, &handled, nullptr);
        signals_ = FileDescriptor(checked(signalfd(-1, &handled, SFD_CLOEXEC), "watch for signals"));
        event_loop_.watch(signals_.get(), [this] {
            signalfd_siginfo signal{};
            if (read(signals_.get(), &signal, sizeof signal) <= 0) return;
            on_interruption();
            stop(128 + static_cast<int>(signal.ssi_signo));
        });
    }

    void note_end(std::size_t number) {
        if (++ended_ == guests_.size()) event_loop_.stop();
        if (status_) return;
        const bool has_job = number != 0 || job_.settings().disk.empty();
        if (const auto status = job_.exit_status(); status && number == 0) return stop(*status);
        if (!has_job && guests_[0].ended_in_order()) return stop(0);
        fmt::print(stderr, "rnicsim: {}\n", guests_[number].describe_exit());
        // The first guest may go on without a peer, but would wait for ever for one that never started.
        if (number == 0 || !job_.has_started(number)) stop(1);
    }

    const qemu::Job& job_;
    bridges::EventLoop& event_loop_;
    FileDescriptor signals_;
    bridges::Hub hub_;
    std::optional<bridges::NeighbourProxy> proxy_;
    std::deque<qemu::Guest> guests_;
    std::size_t ended_ = 0;
    std::optional<int> status_;
};

class Vm final : public Command {
public:
    void declare(Options& options) override {
        const auto append_to = [](std::vector<std::string>& list) {
            return [&list](const std::string& text) { list.push_back(text); };
        };
        const auto take_accelerator = [this](const std::string& text) {
            constexpr auto names = std::to_array<std::string_view>({"auto", "kvm", "tcg"});
            settings_.accelerator = names.at(parse_choice(text, names));
        };
        const auto take_kernel_words = [this](const std::string& text) {
            settings_.kernel_arguments += settings_.kernel_arguments.empty() ? text : " " + text;
        };
        const auto take_driver = [this](const std::string& text) {
            if (text.empty()) throw InputError("the name is empty");
            settings_.drivers.push_back(text);
        };
        options.arguments("COMMAND", settings_.command, "What host0 runs, after \"--\"; without one, a shell");
        options.number("--guests", with_adapter_, {0, 16}, "Guests with the simulated adapter (1)");
        options.number("--soft-roce", with_soft_roce_, {0, 16}, "Further guests, with Linux's Soft-RoCE (0)");
        options.value("--share", "FOLDER", append_to(settings_.shares),
                      "Let the guests write to this folder; may be repeated");
        options.value("--driver", "FILE", take_driver, "Load this kernel module in place of Debian's; may be repeated");
        options.flag("--no-driver", settings_.no_driver, "Load no driver for the adapter");
        options.text("--gdb", "FILE", settings_.gdb_script, "Write a script for gdb -x; the probe waits for gdb");
        options.flag("--console", settings_.show_console, "Show the kernels' messages");
        options.text("--kernel", "FILE", settings_.kernel, "Boot this kernel in place of Debian's");
        options.text("--modules", "FOLDER", settings_.modules,
                     "The module folder of --kernel, like /lib/modules/RELEASE");
        options.value("--append", "TEXT", take_kernel_words, "Add to the kernel's command line");
        options.text("--disk", "FILE", settings_.disk, "Boot host0 from this image, which stays unchanged");
        options.size("--memory", settings_.memory, {256 * MiB, 512 * GiB}, "Memory of each guest (512 MiB)");
        options.number("--cpus", settings_.cpus, {1, 64}, "Processors of each guest (1)");
        options.value("--accel", "auto|kvm|tcg", take_accelerator, "auto is KVM where it works, or else emulation");
        options.value("--qemu", "WORD", append_to(settings_.qemu_arguments),
                      "Pass one argument on to host0's QEMU; may be repeated");
        options.peer_option(run_);
        options.backend_options(run_, true);
        options.shared_options(run_);
        options.record_option(run_);
        run_.needs_mailbox = false;
    }

    int run() override {
        const Scenario scenario = make_scenario();
        const std::size_t count = with_adapter_ + with_soft_roce_;
        settings_.settle(count, with_adapter_);
        if (run_.external.verbs_backend) settings_.own_networks(); // refuses those that cannot be fenced
        Supervisor::check(run_, scenario);
        qemu::Job job(settings_, stations_of(count + (run_.external.peer.empty() ? 0 : 1)), count,
                      adapters_of(scenario));
        SimulationContext::outermost().settings.run_ahead = true;
        Guests* guests = nullptr;
        Session session(run_, scenario, [&](System& system) {
            auto made = std::make_shared<Guests>(system, job, count);
            guests = made.get();
            return made;
        });
        Supervisor supervisor(session, run_, scenario);
        for (std::uint32_t host = 0; host < with_adapter_; ++host)
            supervisor.guests.add_guest(host, guests->process_of(host), host == 0 && settings_.has_debugger());
        supervisor.on_time_limit = [&] { guests->stop(1); };
        guests->on_interruption = [&] { supervisor.note_interruption(); };
        guests->on_start = [&] { session.commit_outputs(); };
        job.write_gdb_script();
        supervisor.simulate([&] { return !job.has_started(0); });
        const int own_status = session.finish();
        return guests->exit_status() != 0 ? guests->exit_status() : own_status;
    }

private:
    Scenario make_scenario() const {
        if (with_adapter_ + with_soft_roce_ == 0) throw InputError("--guests 0 needs --soft-roce");
        if (with_adapter_ == 0 && run_.external.verbs_backend)
            throw InputError("--backend verbs needs a guest with the adapter");
        if (!run_.external.netdev.empty() && !run_.external.verbs_backend)
            throw InputError("--netdev needs --backend verbs");
        if (run_.external.trusts_peers && !run_.external.verbs_backend)
            throw InputError("--trust-peers needs --backend verbs");
        Scenario defaults = Supervisor::defaults();
        // A guest brings its own memory, at the addresses from 0.
        defaults.every_host.node.host.memory.base = 1ULL << 48;
        defaults.every_host.node.host.memory.size = 16 * MiB;
        defaults.every_host.node.interface.mlx5.control_plane = "firmware";
        defaults.fabric.hosts = with_adapter_;
        defaults.hosts_chosen = true;
        Scenario scenario = scenario_of(run_, defaults);
        if (scenario.fabric.hosts != with_adapter_) throw InputError("here --guests sets fabric.hosts");
        scenario.external.open_ports = with_soft_roce_;
        scenario.external.all_frames_cross = scenario.has_netdev();
        if (scenario.has_netdev() && run_.external.verbs_backend && run_.external.peer.empty())
            ++scenario.external.open_ports; // the neighbour proxy's
        return scenario;
    }

    static std::vector<qemu::AdapterKind> adapters_of(const Scenario& scenario) {
        const ExternalLinks& external = scenario.external;
        const std::uint64_t port_mtu =
            external.verbs_backend ? verbs::RealPort(external.ibdev, external.ibport).query().active_mtu : 4096;
        std::vector<qemu::AdapterKind> adapters;
        for (std::size_t i = 0; i < scenario.fabric.hosts; ++i) {
            const NodeParameters node = scenario.host(i).node;
            adapters.push_back(
                {node.interface.name, node.has_netdev(), std::min<std::uint64_t>(node.adapter.roce.mtu, port_mtu)});
        }
        return adapters;
    }

    RunOptions run_;
    qemu::Settings settings_;
    std::uint64_t with_adapter_ = 1;
    std::uint64_t with_soft_roce_ = 0;
};

const bool has_vm = add_command<Vm>("vm", "Boot Linux in QEMU with the adapter plugged in");

} // namespace
} // namespace rnicsim::cli
