#pragma once

#include "peer.hpp"

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <infiniband/verbs.h>

namespace check {

template <typename T>
using Owned = std::unique_ptr<T, int (*)(T*)>;

/// Takes over what a verb has created, or fails with the verb's errno.
template <typename T>
Owned<T> own(T* object, int (*destroy)(T*), const char* verb) {
    expect(object != nullptr, std::string(verb) + " failed with errno " + std::to_string(errno));
    return {object, destroy};
}

inline void succeed(int error, const char* verb) {
    expect(error == 0, std::string(verb) + " failed with error " + std::to_string(error));
}

/// An open device. An empty name picks the first.
struct Device {
    Device(const std::string& name, int gid_index);

    Owned<ibv_mr> register_memory(std::span<std::uint8_t> memory) const;
    /// Takes asynchronous events until one of this type comes.
    void await_event(ibv_event_type type) const;

    static constexpr std::uint8_t port = 1;
    Owned<ibv_context> context;
    Owned<ibv_pd> pd;
    ibv_device_attr attributes{};
    ibv_port_attr port_attributes{};
    int gid_index;
    ibv_gid gid{};
};

/// A queue pair with its completion queues.
class Endpoint {
public:
    static constexpr std::uint32_t depth = 16;
    static constexpr std::uint32_t most_sges = 3;

    struct Options {
        ibv_qp_type type = IBV_QPT_RC;
        bool shared_receives = false;
        bool events = false; ///< sleeps on a completion channel instead of polling
        std::uint8_t timeout = 17;
    };

    Endpoint(const Device& device, const Options& options);

    /// False if the device has no such queue pair.
    bool exists() const { return qp_ != nullptr; }
    void connect(const Peer& peer);

    std::uint32_t mtu_bytes() const { return 128U << mtu_; }
    std::uint32_t inline_bytes() const { return inline_bytes_; }
    std::uint32_t peer_qp_number() const { return peer_qp_number_; }
    ibv_qp* qp() const { return qp_.get(); }
    ibv_srq* srq() const { return srq_.get(); }
    /// From now on its datagrams go to this group.
    void send_to_group(const ibv_gid& group);
    /// For one with a channel: takes an event, if one comes in time.
    bool take_event(int milliseconds) const;

    void post_send(ibv_send_wr request);
    void post_receive(std::uint64_t id, std::span<ibv_sge> sges);
    ibv_wc take_send_completion(std::uint64_t id, ibv_wc_status status = IBV_WC_SUCCESS);
    ibv_wc take_receive_completion(std::uint64_t id, ibv_wc_status status = IBV_WC_SUCCESS);
    void expect_no_completion() const;

private:
    ibv_wc take_completion(ibv_cq* cq, std::uint64_t id, ibv_wc_status status);
    void sleep_on_channel() const;

    const Device& device_;
    Options options_;
    Owned<ibv_comp_channel> channel_{nullptr, nullptr};
    Owned<ibv_cq> send_cq_{nullptr, nullptr};
    Owned<ibv_cq> receive_cq_{nullptr, nullptr};
    Owned<ibv_srq> srq_{nullptr, nullptr};
    Owned<ibv_qp> qp_{nullptr, nullptr};
    Owned<ibv_ah> address_{nullptr, nullptr};
    ibv_mtu mtu_ = IBV_MTU_256;
    std::uint32_t inline_bytes_ = 0;
    std::uint32_t peer_qp_number_ = 0;
};

} // namespace check
