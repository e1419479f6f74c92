#include "command.hpp"
#include "native_header.hpp"
#include <rnicsim/abi/registers.hpp>
#include <rnicsim/observe/analysis/chart.hpp>
#include <rnicsim/pcie/config_space.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/core.h>

namespace rnicsim::cli {
namespace {

/// In IP-XACT's spelling.
std::string_view access_name(Access access) {
    return std::array{"read-only", "write-only", "read-write"}.at(raw(access));
}

void print_registers_as_markdown(unsigned /*bar*/) {
    fmt::print("| Offset | Register | Access | Meaning |\n|---|---|---|---|\n");
    for (const Register& row : control_registers) {
        fmt::print("| {:#04x} | `{}` | {} | {} |\n", row.offset, row.name, access_name(row.access), row.help);
    }
}

std::string register_macros(unsigned bar) {
    std::string text = fmt::format("#define RNICSIM_REG_BAR {}\n\n", bar);
    for (const Register& row : control_registers) {
        text += fmt::format("#define RNICSIM_REG_{:<8} {:#04x}u /* {}: {} */\n", row.name, row.offset,
                            access_name(row.access), row.help);
    }
    return text;
}

void print_registers_as_c(unsigned bar) {
    fmt::print("/* The control registers of rnicsim: offsets into BAR {}. Each is 32 bits wide. */\n"
               "#ifndef RNICSIM_REGS_H\n#define RNICSIM_REGS_H\n\n{}\n#endif\n",
               bar, register_macros(bar));
}

void print_registers_as_ipxact(unsigned bar) {
    fmt::print(R"(<?xml version="1.0" encoding="UTF-8"?>
<component xmlns="http://www.accellera.org/XMLSchema/IPXACT/1685-2014">
  <vendor>rnicsim</vendor><library>models</library><name>adapter</name><version>{}</version>
  <memoryMaps><memoryMap><name>bar{}</name>
    <addressBlock><name>control</name><baseAddress>0</baseAddress><range>4096</range><width>32</width>
)",
               RNICSIM_VERSION, bar);
    for (const Register& row : control_registers) {
        fmt::print(R"(      <register><name>{}</name><description>{}</description>
        <addressOffset>'h{:x}</addressOffset><size>32</size><access>{}</access>
        <field><name>value</name><bitOffset>0</bitOffset><bitWidth>32</bitWidth></field>
      </register>
)",
                   row.name, escape_markup(row.help), row.offset, access_name(row.access));
    }
    fmt::print("    </addressBlock>\n  </memoryMap></memoryMaps>\n</component>\n");
}

class Regs final : public Command {
public:
    void declare(Options& options) override {
        options.value(
            "--format", "markdown|c|ipxact", [this](const std::string& text) { format_ = parse_choice(text, formats); },
            "A table (the default), a C header, or IEEE 1685-2014 XML");
        options.text("--interface", "native", interface_,
                     "With --format c, also export the native interface's commands, WQEs and CQEs");
        options.flag("--bar64", bar64_,
                     "Number the BARs 0, 2 and 4, as adapter.bar64 does on every interface but pvrdma");
    }

    int run() override {
        if (interface_.empty()) {
            std::array{print_registers_as_markdown, print_registers_as_c, print_registers_as_ipxact}.at(format_)(
                number_of(register_bar));
        } else {
            print_interface();
        }
        return 0;
    }

private:
    static constexpr auto formats = std::to_array<std::string_view>({"markdown", "c", "ipxact"});

    unsigned number_of(unsigned bar) const {
        pcie::Identity function;
        function.bar64.fill(bar64_);
        return function.number_of(bar);
    }

    void print_interface() const {
        if (interface_ != "native") {
            throw InputError(fmt::format("--interface: only 'native' can be exported, not '{}'; leave the option out "
                                         "for the control registers alone",
                                         interface_));
        }
        if (formats.at(format_) != "c") {
            throw InputError(
                fmt::format("--interface needs --format c: {} has only the control registers", formats.at(format_)));
        }
        fmt::print("{}", native_header(register_macros(number_of(register_bar)), number_of(doorbell_bar)));
    }

    std::size_t format_ = 0;
    std::string interface_;
    bool bar64_ = false;
};

const bool has_regs = add_command<Regs>("regs", "Export the control registers, or the whole native interface");

} // namespace
} // namespace rnicsim::cli
