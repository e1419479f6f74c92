// A small RoCEv2 responder for RDMA WRITEs on one RC QP, over IPv4. It stores a frame, judges it, copies its payload
// to memory, and answers. The streams carry Ethernet frames without FCS, the first byte in the lowest bits.
`timescale 1ns / 1ps
module write_responder #(
    parameter int WIDTH = 64,
    parameter logic [47:0] MAC = 48'h02_00_0a_00_00_01,
    parameter logic [31:0] IP = 32'h0a_00_00_01
) (
    input logic clk,
    input logic rst,

    // The connection. It begins when `enable` rises; the rest must then stay as it is.
    input logic        enable,
    input logic [23:0] qp,
    input logic [23:0] peer_qp,
    input logic [23:0] first_psn,
    input logic [12:0] mtu,
    input logic [31:0] key,
    input logic [63:0] base,
    input logic [31:0] size,
    input logic        writable,

    input  logic [WIDTH-1:0]   s_axis_tdata,
    input  logic [WIDTH/8-1:0] s_axis_tkeep,
    input  logic               s_axis_tvalid,
    output logic               s_axis_tready,
    input  logic               s_axis_tlast,

    output logic [WIDTH-1:0]   m_axis_tdata,
    output logic [WIDTH/8-1:0] m_axis_tkeep,
    output logic               m_axis_tvalid,
    input  logic               m_axis_tready,
    output logic               m_axis_tlast,

    // The region's memory, by any byte offset. It takes a write in every cycle.
    output logic [31:0]        mem_offset,
    output logic [WIDTH-1:0]   mem_data,
    output logic [WIDTH/8-1:0] mem_strobe
);
  localparam int LANES = WIDTH / 8;
  localparam int LONGEST = 4224, HEADERS = 70, ANSWER = 62;  // bytes: of a frame, up to the RETH's end, of an ACK
  localparam int IP_AT = 14, UDP_AT = 34, BTH_AT = 42, RETH_AT = 54;
  localparam logic [7:0] FIRST = 8'h06, MIDDLE = 8'h07, LAST = 8'h08, ONLY = 8'h0a, ACKNOWLEDGE = 8'h11;
  localparam logic [7:0] ACK = 8'h1f, NAK_SEQUENCE = 8'h60, NAK_INVALID = 8'h61, NAK_ACCESS = 8'h62;
  localparam logic [31:0] CRC_START = 32'hdebb20e3;  // after the eight bytes of ones that the ICRC begins with
  localparam logic [31:0] CRC_OF_SOUND_FRAME = 32'hdebb20e3;

  typedef enum logic [1:0] {RECEIVE, JUDGE, COPY, ANSWERING} state_t;
  state_t state;
  logic [7:0] frame[LONGEST];
  logic [8*HEADERS-1:0] headers;  // in the wire's order: the first byte is in the highest bits
  logic [31:0] crc;
  int position;                   // of the beat, within the frame or the answer
  logic [8*ANSWER-1:0] answer;

  logic [23:0] expected_psn, msn;
  logic nak_sent, failed, in_message;
  logic [31:0] offset, bytes_left;  // of the open message

  wire [47:0] destination_mac, source_mac;
  wire [15:0] ethertype, ip_length, source_port, destination_port, pkey;
  wire [7:0] ip_version, protocol, opcode;
  wire [31:0] source_ip, destination_ip, request_key, request_length;
  wire [1:0] pad;
  wire [3:0] version;
  wire [23:0] destination_qp, psn;
  wire ack_request;
  wire [63:0] request_address;
  /* verilator lint_off UNUSEDSIGNAL */
  wire [112:0] other;
  /* verilator lint_on UNUSEDSIGNAL */
  assign {destination_mac, source_mac, ethertype,
          ip_version, other[7:0], ip_length, other[47:8], protocol, other[63:48], source_ip, destination_ip,
          source_port, destination_port, other[95:64],
          opcode, other[97:96], pad, version, pkey, other[105:98], destination_qp, ack_request, other[112:106], psn,
          request_address, request_key, request_length} = headers;

  wire opens = opcode == FIRST || opcode == ONLY;
  wire closes = opcode == LAST || opcode == ONLY;
  wire [31:0] payload_at = opens ? HEADERS : RETH_AT;
  wire [31:0] frame_end = IP_AT + 32'(ip_length);
  wire [31:0] payload = frame_end - 4 - 32'(pad) - payload_at;
  wire [31:0] due = opens ? request_length : bytes_left;
  wire [23:0] distance = psn - expected_psn;

  wire is_ours = destination_mac == MAC && ethertype == 16'h0800 && ip_version == 8'h45 && protocol == 17 &&
                 destination_ip == IP && destination_port == 4791 && version == 0 && destination_qp == qp;
  wire is_request = opcode < 8'h20 && (opcode < 8'h0d || opcode > 8'h12);
  wire is_sound = crc == CRC_OF_SOUND_FRAME;
  wire is_member = (pkey & 16'h7fff) == 16'h7fff;
  wire is_duplicate = distance[23];
  wire is_in_order = in_message ? opcode == MIDDLE || opcode == LAST : opens;
  wire has_its_length = closes ? payload == due && payload <= 32'(mtu) : payload == 32'(mtu) && payload < due;
  wire is_in_range = request_address >= base && request_length <= size &&
                     request_address - base <= {32'b0, size - request_length};
  wire is_allowed = !opens || request_length == 0 || (request_key == key && writable && is_in_range);

  // The ICRC takes ones in place of what a router may change.
  function automatic logic [31:0] crc_after(logic [31:0] so_far, int at, logic [7:0] value);
    logic varies;
    logic [31:0] sum;
    varies = at == IP_AT + 1 || at == IP_AT + 8 || at == IP_AT + 10 || at == IP_AT + 11 ||
             at == UDP_AT + 6 || at == UDP_AT + 7 || at == BTH_AT + 4;
    sum = so_far ^ {24'b0, varies ? 8'hff : value};
    for (int bit_number = 0; bit_number < 8; bit_number++) sum = (sum >> 1) ^ (sum[0] ? 32'hedb88320 : 32'b0);
    return sum;
  endfunction

  function automatic logic [8*ANSWER-1:0] answer_with(logic [7:0] syndrome, logic [23:0] about, logic [23:0] messages);
    logic [8*(ANSWER-4)-1:0] body;
    logic [19:0] checksum;
    logic [31:0] icrc;
    checksum = 20'h4500 + 20'd48 + 20'h4000 + 20'h4011 + 20'(IP[31:16]) + 20'(IP[15:0]) +
               20'(source_ip[31:16]) + 20'(source_ip[15:0]);
    repeat (2) checksum = 20'(checksum[15:0]) + 20'(checksum[19:16]);
    body = {source_mac, MAC, 16'h0800,
            16'h4500, 16'd48, 32'h4000, 16'h4011, ~checksum[15:0], IP, source_ip,
            source_port, 16'd4791, 16'd28, 16'b0,
            ACKNOWLEDGE, 8'b0, 16'hffff, 8'b0, peer_qp, 8'b0, about,
            syndrome, messages};
    icrc = CRC_START;
    for (int at = IP_AT; at < ANSWER - 4; at++) icrc = crc_after(icrc, at, body[8*(ANSWER-5-at)+:8]);
    return {body, ~icrc[7:0], ~icrc[15:8], ~icrc[23:16], ~icrc[31:24]};
  endfunction

  task automatic respond(logic [7:0] syndrome, logic [23:0] about, logic [23:0] messages);
    answer <= answer_with(syndrome, about, messages);
    position <= 0;
    state <= ANSWERING;
  endtask

  task automatic refuse(logic [7:0] syndrome);
    failed <= 1;
    respond(syndrome, psn, msn);
  endtask

  task automatic await_frame;
    crc <= CRC_START;
    position <= 0;
    state <= RECEIVE;
  endtask

  task automatic receive_beat;
    logic [31:0] sum;
    logic [7:0] value;
    int at;
    sum = crc;
    for (int lane = 0; lane < LANES; lane++) begin
      at = position + lane;
      value = s_axis_tdata[8*lane+:8];
      if (s_axis_tkeep[lane] && at < LONGEST) begin
        frame[at] <= value;
        if (at < HEADERS) headers[8*(HEADERS-1-at)+:8] <= value;
        // Ethernet's padding may follow the packet, but not within the first beat.
        if (at >= IP_AT && (at < RETH_AT + 4 || position == 0 || at < frame_end)) sum = crc_after(sum, at, value);
      end
    end
    crc <= sum;
    position <= position + LANES;
    if (s_axis_tlast) state <= JUDGE;
  endtask

  task automatic judge;
    if (!enable || failed || !is_ours || !is_request || !is_sound || !is_member) begin
      await_frame();
    end else if (is_duplicate) begin
      respond(ACK, expected_psn - 1, msn);
    end else if (distance != 0) begin
      nak_sent <= 1;
      if (nak_sent) await_frame();
      else respond(NAK_SEQUENCE, expected_psn, msn);
    end else if (!is_in_order || !has_its_length) begin
      refuse(NAK_INVALID);
    end else if (!is_allowed) begin
      refuse(NAK_ACCESS);
    end else begin
      if (opens) offset <= 32'(request_address - base);
      bytes_left <= due - payload;
      position <= 0;
      state <= COPY;
    end
  endtask

  task automatic copy_beat;
    logic [23:0] messages;
    mem_offset <= offset + position;
    for (int lane = 0; lane < LANES; lane++) begin
      mem_data[8*lane+:8] <= position + lane < payload + 32'(pad) ? frame[payload_at+position+lane] : 8'b0;
      mem_strobe[lane] <= position + lane < payload;
    end
    position <= position + LANES;
    if (position + LANES >= payload + 32'(pad)) begin
      messages = msn + 24'(closes);
      msn <= messages;
      offset <= offset + payload;
      expected_psn <= psn + 1;
      nak_sent <= 0;
      in_message <= !closes;
      if (ack_request) respond(ACK, psn, messages);
      else await_frame();
    end
  endtask

  assign s_axis_tready = state == RECEIVE;
  assign m_axis_tvalid = state == ANSWERING;
  assign m_axis_tlast = position + LANES >= ANSWER;
  for (genvar lane = 0; lane < LANES; lane++) begin : lanes
    assign m_axis_tkeep[lane] = position + lane < ANSWER;
    assign m_axis_tdata[8*lane+:8] = m_axis_tkeep[lane] ? answer[8*(ANSWER-1-position-lane)+:8] : 8'b0;
  end

  always @(posedge clk) begin
    mem_strobe <= '0;
    case (state)
      RECEIVE: if (s_axis_tvalid) receive_beat();
      JUDGE: judge();
      COPY: copy_beat();
      ANSWERING: if (m_axis_tready && m_axis_tlast) await_frame();
                 else if (m_axis_tready) position <= position + LANES;
    endcase
    if (!enable) begin
      expected_psn <= first_psn;
      msn <= 0;
      {nak_sent, failed, in_message} <= '0;
    end
    if (rst) await_frame();
  end
endmodule
