#pragma once

#include <rnicsim/adapter/context_cache.hpp>
#include <rnicsim/adapter/cq_engine.hpp>
#include <rnicsim/adapter/device_faults.hpp>
#include <rnicsim/adapter/dma_engine.hpp>
#include <rnicsim/adapter/doorbell_decoder.hpp>
#include <rnicsim/adapter/roce_parameters.hpp>
#include <rnicsim/adapter/work_queue_engine.hpp>
#include <rnicsim/adapter/wqe_cache.hpp>
#include <rnicsim/net/mac.hpp>
#include <rnicsim/pcie/msix_base.hpp>

namespace rnicsim::adapter {

/// All that the parameter paths below "adapter." set, but for the choice of a host interface.
struct Parameters {
    Capabilities limits;
    std::uint64_t pci_device_id = 0;
    pcie::MsixBase::Parameters msix;
    DoorbellDecoder::Parameters doorbells;
    DmaEngine::Parameters dma;
    WorkQueueEngine::Parameters work_queues;
    CqEngine::Parameters completions;
    ContextCache::Parameters qp_cache;
    ContextCache::Parameters translation_cache{.entries = 4096, .entry_size = 64};
    WqeCache::Parameters wqe_cache;
    RoceParameters roce;
    net::Mac::Parameters mac;
    DeviceFaults faults;
    bool check_ownership = false;

    // For the control plane.
    Duration command_time = 2us;
    Pace registers;
    bool posted_writes = true;
    Pace async_ring;
    Pace notification_ring;

    void declare(ParameterList& list);
};

} // namespace rnicsim::adapter
