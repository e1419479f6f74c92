#include "command.hpp"
#include <rnicsim/check/checker.hpp>
#include <rnicsim/check/rules.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/text.hpp>

#include <set>

namespace rnicsim::cli {
namespace {

std::string name_of(check::Severity severity) { return severity == check::Severity::error ? "error" : "warning"; }

std::string detail_of(const check::Finding& finding) {
    switch (finding.doubt) {
    case check::Doubt::late_start: return finding.detail + "; or the capture began too late for it (see --from-start)";
    case check::Doubt::reconnection: return finding.detail + "; or a QP was connected again (see --no-reconnections)";
    case check::Doubt::rival: return finding.detail + "; or the responses answer another QP with this UDP port";
    default: return finding.detail;
    }
}

template <typename Number>
Table::Cell number(std::optional<Number> value) {
    return value ? static_cast<std::uint64_t>(*value) : Table::Cell{};
}

Table management_table(const std::vector<check::ManagementMessage>& messages) {
    Table table{{{"frame"},
                 {"message"},
                 {"source"},
                 {"destination"},
                 {"local_id"},
                 {"remote_id"},
                 {"qp"},
                 {"psn"},
                 {"mtu"},
                 {"detail"}},
                {},
                "management"};
    for (const check::ManagementMessage& row : messages)
        table.rows.push_back({row.frame, std::string(row.name), roce::format_gid(row.source),
                              roce::format_gid(row.destination), std::uint64_t{row.local_id}, number(row.remote_id),
                              number(row.qp), number(row.psn), number(row.mtu), row.detail});
    return table;
}

Table connections_table(const std::vector<check::Connection>& connections) {
    Table table{{{"frame"},
                 {"type"},
                 {"requester"},
                 {"from_qp"},
                 {"responder"},
                 {"to_qp"},
                 {"mtu"},
                 {"packets"},
                 {"repeats"},
                 {"bytes"},
                 {"sends"},
                 {"writes"},
                 {"reads"},
                 {"atomics"},
                 {"acks"},
                 {"naks"},
                 {"rnr_naks"}},
                {},
                "connections"};
    for (const check::Connection& row : connections)
        table.rows.push_back({row.first_frame, std::string(roce::name_of(row.service)), roce::format_gid(row.requester),
                              number(row.requester_qp), roce::format_gid(row.responder), number(row.responder_qp),
                              row.mtu != 0 ? std::uint64_t{row.mtu} : Table::Cell{}, row.packets, row.repeats,
                              row.bytes, row.sends, row.writes, row.reads, row.atomics, row.acks, row.naks,
                              row.rnr_naks});
    return table;
}

Table rules_table() {
    Table table{{{"rule"}, {"severity"}, {"meaning"}}, {}, "rules"};
    for (const check::Rule* rule : check::rules::all)
        table.rows.push_back({std::string(rule->name), name_of(rule->severity), std::string(rule->meaning)});
    return table;
}

class Check final : public Command {
public:
    void declare(Options& options) override {
        options.argument("FILE", file_, "A pcap or pcapng file, or - for standard input", false);
        options.value(
            "--ignore", "RULE", [this](const std::string& name) { ignore(name); },
            "Do not report this rule; may be repeated");
        options.value(
            "--round-trip", "TIME",
            [this](const std::string& text) {
                options_.round_trip = std::chrono::ceil<std::chrono::nanoseconds>(parse_duration(text));
            },
            "The longest that a requester takes to react to a NAK");
        options.flag("--from-start", options_.from_start,
                     "The capture began before the traffic, and so lacks none of it");
        options.flag("--no-reconnections", options_.no_reconnections,
                     "No QP is connected again, except by connection manager datagrams in the capture");
        options.flag("--strict", strict_, "Fail on warnings too");
        options.flag("--rules", list_rules_, "List the rules");
        options.output_format(format_);
    }

    int run() override {
        if (list_rules_) {
            if (!file_.empty() || strict_ || !ignored_.empty() || options_.round_trip || options_.from_start ||
                options_.no_reconnections)
                throw InputError("--rules only lists the rules, and checks no capture");
            fmt::print("{}", format_tables({rules_table()}, format_));
            return 0;
        }
        const check::Report report = read();
        Table findings{{{"frame"}, {"severity"}, {"rule"}, {"detail"}}, {}, "findings"};
        std::uint64_t errors = 0;
        for (const check::Finding& finding : report.findings) {
            if (ignored_.contains(finding.rule)) continue;
            findings.rows.push_back(
                {finding.frame, name_of(finding.severity()), std::string(finding.rule->name), detail_of(finding)});
            if (finding.severity() == check::Severity::error) ++errors;
        }
        const std::uint64_t warnings = findings.rows.size() - errors;
        const check::Totals& totals = report.totals;
        const Table summary{
            {{"frames"}, {"roce"}, {"damaged"}, {"truncated"}, {"ecn_marked"}, {"cnps"}, {"warnings"}, {"errors"}},
            {{totals.frames, totals.roce, totals.damaged, totals.truncated, totals.ecn_marked, totals.cnps, warnings,
              errors}},
            "summary"};
        std::vector<Table> tables{connections_table(report.connections)};
        if (format_ != OutputFormat::table || !findings.rows.empty()) tables.push_back(std::move(findings));
        tables.push_back(summary);
        // People read the summary last; programs may know the tables by their places.
        if (format_ == OutputFormat::json || !report.management.empty())
            tables.insert(format_ == OutputFormat::table ? tables.begin() : tables.end(),
                          management_table(report.management));
        fmt::print("{}", format_tables(tables, format_));
        if (report.excused != 0) {
            std::fflush(stdout);
            fmt::print(stderr,
                       "rnicsim: the capture seems to begin in mid-flow, so responses to requests that it lacks were "
                       "excused ({}); if it does not, give --from-start\n",
                       report.excused);
        }
        return errors != 0 || (strict_ && warnings != 0) ? 1 : 0;
    }

private:
    void ignore(const std::string& name) {
        std::vector<std::string_view> names;
        names.reserve(check::rules::all.size());
        for (const check::Rule* rule : check::rules::all) names.push_back(rule->name);
        ignored_.insert(check::rules::all[parse_choice(name, names)]);
    }

    check::Report read() const {
        if (file_.empty()) throw InputError("name a capture file, or - for standard input");
        std::FILE* file = file_ == "-" ? stdin : std::fopen(file_.c_str(), "rb");
        if (file == nullptr) throw InputError(fmt::format("{}: {}", file_, std::strerror(errno)));
        try {
            check::Report report = check::check_capture(file, options_);
            // A capture in which nothing could be checked must not pass.
            const check::Totals& totals = report.totals;
            if (totals.roce == 0) throw InputError(fmt::format("none of its {} frames is RoCE", totals.frames));
            if (totals.truncated == totals.roce && report.connections.empty() && totals.cnps == 0)
                throw InputError("its frames are cut off within their headers; capture at least 128 bytes of each");
            return report;
        } catch (const InputError& error) {
            throw InputError(fmt::format("{}: {}", file_, error.what()));
        }
    }

    std::string file_;
    std::set<const check::Rule*> ignored_;
    check::Options options_;
    bool strict_ = false;
    bool list_rules_ = false;
    OutputFormat format_ = OutputFormat::table;
};

const bool has_check = add_command<Check>("check", "Check a capture against the RoCE transport's rules");

} // namespace
} // namespace rnicsim::cli
