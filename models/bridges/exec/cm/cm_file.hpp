#pragma once

#include <rnicsim/exec/cm/connection_manager.hpp>
#include <rnicsim/exec/file_table.hpp>

namespace rnicsim::exec {

/// An open /dev/infiniband/rdma_cm. It decodes the commands of <rdma/rdma_user_cm.h> that librdmacm uses when AF_IB
/// addresses are not supported.
class CmFile : public EventChannel {
public:
    CmFile(ConnectionManager& manager, const FileTable& files) : manager_(manager), files_(files) {}

    Result write(Thread& caller, ConstBytes data) override;
    void release() override;

private:
    struct Invocation;

    void execute(std::uint32_t command, const Invocation& call);
    /// Refuses an identifier of another file.
    CmId& find(std::uint32_t number) const;
    /// Also refuses one that has no adapter yet.
    CmId& find_with_device(std::uint32_t number) const;
    void create_id(const Invocation& call);
    void connect(const Invocation& call);
    void write_event(const Invocation& call);
    void join_group(const Invocation& call);
    void leave_group(const Invocation& call);
    void get_event(const Invocation& call);
    void set_option(const Invocation& call);
    void migrate(const Invocation& call);

    ConnectionManager& manager_;
    const FileTable& files_;
};

} // namespace rnicsim::exec
