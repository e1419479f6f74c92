#pragma once

#include <rnicsim/adapter/host_interface.hpp>
#include <rnicsim/interfaces/mailbox/mailbox_format.hpp>
#include <rnicsim/interfaces/mailbox/register_file.hpp>

namespace rnicsim::interfaces {

/// A host interface whose control plane is pvrdma's kind: MSI-X in BAR 0, `control_registers` in BAR 1, doorbell pages
/// in BAR 2, one command slot, and rings for events and for CQ notifications.
struct MailboxInterface {
    pcie::Identity identity; ///< the doorbell BAR grows to a page for each context
    std::shared_ptr<adapter::QueueFormats> formats;
    std::shared_ptr<MailboxFormat> mailbox;
    std::vector<ExtraRegister> extra_registers{};
};

adapter::HostInterface host_interface_of(MailboxInterface parts);

} // namespace rnicsim::interfaces
