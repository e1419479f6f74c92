#include <rnicsim/ethernet/frame_channel.hpp>

#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/text.hpp>

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

namespace rnicsim::bridges {
namespace {

constexpr std::size_t length_prefix = sizeof(std::uint32_t);
constexpr std::size_t longest_stream_frame = 68 * KiB;
constexpr std::size_t longest_backlog = 32 * MiB;

FileDescriptor open_tap(const std::string& name) {
    // TUNSETIFF would create a missing device, which nothing would be connected to.
    if (name.size() >= IFNAMSIZ || if_nametoindex(name.c_str()) == 0) {
        throw InputError(fmt::format("there is no network device {}; 'ip tuntap add' makes one", in_quotes(name)));
    }
    FileDescriptor tap(checked(::open("/dev/net/tun", O_RDWR | O_CLOEXEC), "open /dev/net/tun"));
    ifreq request{};
    name.copy(request.ifr_name, name.size());
    request.ifr_flags = IFF_TAP | IFF_NO_PI;
    checked(ioctl(tap.get(), TUNSETIFF, &request), "attach to " + in_quotes(name) + " as a TAP device");
    return tap;
}

FileDescriptor connect_to_socket(const std::string& path) {
    sockaddr_un address{.sun_family = AF_UNIX};
    if (path.size() >= sizeof address.sun_path) throw InputError("a socket's path has 107 bytes at most");
    path.copy(address.sun_path, path.size());
    FileDescriptor stream(checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket"));
    checked(connect(stream.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
            "connect to " + in_quotes(path));
    return stream;
}

} // namespace

FrameChannel::FrameChannel(EventLoop& event_loop, FileDescriptor descriptor, Kind kind)
    : event_loop_(event_loop), descriptor_(std::move(descriptor)),
      writable_(checked(epoll_create1(EPOLL_CLOEXEC), "create an epoll set")), kind_(kind),
      input_(2 * longest_stream_frame) {
    fcntl(descriptor_.get(), F_SETFL, O_NONBLOCK);
    epoll_event room{.events = EPOLLOUT};
    checked(epoll_ctl(writable_.get(), EPOLL_CTL_ADD, descriptor_.get(), &room), "watch a descriptor");
    event_loop_.watch(descriptor_.get(), [this] { receive(); });
}

FrameChannel::~FrameChannel() {
    event_loop_.unwatch(descriptor_.get());
    event_loop_.unwatch(writable_.get());
}

std::unique_ptr<FrameChannel> FrameChannel::open(EventLoop& event_loop, const std::string& place) {
    const std::string name = place.substr(place.find(':') + 1);
    try {
        if (place.starts_with("tap:")) return std::make_unique<FrameChannel>(event_loop, open_tap(name), Kind::packets);
        if (place.starts_with("unix:")) {
            return std::make_unique<FrameChannel>(event_loop, connect_to_socket(name), Kind::stream);
        }
    } catch (const std::system_error& error) {
        throw InputError(error.what());
    }
    throw InputError("expected tap:NAME or unix:PATH, not " + in_quotes(place));
}

void FrameChannel::receive() {
    const ssize_t count = read(descriptor_.get(), &input_[input_size_], input_.size() - input_size_);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (count <= 0) return close("the other end has gone");
    if (kind_ == Kind::packets) return take(ConstBytes(input_).first(count));
    input_size_ += count;
    take_frames_from_stream();
}

void FrameChannel::take_frames_from_stream() {
    ConstBytes rest = ConstBytes(input_).first(input_size_);
    while (rest.size() >= length_prefix) {
        const std::size_t length = big_endian(load<std::uint32_t>(rest.data()));
        if (length > longest_stream_frame) return close(fmt::format("a frame claims to have {} bytes", length));
        if (rest.size() < length_prefix + length) break;
        take(rest.subspan(length_prefix, length));
        rest = rest.subspan(length_prefix + length);
    }
    std::memmove(input_.data(), rest.data(), rest.size());
    input_size_ = rest.size();
}

void FrameChannel::take(ConstBytes frame) {
    if (!fence) return on_frame(frame);
    if (fenced_bytes_ > longest_backlog) return;
    fenced_bytes_ += frame.size();
    fence(now(), [this, kept = std::vector(frame.begin(), frame.end())] {
        fenced_bytes_ -= kept.size();
        on_frame(kept);
    });
}

bool FrameChannel::send(ConstBytes frame) {
    if (!descriptor_ || backlog_bytes_ > longest_backlog) return false;
    if (kind_ == Kind::packets) return write(descriptor_.get(), frame.data(), frame.size()) >= 0;

    const std::uint32_t length = big_endian(static_cast<std::uint32_t>(frame.size()));
    const std::array<ConstBytes, 2> parts{bytes_of(length), frame};
    std::array<iovec, 2> vectors{};
    for (const std::size_t i : {0, 1}) vectors[i] = {const_cast<std::uint8_t*>(parts[i].data()), parts[i].size()};
    const msghdr message{.msg_iov = vectors.data(), .msg_iovlen = vectors.size()};
    std::size_t sent = backlog_.empty() ? std::max<ssize_t>(sendmsg(descriptor_.get(), &message, MSG_NOSIGNAL), 0) : 0;
    if (sent == length_prefix + frame.size()) return true;

    if (backlog_.empty()) event_loop_.watch(writable_.get(), [this] { flush(); });
    std::vector<std::uint8_t>& kept = backlog_.emplace_back();
    for (const ConstBytes part : parts) {
        const ConstBytes unsent = part.subspan(std::min(sent, part.size()));
        kept.insert(kept.end(), unsent.begin(), unsent.end());
        sent -= part.size() - unsent.size();
    }
    backlog_bytes_ += kept.size();
    return true;
}

void FrameChannel::flush() {
    while (!backlog_.empty()) {
        std::vector<std::uint8_t>& first = backlog_.front();
        const ssize_t sent = ::send(descriptor_.get(), first.data(), first.size(), MSG_NOSIGNAL);
        if (sent < 0 && errno == EAGAIN) return;
        if (sent < 0) return close("the other end has gone");
        backlog_bytes_ -= sent;
        first.erase(first.begin(), first.begin() + sent);
        if (first.empty()) backlog_.pop_front();
    }
    event_loop_.unwatch(writable_.get());
}

void FrameChannel::close(const std::string& reason) {
    event_loop_.unwatch(descriptor_.get());
    event_loop_.unwatch(writable_.get());
    descriptor_ = {};
    backlog_.clear();
    if (on_close) on_close(reason);
}

} // namespace rnicsim::bridges
