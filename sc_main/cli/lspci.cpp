#include "command.hpp"
#include <rnicsim/run/session.hpp>

namespace rnicsim::cli {
namespace {

class Lspci final : public Command {
public:
    void declare(Options& options) override { options.parameter_options(run_); }

    int run() override {
        Session session(run_);
        Node& node = session.system().node(0);
        session.system().spawn(0, [&node] {
            const driver::Device device(node.machine(), node.driver_options());
            dump(node.machine(), device.interface_name());
        });
        session.simulate();
        return session.finish();
    }

private:
    /// In the format of `lspci -xxx`, as the CPU reads it once the reference driver has brought the adapter up.
    static void dump(driver::Machine& machine, std::string_view interface) {
        fmt::print("01:00.0 rnicsim, {} interface\n", interface);
        for (std::uint32_t offset = 0; offset < 256; ++offset) {
            if (offset % 16 == 0) fmt::print("{:02x}:", offset);
            fmt::print(" {:02x}{}", machine.read_config(pcie::device_config_base + offset, 1),
                       offset % 16 == 15 ? "\n" : "");
        }
    }

    RunOptions run_;
};

const bool has_lspci = add_command<Lspci>("lspci", "Dump the adapter's configuration space, for lspci -F");

} // namespace
} // namespace rnicsim::cli
