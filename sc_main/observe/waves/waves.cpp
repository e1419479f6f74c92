#include <rnicsim/observe/waves/waves.hpp>

#include <rnicsim/adapter/completion_router.hpp>
#include <rnicsim/observe/module_names.hpp>
#include <rnicsim/support/text.hpp>
#include <rnicsim/tlm/sc_trace.hpp>

namespace rnicsim {

Waves::Waves(WaveOptions options, RequestRecorder* recorder) : options_(std::move(options)) {
    check_options();
    if (options_.follow) follower_ = std::make_unique<RequestFollower>(options_, *recorder);
    if (options_.vcd.empty() && options_.fst.empty() && options_.trace_file == nullptr) return;

    if (options_.modules.empty()) options_.modules = {"all"};
    modules_ = in_context("--wave-modules", [&] { return modules_called(options_.modules); });
    in_context("--wave-queues", [&] { queue_signals_.emplace(options_.queues, modules_); });
    for (const Module* module : modules_) {
        if (module != follower_.get()) trace_probes(options_.trace_file, *module, module->name());
    }
    if (!options_.signals.empty()) {
        user_signals_ = std::make_unique<UserSignals>("signals", options_.signals);
        modules_.insert(modules_.begin(), user_signals_.get());
    }
    if (follower_) {
        std::erase(modules_, follower_.get());
        modules_.insert(modules_.begin(), follower_.get());
    }
    if (std::ranges::all_of(modules_, [](const Module* module) { return module->probes().empty(); }))
        throw InputError("--wave-modules: these modules have no signals");

    if (options_.vcd.empty() && options_.fst.empty()) return;
    if (!options_.fst.empty()) fst_ = std::make_unique<FstFile>(options_.fst, options_.vcd);
    if (!options_.layout.empty())
        layout_ = std::make_unique<WaveLayout>(options_.layout, options_.vcd + options_.fst, modules_);
    trace_ = std::make_unique<VcdWriter>(vcd_path(), modules_, VcdWriter::Window{options_.from, options_.to},
                                         follower_ ? never : options_.before_error);
    if (fst_ && trace_->file().is_stream()) {
        discard();
        throw InputError("--fst is made from the file of --vcd, which must then be a regular one");
    }
    if (follower_) {
        recorder->on_write_landed = [this] {
            if (follower_->long_completed()) release_followed_request();
        };
    }
    watch_for_exhausted_retries();
}

// That breaks no rule, so no diagnosis tells of it.
void Waves::watch_for_exhausted_retries() {
    for (Module* module : all_modules()) {
        auto* router = dynamic_cast<adapter::CompletionRouter*>(module);
        if (router == nullptr) continue;
        subscriptions_.push_back(router->completed.subscribe([this, router](const Completion& completion) {
            const Status status = completion.status;
            if (notes_retries && (status == Status::retry_exceeded || status == Status::rnr_retry_exceeded))
                note_error(router->now());
        }));
    }
}

void Waves::check_options() const {
    const auto require = [](bool holds, const char* complaint) {
        if (!holds) throw InputError(complaint);
    };
    const WaveOptions& asked = options_;
    const bool has_window = asked.to != never || asked.before_error || (asked.from != 0ns && !asked.follow);
    const bool has_file = !asked.vcd.empty() || !asked.fst.empty();
    const bool chooses = !asked.modules.empty() || !asked.queues.empty();
    require(has_file || (asked.layout.empty() && !has_window && (!chooses || asked.trace_file != nullptr)),
            "--gtkw and the --wave options need --vcd or --fst");
    require(has_file || asked.signals.empty(), "signals of your own need a VCD or an FST to go to");
    require(asked.from >= 0ns && asked.from < asked.to, "--wave-to must be later than --wave-from");
    require(asked.before_error.value_or(1ns) > 0ns, "--wave-before-error must be more than 0");
    require(!asked.before_error || !asked.follow, "--wave-before-error and --follow each choose the time; give one");
    require(asked.to == never || (!asked.before_error && !asked.follow),
            "--wave-to goes with neither --wave-before-error nor --follow");
}

void Waves::note_error(Time at) {
    if (first_error_ != never || at < options_.from) return;
    first_error_ = at;
    // A little of what follows shows the device's reaction.
    if (const auto length = options_.before_error; length && trace_) trace_->release({at - *length, at + *length / 10});
}

void Waves::release_followed_request() {
    if (trace_ && trace_->holding() && follower_->found()) trace_->release(follower_->draw(*trace_));
}

/// Returns the file that best holds the waves.
std::string Waves::convert(Outcome& outcome) const {
    if (!fst_) return options_.vcd;
    if (std::string error = fst_->convert(); !error.empty()) {
        outcome.errors.push_back(std::move(error));
        return vcd_path();
    }

    if (failed()) outcome.errors.back() += fmt::format(", and {} holds them", options_.fst);
    return options_.fst;
}

void Waves::discard() {
    if (trace_) trace_->discard();
    trace_.reset();
}

void Waves::write_layout(const std::string& trace_path, Outcome& outcome) const {
    try {
        layout_->write(*trace_, trace_path, first_error_ <= trace_->written().to ? first_error_ : never);
        outcome.notes += fmt::format("Layout written to {}, for GTKWave to open\n", options_.layout);
    } catch (const std::runtime_error& error) {
        outcome.errors.emplace_back(error.what());
    }
}

Waves::Outcome Waves::close() {
    Outcome outcome;
    if (follower_ && !follower_->found()) outcome.errors.push_back(follower_->why_not_found());
    if (trace_ && options_.from > now() && trace_->file().size() == 0) {
        outcome.errors.push_back(
            fmt::format("--wave-from: there are no waves, because the run ended at {:.3f} us", to_microseconds(now())));
    }
    if (!outcome.errors.empty()) discard();
    for (const std::string& name : queue_signals_ ? queue_signals_->never_made() : std::vector<std::string>{})
        fmt::print(stderr, "rnicsim: warning: --wave-queues: no adapter that is traced has made {}\n", name);
    if (!trace_) return outcome;
    if (follower_) release_followed_request();
    trace_->close();
    if (failed()) outcome.errors.push_back(trace_->error());
    if (trace_->file().size() == 0) {
        discard();
        return outcome;
    }
    const std::string path = convert(outcome);

    const auto [from, to] = trace_->written();
    const bool whole = from == 0ns && options_.to == never && !options_.before_error && !follower_;
    const std::string window = fmt::format(" from {:.3f} to {:.3f} us", to_microseconds(from), to_microseconds(to));
    if (!failed()) outcome.notes += fmt::format("Waves{} written to {}\n", whole ? "" : window, path);
    if (trace_->overflowed()) {
        outcome.notes += fmt::format("They start late, because only {} changes are kept; choose fewer modules\n",
                                     VcdWriter::most_held_changes);
    }
    if (layout_) write_layout(path, outcome);
    trace_.reset();
    return outcome;
}

} // namespace rnicsim
