#include <rnicsim/adapter/ownership_checker.hpp>

#include <rnicsim/adapter/work_queue.hpp>

namespace rnicsim::adapter {

OwnershipChecker::OwnershipChecker(DoorbellBlock& doorbells, WorkQueueBlock& work_queues, AnyInitiator& memory)
    : engine_(work_queues), peek_([&port = memory.get_base_port()](BusAddress address, Bytes into) {
          Transaction& read = Transaction::make(tlm::TLM_READ_COMMAND, raw(address), into);
          const bool whole = port.size() != 0 && port->transport_dbg(read) == into.size();
          read.release();
          return whole;
      }) {
    const auto forget = [this](QueueId id) { queues_.erase({id.kind, id.handle}); };
    subscriptions_ = {work_queues.queue_reset.subscribe(
                          [this, forget](QueueId id, std::uint32_t number, const WorkQueueCodec& codec) {
                              forget(id);
                              if (!codec.linked)
                                  queues_.emplace(std::pair(id.kind, id.handle), Watched{number, {codec, peek_}});
                          }),
                      work_queues.queue_closed.subscribe(forget),
                      work_queues.slots_taken.subscribe(
                          [this](QueueId id, std::uint32_t slots) { check(id, slots, &DescriptorWatch::take); }),
                      work_queues.slots_retired.subscribe(
                          [this](QueueId id, std::uint32_t slots) { check(id, slots, &DescriptorWatch::retire); }),
                      doorbells.doorbell_stored.subscribe([this](const Doorbell& doorbell) {
                          const auto queue = queues_.find({doorbell.kind, doorbell.handle});
                          if (queue != queues_.end()) queue->second.watch.announce(doorbell);
                      })};
}

void OwnershipChecker::check(QueueId id, std::uint32_t slots, Step step) {
    const auto queue = queues_.find({id.kind, id.handle});
    if (queue == queues_.end()) return;
    std::optional<Diagnosis> finding = (queue->second.watch.*step)(slots);
    if (!finding) return;
    finding->subject = fmt::format("{} {}", name_of_queue(id, queue->second.number), finding->subject);
    engine_.diagnose(*finding);
}

} // namespace rnicsim::adapter
