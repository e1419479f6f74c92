/// A key's context, as CREATE_MKEY and a UMR descriptor carry it.
#pragma once

#include <rnicsim/interfaces/mlx5/control/routes.hpp>
#include <rnicsim/interfaces/mlx5/mlx5_codecs.hpp>

namespace rnicsim::interfaces::hca {

/// The fields of `context` that `mask`, of mlx5::key_mask, names. Refuses a PD that does not exist.
KeyUpdate decode_key_context(ConstBytes context, std::uint64_t mask, const Routes& routes);
PageList decode_key_pages(ConstBytes list);

/// For a send queue of the PD `pd`, with these mlx5::send_options.
std::unique_ptr<UmrDecoder> make_key_umr_decoder(const Routes& routes, PdHandle pd, std::uint32_t options,
                                                 std::uint64_t longest_region);

} // namespace rnicsim::interfaces::hca
