#include "peer.hpp"

#include <cstring>

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

namespace check {
namespace {

sockaddr_in look_up(const char* host, const std::string& port) {
    const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    const int error = getaddrinfo(host, port.c_str(), &hints, &found);
    expect(error == 0, std::string("cannot resolve the address: ") + gai_strerror(error));
    sockaddr_in address{};
    std::memcpy(&address, found->ai_addr, sizeof address);
    freeaddrinfo(found);
    return address;
}

int tcp_socket() {
    const int stream = socket(AF_INET, SOCK_STREAM, 0);
    const int on = 1;
    setsockopt(stream, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(stream, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    return stream;
}

} // namespace

Peer Peer::listen(const std::string& port) {
    const sockaddr_in address = look_up(nullptr, port);
    const int listener = tcp_socket();
    expect(bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
               ::listen(listener, 1) == 0,
           "cannot listen on port " + port);
    const Peer peer(accept(listener, nullptr, nullptr));
    close(listener);
    return peer;
}

Peer Peer::connect(const std::string& host, const std::string& port) {
    const sockaddr_in address = look_up(host.c_str(), port);
    for (int attempt = 0; attempt < 1200; ++attempt) {
        const int stream = tcp_socket();
        if (::connect(stream, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return Peer(stream);
        close(stream);
        usleep(50'000);
    }
    throw Failure("cannot connect to " + host + " port " + port);
}

void Peer::exchange(const void* own, void* other, std::size_t size) const {
    const auto whole = static_cast<ssize_t>(size);
    expect(send(socket_, own, size, MSG_NOSIGNAL) == whole && recv(socket_, other, size, MSG_WAITALL) == whole,
           "the other side has gone");
}

} // namespace check
