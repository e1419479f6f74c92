// The CQ ring engine alone, in front of a stock target socket, with the native interface's completion format.
#include <rnicsim/abi/native.hpp>
#include <rnicsim/adapter/cq_engine.hpp>
#include <rnicsim/interfaces/native/native_formats.hpp>

#include <tlm_utils/simple_target_socket.h>

#include <iostream>

using namespace rnicsim;

namespace {

/// Plays the memory, and the blocks before and behind the engine.
struct Bench : sc_core::sc_module, adapter::NotificationIf {
    static constexpr CqHandle cq{1};
    static constexpr BusAddress ring{0x1000};
    static constexpr BusAddress consumer_index{0x2000};

    interfaces::NativeFormats formats;
    adapter::CqEngine engine{"engine", {.pace = {.item_time = 10ns, .latency = 40ns}}};
    tlm_utils::simple_target_socket<Bench> dma{"dma"};
    std::array<std::uint8_t, 3 * page_size> memory{};
    int notifications = 0;

    explicit Bench(const sc_core::sc_module_name& name) : sc_module(name) {
        engine.dma.socket.bind(dma);
        engine.notifications.bind(*this);
        dma.register_b_transport(this, &Bench::access_memory);
        sc_core::sc_spawn([this] { stimulate(); });
    }

    void stimulate() {
        const RingSpec spec{.record = consumer_index, .slots = 8, .stride = sizeof(native::CompletionEntry)};
        engine.open(cq, kernel_context, formats.open_completion_queue(cq, kernel_context, spec, {ring}));
        engine.ring({adapter::Doorbell::Kind::arm, adapter::Doorbell::Index::absolute, raw(cq), 0, {}});
        const adapter::QpInfo qp{};
        for (std::uint32_t slot = 0; slot < 2; ++slot) {
            const Completion completion{.id = 100 + slot, .opcode = Opcode::send};
            engine.complete(cq, {completion, qp, slot, true, engine.now()});
        }
    }

    void access_memory(tlm::tlm_generic_payload& payload, sc_core::sc_time& /*delay*/) {
        std::uint8_t* place = &memory.at(payload.get_address());
        payload.set_response_status(tlm::TLM_OK_RESPONSE);
        if (payload.is_read()) {
            std::copy_n(place, payload.get_data_length(), payload.get_data_ptr());
        } else {
            std::copy_n(payload.get_data_ptr(), payload.get_data_length(), place);
            std::cout << sc_core::sc_time_stamp() << ": entry of request " << entry_at(place).completion.id << '\n';
        }
    }

    static native::CompletionEntry entry_at(const std::uint8_t* place) { return load<native::CompletionEntry>(place); }
    void notify(CqHandle /*cq*/) override { ++notifications; }
};

} // namespace

int sc_main(int /*argc*/, char** /*argv*/) {
    Bench bench("bench");
    sc_core::sc_start();
    const auto second = Bench::entry_at(&bench.memory[raw(Bench::ring) + sizeof(native::CompletionEntry)]);
    return second.completion.id == 101 && bench.notifications == 1 ? 0 : 1;
}
