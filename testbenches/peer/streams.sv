// Pairs of peers, face to face on streams of several widths and framings. One writes to the other and reads it back.
module streams_pair
  import rnicsim_pkg::*;
#(parameter int WIDTH = 8, parameter longint CLOCK_PERIOD_PS = 0) (input logic clk, input string framing, output logic done);
  logic [WIDTH-1:0] data[2];
  logic [WIDTH/8-1:0] keep[2];
  logic valid[2], ready[2], last[2];
  logic rst = 0;
  chandle one, other;

  rnicsim_axis_peer #(.WIDTH(WIDTH), .STALL_PERCENT(30), .GAP_PERCENT(30), .CLOCK_PERIOD_PS(CLOCK_PERIOD_PS)) first (
      clk, rst, one, data[1], keep[1], valid[1], ready[1], last[1], data[0], keep[0], valid[0], ready[0], last[0]);
  rnicsim_axis_peer #(.WIDTH(WIDTH), .STALL_PERCENT(50), .SEED(7), .CLOCK_PERIOD_PS(CLOCK_PERIOD_PS)) second (
      clk, rst, other, data[0], keep[0], valid[0], ready[0], last[0], data[1], keep[1], valid[1], ready[1], last[1]);

  initial begin
    rnicsim_request_t request = '0;
    rnicsim_completion_t completion;
    rnicsim_bytes_t found;
    automatic rnicsim_bytes_t sent = {16{32'h01234567}} ^ 512'(WIDTH);
    done = 0;
    @(negedge clk);
    one = rnicsim_made(rnicsim_peer_create({"framing=", framing}));
    other = rnicsim_made(rnicsim_peer_create({"ip=10.0.0.1 design_ip=10.0.0.2 framing=", framing}));
    rnicsim_must(rnicsim_qp_create(one, "number=3"));
    rnicsim_must(rnicsim_qp_create(other, "number=0xabcdef"));
    rnicsim_must(rnicsim_qp_connect(one, 3, "design_qp=0xabcdef mtu=256 timeout=2"));
    rnicsim_must(rnicsim_qp_connect(other, 'habcdef, "design_qp=3 mtu=256"));
    rnicsim_must(rnicsim_peer_add_fault(one, "drop ack nth=1"));
    void'(rnicsim_region_create(one, 0, 4096, 0, RNICSIM_ANY_KEY));
    request.remote_key = rnicsim_region_create(other, 'h1000, 4096, RNICSIM_REMOTE_ALL, RNICSIM_ANY_KEY);
    rnicsim_must(rnicsim_memory_write(one, 537, sent, 64));
    if (rnicsim_memory_write(one, 0, sent, 65) != -1) $fatal(1, "65 bytes were taken");
    request.remote_address = 'h1000;
    request.length = 601;
    for (int step = 0; step < 2; step++) begin
      request.id = 64'(step) + 7;
      request.opcode = step == 0 ? RNICSIM_WRITE : RNICSIM_READ;
      request.address = step * 1000;
      rnicsim_must(rnicsim_post_send(one, 3, request));
      while (rnicsim_poll(one, 3, completion) == 0) @(negedge clk);
      if (completion.status != RNICSIM_SUCCESS || completion.id != request.id) $fatal(1, "step %0d has failed", step);
    end
    rnicsim_must(rnicsim_memory_read(one, 1537, found, 64));
    if (found != sent) $fatal(1, "other bytes have come back");
    rnicsim_must(rnicsim_peer_give(one, '0, 3, 1));
    if (rnicsim_peer_finding(one) != "frame-length") $fatal(1, "three bytes were taken for a frame");
    $display("%0d bits, %s: right", WIDTH, framing);
    done = 1;
  end
endmodule

module streams;
  logic clk = 0;
  logic [3:0] done;
  initial forever #2000 clk = !clk;
  streams_pair #(8) narrow (clk, "ethernet", done[0]);
  streams_pair #(24, 4000) odd (clk, "no-icrc", done[1]);
  streams_pair #(512) wide (clk, "ethernet", done[2]);
  streams_pair #(512, 4000) payloads (clk, "udp-payload", done[3]);
  initial begin
    repeat (100_000) @(posedge clk) if (&done) $finish;
    if (!(&done)) $fatal(1, "not all have ended");
  end
endmodule
