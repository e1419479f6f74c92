/// A hostile program under `rnicsim exec`: two threads that send the stand-in kernel spoiled requests over its socket,
/// for every provider and the connection manager, and close files under each other.
#include "rig.hpp"
#include "target.hpp"
#include "uverbs_requests.hpp"

#include <rnicsim/exec/kernel.hpp>

#include <csignal>
#include <future>

#include <fcntl.h>
#include <rdma/ocrdma-abi.h>
#include <sys/mman.h>
#include <sys/un.h>

using namespace rnicsim;
using namespace rnicsim::fuzz;
using exec::Call;

namespace {

/// Each step is one of these or a Verb, a byte that picks files and the manner, and a choice.
enum Action : std::uint8_t { open_file = raw(Verb::count), close_file, scribble, skip_time, actions };
namespace manner {
constexpr std::uint8_t other_file = 2; ///< the lowest bit picks the file; this names the other as the second
constexpr std::uint8_t spoiled = 4;
constexpr std::uint8_t header_spoiled = 8;
constexpr std::uint8_t cut_short = 16;
constexpr std::uint8_t unawaited = 32; ///< the other thread takes the next step at once
} // namespace manner
constexpr std::uint8_t connection_manager = 4;

/// The simulator watches the real thread behind each connection, and would wait for one that is always running.
int start_sleeping_thread() {
    std::promise<int> id;
    std::future<int> started = id.get_future();
    std::thread([id = std::move(id)]() mutable {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, nullptr);
        id.set_value(gettid());
        for (;;) pause();
    }).detach();
    return started.get();
}

/// It runs in the simulator's own thread, a step at each answer, so that a request costs no switch of threads. Its
/// memory is a file, so that no address in a request can reach the fuzzer's.
class HostileProgram final : public exec::UserSpace {
public:
    explicit HostileProgram(bridges::EventLoop& event_loop) : event_loop_(event_loop) {
        checked(ftruncate(memory_.get(), arena_base + arena_size), "make memory");
        checked(fcntl(memory_.get(), F_ADD_SEALS, F_SEAL_GROW), "make memory");
        void* const wanted = reinterpret_cast<void*>(arena_base); // NOLINT(performance-no-int-to-ptr)
        check(mmap(wanted, arena_size, PROT_READ | PROT_WRITE, MAP_SHARED, memory_.get(), arena_base) == wanted,
              "cannot map the program's memory");
        arena_ = {static_cast<std::uint8_t*>(wanted), arena_size};
        // Binding to no name picks a free abstract one.
        checked(bind(listener_.get(), reinterpret_cast<sockaddr*>(&address_), sizeof(sa_family_t)), "bind");
        checked(getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&address_), &address_size_), "bind");
        checked(listen(listener_.get(), 4), "listen");
    }

    FileDescriptor open_socket() const override { return FileDescriptor(dup(listener_.get())); }
    void start(const exec::Nodes& /*nodes*/, std::function<void()> /*on_end*/) override { may_start = true; }
    std::optional<int> exit_status() const override { return std::nullopt; }

    void begin(Input input) {
        input_ = input;
        steps_ = process_ = 0;
        files_ = {};
        may_skip_ = true;
        skipped_to_ = {};
        fallocate(memory_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, arena_base + arena_size);
        go_on();
        event_loop_.settle_soon();
    }
    bool running() const { return threads_[0].socket || threads_[1].socket; }
    Time skipped_to() const { return skipped_to_; }
    /// Ends the waits that have been asked for.
    void interrupt() {
        for (Thread& thread : threads_) {
            if (thread.waiting) send(thread, bytes_of(exec::RequestHeader{Call::interrupt}));
        }
        event_loop_.settle_soon();
    }

    bool may_start = false;

private:
    struct Thread {
        FileDescriptor socket;
        bool waiting = false;
        std::size_t file = 0;
        Draft request;
    };

    static void send(const Thread& thread, ConstBytes bytes, int attached = -1) {
        iovec whole{const_cast<std::uint8_t*>(bytes.data()), bytes.size()};
        msghdr message{.msg_iov = &whole, .msg_iovlen = 1};
        exec::Attachment control;
        if (attached >= 0) control.send_with(message, attached);
        sendmsg(thread.socket.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    }

    void ask(Thread& thread, Draft request, std::uint8_t how = 0) {
        if ((how & manner::spoiled) != 0) input_.spoil(request.payload);
        if ((how & manner::cut_short) != 0) request.payload.resize(input_.byte());
        exec::RequestHeader header{request.call, static_cast<std::uint32_t>(request.payload.size()), skipped_to_,
                                   request.call == Call::netlink ? thread.file : files_.at(thread.file).inode};
        if ((how & manner::header_spoiled) != 0) {
            input_.spoil(writable_bytes_of(header));
            header.time = std::min(header.time, skipped_to_); // one clock must last for all inputs
            may_skip_ = false;
        }
        Seed bytes(sizeof header);
        store(bytes.data(), header);
        bytes.insert(bytes.end(), request.payload.begin(), request.payload.end());
        send(thread, bytes, header.call == Call::hello ? memory_.get() : -1);
        thread.waiting = header.call != Call::interrupt;
        thread.request = std::move(request);
    }

    void join(Thread& thread) {
        thread.socket = FileDescriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
        checked(connect(thread.socket.get(), reinterpret_cast<sockaddr*>(&address_), address_size_), "connect");
        event_loop_.watch(thread.socket.get(), [this, &thread] { take_answer(thread); });
        ask(thread, {Call::hello, exec::payload_of(exec::Hello{.thread_id = thread_id_, .process = process_})});
    }

    void leave(Thread& thread) {
        event_loop_.unwatch(thread.socket.get());
        thread = {};
    }

    // A thread that has its answer holds time still, so each must either ask again or leave.
    void go_on() {
        Thread* const thread = std::ranges::find(threads_, false, &Thread::waiting);
        if (thread == threads_.end()) return;
        while (!input_.empty() && ++steps_ < 64) {
            if (!thread->socket) return join(*thread);
            const auto [action, how, choice] = input_.take<std::array<std::uint8_t, 3>>();
            thread->file = how % 2;
            step(*thread, action % actions, how, choice);
            if (!thread->waiting) continue;
            if ((how & manner::unawaited) != 0) return go_on();
            break;
        }
        for (Thread& each : threads_) {
            if (!each.waiting) leave(each);
        }
        if (!running()) descriptors_.clear();
    }

    void step(Thread& thread, std::uint8_t action, std::uint8_t how, std::uint8_t choice) {
        OpenFile& file = files_.at(thread.file);
        const OpenFile& other = files_.at(thread.file ^ ((how & manner::other_file) != 0 ? 1 : 0));
        switch (action) {
        case open_file: {
            file = {.host = choice % 5 % 4U};
            const std::string name = choice % 5 == connection_manager ? "rdma_cm" : fmt::format("uverbs{}", file.host);
            return ask(thread, {Call::open, {name.begin(), name.end()}}, how);
        }
        case close_file: descriptors_.erase(choice == 0 ? file.descriptor : file.channel); return;
        case scribble: return input_.spoil(arena_.subspan(choice % 16 * page_size, page_size));
        case skip_time:
            // Far enough for the connection manager's timeouts, but only if nothing can be busy meanwhile.
            if (!std::exchange(may_skip_, false)) return;
            skipped_to_ = now() + 5s;
            return ask(thread, {Call::catch_up});
        default:
            if (Verb{action} == Verb::alarm || Verb{action} < Verb::create_id) may_skip_ = false;
            ask(thread, draft(Verb{action}, choice, file, other), how);
        }
    }

    void take_answer(Thread& thread) {
        exec::Reply reply;
        iovec whole{&reply, sizeof reply};
        msghdr message{.msg_iov = &whole, .msg_iovlen = 1};
        exec::Attachment control;
        control.receive_with(message);
        if (recvmsg(thread.socket.get(), &message, MSG_DONTWAIT) <= 0) {
            leave(thread);
        } else {
            const cmsghdr* attached = CMSG_FIRSTHDR(&message);
            const int descriptor = attached != nullptr ? load<int>(CMSG_DATA(attached)) : -1;
            descriptors_[descriptor] = FileDescriptor(descriptor);
            if (logging_) fmt::print(stderr, "step {}: error {}\n", steps_, reply.error);
            thread.waiting = false;
            if (reply.error == 0) learn(thread, reply, descriptor);
        }
        go_on();
    }

    void learn(const Thread& thread, const exec::Reply& reply, int descriptor) {
        OpenFile& file = files_.at(thread.file);
        const Draft& request = thread.request;
        struct stat status {};
        if (request.call == Call::hello) process_ = load<exec::Welcome>(reply.payload.data()).process;
        if (request.call == Call::map && descriptor < 0) file.doorbells = reply.value & ~exec::write_combining;
        if (request.call == Call::write && descriptor >= 0) file.channel = descriptor;
        if (request.call == Call::open && fstat(descriptor, &status) == 0) {
            file.inode = status.st_ino;
            file.descriptor = descriptor;
        }
        if (request.makes == Thing::none) return;
        const auto handle = load<std::uint32_t>(&arena_[request.handle_offset]);
        std::erase(file.handles[request.makes], handle);
        file.handles[request.makes].push_back(handle);
        if (request.makes != Thing::qp) return;
        file.qp_number = load<ib_uverbs_create_qp_resp>(arena_.data()).qpn;
        const std::size_t offset =
            file.host == raw(Provider::ionic) ? 8 : offsetof(ocrdma_create_qp_uresp, sq_page_addr);
        file.mapping_offset = load<std::uint64_t>(&arena_[sizeof(ib_uverbs_create_qp_resp) + offset]);
    }

    bridges::EventLoop& event_loop_;
    const bool logging_ = std::getenv("RNICSIM_LOG") != nullptr;
    FileDescriptor memory_{memfd_create("arena", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
    Bytes arena_;
    const int thread_id_ = start_sleeping_thread();
    FileDescriptor listener_{socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    sockaddr_un address_{.sun_family = AF_UNIX};
    socklen_t address_size_ = sizeof address_;

    Input input_;
    std::uint32_t steps_ = 0;
    std::uint32_t process_ = 0;
    std::array<Thread, 2> threads_;
    std::array<OpenFile, 2> files_;
    std::map<int, FileDescriptor> descriptors_;
    bool may_skip_ = false;
    Time skipped_to_{};
};

class UverbsRig : public Rig {
public:
    UverbsRig() : Rig(Timing::at, {"pvrdma", "mlx5", "ionic", "ocrdma"}) {
        SimulationContext::outermost().settings.run_ahead = true;
        // The program's alarm is sent to this process. libFuzzer, which has a handler, takes it as a look at its watch.
        struct sigaction present {};
        sigaction(SIGALRM, nullptr, &present);
        if (present.sa_handler == SIG_DFL) std::signal(SIGALRM, SIG_IGN);
        std::vector<exec::Kernel::Host> hosts;
        for (Node& node : nodes) hosts.push_back({node.host, node.machine(), node.address().ipv4, node.adapter});
        kernel_.emplace("exec", event_loop_, hosts, exec::Kernel::Settings{.user_space = program_});
        simulate([this] { wait_until([this] { return program_->may_start; }, "the adapters have not come up"); });
    }

    void run(Input input) {
        const std::size_t descriptors = open_descriptors();
        simulate([&] {
            program_->begin(input);
            wait_until([this] { return !program_->running(); }, "a request has not been answered");
            wait_until([&] { return kernel_->is_idle() && open_descriptors() == descriptors; },
                       "a file or a descriptor has leaked");
            wait_until([this] { return std::ranges::all_of(nodes, has_only_kernel_objects); }, "an object has leaked");
        });
    }

private:
    /// QP 1 stays once a connection has needed it, with one PD, MR and CQ.
    static bool has_only_kernel_objects(const Node& node) {
        const adapter::Adapter& adapter = node.adapter;
        const bool has_gsi = std::ranges::any_of(
            adapter.firmware().qps(), [&](QpHandle qp) { return adapter.qp_table().find(qp)->type == QpType::gsi; });
        return std::ranges::all_of(adapter.firmware().census(), [&](const auto& entry) {
            const auto& [kind, count] = entry;
            return count == (has_gsi && (kind == "qps" || kind == "pds" || kind == "mrs" || kind == "cqs") ? 1 : 0);
        });
    }

    // Gaps this short are not paced by real time.
    void wait_until(const std::function<bool()>& condition, const char* complaint) {
        for (int round = 0; !condition(); ++round) {
            check(round < 2000, complaint);
            sleeper_.sleep_until(std::max(now(), program_->skipped_to()) + 90us);
            program_->interrupt();
        }
    }

    bridges::EventLoop event_loop_{"outside"};
    std::shared_ptr<HostileProgram> program_ = std::make_shared<HostileProgram>(event_loop_);
    std::optional<exec::Kernel> kernel_;
    Sleeper sleeper_;
};

struct Step {
    Step(Verb verb, std::uint8_t choice = 0, std::uint8_t how = 0) : bytes{raw(verb), how, choice} {}
    Step(Action action, std::uint8_t choice = 0, std::uint8_t how = 0) : bytes{action, how, choice} {}
    std::array<std::uint8_t, 3> bytes;
};
using Steps = std::vector<Step>;

/// Every request is ready to be spoiled: an empty list of changes follows it.
Seed seed_of(std::initializer_list<Steps> parts) {
    Seed seed;
    for (const Steps& part : parts) {
        for (const Step& step : part) {
            const auto [action, how, choice] = step.bytes;
            seed.insert(seed.end(), {action, static_cast<std::uint8_t>(how | manner::spoiled), choice});
            if (action <= open_file || action == scribble) seed.push_back(0);
        }
    }
    return seed;
}

} // namespace

std::vector<Seed> fuzz_seeds() {
    using enum Verb;
    const auto context = [](std::uint8_t host, std::uint8_t file = 0) {
        return Steps{{open_file, host, file}, {get_context, 0, file},    {Verb::map, 0, file},
                     {alloc_pd, 0, file},     {create_channel, 0, file}, {create_cq, 1, file}};
    };
    const auto remove = [](Thing thing) { return Step{destroy, raw(thing)}; };
    const Steps connected{create_qp, {modify_qp, 0}, {modify_qp, 1}, {modify_qp, 2}};
    std::vector<Seed> seeds;
    for (std::uint8_t host = 0; host <= raw(Provider::ocrdma); ++host) {
        seeds.push_back(seed_of({context(host),
                                 {query_device,
                                  query_device_ex,
                                  query_port,
                                  reg_mr,
                                  {rereg_mr, 7},
                                  alloc_mw,
                                  create_cq_ex,
                                  resize_cq,
                                  remove(Thing::window),
                                  remove(Thing::mr),
                                  remove(Thing::cq),
                                  remove(Thing::pd)}}));
        seeds.push_back(seed_of({context(host),
                                 connected,
                                 {{ring, 1},
                                  {scribble, 2},
                                  ring,
                                  idle,
                                  load,
                                  query_qp,
                                  {modify_qp, 8},
                                  remove(Thing::qp),
                                  remove(Thing::cq)}}));
        seeds.push_back(seed_of({context(host),
                                 {create_srq,
                                  modify_srq,
                                  query_srq,
                                  {create_qp, 2},
                                  {create_qp, 9},
                                  {modify_qp, 3},
                                  {modify_qp, 4},
                                  {modify_qp, 5},
                                  create_ah,
                                  attach,
                                  detach,
                                  attach,
                                  map_ring,
                                  ring,
                                  remove(Thing::address),
                                  remove(Thing::srq)}}));
        seeds.push_back(seed_of({context(host),
                                 context(host, 1),
                                 {create_qp,
                                  {ring, 0, 1},
                                  {ring, 0, 1 | manner::other_file},
                                  {query_qp, 0, manner::unawaited},
                                  create_qp,
                                  close_file,
                                  {spin, 1},
                                  {Verb::alarm},
                                  {Verb::sleep}}}));
    }
    const std::uint8_t mlx5 = raw(Provider::mlx5);
    seeds.push_back(seed_of({context(mlx5),
                             context(mlx5, 1),
                             {{open_xrcd, 1},
                              {open_xrcd, 1, 1},
                              create_xsrq,
                              {create_qp, 5},
                              {create_qp, 6},
                              {open_qp, 0, 1 | manner::other_file},
                              remove(Thing::qp),
                              remove(Thing::domain)}}));
    seeds.push_back(seed_of({context(mlx5),
                             {{create_qp, 4},
                              create_flow,
                              create_wq,
                              {modify_wq, 1},
                              create_table,
                              create_hashing_qp,
                              {create_flow, 1},
                              remove(Thing::flow),
                              remove(Thing::qp),
                              remove(Thing::table),
                              remove(Thing::work_queue),
                              {Verb::map, 7}}}));
    for (std::uint8_t host = 0; host <= raw(Provider::ocrdma); ++host) {
        const std::uint8_t datagrams = host == raw(Provider::ionic) ? 1 : 0;
        const Steps request{{open_file, connection_manager},
                            {open_file, connection_manager, 1},
                            {create_id, datagrams},
                            set_option,
                            {Verb::bind, host},
                            Verb::listen,
                            {create_id, datagrams, 1},
                            {resolve, host, 1},
                            {resolve_route, 0, 1},
                            {query_route, 0, 1},
                            {Verb::connect, 0, 1}};
        seeds.push_back(seed_of({request,
                                 {Verb::sleep,
                                  get_event,
                                  {init_qp_attr, 2},
                                  Verb::accept,
                                  notify,
                                  Verb::sleep,
                                  {Verb::accept, 0, 1},
                                  {init_qp_attr, 3, 1},
                                  Verb::sleep,
                                  disconnect,
                                  Verb::sleep,
                                  {disconnect, 0, 1},
                                  Verb::sleep,
                                  skip_time,
                                  destroy_id}}));
        seeds.push_back(seed_of(
            {request,
             {Verb::sleep, {migrate, 0, 1 | manner::other_file}, {get_event, 0, 1}, {reject, 0, 1}, Verb::sleep}}));
    }
    seeds.push_back(seed_of({{{open_file, connection_manager},
                              {create_id, 1},
                              resolve,
                              join,
                              write_event,
                              get_event,
                              leave,
                              catch_up,
                              spin,
                              {netlink, 0},
                              {netlink, 1},
                              {netlink, 2},
                              neighbour}}));
    return seeds;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static auto* const rig = new UverbsRig;
    rig->run(Input({data, size}));
    return 0;
}
