#pragma once

#include <rnicsim/system/node.hpp>

namespace rnicsim::bench {

/// Makes the reference driver mistreat its descriptors, whatever their format, by watching what a post writes.
class RingSpy {
public:
    explicit RingSpy(Node& node) : node_(node), memory_(node.host.memory) {}

    /// Runs `post` so that its stores to memory take effect only after its doorbell has left.
    void with_doorbell_first(const std::function<void()>& post) {
        Image hidden = image();
        node_.host.root_complex.on_passage = [&, first = true](auto, const Payload&, Time) mutable {
            if (std::exchange(first, false)) restore(std::exchange(hidden, image()));
        };
        post();
        node_.host.root_complex.on_passage = nullptr;
        restore(hidden);
    }

    static constexpr std::uint8_t mark = 0xa7;
    /// The byte of its descriptor to which `post` writes the mark.
    std::uint8_t& marked_by(const std::function<void()>& post) {
        const Image before = image();
        post();
        const auto is_unmarked = [](std::uint8_t is, std::uint8_t was) { return is != mark || was == mark; };
        const Image after = image();
        return memory_.ram().from(std::ranges::mismatch(after, before, is_unmarked).in1 - after.begin()).front();
    }

private:
    using Image = std::vector<std::uint8_t>;
    Image image() const {
        Image bytes(4 * MiB);
        memory_.read(memory_.ram_base(), bytes);
        return bytes;
    }
    void restore(const Image& bytes) { memory_.write(memory_.ram_base(), bytes); }

    Node& node_;
    host::Memory& memory_;
};

} // namespace rnicsim::bench
