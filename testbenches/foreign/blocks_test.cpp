/// Every block of the adapter can be replaced through its factory.
#include "platform.hpp"

#include <rnicsim/abi/native.hpp>
#include <rnicsim/adapter/event_ring_engine.hpp>
#include <rnicsim/adapter/roce_engine.hpp>
#include <rnicsim/interfaces/catalogue.hpp>
#include <rnicsim/interfaces/mailbox/register_file.hpp>
#include <rnicsim/kit/fixture.hpp>
#include <rnicsim/pcie/endpoint.hpp>
#include <rnicsim/pcie/msix_controller.hpp>

#include <tlm_utils/multi_passthrough_target_socket.h>

namespace rnicsim::adapter {
namespace {

/// A DMA engine of stock sockets that carries out one request at a time.
class SerialDma : public DmaBlock {
public:
    explicit SerialDma(const sc_core::sc_module_name& name) : DmaBlock(name) {
        clients_.register_nb_transport_fw(this, &SerialDma::take);
        sc_core::sc_spawn([this] { serve(); });
    }

    Sockets sockets() override { return {upstream_}; }
    void attach(const char* /*client_name*/, AnyInitiator& client) override { bind_sockets(client, clients_); }

private:
    tlm::tlm_sync_enum take(int client, Payload& payload, tlm::tlm_phase& phase, sc_core::sc_time& delay) {
        requests_.emplace_back(client, &payload, sc_core::sc_time_stamp() + delay);
        wanted_.notify(sc_core::SC_ZERO_TIME);
        phase = tlm::END_REQ;
        return tlm::TLM_UPDATED;
    }

    void serve() {
        for (;; requests_.pop_front()) {
            while (requests_.empty()) wait(wanted_);
            const auto [client, payload, at] = requests_.front();
            if (at > sc_core::sc_time_stamp()) wait(at - sc_core::sc_time_stamp());
            sc_core::sc_time delay;
            upstream_->b_transport(*payload, delay);
            wait(std::exchange(delay, {}));
            tlm::tlm_phase phase = tlm::BEGIN_RESP;
            clients_[client]->nb_transport_bw(*payload, phase, delay);
        }
    }

    tlm_utils::multi_passthrough_target_socket<SerialDma> clients_{"clients"};
    tlm_utils::simple_initiator_socket<SerialDma> upstream_{"upstream"};
    std::deque<std::tuple<int, Payload*, sc_core::sc_time>> requests_;
    sc_core::sc_event wanted_;
};

class Blocks : public testing::TestWithParam<const char*> {
protected:
    Blocks() { bench.set("simulation.timing", GetParam()); }

    /// `arguments` gives those of the block's constructor, after its name.
    template <typename Block, typename Own = Block>
    void replace(auto arguments) {
        bench.replace<Block>([this, arguments](const char* name, const adapter::Setup& setup) {
            made.insert(name);
            return std::apply([name](auto&&... each) { return std::make_unique<Own>(name, each...); },
                              arguments(setup));
        });
    }
    bool passes() {
        return bench.run([this] {
            for (int round = 0; round < 4; ++round) bench.random_round({.most_bytes = 5000, .mistake_rate = 0.2});
        });
    }

    kit::Fixture bench{testing::TempDir() + "blocks"};
    std::set<std::string> made;
};

TEST_P(Blocks, AllComeFromTheirFactories) {
    using S = const adapter::Setup&;
    bench.set("adapter.interface", "native");
    replace<pcie::EndpointBlock, pcie::Endpoint>([](S s) { return std::tuple(s.identity, s.link); });
    replace<pcie::MsixBlock, pcie::MsixController>([](S s) { return std::tuple(s.parameters.msix); });
    replace<interfaces::RegisterBlock, interfaces::RegisterFile>([](S s) {
        return std::tuple(interfaces::RegisterFile::Parameters{native::version, s.mac});
    });
    replace<DoorbellBlock, DoorbellDecoder>([](S s) { return std::tie(s.parameters.doorbells, s.formats); });
    replace<WorkQueueBlock, WorkQueueEngine>([](S s) { return std::tuple(s.parameters.work_queues, 0U); });
    replace<DmaBlock, DmaEngine>([](S s) { return std::tuple(s.parameters.dma, s.link); });
    replace<CqBlock, CqEngine>([](S s) { return std::tuple(s.parameters.completions); });
    replace<EventRingBlock, EventRingEngine>([](S) { return std::tuple(Pace{}, InterruptCause::completion); });
    replace<Backend, RoceEngine>([](S s) { return std::tuple(s.parameters.roce, s.parameters.mac); });
    replace<net::MacBlock, net::Mac>([](S s) { return std::tuple(s.parameters.mac); });
    replace<ContextCache>([](S s) { return std::tuple(s.parameters.qp_cache); });
    replace<QpTable>([](S s) { return std::tie(s.formats); });
    replace<CompletionRouter>([](S) { return std::tuple(); });
    replace<ResourceManager>([](S s) { return std::tuple(s.capabilities, false); });
    replace<FaultInterposer>([](S s) { return std::tuple(s.parameters.faults, 0ns); });
    EXPECT_TRUE(passes());
    EXPECT_THAT(made, testing::ElementsAre("async_ring", "completions", "dma", "doorbells", "endpoint", "faults", "mac",
                                           "msix", "notification_ring", "qp_cache", "qp_table", "registers",
                                           "resources", "roce", "router", "translation_cache", "work_queues"));
}

TEST_P(Blocks, ADmaEngineOfStockSocketsServes) {
    replace<DmaBlock, SerialDma>([](const adapter::Setup&) { return std::tuple(); });
    EXPECT_TRUE(passes());
}

TEST_P(Blocks, OneThatThrowsFailsTheBenchLikeAnyOtherFault) {
    struct Broken : CqEngine {
        using CqEngine::CqEngine;
        void complete(CqHandle, const CompletionRecord& record) override { CqEngine::complete(CqHandle{99}, record); }
    };
    replace<CqBlock, Broken>([](const adapter::Setup&) { return std::tuple(CqEngine::Parameters{}); });
    const bench::ScratchFile waves;
    bench.write_waves({.vcd = waves.path});
    testing::internal::CaptureStderr();
    EXPECT_FALSE(passes());
    EXPECT_THAT(testing::internal::GetCapturedStderr(),
                testing::ContainsRegex("completions was called for CQ 99, which is not open.*RNICSIM_SEED"));
}

INSTANTIATE_TEST_SUITE_P(Timing, Blocks, testing::Values("lt", "at"), [](const auto& mode) { return mode.param; });

TEST(Factories, OneForNoBlockIsRefused) {
    Nic::Options options;
    options.blocks.replace<CqEngine>([](const char* name, const adapter::Setup&) {
        return std::make_unique<CqEngine>(name, CqEngine::Parameters{});
    });
    EXPECT_THAT(bench::error_of([&] { const Nic nic("nic", options); }),
                testing::HasSubstr("no rnicsim::adapter::CqEngine to replace"));
}

TEST(BlocksAlone, RefuseParametersOutsideTheirRanges) {
    using bench::error_of, testing::HasSubstr;
    EXPECT_THAT(error_of([] { const WorkQueueEngine block("a", {.units = 0}, 0); }),
                HasSubstr("a: units must be from 1"));
    EXPECT_THAT(error_of([] { const DmaEngine block("b", {}, {.tags = 0}); }), HasSubstr("tags must be"));
    EXPECT_THAT(error_of([] { const net::Mac block("c", {.framing = "Infiniband"}); }), HasSubstr("one of ethernet"));
    EXPECT_THAT(error_of([] { const pcie::MsixController block("d", {.vectors = 100}); }), HasSubstr("1 to 64"));
    EXPECT_THAT(error_of([] { const EventRingEngine block("e", {.latency = -1ns}, {}); }),
                HasSubstr("latency must be"));
    EXPECT_THAT(error_of([] {
                    const pcie::Endpoint block("f", {.bar_sizes = {0x4000, 5000, 4096}}, {});
                }),
                HasSubstr("BAR 1 must have a power of two"));
}

TEST(Interfaces, CannotTakeANameTwice) {
    EXPECT_THAT(bench::error_of([] { interfaces::add_interface("mlx5", interfaces::make_interface); }),
                testing::HasSubstr("already"));
}

} // namespace
} // namespace rnicsim::adapter
