#pragma once

#include <rnicsim/support/output_file.hpp>
#include <rnicsim/support/temporary_folder.hpp>

#include <optional>

namespace rnicsim {

/// Makes an FST file from a VCD file, with GTKWave's vcd2fst. An FST file can be read only once it is complete, so the
/// VCD file is what survives a full disk or a killed process.
class FstFile {
public:
    /// Without `vcd`, it picks a free name for one that lasts only until it has been converted. Throws InputError, also
    /// if vcd2fst is not installed.
    FstFile(const std::string& path, const std::string& vcd);

    const std::string& vcd_path() const { return vcd_; }
    /// Returns what went wrong, if anything, and where the waves are instead.
    std::string convert();

private:
    std::string deliver(TemporaryFolder& converted);

    OutputFile file_;
    std::optional<TemporaryFolder> vcd_folder_;
    std::string vcd_;
    bool owns_vcd_;
};

} // namespace rnicsim
