#include <rnicsim/adapter/cq_engine.hpp>

#include <rnicsim/adapter/ring_writer.hpp>
#include <rnicsim/tlm/range_check.hpp>

namespace rnicsim::adapter {

class CqEngine::Queue final : public RingWriter::Listener {
public:
    Queue(CqEngine& engine, CqHandle handle, ContextHandle context, std::unique_ptr<CompletionCodec> codec)
        : context(context), serial(++engine.serials_), engine_(engine), handle_(handle), codec_(std::move(codec)),
          writer_(std::make_unique<RingWriter>(engine.dma, *codec_, *this, 0)) {}

    /// Returns when its entries are due.
    Time complete(const CompletionRecord& record) {
        const std::uint64_t before = writer_->next_index();
        codec_->encode(record, *writer_);
        const std::uint64_t end = writer_->next_index();
        Time due = engine_.now();
        if (end == before) return due;
        const Completion& completion = record.completion;
        const bool solicited =
            (completion.flags & completion_flags::solicited) != 0 || completion.status != Status::success;
        if (!engine_.pipeline_.timed()) {
            release(end, solicited);
            return due;
        }
        if (solicited) last_solicited_end_ = end;
        for (std::uint64_t entry = before; entry < end; ++entry) due = engine_.pipeline_.pass(engine_.now());
        engine_.releases_.push(due, {{handle_, drains}, end, solicited});
        engine_.entries_held(due);
        return due;
    }

    void release(std::uint64_t end, bool solicited) {
        if (solicited) solicited_end_ = end;
        writer_->flush(end);
    }

    void solicit() {
        solicited_end_ = last_solicited_end_ = writer_->next_index();
        ring_moved();
    }

    void drain() {
        if (!engine_.pipeline_.timed()) return;
        drains = ++engine_.serials_;
        solicited_end_ = last_solicited_end_;
        writer_->flush();
    }

    const CompletionCodec& codec() const { return *codec_; }

    void ring(const Doorbell& doorbell) {
        writer_->consume(doorbell.meaning, doorbell.index);
        ++doorbells_;
        if (doorbell.kind == Doorbell::Kind::poll) return;
        ever_armed_ = true;
        // An arming for any completion is not narrowed by a later one for solicited ones.
        solicited_only_ = doorbell.kind == Doorbell::Kind::arm_solicited && (!armed_ || solicited_only_);
        if (!std::exchange(armed_, true)) arming = ++engine_.serials_;
        engine_.armed_.set(1);
        // The entries written so far may have been consumed: only memory can tell.
        doubtful_end_ = doorbell.meaning == Doorbell::Index::in_memory ? writer_->written() : 0;
        if (doubtful_end_ > std::max(told_end_, writer_->consumed())) writer_->refresh();
        ring_moved();
    }

    Attention attention(const Peek& peek) const { return {writer_->unconsumed(peek), armed_, ever_armed_, doorbells_}; }

    void resize(std::unique_ptr<CompletionCodec> codec) {
        drain();
        const std::uint64_t unconsumed = writer_->next_index() - writer_->written();
        device::require(unconsumed == 0 && !writer_->failed(), "ring-overrun", "a CQ that is full cannot be resized");
        const std::uint64_t first = codec_->close_for_resize(*writer_);
        writer_->flush();
        writer_ = std::make_unique<RingWriter>(engine_.dma, *codec, *this, 0, first);
        codec_ = std::move(codec);
        told_end_ = solicited_end_ = last_solicited_end_ = doubtful_end_ = first;
    }

    void notify() {
        armed_ = moderating_ = false;
        arming = 0;
        told_end_ = writer_->written();
        engine_.armed_.set(0);
        publish();
        if (engine_.notifications.size() != 0) engine_.notifications->notify(handle_);
    }

    const ContextHandle context;
    const std::uint64_t serial;
    std::uint32_t moderation_count = 0;
    Duration moderation_time{};
    std::uint64_t arming = 0;
    std::uint64_t drains = serial; ///< changes when the releases on their way become void

private:
    void publish() const {
        if (engine_.queue_moved.heard())
            engine_.queue_moved(handle_, writer_->written() % codec_->layout.index_modulus, armed_);
    }

    void ring_moved() override {
        engine_.producer_.set(writer_->written() % codec_->layout.index_modulus);
        publish();
        if (!armed_) return;
        const std::uint64_t known =
            std::max({told_end_, writer_->consumed(), writer_->refreshing() ? doubtful_end_ : 0});
        const std::uint64_t end = solicited_only_ ? solicited_end_ : writer_->written();
        if (end <= known || end > writer_->written()) return;

        const bool has_own = moderation_time != 0ns;
        const std::uint32_t count = has_own ? moderation_count : engine_.parameters_.moderation_count;
        const Duration time = has_own ? moderation_time : engine_.parameters_.moderation_time;
        if (writer_->written() - known >= count || time == 0ns) {
            notify();
        } else if (!std::exchange(moderating_, true)) {
            engine_.moderated_.push(engine_.now() + time, {handle_, arming});
        }
    }

    void ring_failed(std::string_view rule, const std::string& detail) override {
        ++engine_.overruns_;
        engine_.diagnose({rule == "ring-overrun" ? "cq-overrun" : rule, fmt::format("CQ {}", raw(handle_)), detail,
                          "raised CQ_ERR; the QPs that use this CQ are now in ERR"});
        engine_.failed_.push(engine_.now(), {handle_, serial});
    }

    CqEngine& engine_;
    CqHandle handle_;
    std::unique_ptr<CompletionCodec> codec_;
    std::unique_ptr<RingWriter> writer_;
    // Each is a count of entries: those up to the last notification, the last solicited entry, and the last arming.
    std::uint64_t told_end_ = 0;
    std::uint64_t solicited_end_ = 0;
    std::uint64_t doubtful_end_ = 0;
    std::uint64_t last_solicited_end_ = 0; ///< due or not
    std::uint64_t doorbells_ = 0;
    bool armed_ = false;
    bool ever_armed_ = false;
    bool solicited_only_ = false;
    bool moderating_ = false;
};

void CqEngine::Parameters::declare(ParameterList& list) {
    list.add("moderation_count", moderation_count, {1, 65535}, "An armed CQ notifies after this many completions");
    list.add("moderation_time", moderation_time, {0ns, 1s},
             "An armed CQ notifies at the latest this long after its first completion; 0 turns moderation off");
    pace.declare(list, "entry");
}

CqEngine::CqEngine(const sc_core::sc_module_name& name, const Parameters& parameters)
    : CqBlock(name), parameters_(in_range(parameters)),
      releases_(StageOrder{1},
                [this](const Release& due) {
                    Queue* queue = find(due.queue.cq);
                    if (queue != nullptr && queue->drains == due.queue.serial) queue->release(due.end, due.solicited);
                }),
      moderated_(StageOrder{2},
                 [this](const Reference& due) {
                     if (Queue* queue = find(due.cq); queue != nullptr && queue->arming == due.serial) queue->notify();
                 }),
      failed_(StageOrder{3}, [this](const Reference& failed) {
          const Queue* queue = find(failed.cq);
          if (queue != nullptr && queue->serial == failed.serial && failures.size() != 0)
              failures->cq_failed(failed.cq);
      }) {}

CqEngine::~CqEngine() = default;

void CqEngine::open(CqHandle cq, ContextHandle context, std::unique_ptr<CompletionCodec> codec) {
    if (raw(cq) >= queues_.size()) queues_.resize(raw(cq) + 1);
    queues_[raw(cq)] = std::make_unique<Queue>(*this, cq, context, std::move(codec));
    queue_opened(cq);
}

void CqEngine::resize(CqHandle cq, std::unique_ptr<CompletionCodec> codec) { at(cq).resize(std::move(codec)); }

void CqEngine::close(CqHandle cq) {
    if (find(cq) == nullptr) return;
    queues_[raw(cq)].reset();
    queue_closed(cq);
}

void CqEngine::solicit(CqHandle cq) {
    if (Queue* queue = find(cq)) queue->solicit();
}

void CqEngine::drain(CqHandle cq) {
    if (Queue* queue = find(cq)) queue->drain();
}

void CqEngine::moderate(CqHandle cq, std::uint32_t count, Duration time) {
    at(cq).moderation_count = count;
    at(cq).moderation_time = time;
}

std::optional<ContextHandle> CqEngine::owner_of(const Doorbell& doorbell) const {
    const Queue* queue = find(CqHandle{doorbell.handle});
    return queue != nullptr ? std::optional(queue->context) : std::nullopt;
}

std::size_t CqEngine::payload_room(CqHandle cq, const QpInfo& qp, bool receive) const {
    return at(cq).codec().payload_room(qp, receive);
}

void CqEngine::complete(CqHandle cq, const CompletionRecord& record) {
    const Completion& completion = record.completion;
    if (record.signalled) {
        ++completions_;
        if (completion.status != Status::success) ++error_completions_;
        if (logging()) {
            log("CQ {}: QP {} {} {}, id {:#x}, {} bytes", raw(cq), raw(record.qp.number), name_of(completion.opcode),
                name_of(completion.status), completion.id, completion.length);
        }
    }
    const Time due = at(cq).complete(record);
    if (!completion_.attached() || !record.signalled) return;
    completion_.pulse(1, due);
    cq_.set(raw(cq), due);
    opcode_.set(raw(completion.opcode), due);
    status_.set(raw(completion.status), due);
}

void CqEngine::ring(const Doorbell& doorbell) { at(CqHandle{doorbell.handle}).ring(doorbell); }

CqEngine::Attention CqEngine::attention_to(CqHandle cq, const Peek& peek) const {
    const Queue* queue = find(cq);
    return queue != nullptr ? queue->attention(peek) : Attention{};
}

} // namespace rnicsim::adapter
