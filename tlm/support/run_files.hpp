/// Which files this process reads and which it writes, told apart by identity, so that no spelling or link hides a
/// clash. Devices such as /dev/null never clash.
#pragma once

#include <string>
#include <vector>

namespace rnicsim {

/// Keeps every output off this file. Throws InputError if one is about to replace it.
void note_input(const std::string& path);
/// Likewise for each file that the words name, whole or in a part, as in "--in=a" or a shell's "cat a|wc".
void note_inputs_among(const std::vector<std::string>& words);
/// Likewise for another program's command line: its program, found on the PATH, its words and its standard input.
void note_command_inputs(const std::vector<std::string>& command);
/// For a file that is read in order to be written again.
void forget_input(const std::string& path);

/// Reserves a path for one output, for as long as it exists.
class OutputClaim {
public:
    /// `role` names the output in errors, like "--pcap". Throws InputError if the file is an input or another output,
    /// or if standard output or standard error is redirected to it.
    OutputClaim(std::string path, std::string role);
    OutputClaim(const OutputClaim&) = delete;
    OutputClaim& operator=(const OutputClaim&) = delete;
    ~OutputClaim();

    /// Whether no file and no claim has this path.
    static bool is_free(const std::string& path);

    const std::string& path() const { return path_; }
    /// Absolute, with symbolic links followed.
    const std::string& target() const { return target_; }
    /// A copy of the descriptor that a path like /dev/stdout names, or -1. An output that names standard output has it
    /// to itself: what else is printed there goes to standard error.
    int descriptor() const { return copy_; }
    /// From now on the file may be read.
    void note_written() { written_ = true; }

private:
    friend void note_input(const std::string& path);
    std::string name() const { return role_.empty() ? path_ : role_ + " " + path_; }
    void refuse_clashes() const;
    void take_descriptor();

    std::string path_;
    std::string role_;
    std::string target_;
    int named_ = -1;
    int copy_ = -1;
    bool diverts_ = false;
    bool written_ = false;
};

} // namespace rnicsim
