#include <rnicsim/abi/mlx5_commands.hpp>
#include <rnicsim/device/command_checks.hpp>
#include <rnicsim/interfaces/mlx5/control/command_sets.hpp>
#include <rnicsim/interfaces/mlx5/control/key_context.hpp>

namespace rnicsim::interfaces::hca {
namespace {

namespace mkc = mlx5::mkc;

class KeyCommands final : public CommandSet {
public:
    explicit KeyCommands(Hca& hca) : hca_(hca) {}

    void declare(CommandTable& table) override {
        table.add({0x200, "CREATE_MKEY", mlx5::header::creation_size, 16, handler(this, &KeyCommands::create)});
        table.add({0x202, "DESTROY_MKEY", 16, 16, handler(this, &KeyCommands::destroy)});
    }

    void clear() override { keys_.clear(); }

private:
    struct Key {
        MrHandle handle{};
        MemoryKey first_value{};
    };

    void create(Message& message) {
        const auto get = [&message](Field field) { return message.get<std::uint64_t>(field.at(mkc::base)); };
        const std::uint64_t mode = get(mkc::high_mode) << 2 | get(mkc::mode);
        require(mode <= mkc::paged_mode, "feature-not-offered",
                "this adapter offers physical and paged keys, not those of access mode {}", mode);
        message.require_zero(mkc::signature.at(mkc::base), "signature keys");
        for (const Field main_field : {mkc::pd, mkc::free, mkc::address, mkc::length}) get(main_field);

        roce::KeySpec spec{.physical = mode == mkc::physical_mode,
                           .updatable = get(mkc::umr_enabled) != 0,
                           .fields = decode_key_context(message.bytes_at(mkc::base, sizeof(mlx5::KeyContext)),
                                                        mlx5::key_mask::all, hca_.routes)};
        require(!spec.physical || !spec.updatable, "feature-not-offered", "a UMR cannot change a physical key");
        if (!spec.physical) take_pages(message, spec);

        const Reply reply = hca_.firmware.tables().create_key(spec);
        const std::uint32_t index = raw(reply.local_key) >> 8;
        keys_[index] = {MrHandle{reply.handle}, reply.local_key};
        if (const KeyUpdate& key = spec.fields; spec.physical && key.valid == true) {
            hca_.routes.physical_keys[reply.local_key] = {key.pd.value_or(PdHandle{}), key.address.value_or(0),
                                                          key.length.value_or(0)};
        }
        message.set(mkc::number, index);
    }

    // The driver declares room for many pages in keys that stay empty, so a list takes memory only as it is filled.
    void take_pages(Message& message, roce::KeySpec& spec) const {
        constexpr std::uint64_t pages_per_octword = 2, padding = 8;
        device::require_at_most(spec.fields.length.value_or(0), hca_.limits.max_mr_size, "the region's length");
        // A list is padded to 64 bytes, whatever the key was made for.
        const std::uint64_t declared = round_up(message.get(mkc::octwords.at(mkc::base)) * pages_per_octword, padding);
        spec.page_capacity = std::min(declared, hca_.limits.max_mr_size / page_size + padding);
        spec.pages = decode_key_pages(message.bytes_at(
            mlx5::header::page_list, message.get<std::uint64_t>(mkc::listed_octwords) * mlx5::segment_size));
    }

    void destroy(Message& message) {
        const std::uint32_t index = message.get(mkc::number);
        const auto key = keys_.find(index);
        require(key != keys_.end(), "unknown-handle", "there is no key of index {:#x}", index);
        hca_.execute(command::DestroyMr{key->second.handle});
        hca_.routes.physical_keys.erase(key->second.first_value);
        keys_.erase(key);
    }

    Hca& hca_;
    std::unordered_map<std::uint32_t, Key> keys_; ///< by index
};

} // namespace

std::unique_ptr<CommandSet> make_key_commands(Hca& hca) { return std::make_unique<KeyCommands>(hca); }

} // namespace rnicsim::interfaces::hca
