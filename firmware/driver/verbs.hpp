/// The reference driver's verbs. Each object is destroyed with its C++ object, and before those it was made from.
/// Constructors and set-up calls throw a DriverError; posting returns its error.
#pragma once

#include <rnicsim/driver/device.hpp>

#include <deque>

namespace rnicsim::driver {

class CqRing;
class QpRings;
class SrqRing;

/// What the objects below share: a handle, and the command that destroys it.
template <typename Handle, typename Destroy>
class DeviceObject {
public:
    DeviceObject(const DeviceObject&) = delete;
    DeviceObject& operator=(const DeviceObject&) = delete;

    Device& device() const { return device_; }
    Handle handle() const { return handle_; }

protected:
    explicit DeviceObject(Device& device) : device_(device), generation_(device.generation()) {}
    ~DeviceObject() { destroy(); }

    Reply create(const Command& command) {
        const Reply reply = device_.require(command);
        handle_ = Handle{reply.handle};
        exists_ = true;
        return reply;
    }
    bool exists() const { return exists_ && generation_ == device_.generation(); }
    void destroy() {
        if (exists()) device_.execute(Destroy{handle_});
        exists_ = false;
    }

private:
    Device& device_;
    Handle handle_{};
    std::uint32_t generation_;
    bool exists_ = false;
};

class ProtectionDomain : public DeviceObject<PdHandle, command::DestroyPd> {
public:
    explicit ProtectionDomain(Device& device) : DeviceObject(device) { create(command::CreatePd{}); }
};

class MemoryRegion : public DeviceObject<MrHandle, command::DestroyMr> {
public:
    /// Any pages, in any order, under any address whose offset within a page is that of the first byte.
    struct Mapping {
        std::uint64_t address = 0;
        std::uint64_t length = 0;
        std::vector<BusAddress> pages;
    };
    /// All of memory, by bus address.
    struct Physical {};
    /// Empty until an Opcode::fast_register request fills it.
    struct Fast {
        std::uint32_t max_pages = 0;
    };

    /// Work requests name the buffer by its bus address.
    MemoryRegion(ProtectionDomain& pd, const HostBuffer& buffer, std::uint32_t access = rights::all);
    MemoryRegion(ProtectionDomain& pd, const Mapping& mapping, std::uint32_t access);
    MemoryRegion(ProtectionDomain& pd, Physical kind, std::uint32_t access);
    MemoryRegion(ProtectionDomain& pd, Fast kind);

    std::uint64_t address() const { return zero_based_ ? 0 : address_; }
    MemoryKey local_key() const { return local_key_; }
    MemoryKey remote_key() const { return remote_key_; }
    Sge sge(std::uint64_t offset, std::uint32_t length) const { return {address() + offset, length, local_key_}; }

    /// Changes what is given, and keeps the keys.
    void reregister(const ProtectionDomain* pd, const Mapping* mapping, std::optional<std::uint32_t> access);

private:
    void take_keys(const Reply& reply);

    std::uint64_t address_ = 0;
    bool zero_based_ = false;
    MemoryKey local_key_{};
    MemoryKey remote_key_{};
};

/// Bound by an Opcode::bind_window request, whichever its type.
class MemoryWindow : public DeviceObject<MwHandle, command::DestroyWindow> {
public:
    MemoryWindow(ProtectionDomain& pd, WindowType type)
        : DeviceObject(pd.device()), key_(create(command::CreateWindow{pd.handle(), type}).remote_key) {}

    MemoryKey key() const { return key_; }
    /// Steps the key's lowest byte, for the next bind.
    MemoryKey next_key() { return key_ = MemoryKey{(raw(key_) & ~0xffU) | ((raw(key_) + 1) & 0xffU)}; }

private:
    MemoryKey key_;
};

class CompletionQueue : public DeviceObject<CqHandle, command::DestroyCq> {
public:
    CompletionQueue(Device& device, std::uint32_t entries);
    ~CompletionQueue();

    /// Takes what is there, without waiting.
    std::size_t poll(std::span<Completion> out);
    /// False if a poll would find nothing. It takes no time and changes nothing.
    bool may_have_completion() const;
    /// Polls until there is something, for at most `patience`.
    std::size_t wait(std::span<Completion> out, Duration patience = never);
    std::optional<Completion> wait(Duration patience = never);

    void arm(bool solicited_only = false);
    /// Like arm(), for a caller that polls next. On some interfaces the two then share a doorbell.
    void arm_before_poll();
    bool wait_for_notification(Duration patience = never) { return device().wait_for_notification(handle(), patience); }
    /// Keeps the completions that have not been polled.
    void resize(std::uint32_t entries);

private:
    friend class QueuePair;
    void set_aside_all();
    void discard_completions_of(QpHandle qp);

    std::unique_ptr<CqRing> ring_;
    std::deque<Completion> set_aside_; ///< taken from the ring, and not yet polled
};

class SharedReceiveQueue : public DeviceObject<SrqHandle, command::DestroySrq> {
public:
    SharedReceiveQueue(ProtectionDomain& pd, std::uint32_t requests, std::uint32_t sges = 1);
    ~SharedReceiveQueue();

    Error post(std::span<const ReceiveRequest> requests);
    Error post(const ReceiveRequest& request) { return post({&request, 1}); }
    /// Asks for one event when fewer requests than this are left.
    void set_limit(std::uint32_t limit) { device().require(command::ModifySrq{.srq = handle(), .limit = limit}); }
    SrqAttributes query() { return device().require(command::QuerySrq{handle()}).srq; }

private:
    std::unique_ptr<SrqRing> ring_;
};

/// What one end must tell the other to be reached.
struct QpAddress {
    Gid gid{};
    MacAddress mac{};
    QpNumber qp{};
    std::uint32_t psn = 0; ///< of its first request
};

/// The way to a peer for datagrams. It lives in the driver; the adapter publishes only a limit.
class AddressHandle {
public:
    AddressHandle(Device& device, const AddressVector& vector);
    AddressHandle(const AddressHandle&) = delete;
    AddressHandle& operator=(const AddressHandle&) = delete;
    ~AddressHandle();

    Datagram to(QpNumber qp, std::uint32_t qkey) const { return {vector_, qp, qkey}; }

private:
    Device& device_;
    AddressVector vector_;
    std::optional<AhHandle> handle_; ///< if the adapter keeps the address
    std::uint32_t generation_ = device_.generation();
};

/// The attributes with which QueuePair::connect() goes through INIT and RTR to RTS.
struct ConnectionOptions {
    std::uint16_t mtu = 0; ///< 0 takes the port's
    std::uint32_t access = rights::remote;
    std::uint32_t qkey = 0x11111111;
    std::uint8_t timeout = 14;
    std::uint8_t retry_count = 7;
    std::uint8_t rnr_retry = 7;
    std::uint8_t min_rnr_timer = 12;
    std::uint8_t max_reads = 0; ///< each way; 0 takes the adapter's limit
    std::uint8_t traffic_class = 0;
    std::uint8_t service_level = 0;
    std::uint32_t flow_label = 0;
    StaticRate static_rate = StaticRate::port;
};

class QueuePair : public DeviceObject<QpHandle, command::DestroyQp> {
public:
    struct Options {
        QpType type = QpType::rc;
        QpCapacity capacity;
        SharedReceiveQueue* srq = nullptr;
        bool signal_all = false;
        /// Of the source address: by default the IPv4 one, if there is one.
        std::optional<std::uint8_t> gid_index;
        std::uint32_t first_psn = 0;
        /// QPs that name the same doorbell register ring it under its lock. By default a QP has one of its own.
        std::optional<std::uint32_t> shared_doorbell;
    };

    QueuePair(ProtectionDomain& pd, CompletionQueue& send_cq, CompletionQueue& receive_cq, const Options& options);
    ~QueuePair();

    QpNumber number() const { return number_; }
    /// At least what was asked for, except that an interface without inline data gives none.
    const QpCapacity& capacity() const { return capacity_; }
    QpAddress address() const;
    /// The way from this QP's source address to `peer`.
    AddressVector path_to(const QpAddress& peer, const ConnectionOptions& options = {}) const;

    /// From RESET or INIT to RTS. A datagram QP ignores `peer`.
    void connect(const QpAddress& peer, const ConnectionOptions& options = {});
    /// From RESET to INIT, in which receive requests may be posted.
    void initialize(const ConnectionOptions& options = {});
    /// From any state to RESET, for another connection, whose first request has this PSN.
    void reset(std::uint32_t first_psn);
    Error modify(std::uint32_t mask, const QpAttributes& attributes);
    Error move_to(QpState state) { return modify(qp_mask::state, {.state = state}); }
    QpAttributes query() { return device().require(command::QueryQp{handle()}).qp; }

    /// Posts all the requests with one doorbell, or none of them: Error::no_resources if the queue has no room.
    Error post_send(std::span<const SendRequest> requests);
    Error post_send(const SendRequest& request) { return post_send({&request, 1}); }
    Error post_receive(std::span<const ReceiveRequest> requests);
    Error post_receive(const ReceiveRequest& request) { return post_receive({&request, 1}); }

    void attach(const Gid& group);
    void detach(const Gid& group);

private:
    void require_move(std::uint32_t mask, QpAttributes attributes, QpState state);
    void discard_completions();

    CompletionQueue& send_cq_;
    CompletionQueue& receive_cq_;
    std::unique_ptr<QpRings> rings_;
    std::set<Gid> groups_;
    QpCapacity capacity_;
    QpNumber number_{};
    std::optional<std::uint32_t> shared_doorbell_;
    std::uint32_t first_psn_;
    QpType type_;
    QpState state_ = QpState::reset; ///< as last set; the adapter may since have failed the QP
    std::uint8_t gid_index_;
    bool has_srq_;
};

} // namespace rnicsim::driver
