#include <rnicsim/verbs/errors.hpp>

#include <cstring>

#include <sys/resource.h>

namespace rnicsim::verbs {
namespace {

Error error_from(int code) {
    switch (code) {
    case EPERM:
    case ENOMEM:
    case EFAULT:
    case EBUSY:
    case EINVAL:
    case EOPNOTSUPP:
    case ETIMEDOUT: return static_cast<Error>(code);
    default: return Error::io;
    }
}

/// Linux answers ENOMEM beyond the limit, and EPERM if that is 0.
std::string advice_on_locking(int code) {
    rlimit limit{};
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return {};
    if (code != (limit.rlim_cur == 0 ? EPERM : ENOMEM)) return {};
    return fmt::format("; registered memory is locked, and ulimit -l allows {} KiB: raise it", limit.rlim_cur / KiB);
}

} // namespace

void refuse_action(std::string_view action, int code) {
    device::refuse(error_from(code), "backend-refused", "the real device cannot {}: {}{}", action,
                   std::string_view(std::strerror(code)), advice_on_locking(code));
}

void require_sound(const roce::Verdict& verdict) {
    if (!verdict) return;
    throw device::Refusal(Error::invalid, verdict->rule,
                          (verdict->sge ? fmt::format("SGE {}: ", *verdict->sge) : "") + verdict->detail);
}

void require_offered(bool offered, std::string_view what) {
    if (!offered)
        device::refuse(Error::unsupported, "feature-not-offered", "the verbs backend does not offer {}", what);
}

} // namespace rnicsim::verbs
