/// The adapter's neutral command set. Every host interface decodes its commands into these; `native` carries them as
/// they are, so their layouts are fixed.
#pragma once

#include <rnicsim/abi/flows.hpp>
#include <rnicsim/abi/verbs.hpp>

#include <string_view>
#include <variant>

namespace rnicsim {

/// Where a ring lies. The host interface says what a slot holds and how its owner is told.
struct RingSpec {
    PageDirectory directory;
    BusAddress record{};       ///< an index that software keeps in memory outside the ring's pages, if any
    std::uint32_t offset = 0;  ///< of slot 0, in bytes from the start of the first page
    std::uint32_t slots = 0;   ///< 0 for a ring that does not exist
    std::uint32_t stride = 0;  ///< bytes per slot
    std::uint32_t options = 0; ///< the host interface's own
};

struct SrqAttributes {
    std::uint32_t requests = 0;
    std::uint32_t sges = 0;
    std::uint32_t limit = 0;
};

enum class AhHandle : std::uint32_t {};

enum class MrKind : std::uint32_t { paged, physical, fast_register, huge_paged };

inline constexpr std::uint64_t huge_page_size = 2 * MiB;
constexpr bool is_paged(MrKind kind) { return kind == MrKind::paged || kind == MrKind::huge_paged; }
/// What each entry of such a region's directory stands for.
constexpr std::uint64_t page_size_of(MrKind kind) { return kind == MrKind::huge_paged ? huge_page_size : page_size; }

namespace command {

struct QueryPort {
    static constexpr std::string_view name = "QUERY_PORT";
    std::uint32_t port = 1;
};
struct QueryPkey {
    static constexpr std::string_view name = "QUERY_PKEY";
    std::uint32_t port = 1;
    std::uint32_t index = 0;
};
struct BindGid {
    static constexpr std::string_view name = "BIND_GID";
    std::uint32_t index = 0;
    GidEntry entry;
};
struct UnbindGid {
    static constexpr std::string_view name = "UNBIND_GID";
    std::uint32_t index = 0;
};
/// Gives a process doorbell pages of its own. Page 0 is the kernel's.
struct CreateContext {
    static constexpr std::string_view name = "CREATE_CONTEXT";
    std::uint32_t first_page = 0;
    std::uint32_t pages = 1;
};
struct DestroyContext {
    static constexpr std::string_view name = "DESTROY_CONTEXT";
    ContextHandle context{};
};
struct CreatePd {
    static constexpr std::string_view name = "CREATE_PD";
    ContextHandle context = kernel_context;
};
struct DestroyPd {
    static constexpr std::string_view name = "DESTROY_PD";
    PdHandle pd{};
};
struct CreateMr {
    static constexpr std::string_view name = "CREATE_MR";
    PageDirectory directory;   ///< for fast_register, no address and the most pages that it may come to hold
    std::uint64_t address = 0; ///< of the first byte, as work requests name it
    std::uint64_t length = 0;
    std::uint32_t first_byte_offset = 0; ///< within the first page
    PdHandle pd{};
    std::uint32_t access = 0;
    MrKind kind = MrKind::paged;
};
struct ReregisterMr {
    static constexpr std::string_view name = "REREGISTER_MR";
    static constexpr std::uint32_t change_translation = 1U << 0;
    static constexpr std::uint32_t change_pd = 1U << 1;
    static constexpr std::uint32_t change_access = 1U << 2;
    MrHandle mr{};
    std::uint32_t changes = 0;
    CreateMr region;
};
struct DestroyMr {
    static constexpr std::string_view name = "DESTROY_MR";
    MrHandle mr{};
};
struct CreateWindow {
    static constexpr std::string_view name = "CREATE_WINDOW";
    PdHandle pd{};
    WindowType type = WindowType::type1;
    std::array<std::uint8_t, 3> reserved{};
};
struct DestroyWindow {
    static constexpr std::string_view name = "DESTROY_WINDOW";
    MwHandle window{};
};
struct CreateCq {
    static constexpr std::string_view name = "CREATE_CQ";
    RingSpec ring;
    ContextHandle context = kernel_context;
    std::uint32_t reserved = 0;
};
/// Later completions go to the new ring; software takes what is left from the old one.
struct ResizeCq {
    static constexpr std::string_view name = "RESIZE_CQ";
    RingSpec ring;
    CqHandle cq{};
    std::uint32_t reserved = 0;
};
struct DestroyCq {
    static constexpr std::string_view name = "DESTROY_CQ";
    CqHandle cq{};
};
struct CreateSrq {
    static constexpr std::string_view name = "CREATE_SRQ";
    RingSpec ring;
    PdHandle pd{};
    SrqAttributes attributes;
    PdHandle xrc_domain{};        ///< 0 for a plain SRQ; else it serves the XRC receive QPs of this PD
    CqHandle cq{};                ///< XRC only, like the next
    std::uint32_t user_index = 0; ///< as in CreateQp
    std::uint32_t reserved = 0;
};
struct ModifySrq {
    static constexpr std::string_view name = "MODIFY_SRQ";
    static constexpr std::uint32_t change_size = 1U << 0; ///< always refused
    static constexpr std::uint32_t change_limit = 1U << 1;
    SrqHandle srq{};
    std::uint32_t changes = change_limit;
    std::uint32_t limit = 0;
};
struct QuerySrq {
    static constexpr std::string_view name = "QUERY_SRQ";
    SrqHandle srq{};
};
struct DestroySrq {
    static constexpr std::string_view name = "DESTROY_SRQ";
    SrqHandle srq{};
};
struct CreateQp {
    static constexpr std::string_view name = "CREATE_QP";
    RingSpec send_ring;
    RingSpec receive_ring; ///< no slots with an SRQ
    PdHandle pd{};
    CqHandle send_cq{};
    CqHandle receive_cq{};
    SrqHandle srq = no_srq;
    QpCapacity capacity;
    std::uint32_t user_index = 0; ///< for host interfaces that return it in completions
    QpType type = QpType::rc;
    std::uint8_t signal_all = 0;
    std::array<std::uint8_t, 6> reserved{};
};
struct ModifyQp {
    static constexpr std::string_view name = "MODIFY_QP";
    QpHandle qp{};
    std::uint32_t mask = 0;
    QpAttributes attributes;
};
struct QueryQp {
    static constexpr std::string_view name = "QUERY_QP";
    QpHandle qp{};
};
struct DestroyQp {
    static constexpr std::string_view name = "DESTROY_QP";
    QpHandle qp{};
};
struct AttachMulticast {
    static constexpr std::string_view name = "ATTACH_MULTICAST";
    QpHandle qp{};
    Gid group{};
};
struct DetachMulticast {
    static constexpr std::string_view name = "DETACH_MULTICAST";
    QpHandle qp{};
    Gid group{};
};
/// For host interfaces whose descriptors name an address by its handle.
struct CreateAddress {
    static constexpr std::string_view name = "CREATE_ADDRESS";
    AddressVector vector;
    ContextHandle context = kernel_context;
};
struct DestroyAddress {
    static constexpr std::string_view name = "DESTROY_ADDRESS";
    AhHandle address{};
};
struct CreateFlow {
    static constexpr std::string_view name = "CREATE_FLOW";
    FlowRule rule;
};
struct DestroyFlow {
    static constexpr std::string_view name = "DESTROY_FLOW";
    FlowHandle flow{};
};

} // namespace command

/// A new command also needs a code in native.hpp.
using Command =
    std::variant<command::QueryPort, command::QueryPkey, command::BindGid, command::UnbindGid, command::CreateContext,
                 command::DestroyContext, command::CreatePd, command::DestroyPd, command::CreateMr,
                 command::ReregisterMr, command::DestroyMr, command::CreateWindow, command::DestroyWindow,
                 command::CreateCq, command::ResizeCq, command::DestroyCq, command::CreateSrq, command::ModifySrq,
                 command::QuerySrq, command::DestroySrq, command::CreateQp, command::ModifyQp, command::QueryQp,
                 command::DestroyQp, command::AttachMulticast, command::DetachMulticast, command::CreateAddress,
                 command::DestroyAddress, command::CreateFlow, command::DestroyFlow>;

inline std::string_view name_of(const Command& command) {
    return std::visit([](const auto& alternative) { return alternative.name; }, command);
}

/// The answer to any command; each fills only the fields that concern it.
struct Reply {
    Error error = Error::none;
    std::uint32_t handle = 0; ///< of the object created
    QpNumber qp_number{};
    MemoryKey local_key{};
    MemoryKey remote_key{}; ///< of a region or a window
    std::uint32_t pkey = 0;
    PortAttributes port;
    QpAttributes qp;
    QpCapacity capacity;
    SrqAttributes srq;
};

} // namespace rnicsim
