#pragma once

#include <rnicsim/driver/device.hpp>
#include <rnicsim/exec/node.hpp>
#include <rnicsim/exec/provider.hpp>
#include <rnicsim/host/host.hpp>

namespace rnicsim::exec {

class VerbsFile;

/// A completion channel, or a context's asynchronous events. Each record begins with the program's name for its
/// subject.
class EventFile : public File {
public:
    explicit EventFile(std::size_t record_size) : record_size_(record_size) {}

    /// Removes the unread events about one object, and says how many there were.
    std::uint32_t withdraw(std::uint64_t subject);

private:
    std::size_t record_size_;
};

/// What all contexts of one adapter share.
struct VerbsDevice {
    host::Host& host;
    driver::Device& driver;
    const Nodes& nodes;
    const Node& node;
    const ProviderKind& provider;
    Files& files;
    std::vector<VerbsFile*> contexts{};
};

/// An open /dev/infiniband/uverbsN: turns the commands of <rdma/ib_user_verbs.h> into the adapter's. A context
/// reaches only the objects that it has created.
class VerbsFile : public File {
public:
    explicit VerbsFile(VerbsDevice& device);

    Result write(Thread& caller, ConstBytes data) override;
    Result map(Thread& caller, const Mapping& mapping) override;
    Result store(Thread& caller, const Store& store) override;
    Result load_from(Thread& caller, const Store& place) override;
    void release() override;

    /// Each does nothing unless the event concerns this context.
    void notify(CqHandle cq);
    void notify(const AsyncEvent& event);

private:
    /// In the order in which they can be destroyed.
    enum class Kind : std::uint8_t {
        flow,
        qp,
        indirection_table,
        work_queue,
        srq,
        cq,
        window,
        mr,
        address,
        xrc_domain,
        pd
    };
    /// By which other contexts find an object: a domain's file, or an XRC receive QP's domain and number.
    using SharedName = std::pair<std::uint64_t, std::uint64_t>;
    static constexpr std::uint32_t most_indirection_tables = 1024;

    struct Object {
        std::uint64_t user_name = 0;
        Holdings holdings;
        std::uint32_t events = 0;
        std::shared_ptr<EventFile> channel; ///< of a CQ, like the next
        std::uint32_t completion_events = 0;
        QpCapacity capacity; ///< of a QP, like the next
        bool signal_all = false;
        std::set<Gid> groups;
        UserRange range; ///< of a region, like the next
        std::uint32_t access = 0;
        std::vector<std::pair<Kind, std::uint32_t>> uses; ///< what must outlive it
        std::optional<FlowTargets> targets;               ///< of a raw packet QP or an indirection table
        std::optional<SharedName> shared_name;
        std::uint32_t opens = 1;
    };

    /// A command on its way through a handler.
    class Invocation {
    public:
        Invocation(driver::Machine& machine, Process& process, ConstBytes data);

        /// Takes the common part of the input, and leaves the rest to `exchange`.
        template <typename T>
        T take();
        /// Writes the response, followed by the provider's.
        template <typename T>
        void give(const T& response) {
            give(bytes_of(response));
        }
        void give(ConstBytes response);
        /// The program gets the descriptor, and its number at this offset of the response.
        void attach(FileDescriptor descriptor, std::size_t offset);

        std::uint32_t code = 0;
        Process& process;
        std::optional<Exchange> exchange;
        Result result;

    private:
        driver::Machine& machine_;
        ConstBytes input_;
        bool extended_ = false;
        std::size_t common_input_size_ = 0; ///< of an extended command, like the next
        std::size_t common_output_size_ = 0;
        std::uint64_t output_address_ = 0;
        std::size_t output_size_ = 0;
    };

    // verbs_file.cpp: what every command goes through.
    void dispatch(Invocation& call);
    void dispatch_extended(Invocation& call);
    /// Empty for an object that the adapter does not know.
    static std::optional<Command> destruction_of(Kind kind, std::uint32_t handle);
    rnicsim::Reply execute(const Command& command);
    /// Executes the command, lets the provider answer and keeps the new object.
    rnicsim::Reply create(Kind kind, const Command& command, Invocation& call, Object object);
    Object& find(Kind kind, std::uint32_t handle);
    /// Returns the object, counting only the events that the program has read.
    Object destroy(Kind kind, std::uint32_t handle);
    void undo_creation();
    bool has_doorbells(std::uint64_t offset, std::uint64_t length) const;
    void require_feature(std::uint32_t feature) const;
    void take_turn();
    void end_turn();

    // verbs_device_commands.cpp
    void get_context(Invocation& call);
    void query_device(Invocation& call);
    void query_device_extended(Invocation& call);
    void query_port(Invocation& call);
    void allocate_pd(Invocation& call);

    // verbs_memory_commands.cpp
    command::CreateMr pin_region(Invocation& call, UserRange range, std::uint64_t address, std::uint32_t access) const;
    void register_memory(Invocation& call);
    void reregister_memory(Invocation& call);
    void allocate_window(Invocation& call);

    // verbs_address_commands.cpp
    AddressVector resolve(const ib_uverbs_qp_dest& destination) const;
    void create_address(Invocation& call);
    void attach_multicast(Invocation& call);
    void detach_multicast(Invocation& call);

    // verbs_queue_commands.cpp
    void create_channel(Invocation& call);
    ib_uverbs_create_cq_resp make_cq(Invocation& call, const ib_uverbs_ex_create_cq& input);
    void create_cq(Invocation& call);
    void create_cq_extended(Invocation& call);
    void resize_cq(Invocation& call);
    void destroy_cq(Invocation& call);
    void create_srq(Invocation& call);
    void modify_srq(Invocation& call);
    void query_srq(Invocation& call);
    ib_uverbs_create_qp_resp make_qp(Invocation& call, const ib_uverbs_ex_create_qp& input);
    void create_qp(Invocation& call);
    void create_qp_extended(Invocation& call);
    void modify_qp(Invocation& call);
    void query_qp(Invocation& call);

    // verbs_xrc_commands.cpp
    std::optional<std::uint32_t> find_shared(Kind kind, const SharedName& name) const;
    void hold_shared(Kind kind, std::uint32_t handle, Object&& object);
    /// Says whether another context still has the object.
    bool let_go_of_shared(Kind kind, std::uint32_t handle);
    void hold_xrc_receive_qp(std::uint32_t handle, const SharedName& domain_and_number, std::uint64_t user_name);
    ib_uverbs_create_qp_resp make_xrc_receive_qp(const ib_uverbs_ex_create_qp& input);
    void open_xrc_domain(Invocation& call);
    void create_xrc_srq(Invocation& call);
    void open_qp(Invocation& call);

    // verbs_raw_commands.cpp
    ib_uverbs_create_qp_resp make_hashing_qp(Invocation& call, const ib_uverbs_ex_create_qp& input);
    void create_flow(Invocation& call);
    void create_work_queue(Invocation& call);
    void modify_work_queue(Invocation& call);
    void create_indirection_table(Invocation& call);

    VerbsDevice& device_;
    std::unique_ptr<Provider> provider_;
    std::optional<ContextHandle> context_;
    command::CreateContext doorbells_{.pages = 0};
    std::shared_ptr<EventFile> events_ = std::make_shared<EventFile>(sizeof(ib_uverbs_async_event_desc));
    std::map<std::pair<Kind, std::uint32_t>, Object> objects_;
    std::optional<std::pair<Kind, std::uint32_t>> created_; ///< by the command that is running
    bool released_ = false;
    bool busy_ = false;
    sc_core::sc_event turn_ended_;
};

template <typename T>
T VerbsFile::Invocation::take() {
    const std::size_t size = extended_ ? common_input_size_ : sizeof(T);
    require(size <= input_.size());
    exchange.emplace(machine_, process, input_.subspan(size)).common = input_.first(size);
    return Exchange(machine_, process, input_.first(size)).take<T>();
}

} // namespace rnicsim::exec
