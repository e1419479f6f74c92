#include <rnicsim/interfaces/mlx5/mlx5_codecs.hpp>

namespace rnicsim::interfaces {
namespace {

class WindowUmrDecoder final : public UmrDecoder {
public:
    void decode(ConstBytes rest, Descriptor& out) override {
        SendRequest& request = out.request;
        const auto umr = take_segment<mlx5::UmrSegment>(rest);
        const auto context = take_segment<mlx5::KeyContext>(rest);
        require((umr.flags & mlx5::UmrSegment::is_inline) != 0 && (umr.mask & ~mlx5::UmrSegment::bind_mask) == 0,
                "descriptor-opcode", "UMR is offered only to bind a window and to invalidate a key");
        KeyBinding& binding = request.binding;
        binding.key = MemoryKey{(request.immediate & ~0xffU) | (context.qp_and_key & 0xffU)};
        if ((context.state & mlx5::KeyContext::is_free) != 0) {
            if ((umr.flags & mlx5::UmrSegment::check_qp) != 0) request.opcode = Opcode::local_invalidate;
            return;
        }
        const auto region = take_segment<mlx5::DataSegment>(rest);
        binding.region_key = MemoryKey{+region.key};
        binding.address = region.address;
        binding.length = context.length;
        if (context.address != region.address) binding.access = rights::zero_based;
        for (const auto& [right, bit] : mlx5::key_rights) binding.access |= (context.access & bit) != 0 ? right : 0;
    }
};

} // namespace

std::unique_ptr<UmrDecoder> make_window_umr_decoder() { return std::make_unique<WindowUmrDecoder>(); }

} // namespace rnicsim::interfaces
