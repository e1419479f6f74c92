#pragma once

#include <rnicsim/adapter/factories.hpp>
#include <rnicsim/driver/verbs.hpp>
#include <rnicsim/observe/wave_options.hpp>
#include <rnicsim/pcie/msix_rtl.hpp>
#include <rnicsim/support/input_error.hpp>

#include <tlm>

#include <functional>
#include <memory>
#include <string>

namespace rnicsim {

/// Runs your own reference-driver software on simulated hosts. Use it from sc_main(), once in a process. Any call
/// throws InputError for a name, value or file that it cannot accept.
class Testbench {
public:
    /// Two hosts, back to back, with the default parameters.
    Testbench();
    ~Testbench();

    // Before run(). These take what a scenario file, --preset, --set and --fault do; later calls win.
    void load_scenario(const std::string& file);
    void apply_preset(const std::string& name);
    void set(const std::string& path, const std::string& value);
    void add_fault(const std::string& rule);
    void write_waves(const WaveOptions& options);
    /// A template, so that a list in braces always means the options.
    template <std::convertible_to<std::string> Path>
    void write_waves(const Path& vcd_file) {
        wave_options().vcd = vcd_file;
    }
    void write_capture(const std::string& pcap_file);
    /// Gives every adapter an instance of your RTL as its MSI-X controller.
    void replace_msix(const pcie::MsixRtl::Factory& make_rtl);
    /// Gives every adapter an instance of your own for a block, such as adapter::CqBlock.
    template <typename Block>
    void replace(adapter::Factory<Block> factory) {
        blocks().replace<Block>(std::move(factory));
    }

    /// Puts a module of yours on the fabric's next port, and returns that port's number, which follows the hosts'. Set
    /// fabric.hosts first. The module has a host's addresses, and the TLM sockets `wire_out` and `wire_in`, as Nic has.
    template <typename Foreign>
    std::size_t attach(Foreign& module) {
        return attach(module.wire_out, module.wire_in);
    }
    std::size_t attach(tlm::tlm_base_initiator_socket_b<>& wire_out, tlm::tlm_base_target_socket_b<>& wire_in);

    /// Gives a host its one program, which starts when the driver has brought the adapter up.
    void add_program(std::size_t host, std::function<void(driver::Device&)> program);
    /// For programs: returns when all of them have called it, so that they can exchange addresses in variables.
    void meet(driver::Device& device);

    /// Simulates until the programs have returned, and says whether all went well. If one throws, the run stalls, or
    /// the adapter diagnoses a mistake, the cause goes to standard error.
    bool run();

    /// After run(): a value as --stats names it.
    double statistic(const std::string& module, const std::string& name) const;

protected:
    struct State;
    std::unique_ptr<State> state_;

private:
    adapter::Factories& blocks();
    WaveOptions& wave_options();
};

} // namespace rnicsim
