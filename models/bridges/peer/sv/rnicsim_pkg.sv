// <rnicsim/peer.h> for SystemVerilog, by DPI-C. That header says what each function does. Link with -lrnicsim_peer.
/* verilator lint_off TIMESCALEMOD */
/* verilator lint_off UNUSEDPARAM */
package rnicsim_pkg;

  localparam longint RNICSIM_NEVER = 64'h7fff_ffff_ffff_ffff;
  localparam longint RNICSIM_ANY_KEY = -2;

  localparam int RNICSIM_REMOTE_WRITE = 2, RNICSIM_REMOTE_READ = 4, RNICSIM_REMOTE_ATOMIC = 8, RNICSIM_REMOTE_ALL = 14;
  localparam int RNICSIM_INIT = 1, RNICSIM_RTS = 3, RNICSIM_SQE = 5, RNICSIM_ERROR = 6;
  localparam int RNICSIM_PASS = 0, RNICSIM_FAIL = 1, RNICSIM_NOT_OFFERED = 2;
  localparam int RNICSIM_WAIT = 0, RNICSIM_FINISHED = 1, RNICSIM_CONNECT = 2, RNICSIM_DISCONNECT = 3,
      RNICSIM_WRITE_MEMORY = 4, RNICSIM_READ_MEMORY = 5, RNICSIM_POST_SEND = 6, RNICSIM_POST_RECEIVE = 7,
      RNICSIM_POLL = 8;

  // The values of the structs' fields.
  typedef longint unsigned rnicsim_field_t;
  localparam rnicsim_field_t RNICSIM_WRITE = 0, RNICSIM_WRITE_IMMEDIATE = 1, RNICSIM_SEND = 2,
      RNICSIM_SEND_IMMEDIATE = 3, RNICSIM_READ = 4, RNICSIM_COMPARE_SWAP = 5, RNICSIM_FETCH_ADD = 6,
      RNICSIM_SEND_INVALIDATE = 9, RNICSIM_RECEIVE = 128, RNICSIM_RECEIVE_WRITE_IMMEDIATE = 129;
  localparam rnicsim_field_t RNICSIM_FENCE = 1, RNICSIM_SOLICITED = 4;
  localparam rnicsim_field_t RNICSIM_HAS_GRH = 1, RNICSIM_HAS_IMMEDIATE = 2, RNICSIM_HAS_INVALIDATED = 8;
  localparam rnicsim_field_t RNICSIM_SUCCESS = 0, RNICSIM_LOCAL_LENGTH_ERROR = 1, RNICSIM_LOCAL_OPERATION_ERROR = 2,
      RNICSIM_LOCAL_PROTECTION_ERROR = 4, RNICSIM_FLUSHED = 5, RNICSIM_BAD_RESPONSE = 7,
      RNICSIM_LOCAL_ACCESS_ERROR = 8, RNICSIM_REMOTE_INVALID_REQUEST = 9, RNICSIM_REMOTE_ACCESS_ERROR = 10,
      RNICSIM_REMOTE_OPERATION_ERROR = 11, RNICSIM_RETRY_EXCEEDED = 12, RNICSIM_RNR_RETRY_EXCEEDED = 13;

  // A packed struct's last field comes first in memory, so these list C's fields backwards.
  typedef struct packed {
    rnicsim_field_t swap_or_add, compare, immediate, remote_key, remote_address, length, address, flags, opcode, id;
  } rnicsim_request_t;

  typedef struct packed {
    rnicsim_field_t source_qp, immediate, flags, length, status, opcode, id;
  } rnicsim_completion_t;

  typedef struct packed {
    rnicsim_field_t peer_key, peer_address, bytes, access, max_reads, min_rnr_timer, rnr_retry, retry_count, timeout;
    rnicsim_field_t receive_psn, send_psn, mtu, peer_qp;
  } rnicsim_connection_t;

  typedef struct packed {
    rnicsim_completion_t completion;
    rnicsim_request_t request;
    rnicsim_connection_t connection;
    rnicsim_field_t has_completion, key, length, address, qp;
  } rnicsim_call_t;

  // Up to 64 bytes, the first in the lowest bits.
  typedef bit [511:0] rnicsim_bytes_t;

  import "DPI-C" function string rnicsim_error();

  import "DPI-C" function chandle rnicsim_peer_create(string settings);
  import "DPI-C" function longint rnicsim_peer_destroy(chandle peer);
  import "DPI-C" function int rnicsim_peer_capture(chandle peer, string path);
  import "DPI-C" function int rnicsim_peer_step(chandle peer, longint now);
  import "DPI-C" function longint rnicsim_peer_next_event(chandle peer);
  import "DPI-C" function int rnicsim_peer_add_fault(chandle peer, string rule);
  import "DPI-C" function int rnicsim_peer_clear_faults(chandle peer);
  import "DPI-C" function longint rnicsim_peer_errors(chandle peer);
  // Takes the oldest finding, and returns its rule; or "".
  import "DPI-C" rnicsim_dpi_finding = function string rnicsim_peer_finding(chandle peer);

  import "DPI-C" function longint rnicsim_region_create(
      chandle peer, longint unsigned address, longint unsigned length, int unsigned access, longint key);
  import "DPI-C" function int rnicsim_region_destroy(chandle peer, longint unsigned address);

  // These four refuse more than 64 bytes.
  import "DPI-C" rnicsim_dpi_give = function int rnicsim_peer_give(
      chandle peer, rnicsim_bytes_t bytes, int unsigned count, int is_last);
  import "DPI-C" rnicsim_dpi_take = function int rnicsim_peer_take(
      chandle peer, output rnicsim_bytes_t bytes, input int unsigned room, output int is_last);
  import "DPI-C" rnicsim_dpi_write = function int rnicsim_memory_write(
      chandle peer, longint unsigned address, rnicsim_bytes_t bytes, int unsigned count);
  import "DPI-C" rnicsim_dpi_read = function int rnicsim_memory_read(
      chandle peer, longint unsigned address, output rnicsim_bytes_t bytes, input int unsigned count);

  import "DPI-C" function int rnicsim_qp_create(chandle peer, string settings);
  import "DPI-C" function int rnicsim_qp_connect(chandle peer, int unsigned qp, string settings);
  import "DPI-C" function int rnicsim_qp_destroy(chandle peer, int unsigned qp);
  import "DPI-C" function int rnicsim_qp_state(chandle peer, int unsigned qp);
  import "DPI-C" rnicsim_dpi_post_send = function int rnicsim_post_send(
      chandle peer, int unsigned qp, rnicsim_request_t request);
  import "DPI-C" rnicsim_dpi_post_receive = function int rnicsim_post_receive(
      chandle peer, int unsigned qp, rnicsim_request_t request);
  import "DPI-C" rnicsim_dpi_poll = function int rnicsim_poll(
      chandle peer, int unsigned qp, output rnicsim_completion_t completion);

  import "DPI-C" function chandle rnicsim_suite_create(chandle peer, string offer);
  import "DPI-C" function int rnicsim_suite_destroy(chandle suite);
  import "DPI-C" rnicsim_dpi_next = function int rnicsim_suite_next(chandle suite, output rnicsim_call_t call);
  import "DPI-C" rnicsim_dpi_answer = function int rnicsim_suite_answer(chandle suite, rnicsim_call_t call);
  import "DPI-C" function int rnicsim_suite_refuse(chandle suite, string cause);
  import "DPI-C" function int rnicsim_suite_get_byte(chandle suite, int unsigned index);
  import "DPI-C" function int rnicsim_suite_set_byte(chandle suite, int unsigned index, byte unsigned value);
  import "DPI-C" function int rnicsim_suite_count(chandle suite, int verdict);
  import "DPI-C" function string rnicsim_suite_report(chandle suite);

  // Ends the simulation with the cause, if a call has failed.
  function automatic void rnicsim_must(int result);
    if (result < 0) $fatal(1, "%s", rnicsim_error());
  endfunction

  // The same for a call that returns a handle.
  function automatic chandle rnicsim_made(chandle handle);
    if (handle == null) $fatal(1, "%s", rnicsim_error());
    return handle;
  endfunction

endpackage
/* verilator lint_on UNUSEDPARAM */
/* verilator lint_on TIMESCALEMOD */
