#include <rnicsim/adapter/page_walker.hpp>

namespace rnicsim::adapter {
namespace {

class Walker : public std::enable_shared_from_this<Walker> {
public:
    Walker(DmaPort& dma, const PageDirectory& directory, const void* owner, std::function<void(PageWalk&)> done)
        : dma_(dma), directory_(directory), owner_(owner), done_(std::move(done)) {}

    /// Reads the directory, or the next table, or finishes.
    void step() {
        const std::size_t missing = directory_.pages - walk_.pages.size();
        if (missing == 0 || walk_.fault) {
            done_(walk_);
        } else if (tables_.empty()) {
            read("directory", directory_.address, divide_rounding_up(missing, pages_per_table), tables_);
        } else {
            read("table", tables_[walk_.pages.size() / pages_per_table],
                 std::min<std::size_t>(missing, pages_per_table), walk_.pages);
        }
    }

private:
    void read(const char* what, BusAddress address, std::size_t count, device::PageList& into) {
        const auto take = [self = shared_from_this(), what, address, &into](Transaction& transaction) {
            self->append(what, address, transaction, into);
            self->step();
        };
        dma_.read(address, count * sizeof(BusAddress), take, owner_);
    }

    void append(const char* what, BusAddress address, const Transaction& transaction, device::PageList& into) {
        if (!transaction.is_response_ok()) {
            walk_.fault.emplace(Error::bad_address, "page-directory",
                                fmt::format("the page {} at {:#x} cannot be read", what, raw(address)));
            return;
        }
        const ConstBytes entries = data_of(transaction);
        for (std::size_t index = 0; index < entries.size() / sizeof(BusAddress); ++index) {
            const auto entry = load<BusAddress>(&entries[index * sizeof(BusAddress)]);
            if (raw(entry) == 0 || raw(entry) % page_size != 0) {
                walk_.fault.emplace(Error::invalid, "page-directory",
                                    fmt::format("entry {} of the page {} at {:#x} is {:#x}, which is no page's address",
                                                index, what, raw(address), raw(entry)));
                return;
            }
            into.push_back(entry);
        }
    }

    DmaPort& dma_;
    PageDirectory directory_;
    const void* owner_;
    std::function<void(PageWalk&)> done_;
    device::PageList tables_;
    PageWalk walk_;
};

} // namespace

void walk_pages(DmaPort& dma, const PageDirectory& directory, const void* owner, std::function<void(PageWalk&)> done) {
    std::make_shared<Walker>(dma, directory, owner, std::move(done))->step();
}

void read_page_list(DmaPort& dma, BusAddress list, std::uint32_t count, std::function<void(PageWalk&)> done) {
    dma.read(list, count * sizeof(BusAddress), [list, count, done = std::move(done)](Transaction& read) {
        PageWalk walk;
        if (read.is_response_ok()) {
            walk.pages.resize(count);
            std::memcpy(walk.pages.data(), read.get_data_ptr(), read.get_data_length());
        } else {
            walk.fault.emplace(Error::bad_address, "page-directory",
                               fmt::format("the page list at {:#x} cannot be read", raw(list)));
        }
        done(walk);
    });
}

} // namespace rnicsim::adapter
