// The doorbell decoder alone, behind a stock initiator socket, with the native interface's doorbell format.
#include <rnicsim/abi/native.hpp>
#include <rnicsim/adapter/doorbell_decoder.hpp>
#include <rnicsim/interfaces/native/native_formats.hpp>

#include <tlm_utils/simple_initiator_socket.h>

#include <iostream>

using namespace rnicsim;

namespace {

/// Plays the processor, and the engines behind the decoder. They have one queue, which is context 1's.
struct Bench : sc_core::sc_module, adapter::DoorbellIf {
    static constexpr std::uint32_t queue = 5;

    interfaces::NativeFormats formats;
    adapter::DoorbellDecoder decoder{"decoder", {.latency = 25ns}, formats};
    tlm_utils::simple_initiator_socket<Bench> processor{"processor"};
    int rung = 0;

    explicit Bench(const sc_core::sc_module_name& name) : sc_module(name) {
        processor.bind(decoder.pages);
        decoder.work_queues.bind(*this);
        decoder.completions.bind(*this);
        decoder.assign_pages(ContextHandle{1}, 1, 1);
        decoder.assign_pages(ContextHandle{2}, 2, 1);
        sc_core::sc_spawn([this] {
            write_doorbell(1, 3);
            write_doorbell(2, 4); // from another context's page
        });
    }

    void write_doorbell(std::uint64_t page, std::uint32_t producer_index) {
        native::Doorbell doorbell{};
        doorbell.kind_and_handle = raw(native::DoorbellKind::send) << native::Doorbell::kind_shift | queue;
        doorbell.index = producer_index;
        tlm::tlm_generic_payload payload;
        payload.set_write();
        payload.set_address(page * page_size);
        payload.set_data_ptr(writable_bytes_of(doorbell).data());
        payload.set_data_length(sizeof doorbell);
        payload.set_streaming_width(sizeof doorbell);
        sc_core::sc_time delay;
        processor->b_transport(payload, delay);
        wait(100, sc_core::SC_NS);
    }

    std::optional<ContextHandle> owner_of(const adapter::Doorbell& doorbell) const override {
        return doorbell.handle == queue ? std::optional(ContextHandle{1}) : std::nullopt;
    }
    void ring(const adapter::Doorbell& doorbell) override {
        std::cout << sc_core::sc_time_stamp() << ": queue " << doorbell.handle << " has index " << doorbell.index
                  << '\n';
        ++rung;
    }
};

} // namespace

int sc_main(int /*argc*/, char** /*argv*/) {
    Bench bench("bench");
    sc_core::sc_start();
    return bench.rung == 1 && sc_core::sc_report_handler::get_count("rnicsim/doorbell-wrong-context") == 1 ? 0 : 1;
}
