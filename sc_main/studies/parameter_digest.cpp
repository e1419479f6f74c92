#include <rnicsim/studies/parameter_digest.hpp>

#include <rnicsim/support/random.hpp>

#include <bit>

namespace rnicsim {
namespace {

class ParameterDigest final : public ParameterList {
    using Text = std::string_view;
    using Narrow = std::uint32_t;
    using Wide = std::uint64_t;

public:
    Wide value() const { return value_; }

    void add(Text, Duration& value, Range<Duration>, Text) override { mix(value.count()); }
    void add(Text, BitRate& value, Range<BitRate>, Text) override { mix(std::bit_cast<Wide>(value.bits_per_second)); }
    void add(Text, double& value, Range<double>, Text) override { mix(std::bit_cast<Wide>(value)); }
    void add(Text, Narrow& value, Range<Narrow>, Text) override { mix(value); }
    void add(Text, bool& value, Text) override { mix(value ? 1 : 0); }
    void add_size(Text, Wide& bytes, Range<Wide>, Text) override { mix(bytes); }
    void add_binary_size(Text, Wide& bytes, Range<Wide>, Text) override { mix(bytes); }
    void add_hex(Text, Wide& value, Range<Wide>, Text) override { mix(value); }
    void add_choice(Text, std::string& value, const std::vector<Text>&, Text) override { mix(Random(0, value).next()); }
    void add(Text, std::optional<Narrow>& value, Range<Narrow>, Text) override { mix_automatic(value); }
    void add_size(Text, std::optional<Wide>& bytes, Range<Wide>, Text) override { mix_automatic(bytes); }
    void add_binary_size(Text, std::optional<Wide>& bytes, Range<Wide>, Text) override { mix_automatic(bytes); }
    void enter(Text) override {}
    void leave() override {}

private:
    void mix(Wide number) { value_ = Random(value_ ^ number, {}).next(); }
    void mix_automatic(std::optional<Wide> number) {
        mix(number ? 1 : 0);
        mix(number.value_or(0));
    }

    Wide value_ = 0;
};

} // namespace

std::uint64_t digest_of_parameters(Scenario scenario) {
    ParameterDigest digest;
    scenario.declare(digest);
    return digest.value();
}

} // namespace rnicsim
