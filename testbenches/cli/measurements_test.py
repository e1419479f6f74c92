"""What rnicsim calibrate reads: perftest's output, and tables of measurements."""
import itertools
import json

from program import ProgramTest

RULE = "-" * 87
BANDWIDTH = " #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]"
LATENCY = " #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]    t_stdev[usec]"


def settings(title, depth=64, qps=1):
    return [RULE, " " * 20 + title, " Dual-port       : OFF\t\tDevice         : mlx5_0",
            f" Number of qps   : {qps}\t\tTransport type : IB", " Connection type : RC\t\tUsing SRQ      : OFF",
            *([f" TX depth        : {depth}"] if depth else []), " Mtu             : 1024[B]",
            " Link type       : Ethernet", RULE, " local address: LID 0000 QPN 0x0107 PSN 0x9ab2", RULE]


def bandwidth_row(size, gigabits, peak=None):
    peak = gigabits if peak is None else peak
    return f" {size}       100        {peak:.2f}        {gigabits:.2f}\t\t   {gigabits * 125 / size:.6f}"


WRITE = [*settings("RDMA_Write BW Test"), BANDWIDTH, bandwidth_row(1024, 40), bandwidth_row(4096, 80), RULE]
WRITE_ROWS = [("write_bw", 1024, 40), ("write_bw", 4096, 80)]
SEND = [*settings("Send Latency Test", 1), LATENCY, " 2   1000   1.20   3.10   1.25  \t 1.31  \t0.05", RULE]
SEND_ROWS = [("send_lat", 2, 1.25)]
REPORT = {"test_info": {"test": "Send_Latency_Test", "Connection_type": "RC", "Mtu": 4096, "Link_type": "IB"},
          "results": {"MsgSize": 2, "n_iterations": 1000, "t_min": 1.0, "t_typical": 1.25, "t_avg": 1.31}}


def compare(case, lines):
    text = lines if isinstance(lines, str) else "\n".join(lines) + "\n"
    return case.tables("calibrate", "--compare", case.write("log", text))["results"]


def measured(case, lines):
    return [(row["test"], row["bytes"], round(row["measured"], 2)) for row in compare(case, lines)]


def stderr_of(case, lines, status=2):
    return case.rnicsim("calibrate", "--compare", case.write("log", "\n".join(lines)), status=status).stderr


def interleaved(*logs):
    return [line for lines in itertools.zip_longest(*logs) for line in lines if line is not None]


class PerftestLogs(ProgramTest):
    def test_a_loggers_prefix_makes_no_difference(self):
        for prefix in ("thread-{0}: ", "[1,0]<stdout>:", "{0}:", "{0:6}\t", "0: ", "[{0:8.6f}] ", "\x1b[32m",
                       "2025-03-01T10:00:{0:02}.5Z stdout F ", "Mar  1 10:00:{0:02} n1 ib_read_bw[77]: ",
                       "[pod/immediate-writer/sender] ", "ib_atomic_lat_1  | ", "\x1b]0;me@n1: ~\a"):
            lines = [prefix.format(number) + line for number, line in enumerate(WRITE + SEND)]
            self.assertEqual(measured(self, lines), WRITE_ROWS + SEND_ROWS, prefix)
        wrapped = [json.dumps({"log": line + "\n", "stream": "stdout"}) for line in WRITE]
        self.assertEqual(measured(self, wrapped), WRITE_ROWS)

    def test_prefixes_tell_processes_that_write_at_once_apart(self):
        for prefix in "node{}: ", "[1,{}]<stdout>:", "{}: ", "10.0.0.{}: ":
            lines = interleaved([prefix.format(0) + line for line in WRITE], [prefix.format(1) + line for line in SEND])
            self.assertEqual(measured(self, lines), WRITE_ROWS + SEND_ROWS, prefix)
            stamped = [f"10:00:{number:02} {line}" for number, line in enumerate(lines)]
            self.assertEqual(measured(self, stamped), WRITE_ROWS + SEND_ROWS, prefix)

    def test_tests_mixed_without_prefixes_are_refused(self):
        for other in settings("RDMA_Read BW Test"), settings("RDMA_Write BW Test", qps=4):
            self.assertIn("two tests are mixed", stderr_of(self, other + WRITE + [BANDWIDTH, bandwidth_row(64, 1)]))
        self.assertIn("not those of write_bw", stderr_of(self, WRITE + SEND[-3:]))
        self.assertIn("no test before them", stderr_of(self, WRITE + WRITE[2:]))
        self.assertEqual(measured(self, settings("RDMA_Read BW Test") + ["Couldn't connect"] + WRITE), WRITE_ROWS)

    def test_a_servers_bandwidth_is_not_run_with_an_assumed_depth(self):
        server = [line for line in WRITE if "TX depth" not in line]
        self.assertIn("no TX depth, as in a server's output", stderr_of(self, server))
        trimmed = ["$ ib_write_bw", "* Waiting for client to connect... *", *WRITE[-4:]]
        self.assertIn("no TX depth", stderr_of(self, trimmed))
        report = {"test_info": {"test": "RDMA_Write_BW_Test"}, "results": {"MsgSize": 64, "MsgRate": 2.5}}
        self.assertIn("no TX depth", stderr_of(self, [json.dumps(report)]))
        self.assertEqual(measured(self, server + WRITE), WRITE_ROWS)
        self.assertEqual(measured(self, [line for line in SEND if "TX depth" not in line]), SEND_ROWS)

    def test_both_ends_in_one_terminal_give_the_clients_results_once(self):
        ends = settings("RDMA_Write BW Test") + settings("RDMA_Write BW Test", depth=None)
        self.assertEqual(measured(self, ends + interleaved(WRITE[-4:], WRITE[-4:])), WRITE_ROWS)
        ends = settings("Send BW Test", depth=None) + settings("Send BW Test")
        rows = [BANDWIDTH, BANDWIDTH, bandwidth_row(4096, 95, peak=0), RULE, bandwidth_row(4096, 80), RULE]
        self.assertEqual(measured(self, ends + rows), [("send_bw", 4096, 80)])

    def test_report_both_gives_the_sum_alone(self):
        lines = [*settings("RDMA_Read Bidirectional BW Test"), BANDWIDTH, bandwidth_row(4096, 150), RULE]
        for side in "Local", "Remote":
            lines += ["", f" {side} results: ", RULE, BANDWIDTH, bandwidth_row(4096, 75), RULE]
        self.assertEqual(measured(self, lines + WRITE), [("read_bw", 4096, 150)] + WRITE_ROWS)

    def test_other_versions_and_options_have_other_columns(self):
        write, send = settings("RDMA_Write BW Test"), settings("Send Latency Test")
        for lines, expected in (
            ([*write, " #bytes #iterations BW peak[MB/sec] BW average[MB/sec]", " 4096 100 1001.00 1000.00"], 8.39),
            ([*write, " #bytes #iterations BW peak[MiB/sec] BW average[MiB/sec] MsgRate[Mpps] CPU_Util[%]",
              " 4096 100 0,00 1000,00 0,256000 99,50"], 8.39),
            ([*write, " #bytes #sl #iterations BW peak[Gb/sec] BW average[Gb/sec] MsgRate[Mpps]",
              " 4096 3 100 8.40 8.39 0.256000"], 8.39),
            ([*send, " #bytes #iterations t_avg[usec] tps average", " 2 500000 1.50 333333.33"], 1.5),
            ([*send, LATENCY, "#, usec", "1, 1.9", "2, 2", RULE, *SEND[-3:], " 1 0 0 812 44 7 0"], 1.25),
        ):
            self.assertEqual([row[2] for row in measured(self, lines)], [expected], lines[-1])

    def test_a_command_line_stands_in_for_missing_settings(self):
        whole = compare(self, settings("RDMA_Write BW Test", depth=2, qps=3) + WRITE[-4:])
        for command in "$ ib_write_bw -Ft 2 -q3 -m 1024 n2", "+ ./ib_write_bw --tx-depth=2 --qp 3 --mtu=1024 | tail":
            self.assertEqual(compare(self, [command, *WRITE[-4:]]), whole)
        self.assertNotEqual(compare(self, WRITE), whole)

    def test_what_cannot_be_repeated_is_skipped_with_its_cause(self):
        for lines, cause in (([line.replace(": RC", ": DC") for line in WRITE], "the transport 'dc'"),
                             ([line.replace("Write", "Write_imm") for line in WRITE], "immediate data"),
                             (["$ ib_write_bw --rate_limit=10 n2", *WRITE], "a rate limit"),
                             (["$ ib_send_lat -C n2", *SEND], "times in CPU cycles"),
                             ([*WRITE[:-3], " 1024  100  40.00  4"], "a row that is cut short"),
                             ([*WRITE[:-3], " 1024  100  0.00  -nan  -nan"], "a row that is cut short")):
            self.assertIn("skipped, because of " + cause, stderr_of(self, SEND + lines, status=0))

    def test_a_command_line_may_be_continued(self):
        whole = compare(self, ["$ ib_write_bw -b -q 3 n2", *WRITE[-4:]])
        for lines in (["$ ib_write_bw -q \\", "  3 \\", "  -b n2"], ["$ ib_write_bw \\", "> -b -q 3 n2 # not -t 1"],
                      ["n1 | $ ib_write_bw -q 3 \\", "n1 | > -b n2"]):
            self.assertEqual(compare(self, lines + WRITE[-4:]), whole, lines)
        self.assertEqual(measured(self, ["$ ib_write_bw \\", "  --rate_limit=5 n2", *WRITE, *SEND]), SEND_ROWS)

    def test_a_loops_options_hold_until_the_next_prompt(self):
        for loop in (["$ for i in 1 2; do ib_write_bw --rate_limit=5 n2; ib_send_lat n2; done"],
                     ["$ for i in 1 2", "> do", "> ib_write_bw \\", "> --rate_limit=5 n2", "> ib_send_lat n2",
                      "> done"],
                     ["$ seq 2 | xargs -I{} ib_write_bw --rate_limit=5 n2"]):
            for prompt in "me@n1:~$ ./run.sh", "[root@n1 ~]# ./run.sh", "ib_write_bw n2":
                lines = [*loop, *WRITE, *SEND, "next: ib_write_bw", *WRITE, prompt, *WRITE]
                self.assertEqual(measured(self, lines), SEND_ROWS + WRITE_ROWS, (loop, prompt))
        self.assertEqual(measured(self, ["$ while :;do ib_send_lat -C n2;done", *SEND, *SEND, *WRITE]), WRITE_ROWS)
        self.assertEqual(measured(self, ["$ ib_write_bw --rate_limit=5 n2", *WRITE, *WRITE]), WRITE_ROWS)

    def test_a_description_needs_somewhere_to_go(self):
        result = self.rnicsim("calibrate", "--description", "lab", self.write("log", "\n".join(SEND)), status=2)
        self.assertIn("needs -o or --plot", result.stderr)

    def test_a_row_that_contradicts_itself_is_refused(self):
        self.assertIn("log:13: the bandwidth is", stderr_of(self, [line.replace("Gb/", "MB/") for line in WRITE]))

    def test_json_may_be_reformatted_joined_or_without_quotes(self):
        other = {"test_info": {"test": "RDMA_Read_BW_Test", "TX_depth": 16}, "results": {"MsgSize": 64, "MsgRate": 2.5}}
        for options in {"indent": 1}, {"separators": (",", ":")}, {"sort_keys": True}:
            text = json.dumps([REPORT, other], **options)
            for spelling in text, text.replace('"', ""):
                self.assertEqual(measured(self, spelling), SEND_ROWS + [("read_bw", 64, 1.28)], spelling)


class MeasurementTables(ProgramTest):
    def test_they_read_alike_however_they_were_saved(self):
        for text in ("test,bytes,metric,value\nwrite_lat,2048,lat_typical_us,2.125\nread_bw,64,bw_avg_gbps,0.5\n",
                     '"# rnicsim measurements, format 1";;;\r\nTest;Bytes;Metric;Value;\r\n'
                     "write_lat;2.048;lat_typical_us;2,125;\r\n;;;;\r\nread_bw;64;bw_avg_gbps;0,5;\r\n",
                     'Lab 3\n\n"value"\t"metric"\t"size"\t"test"\tnote\n'
                     '2125 ns\tLAT_TYPICAL_US\t2 KiB\tib_write_lat\t1\n'
                     "500 Mb/s\tbw avg gbps\t64.0\tRead BW\n"):
            self.assertEqual([(row["test"], row["bytes"], row["measured"]) for row in compare(self, text)],
                             [("write_lat", 2048, 2.125), ("read_bw", 64, 0.5)], text)

    def test_their_settings_are_obeyed(self):
        table = "test,bytes,metric,value,qps,txDepth,mtu,iterations\nwrite_bw,1024,bw_avg_gbps,40,2,2,1024,50\n"
        log = [*settings("RDMA_Write BW Test", depth=2, qps=2), BANDWIDTH, bandwidth_row(1024, 40)]
        self.assertEqual(compare(self, table)[0]["model"], compare(self, log)[0]["model"])

    def test_columns_of_units_are_obeyed(self):
        for header in "test,size,unit,metric,value,unit", "test,size,size_unit,metric,value,Units":
            lines = [header, "send_lat,2,B,lat_avg_us,1250,ns", "send_lat,2,,lat_avg_us,1.25,usec",
                     "write_bw,1,KiB,bw_avg_gbps,40000,Mb/s", "write_bw,4,KiB,bw_avg_gbps,80,Gb/sec"]
            self.assertEqual(measured(self, lines), SEND_ROWS * 2 + WRITE_ROWS)

    def test_r_and_pandas_spell_flags_and_empty_cells_their_way(self):
        def results(title, *cells):
            rows = [f"write_bw,4096,bw_avg_gbps,80,{pair}" for pair in cells]
            return compare(self, ["test,bytes,metric,value,qps," + title, *rows])
        clean = results("bidirectional", "2,true", ",false", ",")
        self.assertEqual(results("bidirectional", "2.0,1.0", "<NA>,0.0", "NA,NA"), clean)
        self.assertEqual(results("duplex", "2,TRUE", ",FALSE", ","), clean)

    def test_a_mistake_gets_its_line_and_cause(self):
        header = "test;bytes;metric;value"
        for lines, message in (([header, "write_lat;2;lat_typical_us;1.580"], "column 'value': '1.580' is ambiguous"),
                               ([header, "write_lat;2;bw_avg_gbps;1"], "log:2: write_lat does not measure bw_avg_gbps"),
                               ([header, "write_lat;2;lat_avg_us;"], "log:2: column 'value': the value is missing"),
                               ([header, "write_lat;2;lat_avg_us;n/a"], "log:2: 'n/a' is not a number"),
                               ([header + ";depth", "write_bw;2;bw_avg_gbps;1;4"], "may be a setting of the test"),
                               ([header, "write_lat;2;lat_avg_us;NA"], "log:2: 'NA' is not a number"),
                               ([header + ";both", "write_bw;2;bw_avg_gbps;1;TRUE"], "may be a setting of the test"),
                               ([header + ";unit", "write_lat;2;lat_avg_us;1 us;ns"], "does not have the unit"),
                               (["test,metric,value", "write_lat,lat_avg_us,1"], "the column 'bytes' is missing"),
                               (["# rnicsim measurements, format 2", header], "reads format 1")):
            self.assertIn(message, stderr_of(self, lines))
