// The responder against the golden peer, by DPI. It runs the conformance suite; or, with +writes=N, a test of its own.
// +offer=WORDS adds to what the suite is told, and +pcap=FILE captures the frames.
`timescale 1ns / 1ps
module testbench;
  import rnicsim_pkg::*;

  localparam int WIDTH = 64;
  localparam logic [23:0] QP = 5;
  localparam logic [31:0] KEY = 32'h1234;
  localparam logic [63:0] BASE = 64'h8000_0000;

  logic clk = 0, rst = 1;
  initial forever #2 clk = !clk;

  logic [WIDTH-1:0] down_data, up_data, mem_data;
  logic [WIDTH/8-1:0] down_keep, up_keep, mem_strobe;
  logic down_valid, down_ready, down_last, up_valid, up_ready, up_last;
  logic enable = 0, writable;
  logic [23:0] peer_qp, first_psn;
  logic [12:0] mtu;
  logic [31:0] size, mem_offset;
  chandle peer;

  write_responder #(.WIDTH(WIDTH)) responder (
      .qp(QP), .key(KEY), .base(BASE),
      .s_axis_tdata(down_data), .s_axis_tkeep(down_keep), .s_axis_tvalid(down_valid), .s_axis_tready(down_ready),
      .s_axis_tlast(down_last),
      .m_axis_tdata(up_data), .m_axis_tkeep(up_keep), .m_axis_tvalid(up_valid), .m_axis_tready(up_ready),
      .m_axis_tlast(up_last), .*);

  rnicsim_axis_peer #(.WIDTH(WIDTH), .STALL_PERCENT(20), .GAP_PERCENT(10)) streams (
      .s_axis_tdata(up_data), .s_axis_tkeep(up_keep), .s_axis_tvalid(up_valid), .s_axis_tready(up_ready),
      .s_axis_tlast(up_last),
      .m_axis_tdata(down_data), .m_axis_tkeep(down_keep), .m_axis_tvalid(down_valid), .m_axis_tready(down_ready),
      .m_axis_tlast(down_last), .*);

  byte unsigned memory[65536];
  initial forever @(posedge clk)
    for (int lane = 0; lane < WIDTH / 8; lane++)
      if (mem_strobe[lane]) memory[16'(mem_offset+lane)] = mem_data[8*lane+:8];

  /* verilator lint_off UNUSEDSIGNAL */
  task automatic connect(rnicsim_connection_t connection);
    peer_qp = 24'(connection.peer_qp);
    first_psn = 24'(connection.receive_psn);
    mtu = 13'(connection.mtu);
    size = 32'(connection.bytes);
    writable = (32'(connection.access) & RNICSIM_REMOTE_WRITE) != 0;
    @(negedge clk) enable = 1;
  endtask
  /* verilator lint_on UNUSEDSIGNAL */

  task automatic run_suite();
    string more = "";
    chandle suite;
    rnicsim_call_t call;
    int kind = RNICSIM_WAIT;
    void'($value$plusargs("offer=%s", more));
    // The responder stores a whole packet before it answers.
    more = $sformatf("responder=write patience=%0dns %s", 256_000 / WIDTH, more);
    suite = rnicsim_made(rnicsim_suite_create(peer, more));
    while (kind != RNICSIM_FINISHED) begin
      @(negedge clk) kind = rnicsim_suite_next(suite, call);
      rnicsim_must(kind);
      if (kind == RNICSIM_CONNECT) begin
        connect(call.connection);
        call.qp = 64'(QP);
        call.address = BASE;
        call.key = 64'(KEY);
      end
      if (kind == RNICSIM_DISCONNECT) enable = 0;
      for (int index = 0; index < int'(call.length); index++) begin
        logic [15:0] at = 16'(call.address - BASE) + 16'(index);
        if (kind == RNICSIM_WRITE_MEMORY) memory[at] = 8'(rnicsim_suite_get_byte(suite, index));
        if (kind == RNICSIM_READ_MEMORY) rnicsim_must(rnicsim_suite_set_byte(suite, index, memory[at]));
      end
      if (kind >= RNICSIM_CONNECT) rnicsim_must(rnicsim_suite_answer(suite, call));
    end
    $write("%s", rnicsim_suite_report(suite));
    if (rnicsim_suite_count(suite, RNICSIM_FAIL) != 0) $fatal(1, "the design is not conformant");
    rnicsim_must(rnicsim_suite_destroy(suite));
  endtask

  // WRITEs of 4 KiB, one frame in a hundred of which is lost.
  task automatic write_under_loss(int count);
    localparam longint unsigned SOURCE = 64'h1000;
    rnicsim_request_t request = '0;
    rnicsim_connection_t connection = '0;
    /* verilator lint_off UNUSEDSIGNAL */
    rnicsim_completion_t completion;
    /* verilator lint_on UNUSEDSIGNAL */
    int qp = rnicsim_qp_create(peer, "");
    connection.peer_qp = 64'(qp);
    connection.mtu = 1024;
    connection.bytes = 4096;
    connection.access = 64'(RNICSIM_REMOTE_WRITE);
    connect(connection);
    rnicsim_must(rnicsim_qp_connect(peer, qp, $sformatf("design_qp=%0d mtu=1024 timeout=2", QP)));
    rnicsim_must(rnicsim_peer_add_fault(peer, "drop probability=1%"));
    if (rnicsim_region_create(peer, SOURCE, 4096, 0, RNICSIM_ANY_KEY) < 0) $fatal(1, "%s", rnicsim_error());
    request.opcode = RNICSIM_WRITE;
    request.address = SOURCE;
    request.length = 4096;
    request.remote_address = BASE;
    request.remote_key = 64'(KEY);
    for (int number = 1; number <= count; number++) begin
      rnicsim_must(rnicsim_memory_write(peer, SOURCE + 4095, 512'(number), 1));
      rnicsim_must(rnicsim_post_send(peer, qp, request));
      while (rnicsim_poll(peer, qp, completion) == 0) repeat (16) @(negedge clk);
      if (completion.status != RNICSIM_SUCCESS || memory[4095] != 8'(number)) $fatal(1, "WRITE %0d has failed", number);
    end
    $display("%0d WRITEs have arrived by %0d us", count, $time / 1000);
  endtask

  initial begin
    string pcap;
    int writes;
    chandle ending;
    peer = rnicsim_made(rnicsim_peer_create(""));
    if ($value$plusargs("pcap=%s", pcap)) rnicsim_must(rnicsim_peer_capture(peer, pcap));
    repeat (2) @(negedge clk);
    rst = 0;
    if ($value$plusargs("writes=%d", writes)) write_under_loss(writes);
    else run_suite();
    ending = peer;
    peer = null;
    if (rnicsim_peer_destroy(ending) != 0) $fatal(1, "the design has broken a rule");
    $finish;
  end
endmodule
