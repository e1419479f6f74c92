#pragma once

#include <rnicsim/bridges/exec/node.hpp>
#include <rnicsim/bridges/exec/provider.hpp>
#include <rnicsim/driver/device.hpp>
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
    enum class Kind : std::uint8_t { qp, srq, cq, window, mr, address, pd };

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
        std::optional<std::uint32_t> pd; ///< of an address handle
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
        void attach(bridges::Descriptor descriptor, std::size_t offset);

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
    rnicsim::Reply execute(const Command& command);
    /// Executes the command, lets the provider answer and keeps the new object.
    rnicsim::Reply create(Kind kind, const Command& command, Invocation& call, Object object);
    Object& find(Kind kind, std::uint32_t handle);
    /// Returns the object, counting only the events that the program has read.
    Object destroy(Kind kind, std::uint32_t handle);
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
    void create_cq(Invocation& call);
    void resize_cq(Invocation& call);
    void destroy_cq(Invocation& call);
    void create_srq(Invocation& call);
    void modify_srq(Invocation& call);
    void query_srq(Invocation& call);
    void create_qp(Invocation& call);
    void modify_qp(Invocation& call);
    void query_qp(Invocation& call);

    VerbsDevice& device_;
    std::unique_ptr<Provider> provider_;
    std::optional<ContextHandle> context_;
    command::CreateContext doorbells_{.pages = 0};
    std::shared_ptr<EventFile> events_ = std::make_shared<EventFile>(sizeof(ib_uverbs_async_event_desc));
    std::map<std::pair<Kind, std::uint32_t>, Object> objects_;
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
