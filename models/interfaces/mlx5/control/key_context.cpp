#include <rnicsim/abi/mlx5_commands.hpp>
#include <rnicsim/device/command_checks.hpp>
#include <rnicsim/interfaces/mlx5/control/key_context.hpp>

namespace rnicsim::interfaces::hca {
namespace {

namespace key_mask = mlx5::key_mask;
using mlx5::UmrSegment;

class KeyUmrDecoder final : public UmrDecoder {
public:
    KeyUmrDecoder(const Routes& routes, PdHandle pd, std::uint32_t options, std::uint64_t longest_region)
        : routes_(routes), pd_(pd), options_(options), longest_region_(longest_region) {
        excludes_others = (options & mlx5::send_options::umr_only) != 0;
    }

    void decode(ConstBytes rest, Descriptor& out) override {
        SendRequest& request = out.request;
        request.opcode = Opcode::fast_register;
        require(options_ != 0, "fast-register-privilege", "this QP was created without fast registration");
        const auto umr = take_segment<UmrSegment>(rest);
        const auto context = take_segment<mlx5::KeyContext>(rest);
        require((umr.mask & ~key_mask::all) == 0 && (umr.flags & UmrSegment::check_qp) == 0, "feature-not-offered",
                "this adapter does not offer a UMR with the mask {:#x} and the flags {:#x}", +umr.mask, umr.flags);
        update_ = decode_key_context(bytes_of(context), umr.mask, routes_);
        if (umr.mask == key_mask::free && update_.valid == false && umr.list_segments == 0 && !excludes_others) {
            request.opcode = Opcode::local_invalidate;
            return;
        }
        device::require_at_most(update_.length.value_or(0), longest_region_, "the region's length");
        update_.key = MemoryKey{request.immediate};
        update_.any_pd = excludes_others;
        if ((umr.flags & UmrSegment::must_be_free) != 0) update_.was_valid = false;
        if ((umr.flags & UmrSegment::must_be_valid) != 0) update_.was_valid = true;
        if ((umr.flags & UmrSegment::translation_offset) != 0)
            update_.first_page = (std::uint64_t{umr.offset_high} << 16 | umr.offset) * pages_per_segment;
        decode_list(umr, rest, out);
        request.update = &update_;
    }

private:
    static constexpr std::uint32_t pages_per_segment = mlx5::segment_size / sizeof(mlx5::Big64);

    void decode_list(const UmrSegment& umr, ConstBytes rest, Descriptor& out) const {
        const std::size_t size = std::size_t{umr.list_segments} * mlx5::segment_size;
        out.pages.clear();
        out.listed_pages = 0;
        if (size == 0) return;
        if ((umr.flags & UmrSegment::is_inline) != 0) {
            require(size <= rest.size(), "descriptor-size", "a page list of {} bytes runs past the descriptor's end",
                    size);
            out.pages = decode_key_pages(rest.first(size));
            return;
        }
        const auto list = take_segment<mlx5::DataSegment>(rest);
        require(size <= list.length, "fast-register-pages", "the page list has {} bytes, but its pointer covers {}",
                size, +list.length);
        check_list_key(list, size);
        out.page_list = BusAddress{+list.address};
        out.listed_pages = umr.list_segments * pages_per_segment;
    }

    void check_list_key(const mlx5::DataSegment& list, std::size_t size) const {
        const auto found = routes_.physical_keys.find(MemoryKey{+list.key});
        require(found != routes_.physical_keys.end(), "lkey-unknown", "the page list's key, {:#x}, is no physical key",
                +list.key);
        const auto [pd, start, length] = found->second;
        require(excludes_others || pd == pd_, "lkey-pd", "the page list's key is in PD {}, the queue in PD {}", raw(pd),
                raw(pd_));
        require(list.address >= start && size <= length && list.address - start <= length - size, "lkey-range",
                "the page list, {:#x} + {} bytes, is not within its key", +list.address, size);
    }

    const Routes& routes_;
    const PdHandle pd_;
    const std::uint32_t options_;
    const std::uint64_t longest_region_;
    KeyUpdate update_;
};

} // namespace

KeyUpdate decode_key_context(ConstBytes context, std::uint64_t mask, const Routes& routes) {
    namespace mkc = mlx5::mkc;
    const auto has = [mask](std::uint64_t bit) { return (mask & bit) != 0; };
    const auto get = [context](mlx5::Field field) { return mlx5::get(context, field); };
    KeyUpdate update;
    if (has(key_mask::free)) update.valid = get(mkc::free) == 0;
    if (has(key_mask::lowest_byte)) update.lowest_byte = get(mkc::lowest_byte);
    if (has(key_mask::pd)) update.pd = routes.domain(get(mkc::pd), false);
    if (has(key_mask::remote_invalidation)) update.remote_invalidation = get(mkc::remote_invalidation) != 0;
    if (has(key_mask::address)) update.address = get(mkc::address);
    if (has(key_mask::length)) update.length = get(mkc::length64) != 0 ? ~std::uint64_t{0} : get(mkc::length);
    if (has(key_mask::page_size)) update.page_shift = get(mkc::log_page_size);
    for (const auto& [bit, field, right] : {std::tuple{key_mask::local_write, mkc::local_write, rights::local_write},
                                            {key_mask::remote_read, mkc::remote_read, rights::remote_read},
                                            {key_mask::remote_write, mkc::remote_write, rights::remote_write},
                                            {key_mask::atomic, mkc::atomic, rights::remote_atomic}}) {
        if (has(bit)) update.changed_rights |= right;
        if (get(field) != 0) update.access |= right;
    }
    return update;
}

PageList decode_key_pages(ConstBytes list) {
    PageList pages(list.size() / sizeof(mlx5::Big64));
    for (std::size_t i = 0; i < pages.size(); ++i)
        pages[i] = mlx5::page_of(load<mlx5::Big64>(&list[i * sizeof(mlx5::Big64)]));
    return pages;
}

std::unique_ptr<UmrDecoder> make_key_umr_decoder(const Routes& routes, PdHandle pd, std::uint32_t options,
                                                 std::uint64_t longest_region) {
    return std::make_unique<KeyUmrDecoder>(routes, pd, options, longest_region);
}

} // namespace rnicsim::interfaces::hca
