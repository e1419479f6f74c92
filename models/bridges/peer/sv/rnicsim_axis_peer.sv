// Puts a peer of rnicsim_pkg on two AXI-Stream ports, and steps it on each rising edge. The first byte of a frame is
// in the lowest bits. The peer's setting `framing` says whether a frame is all of an Ethernet frame, without its FCS,
// or only the UDP payload.
/* verilator lint_off TIMESCALEMOD */
module rnicsim_axis_peer
  import rnicsim_pkg::*;
#(
    parameter int WIDTH = 64,               // bits: a multiple of 8, up to 512
    parameter int STALL_PERCENT = 0,        // of the cycles, in which s_axis_tready is low
    parameter int GAP_PERCENT = 0,          // of the cycles, in which no new beat is offered
    parameter int unsigned SEED = 1,        // of those two
    parameter longint CLOCK_PERIOD_PS = 0,  // counts the time in cycles; with 0 it is $realtime
    parameter bit STOP_ON_ERROR = 1         // $error when the design breaks a rule
) (
    input logic clk,
    input logic rst,     // frames that are under way are cut short
    input chandle peer,  // while it is null, nothing moves

    // From the design.
    input  logic [WIDTH-1:0]   s_axis_tdata,
    input  logic [WIDTH/8-1:0] s_axis_tkeep,
    input  logic               s_axis_tvalid,
    output logic               s_axis_tready,
    input  logic               s_axis_tlast,

    // To the design.
    output logic [WIDTH-1:0]   m_axis_tdata,
    output logic [WIDTH/8-1:0] m_axis_tkeep,
    output logic               m_axis_tvalid,
    input  logic               m_axis_tready,
    output logic               m_axis_tlast
);
  localparam int LANES = WIDTH / 8;

  longint cycles = 0;
  longint errors = 0;
  int unsigned random = SEED;
  bit giving = 0, taking = 0;  // within a frame

  initial begin
    if (WIDTH % 8 != 0 || WIDTH < 8 || WIDTH > 512) $fatal(1, "WIDTH must be a multiple of 8, up to 512");
    if (STALL_PERCENT < 0 || STALL_PERCENT > 99 || GAP_PERCENT < 0 || GAP_PERCENT > 99)
      $fatal(1, "STALL_PERCENT and GAP_PERCENT must be from 0 to 99");
  end

  /* verilator lint_off BLKSEQ */
  // A generator of its own gives the same run in every simulator.
  function automatic bit chance(int percent);
    if (percent == 0) return 0;
    random = random * 1664525 + 1013904223;
    return (random >> 8) % 100 < percent;
  endfunction

  // In two parts, because Verilator 5.006 cuts a real down to 32 bits.
  function automatic longint picoseconds();
    real milliseconds;
    int whole;
    if (CLOCK_PERIOD_PS != 0) return cycles * CLOCK_PERIOD_PS;
    milliseconds = $realtime / 1us / 1000;
    whole = $rtoi(milliseconds);
    return 64'(whole) * 1_000_000_000 + 64'($rtoi((milliseconds - whole) * 1e9 + 0.5));
  endfunction

  function automatic void give_beat();
    rnicsim_bytes_t bytes = 512'(s_axis_tdata);
    int unsigned count = LANES;
    if (s_axis_tkeep != '1) begin
      count = 0;
      for (int lane = 0; lane < LANES; lane++) begin
        if (s_axis_tkeep[lane]) begin
          bytes[8*count+:8] = s_axis_tdata[8*lane+:8];
          count++;
        end
      end
    end
    rnicsim_must(rnicsim_peer_give(peer, bytes, count, int'(s_axis_tlast)));
    giving = !s_axis_tlast;
    if (STOP_ON_ERROR && s_axis_tlast) begin
      longint so_far = rnicsim_peer_errors(peer);
      if (so_far > errors) $error("the design has broken a rule of RoCE");
      errors = so_far;
    end
  endfunction

  always @(posedge clk) begin
    /* verilator lint_off UNUSEDSIGNAL */
    rnicsim_bytes_t bytes;
    /* verilator lint_on UNUSEDSIGNAL */
    int waiting, count, is_last;
    cycles++;
    waiting = 0;
    if (peer != null) begin
      waiting = rnicsim_peer_step(peer, picoseconds());
      rnicsim_must(waiting);
    end
    if (rst || peer == null) begin
      if (peer != null && giving) rnicsim_must(rnicsim_peer_give(peer, '0, 0, 1));
      while (peer != null && taking) begin
        count = rnicsim_peer_take(peer, bytes, 64, is_last);
        taking = count > 0 && is_last == 0;
      end
      {giving, taking} = '0;
      s_axis_tready <= 0;
      m_axis_tvalid <= 0;
    end else begin
      if (s_axis_tvalid && s_axis_tready) give_beat();
      s_axis_tready <= !chance(STALL_PERCENT);
      if (!m_axis_tvalid || m_axis_tready) begin
        m_axis_tvalid <= 0;
        if (waiting != 0) begin
          if (!chance(GAP_PERCENT)) begin
            count = rnicsim_peer_take(peer, bytes, LANES, is_last);
            rnicsim_must(count);
            taking = is_last == 0;
            m_axis_tdata  <= bytes[WIDTH-1:0];
            m_axis_tkeep  <= ~({LANES{1'b1}} << count);
            m_axis_tlast  <= is_last != 0;
            m_axis_tvalid <= 1;
          end
        end
      end
    end
  end
  /* verilator lint_on BLKSEQ */
endmodule
/* verilator lint_on TIMESCALEMOD */
