/// A hostile QEMU. Its guest is the hostile driver, between whose steps it sends spoiled and broken messages. The
/// timing is loose, so that the adapter holds pointers into the memory that those take away.
#include "hostile_driver.hpp"
#include "qemu_guest.hpp"
#include "rig.hpp"
#include "target.hpp"

#include <fcntl.h>

using namespace rnicsim;
using namespace rnicsim::fuzz;

namespace {

enum Action : std::uint8_t { drive, send_message, send_in_parts, await_answer, actions };

class Link {
public:
    Link(Node& node, bridges::EventLoop& event_loop)
        : node_(node), guest_(node.machine(), event_loop),
          proxy_(fmt::format("{}_proxy", node.basename()).c_str(), event_loop, node.host, guest_.plug_in(),
                 open_qtest()) {
        proxy_.on_release = [this] { released_ = true; };
    }

    void run(Input& input, bool with_driver, const std::function<void()>& after_release) {
        if (std::exchange(released_, false)) proxy_.connect(guest_.plug_in(), open_qtest());
        fallocate(guest_.memory.descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, QemuGuest::memory_size);
        guest_.send(QemuGuest::memory_map(), true);
        std::optional<HostileDriver> driver;
        if (with_driver) driver.emplace(guest_, node_.address().ipv4);
        for (int steps = 0; steps < 32 && !input.empty(); ++steps) {
            const auto action = static_cast<Action>(input.byte() % actions);
            if (action == drive && driver) driver->step(input);
            if (action == await_answer) guest_.answer();
            if (action == send_message || action == send_in_parts) send(input, action == send_in_parts);
        }
        guest_.unplug();
        for (int round = 0; !released_; ++round) {
            check(round < 1000, "the proxy has not let go of the adapter");
            guest_.sleep_until(guest_.now() + 20us);
        }
        after_release();
        if (driver) driver->restart();
    }

private:
    FileDescriptor open_qtest() {
        auto [own, other] = QemuGuest::socket_pair();
        shutdown(own.get(), SHUT_RD); // nobody would read the interrupts
        qtest_ = std::move(own);
        return std::move(other);
    }

    void send(Input& input, bool in_parts) {
        const std::uint8_t choice = input.byte();
        const auto code = static_cast<QemuGuest::Code>(choice % 8);
        Seed bytes = QemuGuest::message(code);
        if (code == QemuGuest::map_memory) bytes = QemuGuest::memory_map();
        if (code == QemuGuest::config_read || code == QemuGuest::config_write) bytes = QemuGuest::message(code, {4, 2});
        if (code == QemuGuest::bar_read || code == QemuGuest::bar_write)
            bytes = QemuGuest::message(code, {raw(guest_.mmio_window()), 0, 4});
        input.spoil(bytes);
        const std::size_t first = in_parts ? input.byte() % bytes.size() : bytes.size();
        guest_.send(ConstBytes(bytes).first(first), choice / 8 % 2 != 0);
        guest_.sleep_until(guest_.now() + 1us);
        if (in_parts && choice < 128) guest_.send(ConstBytes(bytes).subspan(first), choice / 16 % 2 != 0);
    }

    Node& node_;
    QemuGuest guest_;
    FileDescriptor qtest_;
    qemu::PciProxy proxy_;
    bool released_ = false;
};

class QemuRig : public Rig {
public:
    QemuRig() : Rig(Timing::lt, interfaces::interface_names()) {
        for (Node& node : nodes) links_.emplace_back(node, event_loop_);
    }

    void run(Input input) {
        const std::uint8_t choice = input.byte();
        const std::size_t descriptors = open_descriptors();
        simulate([&] {
            links_[choice % 8 % links_.size()].run(input, choice / 8 % 4 == 0,
                                                   [this] { check_that_nothing_is_left(); });
        });
        check(open_descriptors() <= descriptors, "a descriptor has leaked");
    }

private:
    bridges::EventLoop event_loop_{"outside"};
    std::deque<Link> links_;
};

} // namespace

std::vector<Seed> fuzz_seeds() {
    constexpr std::uint8_t with_memory = 8;
    constexpr std::uint8_t without_driver = 8;
    std::vector<Seed> seeds;
    const auto examples = HostileDriver::examples();
    for (std::size_t interface = 0; interface < interfaces::interface_names().size(); ++interface) {
        Seed& seed = seeds.emplace_back(1, interface);
        for (const Seed& step : examples[0]) {
            seed.push_back(drive);
            seed.insert(seed.end(), step.begin(), step.end());
            seed.insert(seed.end(), {send_message, QemuGuest::map_memory + with_memory, 0});
        }
    }
    for (std::uint8_t code = 0; code <= QemuGuest::reset; ++code) {
        const auto attached = static_cast<std::uint8_t>(code + with_memory);
        seeds.push_back(
            {without_driver, send_message, attached, 1, 8, 0, 0, 0, send_in_parts, code, 0, 20, await_answer});
    }
    return seeds;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static auto* const rig = new QemuRig;
    rig->run(Input({data, size}));
    return 0;
}
