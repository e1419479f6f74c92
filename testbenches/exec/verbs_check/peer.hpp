#pragma once

#include <stdexcept>
#include <string>

namespace check {

struct Failure : std::runtime_error {
    using runtime_error::runtime_error;
};

inline void expect(bool condition, const std::string& complaint) {
    if (!condition) throw Failure(complaint);
}

/// The stream to the other side, which runs the same script.
class Peer {
public:
    explicit Peer(int socket) : socket_(socket) {}
    static Peer listen(const std::string& port);
    /// Keeps trying for a minute, so either side may start first.
    static Peer connect(const std::string& host, const std::string& port);

    template <typename T>
    T exchange(T own) const {
        T other{};
        exchange(&own, &other, sizeof(T));
        return other;
    }
    void meet() const { exchange('.'); }

private:
    void exchange(const void* own, void* other, std::size_t size) const;

    int socket_;
};

} // namespace check
