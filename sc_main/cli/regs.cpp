#include "command.hpp"
#include <rnicsim/abi/registers.hpp>
#include <rnicsim/observe/analysis/chart.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/core.h>

namespace rnicsim::cli {
namespace {

/// In IP-XACT's spelling.
std::string_view access_name(Access access) {
    return std::array{"read-only", "write-only", "read-write"}.at(raw(access));
}

void print_registers_as_markdown() {
    fmt::print("| Offset | Register | Access | Meaning |\n|---|---|---|---|\n");
    for (const Register& row : control_registers) {
        fmt::print("| {:#04x} | `{}` | {} | {} |\n", row.offset, row.name, access_name(row.access), row.help);
    }
}

void print_registers_as_c() {
    fmt::print("/* The control registers of rnicsim: offsets into BAR {0}. Each is 32 bits wide. */\n"
               "#ifndef RNICSIM_REGS_H\n#define RNICSIM_REGS_H\n\n#define RNICSIM_REG_BAR {0}\n\n",
               register_bar);
    for (const Register& row : control_registers) {
        fmt::print("#define RNICSIM_REG_{:<8} {:#04x}u /* {}: {} */\n", row.name, row.offset, access_name(row.access),
                   row.help);
    }
    fmt::print("\n#endif\n");
}

void print_registers_as_ipxact() {
    fmt::print(R"(<?xml version="1.0" encoding="UTF-8"?>
<component xmlns="http://www.accellera.org/XMLSchema/IPXACT/1685-2014">
  <vendor>rnicsim</vendor><library>models</library><name>adapter</name><version>{}</version>
  <memoryMaps><memoryMap><name>bar{}</name>
    <addressBlock><name>control</name><baseAddress>0</baseAddress><range>4096</range><width>32</width>
)",
               RNICSIM_VERSION, register_bar);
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
        static constexpr auto formats = std::to_array<std::string_view>({"markdown", "c", "ipxact"});
        options.value(
            "--format", "markdown|c|ipxact", [this](const std::string& text) { format_ = parse_choice(text, formats); },
            "A table (the default), a C header, or IEEE 1685-2014 XML");
    }

    int run() override {
        std::array{print_registers_as_markdown, print_registers_as_c, print_registers_as_ipxact}.at(format_)();
        return 0;
    }

private:
    std::size_t format_ = 0;
};

const bool has_regs = add_command<Regs>("regs", "Export the control registers");

} // namespace
} // namespace rnicsim::cli
