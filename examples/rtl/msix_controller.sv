// An MSI-X controller: the vector table, the pending bits, and a timer for each vector that spaces its messages.
// The ports are those of rnicsim::pcie::MsixRtl.
module msix_controller #(
    parameter int VECTORS = 3,
    parameter logic [31:0] PENDING_OFFSET = 32'h2000
) (
    input logic clk,
    input logic reset,
    input logic enabled,
    input logic function_masked,
    input logic [31:0] moderation_cycles,
    input logic [VECTORS-1:0] raise_vector,

    input  logic selected,
    input  logic write,
    input  logic [31:0] offset,
    input  logic [31:0] write_data,
    output logic ready,
    output logic undefined,
    output logic [31:0] read_data,

    output logic message,
    output logic [$clog2(VECTORS)-1:0] message_vector,
    output logic [63:0] message_address,
    output logic [31:0] message_data,

    output logic [VECTORS-1:0] pending,
    output logic busy
);
  typedef logic [$clog2(VECTORS)-1:0] vector_t;

  logic [63:0] address[VECTORS];
  logic [31:0] data[VECTORS];
  logic [31:0] quiet[VECTORS];  // cycles until the vector may send again
  logic [VECTORS-1:0] masked;

  // The table and the pending bits, as software sees them.
  wire in_table = offset < 16 * VECTORS;
  wire in_pending_bits = offset[31:3] == PENDING_OFFSET[31:3];
  wire vector_t entry = vector_t'(offset >> 4);
  wire [63:0] pending_bits = 64'(pending);

  always_ff @(posedge clk) begin
    ready <= selected && !reset;
    undefined <= !(in_table || (in_pending_bits && !write));
    if (!in_table) read_data <= offset[2] ? pending_bits[63:32] : pending_bits[31:0];
    else
      case (offset[3:2])
        0: read_data <= address[entry][31:0];
        1: read_data <= address[entry][63:32];
        2: read_data <= data[entry];
        3: read_data <= 32'(masked[entry]);
      endcase

    if (reset) begin
      address <= '{default: '0};
      data <= '{default: '0};
      masked <= '1;
    end else if (selected && write && in_table)
      case (offset[3:2])
        0: address[entry][31:0] <= write_data;
        1: address[entry][63:32] <= write_data;
        2: data[entry] <= write_data;
        3: masked[entry] <= write_data[0];
      endcase
  end

  // One message a cycle, the lowest vector first.
  wire [VECTORS-1:0] waiting = enabled && !function_masked ? pending & ~masked : '0;
  logic sending;
  vector_t chosen;

  always_comb begin
    sending = 1'b0;
    chosen = '0;
    busy = |waiting;
    for (int v = VECTORS - 1; v >= 0; v--) begin
      if (quiet[v] != 0) busy = 1'b1;
      if (waiting[v] && quiet[v] <= 1) begin
        sending = 1'b1;
        chosen = vector_t'(v);
      end
    end
  end

  always_ff @(posedge clk) begin
    message <= sending && !reset;
    message_vector <= chosen;
    message_address <= address[chosen];
    message_data <= data[chosen];
    for (int v = 0; v < VECTORS; v++) begin
      if (reset) begin
        pending[v] <= 1'b0;
        quiet[v] <= '0;
      end else if (sending && chosen == vector_t'(v)) begin
        pending[v] <= raise_vector[v];
        quiet[v] <= moderation_cycles;
      end else begin
        pending[v] <= pending[v] || raise_vector[v];
        if (quiet[v] != 0) quiet[v] <= quiet[v] - 1;
      end
    end
  end
endmodule
