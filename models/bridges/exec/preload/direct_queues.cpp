#include "direct_queues.hpp"

#include "hooks.hpp"
#include "idling.hpp"
#include "process_lock.hpp"
#include "session.hpp"
#include "signals.hpp"
#include "spin_probe.hpp"

#include <utility>

#include <infiniband/mlx5dv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace rnicsim::exec {
namespace {

/// Signal handlers read it, so it takes no lock.
template <typename Queue>
class QueueTable {
public:
    void add(const void* owner, const Queue& queue) {
        if (find(owner) != nullptr) return;
        for (std::size_t i = 0; i < slots_.size(); ++i) {
            if (slots_[i].taken.exchange(true)) continue;
            slots_[i].queue = queue;
            slots_[i].owner = owner;
            for (std::size_t used = used_; used <= i && !used_.compare_exchange_weak(used, i + 1);) {
            }
            return;
        }
    }
    Queue* find(const void* owner) {
        return find_if([owner](const void* each, const Queue&) { return each == owner; });
    }
    Queue* find_if(const auto& matches) {
        for (Slot& slot : std::span(slots_).first(used_)) {
            const void* owner = slot.owner;
            if (owner != nullptr && matches(owner, slot.queue)) return &slot.queue;
        }
        return nullptr;
    }
    bool was_used() const { return used_ != 0; }
    void for_each(const auto& visit) {
        find_if([&](const void*, Queue& queue) { return visit(queue), false; });
    }
    void remove(const void* owner) {
        for (Slot& slot : std::span(slots_).first(used_)) {
            if (slot.owner != owner) continue;
            slot.owner = nullptr;
            slot.taken = false;
        }
    }

private:
    struct Slot {
        std::atomic<bool> taken;
        std::atomic<const void*> owner;
        Queue queue;
    };
    std::array<Slot, 1 << 16> slots_;
    std::atomic<std::size_t> used_;
};

struct Cq {
    std::uintptr_t start;
    std::uint32_t entries;
    std::uint32_t entry_bytes;
    std::uint32_t next; ///< counts the completions that the program has seen
    bool closed;        ///< unless it is lent
    std::uint32_t loans;

    std::uintptr_t bytes() const { return round_up(std::uintptr_t{entries} * entry_bytes, page_bytes); }
    bool overlaps(AddressRange range) const { return range.start < start + bytes() && start < range.end; }
    std::uintptr_t last_byte_of(std::uint32_t count) const {
        return start + (count % entries + std::uintptr_t{1}) * entry_bytes - 1;
    }
};

struct SendQueue {
    const std::uint8_t* blocks;
    std::uint32_t block_count;
    std::uint32_t number;
    std::uintptr_t doorbell;
    std::uint32_t doorbell_bytes; ///< of each of its two halves
    std::uint16_t next;           ///< the block after the last request announced
};

struct ReceiveQueue {
    const volatile std::uint32_t* record;
    std::uint16_t counted;

    std::uint16_t posted() const { return static_cast<std::uint16_t>(big_endian(std::uint32_t{*record})); }
};

QueueTable<Cq> cqs;
QueueTable<SendQueue> send_queues;
QueueTable<ReceiveQueue> receive_queues;
std::atomic<bool> has_new_cqs;
/// Keeps one thread from closing what another has just lent.
std::atomic<int> cq_access_lock;

/// An instruction can touch two pages with each of two operands.
struct OpenPages {
    std::array<std::uintptr_t, 4> starts{};
    std::size_t count = 0;
};
constinit thread_local OpenPages open_pages;

void set_access(std::uintptr_t start, std::uintptr_t length, bool open) {
    syscall(SYS_mprotect, start, length, open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

Cq* cq_in(AddressRange range) {
    return cqs.find_if([range](const void*, const Cq& each) { return each.overlaps(range); });
}

void change_cqs_in(AddressRange range, const auto& change) {
    const KeepErrno keep;
    const SignalsHeld held;
    const ProcessLock lock(cq_access_lock);
    cqs.for_each([&](Cq& cq) {
        if (cq.overlaps(range)) change(cq);
    });
}

void add_receive_queue(const void* owner, const std::uint32_t* record) {
    ReceiveQueue queue{record, 0};
    queue.counted = queue.posted();
    receive_queues.add(owner, queue);
}

/// Reads through /proc, which sees closed pages, so that other threads go on trapping.
bool has_completion(const Cq& cq, std::uint32_t count) {
    std::uint8_t byte = MLX5_CQE_INVALID << 4;
    syscall(SYS_pread64, own_memory(), &byte, 1, cq.last_byte_of(count));
    return byte >> 4 != MLX5_CQE_INVALID && (byte & MLX5_CQE_OWNER_MASK) == (count / cq.entries & 1);
}

void note_read(Cq& cq, std::uintptr_t address) {
    // Completions that were taken before the CQ was closed are passed over. Any other entry has been seen before.
    const auto ahead = static_cast<std::uint32_t>((address - cq.start) / cq.entry_bytes - cq.next) % cq.entries;
    for (std::uint32_t i = 0; i < ahead; ++i) {
        if (!has_completion(cq, cq.next + i)) return;
    }
    cq.next += ahead;
    const auto poll = [&cq] { return has_completion(cq, cq.next) ? 1 : 0; };
    if (thread.polling) {
        cq.next += poll();
        return;
    }
    count_direct_receives(false);
    // After an empty poll the thread may have slept, and its instruction sees what has come meanwhile.
    if (time_poll(&cq, 1, poll) != 0 || (poll() != 0 && time_poll(&cq, 1, poll) != 0)) ++cq.next;
}

} // namespace

void add_direct_queues(const mlx5dv_obj& objects, std::uint64_t kinds) {
    if ((kinds & MLX5DV_OBJ_QP) != 0) {
        const mlx5dv_qp& qp = *objects.qp.out;
        if (qp.sq.wqe_cnt != 0) {
            send_queues.add(objects.qp.in,
                            {static_cast<const std::uint8_t*>(qp.sq.buf), qp.sq.wqe_cnt, objects.qp.in->qp_num,
                             reinterpret_cast<std::uintptr_t>(qp.bf.reg), qp.bf.size,
                             static_cast<std::uint16_t>(big_endian(qp.dbrec[MLX5_SND_DBR]))});
        }
        if (qp.rq.wqe_cnt != 0) add_receive_queue(objects.qp.in, &qp.dbrec[MLX5_RCV_DBR]);
    }
    if ((kinds & MLX5DV_OBJ_SRQ) != 0) add_receive_queue(objects.srq.in, objects.srq.out->dbrec);
    if ((kinds & MLX5DV_OBJ_CQ) == 0) return;
    const mlx5dv_cq& given = *objects.cq.out;
    const Cq cq{reinterpret_cast<std::uintptr_t>(given.buf),
                given.cqe_cnt,
                given.cqe_size,
                big_endian(given.dbrec[0]),
                false,
                0};
    // A debugger would take the single steps for its own.
    if (cq.start % page_bytes != 0 || is_traced() || own_memory() < 0) return;
    cqs.add(objects.cq.in, cq);
    has_new_cqs = true;
}

void forget_direct_queue(const void* queue) {
    if (const Cq* cq = cqs.find(queue)) set_access(cq->start, cq->bytes(), true);
    cqs.remove(queue);
    send_queues.remove(queue);
    receive_queues.remove(queue);
}

void watch_new_cqs() {
    if (!has_new_cqs || !has_new_cqs.exchange(false)) return;
    const ProcessLock lock(cq_access_lock);
    cqs.for_each([](Cq& cq) {
        if (!std::exchange(cq.closed, true) && cq.loans == 0) set_access(cq.start, cq.bytes(), false);
    });
}

bool has_watched_cqs() { return cqs.was_used(); }

bool touches_cq(AddressRange range) { return cq_in(range) != nullptr; }

void lend_cqs(AddressRange range) {
    change_cqs_in(range, [](Cq& cq) {
        if (cq.loans++ == 0) set_access(cq.start, cq.bytes(), true);
    });
}

void take_back_cqs(AddressRange range) {
    change_cqs_in(range, [](Cq& cq) {
        if (cq.loans != 0 && --cq.loans == 0 && cq.closed) set_access(cq.start, cq.bytes(), false);
    });
}

bool step_through_cq(const siginfo_t& fault, ucontext_t& context) {
    constexpr greg_t write_fault = 2;
    const auto address = reinterpret_cast<std::uintptr_t>(fault.si_addr);
    Cq* cq = cq_in({address, address + 1});
    if (cq == nullptr) return false;
    const bool reads_entry = (context.uc_mcontext.gregs[REG_ERR] & write_fault) == 0 &&
                             address - cq->start < std::uintptr_t{cq->entries} * cq->entry_bytes;
    if (reads_entry && open_pages.count == 0) note_read(*cq, address);
    const std::uintptr_t page = address - address % page_bytes;
    const auto open = std::span(open_pages.starts).first(open_pages.count);
    if (std::ranges::find(open, page) == open.end() && open.size() < open_pages.starts.size())
        open_pages.starts[open_pages.count++] = page;
    set_access(page, page_bytes, true);
    context.uc_mcontext.gregs[REG_EFL] |= trap_flag;
    return true;
}

bool finish_cq_step(ucontext_t& context) {
    if (open_pages.count == 0) return false;
    const ProcessLock lock(cq_access_lock);
    while (open_pages.count != 0) {
        const std::uintptr_t page = open_pages.starts[--open_pages.count];
        const Cq* cq = cq_in({page, page + 1});
        if (cq != nullptr && cq->loans == 0) set_access(page, page_bytes, false);
    }
    context.uc_mcontext.gregs[REG_EFL] &= ~trap_flag;
    return true;
}

void charge_for_doorbell(const MemoryWrite& write) {
    // A doorbell is the first 8 bytes of the last request.
    const auto request = load<mlx5_wqe_ctrl_seg>(write.bytes.data());
    SendQueue* queue = send_queues.find_if([&](const void*, const SendQueue& each) {
        return (write.address == each.doorbell || write.address == each.doorbell + each.doorbell_bytes) &&
               big_endian(request.qpn_ds) >> 8 == each.number;
    });
    if (queue == nullptr) return;
    const auto blocks_of = [](const mlx5_wqe_ctrl_seg& control) {
        return std::max<std::uint32_t>(divide_rounding_up(big_endian(control.qpn_ds) & 0x3f, 4), 1);
    };
    const auto last = static_cast<std::uint16_t>(big_endian(request.opmod_idx_opcode) >> 8);
    std::uint32_t requests = 1;
    for (std::uint32_t left = static_cast<std::uint16_t>(last - queue->next); left != 0 && left < queue->block_count;
         ++requests) {
        const std::uint8_t* block = queue->blocks + std::size_t{(last - left) % queue->block_count} * MLX5_SEND_WQE_BB;
        left -= std::min<std::uint32_t>(left, blocks_of(load<mlx5_wqe_ctrl_seg>(block)));
    }
    queue->next = last + blocks_of(request);
    if (std::exchange(thread.post_is_charged, false)) return;
    count_direct_receives(false);
    charge(process.welcome.costs.post_call + process.welcome.costs.post_request * requests);
    note_progress();
}

void count_direct_receives(bool were_charged) {
    receive_queues.for_each([were_charged](ReceiveQueue& queue) {
        const std::uint16_t posted = queue.posted();
        const auto added = static_cast<std::uint16_t>(posted - std::exchange(queue.counted, posted));
        if (added != 0 && !were_charged)
            charge(process.welcome.costs.post_call + process.welcome.costs.post_request * added);
    });
}

} // namespace rnicsim::exec
