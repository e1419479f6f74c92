#pragma once

#include <rnicsim/device/handle_table.hpp>
#include <rnicsim/device/hardware.hpp>
#include <rnicsim/device/page_ledger.hpp>
#include <rnicsim/roce/control.hpp>

#include <map>

namespace rnicsim::device {

/// The page directories that a command names, in the order in which execute() wants their pages.
std::vector<PageDirectory> directories_of(const Command& command);

/// The adapter's control path: checks each command against the resource tables and the limits, then programs the
/// engines and the transport. It has no notion of time.
class Firmware {
public:
    Firmware(const Capabilities& limits, Hardware& hardware, roce::Control& transport);

    const Capabilities& capabilities() const { return limits_; }
    void set_node_guid(std::uint64_t guid) { limits_.node_guid = guid; }

    /// Throws a Refusal, and then has changed nothing.
    Reply execute(const Command& command, std::vector<PageList> pages);

    /// Moves a QP to ERR after a fault that the transport cannot see. False if it is gone, in RESET or in ERR.
    bool fail_qp(QpHandle qp);
    std::vector<QpHandle> qps() const { return qps_.handles(); }
    std::vector<QpHandle> users_of(CqHandle cq);
    std::vector<QpHandle> users_of(SrqHandle srq);

    /// The ledger stays empty unless it is kept, from before the first command.
    void keep_ledger() { keeps_ledger_ = true; }
    const PageLedger& ledger() const { return ledger_; }

    /// Destroys every object.
    void reset();
    /// How many objects of each kind exist.
    std::vector<std::pair<std::string_view, std::size_t>> census() const;

private:
    struct Context {
        std::uint32_t first_page = 0;
        std::uint32_t users = 0;
    };
    struct Pd {
        ContextHandle context{};
        std::uint32_t users = 0;
    };
    struct Mr {
        PdHandle pd{};
        MrKind kind{};
        roce::RegionKeys keys;
    };
    struct Window {
        PdHandle pd{};
    };
    struct Cq {
        ContextHandle context{};
        std::uint32_t users = 0;
    };
    struct Srq {
        PdHandle pd{};
        SrqAttributes attributes;
        PdHandle xrc_domain{};
        CqHandle cq{};
        std::uint32_t users = 0;
    };
    struct Qp {
        QpInfo info;
        PdHandle pd{};
        std::vector<Gid> groups;
        std::uint32_t flows = 0;
    };

    void run(const command::QueryPort& command);
    void run(const command::QueryPkey& command);
    void run(const command::BindGid& command);
    void run(const command::UnbindGid& command);
    void run(const command::CreateContext& command);
    void run(const command::DestroyContext& command);
    void run(const command::CreatePd& command);
    void run(const command::DestroyPd& command);
    void run(const command::CreateMr& command);
    void run(const command::ReregisterMr& command);
    void run(const command::DestroyMr& command);
    void run(const command::CreateWindow& command);
    void run(const command::DestroyWindow& command);
    void run(const command::CreateCq& command);
    void run(const command::ResizeCq& command);
    void run(const command::DestroyCq& command);
    void run(const command::CreateSrq& command);
    void run(const command::ModifySrq& command);
    void run(const command::QuerySrq& command);
    void run(const command::DestroySrq& command);
    void run(const command::CreateQp& command);
    void run(const command::ModifyQp& command);
    void run(const command::QueryQp& command);
    void run(const command::DestroyQp& command);
    void run(const command::AttachMulticast& command);
    void run(const command::DetachMulticast& command);
    void run(const command::CreateAddress& command);
    void run(const command::DestroyAddress& command);
    void run(const command::CreateFlow& command);
    void run(const command::DestroyFlow& command);

    void require_feature(std::uint32_t feature, std::string_view what) const;
    static void require_at_most(std::uint64_t value, std::uint64_t limit, std::string_view what);
    static void require_unused(std::uint32_t users, std::string_view rule, std::string_view what, std::uint32_t handle);
    static void require_done(Error error);
    void check_context(ContextHandle context);
    void count_context_user(ContextHandle context, int change);
    void check_region_access(std::uint32_t access) const;
    roce::RegionSpec region_spec(const command::CreateMr& command);
    void count_srq_users(const Srq& srq, int change);
    void check_qp_type(const command::CreateQp& command);
    void check_qp(const command::CreateQp& command);
    void count_qp_users(const Qp& qp, int change);

    Capabilities limits_;
    Hardware& hardware_;
    roce::Control& transport_;
    Reply reply_;                 ///< of the command being run
    std::vector<PageList> pages_; ///< likewise

    HandleTable<ContextHandle, Context> contexts_{"user context"};
    HandleTable<PdHandle, Pd> pds_{"PD"};
    HandleTable<MrHandle, Mr> mrs_{"MR"};
    HandleTable<MwHandle, Window> windows_{"memory window"};
    HandleTable<CqHandle, Cq> cqs_{"CQ"};
    HandleTable<SrqHandle, Srq> srqs_{"SRQ"};
    HandleTable<QpHandle, Qp> qps_{"QP"};
    HandleTable<AhHandle, ContextHandle> addresses_{"address handle"};
    HandleTable<FlowHandle, FlowTargets> flows_{"flow rule"};
    std::map<std::uint32_t, std::uint32_t> doorbell_pages_; ///< first page to page count, of each context
    std::map<Gid, std::uint32_t> group_sizes_;
    std::vector<std::optional<GidEntry>> gids_;
    PageLedger ledger_;
    bool keeps_ledger_ = false;
    bool has_gsi_qp_ = false;
};

} // namespace rnicsim::device
