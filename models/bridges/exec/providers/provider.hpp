/// The part of a kernel driver that talks to its own provider in rdma-core. Everything else is shared.
#pragma once

#include <rnicsim/abi/commands.hpp>
#include <rnicsim/driver/device.hpp>
#include <rnicsim/exec/file.hpp>

#include <rdma/ib_user_verbs.h>

namespace rnicsim::exec {

/// What an object keeps of a program's memory, until the adapter has let go of it.
struct ObjectMemory {
    std::vector<Process::Pin> pins;
    std::vector<driver::PageTables> directories;
    std::vector<std::shared_ptr<void>> shares; ///< whatever else the provider has given it
};

struct UserRange {
    std::uint64_t address = 0;
    std::uint64_t length = 0;
};

/// The bytes of a command that follow the common part, each way, as in Linux's ib_udata.
class UserData {
public:
    UserData(driver::Machine& machine, Process& process, ConstBytes input)
        : machine_(machine), process_(process), input_(input) {}

    /// Older providers send shorter structures, whose missing fields read as zero.
    template <typename T>
    T take(std::size_t least = sizeof(T)) const {
        require(input_.size() >= least);
        T command{};
        std::memcpy(&command, input_.data(), std::min(input_.size(), sizeof command));
        return command;
    }
    template <typename T>
    void give(const T& response) {
        output.assign(bytes_of(response).begin(), bytes_of(response).end());
    }

    /// Pins the ranges and lists their pages one after the other. Refuses memory that the program lacks.
    PageDirectory pin(std::initializer_list<UserRange> ranges, Use use);

    /// Likewise for a memory region, in pages of any size.
    PageDirectory pin_region(UserRange range, bool writable, std::uint64_t page_bytes);

    /// Likewise for a doorbell record of 8 bytes.
    BusAddress pin_record(std::uint64_t address);

    Process& process() const { return process_; }

    ConstBytes common;    ///< the part of the input that all providers have
    std::uint64_t cq = 0; ///< the user handle, if the command is about a CQ
    std::vector<std::uint8_t> output;
    ObjectMemory memory;

private:
    driver::Machine& machine_;
    Process& process_;
    ConstBytes input_;
};

/// There is one for each context. `plan` completes a command from the provider's input; `answer` follows its success.
class Provider {
public:
    virtual ~Provider() = default;

    /// The caller reserves `pages` doorbell pages and fills in the first.
    virtual void plan(command::CreateContext& /*command*/, UserData& /*udata*/) {}
    /// The ring options that stand for a CQ's IB_UVERBS_CQ_FLAGS_*. Refuses those that the interface lacks.
    virtual std::uint32_t cq_options(std::uint32_t flags) const {
        require(flags == 0, EOPNOTSUPP);
        return 0;
    }
    /// `ring.slots` holds the number of entries asked for; the program is told the number left there.
    virtual void plan(command::CreateCq& command, UserData& udata) = 0;
    virtual void plan(command::CreateSrq& command, UserData& udata) = 0;
    virtual void plan(command::CreateQp& command, UserData& udata) = 0;
    /// Like CreateCq. The adapter is not told if the ring is left without pages.
    virtual void plan(command::ResizeCq& /*command*/, UserData& /*udata*/) { throw Refusal{EOPNOTSUPP}; }

    /// Needed only with features::raw_packet: a receive work queue, and the hash of a QP that spreads over such.
    virtual void plan_work_queue(command::CreateQp& /*command*/, UserData& /*udata*/) { throw Refusal{EOPNOTSUPP}; }
    virtual void plan_rss(FlowTargets& /*targets*/, UserData& /*udata*/) { throw Refusal{EOPNOTSUPP}; }
    /// What the program is told: a CQ's slots less these, and this of a QP.
    virtual std::uint32_t spare_cq_slots() const { return 0; }
    virtual QpCapacity granted(const QpCapacity& /*asked*/, const command::CreateQp& planned) const {
        return planned.capacity;
    }

    virtual void answer(const Command& command, const rnicsim::Reply& reply, UserData& udata) = 0;

    /// Comes before a command that destroys an object, and may refuse it.
    virtual void prepare_destruction(const Command& /*command*/) {}
    /// The program's CQ, where one of them takes several of the adapter's.
    virtual CqHandle visible_cq(CqHandle cq) const { return cq; }
    virtual void describe(ib_uverbs_query_device_resp& /*attributes*/) const {}
    virtual void describe_extended(ib_uverbs_ex_query_device_resp& /*attributes*/, UserData& /*udata*/) const {}

    /// Answers an mmap() of anything but doorbell pages: with a descriptor, or with a bus address.
    virtual std::optional<Result> map(const Mapping& /*mapping*/) { return std::nullopt; }
    /// Whether the context may store to these bus addresses, which are not among its doorbell pages.
    virtual bool may_store(std::uint64_t /*address*/, std::uint64_t /*size*/) const { return false; }
    /// Which of the context's doorbell pages an mmap() of the device means.
    virtual std::uint32_t doorbell_page(const Mapping& mapping) = 0;
    /// Whether adjacent stores to that mapping reach store() together, up to a cache line at a time.
    virtual bool combines(const Mapping& /*mapping*/) const { return false; }
    /// Carries out a store to a doorbell page.
    virtual void store(host::Cpu& cpu, std::uint64_t address, ConstBytes data) { cpu.write_mmio(address, data); }
};

struct ProviderKind {
    std::string_view interface;
    std::uint32_t driver_id = 0; ///< RDMA_DRIVER_*
    std::uint32_t abi_version = 0;
    std::unique_ptr<Provider> (*make)(driver::Device& device, host::Memory& memory) = nullptr;
};

/// Throws InputError if rdma-core has no provider for the interface.
const ProviderKind& provider_for(std::string_view interface);
const ProviderKind& provider_of(std::uint32_t driver_id);

ProviderKind ionic_provider();
ProviderKind ocrdma_provider();
ProviderKind pvrdma_provider();
ProviderKind mlx5_provider();

} // namespace rnicsim::exec
