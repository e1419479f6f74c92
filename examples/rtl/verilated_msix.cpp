#include "verilated_msix.hpp"

#include <Vmsix_controller.h>

namespace {

class VerilatedMsix final : public rnicsim::pcie::MsixRtl {
public:
    ~VerilatedMsix() override { rtl_.final(); }

    rnicsim::Duration clock_period() const override { return std::chrono::nanoseconds{4}; }

    Outputs clock(const Inputs& inputs) override {
        rtl_.reset = inputs.reset;
        rtl_.enabled = inputs.enabled;
        rtl_.function_masked = inputs.function_masked;
        rtl_.moderation_cycles = inputs.moderation_cycles;
        rtl_.raise_vector = inputs.raise;
        rtl_.selected = inputs.select;
        rtl_.write = inputs.write;
        rtl_.offset = inputs.offset;
        rtl_.write_data = inputs.write_data;
        for (const bool level : {false, true}) {
            rtl_.clk = level;
            rtl_.eval();
        }
        return {.ready = rtl_.ready != 0,
                .undefined = rtl_.undefined != 0,
                .read_data = rtl_.read_data,
                .message = rtl_.message != 0,
                .message_vector = rtl_.message_vector,
                .message_address = rtl_.message_address,
                .message_data = rtl_.message_data,
                .pending = rtl_.pending,
                .busy = rtl_.busy != 0};
    }

private:
    VerilatedContext context_;
    Vmsix_controller rtl_{&context_};
};

} // namespace

std::unique_ptr<rnicsim::pcie::MsixRtl> make_verilated_msix() { return std::make_unique<VerilatedMsix>(); }
