#pragma once

#include <roce_rig/node.hpp>

#include <rnicsim/stimulus/verbs_program.hpp>

namespace rnicsim::rig {

class Rig;
/// Runs a program on the two bare transports of `rig`, and judges each connection.
Judgement run_on(Rig& rig, const Program& program, std::uint64_t seed);

} // namespace rnicsim::rig
