#include <rnicsim/qemu/guest.hpp>

#include <fmt/format.h>

#include <thread>

#include <sys/socket.h>

namespace rnicsim::qemu {
namespace {

constexpr std::size_t console_lines_kept = 40;

/// In QEMU's options a comma is doubled.
std::string option_value(std::string_view text) {
    std::string value;
    for (const char letter : text) value.append(letter == ',' ? 2 : 1, letter);
    return value;
}

std::string shared_folder(const std::string& path, const std::string& tag) {
    return fmt::format("local,path={},mount_tag={},security_model=none,multidevs=remap", option_value(path), tag);
}

/// An emulated guest reads this machine's cycle counter, and on a busy machine misjudges its rate several times over.
std::string cycle_rate_argument() {
#ifdef __x86_64__
    const auto sample = [] {
        for (int attempt = 0;; ++attempt) {
            const auto before = bridges::RealClock::now();
            const std::uint64_t cycles = __builtin_ia32_rdtsc();
            if (bridges::RealClock::now() - before < 20us || attempt == 100) return std::pair(before, cycles);
        }
    };
    const auto [start, first] = sample();
    std::this_thread::sleep_for(20ms);
    const auto [end, last] = sample();
    return fmt::format("tsc=reliable tsc_early_khz={}", (last - first) * 1000 / ((end - start) / 1us));
#else
    return "clocksource=hpet";
#endif
}

} // namespace

Guest::Guest(const Job& job, const Place& place, bridges::EventLoop& event_loop, bridges::Hub& hub)
    : job_(job), settings_(job.settings()), place_(place), event_loop_(event_loop) {
    const bool first = place.number == 0;
    const bool interactive = first && settings_.command.empty();
    add_machine();
    if (!job.has_netdev(place.number)) add_network(hub);
    if (job.has_management_network() && !(first && !settings_.disk.empty())) add_management_network(hub);
    if (place.host != nullptr) add_adapter();
    add_system();
    if (interactive) {
        add({"-serial", "mon:stdio"});
        // Nothing is written to it: it closes when QEMU ends.
        read_from(connect("-chardev", "socket,id=alive,fd={}"), [](std::string_view) {});
    } else {
        add_console();
    }
    if (first && !interactive) {
        add({"-device", "virtio-serial-pci"});
        add_output("out", STDOUT_FILENO);
        add_output("err", STDERR_FILENO);
    }
    if (first && !settings_.gdb_script.empty()) {
        add({"-chardev", "socket,id=gdb,server=on,wait=off,path=" + option_value(job.path("gdb")), "-gdb",
             "chardev:gdb"});
    }
    if (first) command_.insert(command_.end(), settings_.qemu_arguments.begin(), settings_.qemu_arguments.end());
    if (first && place.fence) {
        for (const std::string& id : settings_.own_networks()) fence_network(id);
    }

    std::vector<int> inherited(far_ends_.size());
    std::ranges::transform(far_ends_, inherited.begin(), &FileDescriptor::get);
    process_ = std::make_unique<ChildProcess>(
        command_, inherited, interactive ? ChildProcess::Terminal::shared : ChildProcess::Terminal::detached);
    far_ends_.clear();
}

Guest::~Guest() {
    for (const FileDescriptor& source : sources_) event_loop_.unwatch(source.get());
}

FileDescriptor Guest::connect(const std::string& flag, std::string_view option) {
    std::array<int, 2> ends{};
    checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket pair");
    far_ends_.emplace_back(ends[1]);
    add({flag, fmt::format(fmt::runtime(option), ends[1])});
    return FileDescriptor(ends[0]);
}

void Guest::add_machine() {
    add({"qemu-system-x86_64", "-nodefaults", "-no-user-config", "-display", "none"});
    // While one processor waits for the adapter, QEMU drops the accesses of any other. On one thread they take turns.
    add({"-accel", job_.uses_kvm() ? "kvm" : place_.host != nullptr ? "tcg,thread=single" : "tcg"});
    add({"-machine", "q35,memory-backend=ram,sata=off,smbus=off", "-smp", std::to_string(settings_.cpus)});
    add({"-object", fmt::format("memory-backend-memfd,id=ram,share=on,size={}M", settings_.memory / MiB)});
    add({"-m", fmt::format("{}M", settings_.memory / MiB)});
}

std::unique_ptr<bridges::FrameChannel> Guest::channel_on(FileDescriptor frames) {
    auto channel =
        std::make_unique<bridges::FrameChannel>(event_loop_, std::move(frames), bridges::FrameChannel::Kind::stream);
    channel->fence = place_.fence;
    return channel;
}

std::unique_ptr<bridges::FrameChannel> Guest::add_card(const std::string& name, const std::string& device,
                                                       const MacAddress& mac) {
    FileDescriptor frames = connect("-netdev", "socket,id=" + name + ",fd={}");
    add({"-device", fmt::format("{},netdev={},romfile=,mac={:02x}", device, name, fmt::join(mac, ":"))});
    return channel_on(std::move(frames));
}

void Guest::join(bridges::Hub& hub, std::unique_ptr<bridges::FrameChannel> card) {
    card_on_hub_ = std::move(card);
    card_on_hub_->on_frame = hub.join([this](ConstBytes frame) { card_on_hub_->send(frame); });
}

void Guest::add_network(bridges::Hub& hub) {
    const std::string model = place_.host != nullptr ? "vmxnet3" : "virtio-net-pci";
    auto card = add_card("net", model + ",addr=5.0,multifunction=on", place_.mac);
    if (place_.bridge != nullptr) return place_.bridge->connect(std::move(card));
    if (place_.shared_mac != nullptr) return place_.shared_mac->connect(std::move(card));
    join(hub, std::move(card));
}

void Guest::add_management_network(bridges::Hub& hub) {
    const MacAddress mac{0x02, 0x00, 169, 254, 0, static_cast<std::uint8_t>(place_.number + 1)};
    join(hub, add_card("management", "virtio-net-pci,addr=1e.0", mac));
}

// QEMU hands us what the guest sends on one of the user's networks, and carries on with what we hand back.
void Guest::fence_network(const std::string& id) {
    const std::string name = fmt::format("detour{}", detours_.size());
    bridges::FrameChannel* back =
        detours_.emplace_back(channel_on(connect("-chardev", "socket,id=" + name + "in,fd={}"))).get();
    back->on_frame = [](ConstBytes) {};
    detours_.emplace_back(channel_on(connect("-chardev", "socket,id=" + name + "out,fd={}")))->on_frame =
        [back](ConstBytes frame) { back->send(frame); };
    add({"-object", fmt::format("filter-redirector,id={0},netdev={1},queue=rx,outdev={0}out,indev={0}in", name, id)});
}

void Guest::add_adapter() {
    const std::string address = job_.has_netdev(place_.number) ? "5.0" : "5.1";
    FileDescriptor device = connect("-device", "x-pci-proxy-dev,id=adapter,addr=" + address + ",fd={}");
    FileDescriptor qtest = connect("-chardev", "socket,id=interrupts,fd={}");
    add({"-object", "qtest,id=qtest,chardev=interrupts,log=none"});
    proxy_ = std::make_unique<PciProxy>(fmt::format("guest{}", place_.number).c_str(), event_loop_, *place_.host,
                                        std::move(device), std::move(qtest));
    ++open_connections_;
    proxy_->fence = place_.fence;
    proxy_->on_reset = [this] { on_start(); };
    proxy_->on_release = [this] {
        if (!proxy_->error().empty()) stop(); // QEMU would run on without its device, and the cause would never be told
        note_end();
    };
}

void Guest::add_system() {
    for (std::size_t i = 0; i < settings_.shares.size(); ++i) {
        add({"-virtfs", shared_folder(settings_.shares[i], fmt::format("share{}", i))});
    }
    if (place_.number == 0 && !settings_.disk.empty()) {
        return add({"-drive", "if=virtio,snapshot=on,file.filename=" + option_value(settings_.disk)});
    }
    add({"-virtfs", shared_folder("/", "root") + ",readonly=on", "-virtfs", shared_folder(job_.path(), "job")});
    add({"-kernel", job_.path("kernel"), "-initrd", job_.path("initrd"), "-append"});
    // Under emulation on a busy machine, the kernel's checks of timers and of its ciphers take long or fail.
    add({fmt::format("console=ttyS0 {} nokaslr mitigations=off no_timer_check cryptomgr.notests {} RNICSIM_HOST={} {}",
                     settings_.show_console ? "" : "quiet", cycle_rate_argument(), place_.number,
                     settings_.kernel_arguments)});
}

void Guest::add_console() {
    read_from(connect("-chardev", "socket,id=console,fd={}"), [this](std::string_view text) { take_console(text); });
    add({"-serial", "chardev:console"});
}

void Guest::add_output(const std::string& name, int destination) {
    read_from(connect("-chardev", "socket,id=" + name + ",fd={}"), [this, destination](std::string_view text) {
        while (!text.empty()) {
            const ssize_t written = write(destination, text.data(), text.size());
            if (written < 0) return stop();
            text.remove_prefix(written);
        }
    });
    add({"-device", fmt::format("virtserialport,chardev={0},name={0}", name)});
}

void Guest::read_from(FileDescriptor source, std::function<void(std::string_view)> take) {
    ++open_connections_;
    event_loop_.watch(source.get(), [this, number = source.get(), take = std::move(take)] {
        std::array<char, 4096> text;
        const ssize_t count = read(number, text.data(), text.size());
        if (count > 0) return after_fence([take, kept = std::string(text.data(), count)] { take(kept); });
        event_loop_.unwatch(number);
        after_fence([this] { note_end(); });
    });
    sources_.push_back(std::move(source));
}

void Guest::after_fence(std::function<void()> action) {
    place_.fence ? place_.fence(now(), std::move(action)) : action();
}

void Guest::take_console(std::string_view text) {
    on_start();
    for (const char letter : text) {
        std::string& line = console_.back();
        if (letter != '\n') {
            if (letter != '\r' && line.size() < 1000) line += letter;
            continue;
        }
        if (settings_.show_console) fmt::print(stderr, "host{}: {}\n", place_.number, line);
        if (line.find("---[ end Kernel panic") != std::string::npos && settings_.gdb_script.empty()) {
            panicked_ = true;
            stop();
        }
        console_.emplace_back();
        if (console_.size() > console_lines_kept) console_.pop_front();
    }
}

void Guest::note_end() {
    if (--open_connections_ == 0) on_end();
}

void Guest::stop() { process_->end(); }

std::string Guest::describe_exit() {
    const int status = process_->wait();
    std::string text = fmt::format("host{}: ", place_.number);
    if (proxy_ && !proxy_->error().empty()) return text + proxy_->error();
    text += panicked_     ? "the kernel panicked"
            : status == 0 ? "the guest was shut down"
                          : fmt::format("QEMU ended with status {}", status);
    for (const std::string& line : console_) {
        if (!line.empty() && !settings_.show_console) text += "\n  " + line;
    }
    return text;
}

} // namespace rnicsim::qemu
