/// A hostile driver, on each host interface. The reference driver sets queues up; the input then scribbles on their
/// memory, writes to registers, doorbells and configuration space, and runs commands, between honest posts.
#include "target.hpp"

#include <rnicsim/driver/verbs.hpp>
#include <rnicsim/platform/node.hpp>
#include <rnicsim/support/random.hpp>

#include <sys/mman.h>

#include <cstdlib>

using namespace rnicsim;

namespace {

/// Reads zeros past its end.
class Input {
public:
    explicit Input(ConstBytes bytes) : rest_(bytes) {}
    bool empty() const { return rest_.empty(); }
    void fill(Bytes bytes) {
        const std::size_t size = std::min(bytes.size(), rest_.size());
        std::copy_n(rest_.begin(), size, bytes.begin());
        rest_ = rest_.subspan(size);
    }
    template <typename T>
    T take() {
        T value{};
        fill(writable_bytes_of(value));
        return value;
    }
    std::uint8_t byte() { return take<std::uint8_t>(); }

private:
    ConstBytes rest_;
};

class Attack {
public:
    explicit Attack(Node& node) : node_(node) {
        rc_.connect(rc_.address(), {.timeout = 1, .min_rnr_timer = 1});
        ud_.connect({});
        used_pages_ = (raw(driver::HostBuffer(machine_, 64 * KiB).address()) - node.host.memory.ram_base()) / page_size;
    }
    Attack(const Attack&) = delete;
    Attack& operator=(const Attack&) = delete;

    /// Whatever happened, a function-level reset must bring the adapter back, empty.
    ~Attack() {
        device_.restart();
        for (const auto& [kind, count] : node_.adapter.firmware().census()) {
            if (count != 0) std::abort();
        }
    }

    void step(Input& input) {
        std::array<std::uint8_t, 64> data{};
        const std::uint8_t choice = input.byte();
        const Bytes bytes = Bytes(data).first(1U << (choice / 8 % 7));
        switch (choice % 8) {
        case 0:
        case 1: {
            const std::uint64_t page = input.byte() % used_pages_;
            const std::uint64_t offset = choice % 8 == 0 ? input.byte() : input.take<std::uint16_t>() % page_size;
            input.fill(bytes);
            node_.host.memory.write(node_.host.memory.ram_base() + page * page_size + offset, bytes);
            break;
        }
        case 2: write_to_bar(input, bytes); break;
        case 3: {
            const std::uint8_t offset = input.byte();
            machine_.write_config(pcie::device_config_base + offset, 1, input.byte());
            break;
        }
        case 4: post(input); break;
        case 5: run_command(input); break;
        default: machine_.sleep_until(machine_.now() + 100ns * input.byte());
        }
    }

private:
    void write_to_bar(Input& input, Bytes bytes) {
        const std::uint8_t where = input.byte();
        const std::uint64_t base = machine_.read_config(pcie::device_config_base + 0x10 + 4 * (where % 3), 4);
        const std::uint64_t offset = where / 128 * page_size + where / 4 % 32 * 128 + input.byte() % 128;
        input.fill(bytes);
        machine_.write_mmio(BusAddress{base + offset}, bytes);
    }

    void post(Input& input) {
        const std::uint8_t choice = input.byte();
        const Sge sge = region_.sge(0, 33U * input.byte());
        driver::QueuePair& qp = choice < 128 ? rc_ : ud_;
        const Datagram to_self{ud_.path_to(ud_.address()), ud_.number(), driver::ConnectionOptions{}.qkey};
        if (choice % 16 == 15) cq_.arm();
        if (choice % 16 == 14 && !srq_) rc_.post_receive({1, {&sge, 1}});
        if (choice % 16 == 14 && srq_) srq_->post({1, {&sge, 1}});
        if (choice % 16 == 13) ud_.post_receive({1, {&sge, 1}});
        if (choice % 16 >= raw(Opcode::receive)) return;
        qp.post_send({.opcode = static_cast<Opcode>(choice % 16),
                      .sges = {&sge, 1},
                      .remote_address = region_.address(),
                      .remote_key = region_.remote_key(),
                      .datagram = to_self,
                      .binding = {.directory = tables_.directory()}});
    }

    template <std::size_t code = 0>
    static Command command_from(std::size_t wanted, Input& input) {
        if constexpr (code + 1 < std::variant_size_v<Command>) {
            if (wanted != code) return command_from<code + 1>(wanted, input);
        }
        return input.take<std::variant_alternative_t<code, Command>>();
    }

    void run_command(Input& input) {
        Command command = command_from(input.byte() % std::variant_size_v<Command>, input);
        // Random bytes would seldom name a real page directory.
        const auto repair = [this](PageDirectory& directory) {
            if (directory.reserved == 0) directory.address = tables_.directory().address;
        };
        if (auto* create = std::get_if<command::CreateMr>(&command)) repair(create->directory);
        if (auto* create = std::get_if<command::CreateCq>(&command)) repair(create->ring.directory);
        if (auto* resize = std::get_if<command::ResizeCq>(&command)) repair(resize->ring.directory);
        if (auto* create = std::get_if<command::CreateSrq>(&command)) repair(create->ring.directory);
        if (auto* create = std::get_if<command::CreateQp>(&command)) {
            repair(create->send_ring.directory);
            repair(create->receive_ring.directory);
        }
        // The driver would drain its scribbled event rings after this one, and it is not what is under test.
        if (!std::holds_alternative<command::DestroyCq>(command)) device_.execute(command);
    }

    Node& node_;
    driver::Machine& machine_ = node_.machine();
    driver::Device device_{machine_, {driver::InterruptMode::polling, node_.address().ipv4}};
    driver::ProtectionDomain pd_{device_};
    driver::CompletionQueue cq_{device_, 8};
    std::unique_ptr<driver::SharedReceiveQueue> srq_ =
        device_.capabilities().max_srqs != 0 ? std::make_unique<driver::SharedReceiveQueue>(pd_, 4) : nullptr;
    driver::QueuePair rc_{pd_, cq_, cq_, {.capacity = {8, 4}, .srq = srq_.get()}};
    driver::QueuePair ud_{pd_, cq_, cq_, {.type = QpType::ud, .capacity = {8, 4}}};
    driver::HostBuffer buffer_{machine_, 3 * page_size};
    driver::PageTables tables_{machine_, buffer_.pages()};
    driver::MemoryRegion region_{pd_, buffer_};
    std::uint64_t used_pages_ = 1;
};

/// A process elaborates once, so one node of each interface serves every input.
class Rig : private Observer {
public:
    Rig() {
        setenv("SYSTEMC_DISABLE_COPYRIGHT_MESSAGE", "1", 1);
        set_observer(this);
        Node::Parameters parameters;
        parameters.host.memory.size = 16 * MiB;
        for (const std::string_view name : interfaces::interface_names()) {
            parameters.interface.name = name;
            nodes_.emplace_back(parameters.interface.name.c_str(), parameters, address_of_host(0));
        }
        sc_core::sc_spawn([this] { serve(); });
        sc_core::sc_start();
    }

    void run(ConstBytes input) {
        input_ = input;
        start_.notify(sc_core::SC_ZERO_TIME);
        sc_core::sc_start(); // returns only if the adapter has gone quiet
        if (input_) std::abort();
    }

private:
    void serve() {
        for (;; input_.reset()) {
            sc_core::wait(start_);
            Input input(input_.value_or(ConstBytes{}));
            Node& node = nodes_[input.byte() % nodes_.size()];
            const Bytes ram = node.host.memory.ram().bytes();
            madvise(ram.data(), ram.size(), MADV_DONTNEED);
            Attack attack(node);
            for (int steps = 0; steps < 100 && !input.empty(); ++steps) attack.step(input);
            node.machine().sleep_until(node.machine().now() + 10us);
            // The driver's allocator counts on free memory being zero.
            node.host.cpu.write_config(pcie::device_config_base + 0x58, 2, 0x8000);
            node.machine().sleep_until(node.machine().now() + 10us);
            madvise(ram.data(), ram.size(), MADV_DONTNEED);
        }
    }
    void diagnose(const Module& /*module*/, Time /*at*/, const Diagnosis& /*diagnosis*/) override {}

    std::deque<Node> nodes_;
    sc_core::sc_event start_;
    std::optional<ConstBytes> input_;
};

} // namespace

std::vector<std::vector<std::uint8_t>> fuzz_seeds() {
    std::vector<std::vector<std::uint8_t>> seeds;
    Random random(1, "device");
    for (std::size_t interface = 0; interface < interfaces::interface_names().size(); ++interface) {
        const auto first = static_cast<std::uint8_t>(interface);
        seeds.push_back(
            {first, 4, 14, 200, 4, 15, 0, 4, 2, 9, 16, 9, 0, 0, 0, 0, 0, 6, 50, 4, 4, 100, 4, 141, 99, 4, 130, 3});
        for (std::uint8_t& byte : seeds.emplace_back(200)) byte = random.chance(0.5) ? random.below(8) : random.next();
        seeds.back()[0] = first;
    }
    return seeds;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static auto* const rig = new Rig;
    rig->run({data, size});
    return 0;
}

/// The SystemC library refers to this, but the fuzzer has the main function.
extern "C" int sc_main(int /*argc*/, char** /*argv*/) { return EXIT_FAILURE; }
