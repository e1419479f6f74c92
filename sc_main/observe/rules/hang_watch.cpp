#include <rnicsim/observe/rules/hang_watch.hpp>

#include <rnicsim/adapter/omission_survey.hpp>

namespace rnicsim {
namespace {

using OmissionKind = adapter::Omission::Kind;

/// Empty for one that breaks no rule, however long it lasts.
std::optional<Diagnosis> verdict_on(const adapter::Omission& omission, const adapter::Adapter& adapter) {
    const std::string& subject = omission.subject;
    const std::string& detail = omission.detail;
    if (omission.kind == OmissionKind::doorbell)
        return Diagnosis{"doorbell-missing", subject, detail,
                         "the adapter knows nothing of these requests until the next doorbell"};
    if (adapter.faults().has_withheld_interrupt()) return std::nullopt;
    switch (omission.kind) {
    case OmissionKind::interrupt:
        return Diagnosis{"interrupt-held", subject, detail, "it stays pending until software lets it through"};
    case OmissionKind::answer:
        return Diagnosis{"answer-uncollected", subject, detail, "the adapter will not tell of it again"};
    case OmissionKind::poll:
        return Diagnosis{"cq-unpolled", subject, detail, "no interrupt will come for them until it is armed"};
    default: return std::nullopt;
    }
}

} // namespace

void HangWatch::look(const Witness& witness) {
    const std::map<Key, Case> earlier = std::exchange(cases_, {});
    for (const auto& [host, node] : nodes_) {
        for (const adapter::Omission& omission : omissions_of(node->adapter, node->peek())) {
            const Key key{host, omission.kind, omission.subject};
            const auto last = earlier.find(key);
            const bool lasts = last != earlier.end() && last->second.progress == omission.progress;
            Case& open = cases_[key] = lasts ? last->second : Case{omission.progress};
            const bool cq_rung = std::exchange(open.cq_doorbells, omission.cq_doorbells) != omission.cq_doorbells;
            if (open.named) continue;
            // Asked about a new one too, so that it can measure from here.
            const std::optional<Duration> leeway = witness({host, *node, omission, cq_rung});
            if (!lasts || !leeway) continue;
            ++open.looks;
            open.leeway = std::min(patience, open.leeway + *leeway);
            const std::optional<Diagnosis> verdict = verdict_on(omission, node->adapter);
            open.named = open.leeway == patience && verdict;
            if (open.named) omission.block->diagnose(*verdict);
        }
    }
}

void HangWatch::look_ahead(Time next) {
    if (next - last_look_ < look_interval) return;
    look_at_driver(std::max<Duration>(now() - last_look_, 0ns));
    last_look_ = now();
    if (next - now() < look_interval) return;
    look_at_driver(std::min<Duration>(next - now(), patience));
    if (next != never) last_look_ = next;
}

void HangWatch::look_at_driver(Duration since_last) {
    look([since_last](const Suspect& suspect) -> std::optional<Duration> {
        const OmissionKind kind = suspect.omission.kind;
        if (kind == OmissionKind::poll && !suspect.node.machine().awaits(suspect.omission.cq)) return std::nullopt;
        if (kind == OmissionKind::interrupt && suspect.node.host.cpu.idle_threads() == 0) return std::nullopt;
        return since_last;
    });
}

unsigned HangWatch::longest_doubt() const {
    unsigned longest = 0;
    for (const auto& [key, open] : cases_) {
        if (open.named) return 0;
        longest = std::max(longest, open.looks);
    }
    return longest;
}

} // namespace rnicsim
