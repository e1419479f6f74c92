/* A golden RoCEv2 peer for a design under test, and a conformance suite that runs through it. C99; link with
 * -lrnicsim_peer. The manual's page is docs/verification/peer.md.
 *
 * A function that fails returns -1 or NULL, changes nothing, and leaves its cause in rnicsim_error(). Times are in
 * picoseconds. A peer and its suite belong to one thread at a time.
 *
 * The structs hold only 64-bit fields, so that SystemVerilog's packed structs and Python's ctypes can share them. */
#ifndef RNICSIM_PEER_H
#define RNICSIM_PEER_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rnicsim_peer rnicsim_peer;
typedef struct rnicsim_suite rnicsim_suite;

/* Why this thread's last failing call has failed. */
const char* rnicsim_error(void);

/* ---- The peer, its time and its frames ---- */

/* `settings` are words like "ip=10.0.0.2 design_ip=10.0.0.1"; NULL or "" gives the defaults. */
rnicsim_peer* rnicsim_peer_create(const char* settings);
/* Judges what only the end can show, and frees the peer. Returns how many errors the design has made in all; -1 also if
 * its capture is not whole. */
int64_t rnicsim_peer_destroy(rnicsim_peer* peer);
/* Writes every frame, either way, to a pcap file. Call it before the first. */
int rnicsim_peer_capture(rnicsim_peer* peer, const char* path);

/* Sets the time, which never goes back, and runs the timers. Returns 1 if there are bytes to take, and else 0. */
int rnicsim_peer_step(rnicsim_peer* peer, int64_t now);
/* When a step is next needed if nothing is given or posted until then; RNICSIM_NEVER if none is. */
int64_t rnicsim_peer_next_event(rnicsim_peer* peer);
#define RNICSIM_NEVER INT64_MAX
/* Hands over the next bytes of the design's frame: all of it, or a beat. `is_last` ends the frame. */
int rnicsim_peer_give(rnicsim_peer* peer, const void* bytes, uint32_t count, int is_last);
/* Takes up to `room` bytes of the peer's next frame, and returns how many; 0 if there is no frame. */
int rnicsim_peer_take(rnicsim_peer* peer, void* bytes, uint32_t room, int* is_last);
/* No frame is longer. */
#define RNICSIM_LONGEST_FRAME 16384

/* A rule as for --fault, such as "drop ack nth=3"; or a scripted NAK: "nak write code=remote-access", "rnr count=2". */
int rnicsim_peer_add_fault(rnicsim_peer* peer, const char* rule);
int rnicsim_peer_clear_faults(rnicsim_peer* peer);

/* The texts last until the next finding is taken. */
typedef struct rnicsim_finding {
    uint64_t frame; /* from 1, as in the capture */
    int64_t time;
    uint64_t is_error; /* or else a warning */
    const char* rule;
    const char* detail;
} rnicsim_finding;

/* Takes the oldest finding about the design's frames. Returns 1, or 0 if there is none. */
int rnicsim_peer_finding(rnicsim_peer* peer, rnicsim_finding* finding);
/* How many findings have been errors so far. */
int64_t rnicsim_peer_errors(rnicsim_peer* peer);

/* ---- Memory ---- */

/* The values are libibverbs', like those of the opcodes, flags and statuses. */
enum { RNICSIM_REMOTE_WRITE = 2, RNICSIM_REMOTE_READ = 4, RNICSIM_REMOTE_ATOMIC = 8, RNICSIM_REMOTE_ALL = 14 };
#define RNICSIM_ANY_KEY (-2)

/* Adds zeroed memory at an address of your choice, with the design's rights to it. Returns its key. */
int64_t rnicsim_region_create(rnicsim_peer* peer, uint64_t address, uint64_t length, uint32_t access, int64_t key);
int rnicsim_region_destroy(rnicsim_peer* peer, uint64_t address);
int rnicsim_memory_write(rnicsim_peer* peer, uint64_t address, const void* bytes, uint32_t count);
int rnicsim_memory_read(rnicsim_peer* peer, uint64_t address, void* bytes, uint32_t count);

/* ---- QPs and work ---- */

enum {
    RNICSIM_WRITE = 0,
    RNICSIM_WRITE_IMMEDIATE = 1,
    RNICSIM_SEND = 2,
    RNICSIM_SEND_IMMEDIATE = 3,
    RNICSIM_READ = 4,
    RNICSIM_COMPARE_SWAP = 5,
    RNICSIM_FETCH_ADD = 6,
    RNICSIM_SEND_INVALIDATE = 9,
    RNICSIM_RECEIVE = 128, /* only in completions, like the next */
    RNICSIM_RECEIVE_WRITE_IMMEDIATE = 129
};
enum { RNICSIM_FENCE = 1, RNICSIM_SOLICITED = 4 };
enum { RNICSIM_HAS_GRH = 1, RNICSIM_HAS_IMMEDIATE = 2, RNICSIM_HAS_INVALIDATED = 8 };
enum {
    RNICSIM_SUCCESS = 0,
    RNICSIM_LOCAL_LENGTH_ERROR = 1,
    RNICSIM_LOCAL_OPERATION_ERROR = 2,
    RNICSIM_LOCAL_PROTECTION_ERROR = 4,
    RNICSIM_FLUSHED = 5,
    RNICSIM_BAD_RESPONSE = 7,
    RNICSIM_LOCAL_ACCESS_ERROR = 8,
    RNICSIM_REMOTE_INVALID_REQUEST = 9,
    RNICSIM_REMOTE_ACCESS_ERROR = 10,
    RNICSIM_REMOTE_OPERATION_ERROR = 11,
    RNICSIM_RETRY_EXCEEDED = 12,
    RNICSIM_RNR_RETRY_EXCEEDED = 13
};
enum { RNICSIM_INIT = 1, RNICSIM_RTS = 3, RNICSIM_SQE = 5, RNICSIM_ERROR = 6 };

/* Every request makes a completion. A receive needs only the id and the buffer. */
typedef struct rnicsim_request {
    uint64_t id;
    uint64_t opcode;
    uint64_t flags;
    uint64_t address; /* of the local buffer */
    uint64_t length;
    uint64_t remote_address;
    uint64_t remote_key;
    uint64_t immediate; /* as a number, most significant byte first on the wire; or the key to invalidate */
    uint64_t compare;
    uint64_t swap_or_add;
} rnicsim_request;

typedef struct rnicsim_completion {
    uint64_t id;
    uint64_t opcode; /* the request's, or one of the two for receives */
    uint64_t status;
    uint64_t length;
    uint64_t flags;
    uint64_t immediate; /* or the invalidated key */
    uint64_t source_qp; /* of a datagram */
} rnicsim_completion;

/* `settings` may have "type=rc", "uc" or "ud", and "number=N". Returns the QP's number. It takes receives at once. */
int32_t rnicsim_qp_create(rnicsim_peer* peer, const char* settings);
/* `settings` are words like "design_qp=5 mtu=1024 send_psn=0 receive_psn=0". */
int rnicsim_qp_connect(rnicsim_peer* peer, uint32_t qp, const char* settings);
int rnicsim_qp_destroy(rnicsim_peer* peer, uint32_t qp);
int rnicsim_qp_state(rnicsim_peer* peer, uint32_t qp);
int rnicsim_post_send(rnicsim_peer* peer, uint32_t qp, const rnicsim_request* request);
int rnicsim_post_receive(rnicsim_peer* peer, uint32_t qp, const rnicsim_request* request);
/* Takes the QP's oldest completion. Returns 1, or 0 if there is none. */
int rnicsim_poll(rnicsim_peer* peer, uint32_t qp, rnicsim_completion* completion);

/* ---- The conformance suite ---- */

/* What rnicsim_suite_next() returns. From RNICSIM_CONNECT on, it is a call for the design to carry out. */
enum {
    RNICSIM_WAIT = 0, /* let time pass and frames flow */
    RNICSIM_FINISHED = 1,
    RNICSIM_CONNECT = 2,      /* make a QP and a region as `connection` says; fill in `qp`, `address` and `key` */
    RNICSIM_DISCONNECT = 3,   /* free both, with the QP's work and completions */
    RNICSIM_WRITE_MEMORY = 4, /* copy `length` bytes from rnicsim_suite_data() to `address` */
    RNICSIM_READ_MEMORY = 5,  /* the other way */
    RNICSIM_POST_SEND = 6,    /* `request`, like the next */
    RNICSIM_POST_RECEIVE = 7,
    RNICSIM_POLL = 8 /* if the QP has a completion, fill in `completion` and set `has_completion` */
};

/* The design's side of an RC connection. */
typedef struct rnicsim_connection {
    uint64_t peer_qp;
    uint64_t mtu;
    uint64_t send_psn;
    uint64_t receive_psn;
    uint64_t timeout;
    uint64_t retry_count;
    uint64_t rnr_retry;
    uint64_t min_rnr_timer;
    uint64_t max_reads;    /* each way */
    uint64_t access;       /* the peer's rights to the region */
    uint64_t bytes;        /* of the region: exactly so many, from a multiple of 8 */
    uint64_t peer_address; /* of the region that the design's requests will reach */
    uint64_t peer_key;
} rnicsim_connection;

typedef struct rnicsim_call {
    uint64_t qp; /* the design's */
    uint64_t address;
    uint64_t length;
    uint64_t key;
    uint64_t has_completion;
    rnicsim_connection connection;
    rnicsim_request request;
    rnicsim_completion completion;
} rnicsim_call;

enum { RNICSIM_PASS = 0, RNICSIM_FAIL = 1, RNICSIM_NOT_OFFERED = 2 };

/* The texts last until the next result or report is asked for. */
typedef struct rnicsim_result {
    uint64_t number;
    uint64_t verdict;
    const char* title;
    const char* detail; /* why it has failed, or what it needs */
    const char* frames; /* the last before a failure, a line each */
} rnicsim_result;

/* `offer` says what the design supports, in words like "responder=write,read mtus=1024 patience=5us". */
rnicsim_suite* rnicsim_suite_create(rnicsim_peer* peer, const char* offer);
int rnicsim_suite_destroy(rnicsim_suite* suite);
/* Call it after each step of the peer, but for while a call is being carried out, which may take any time. */
int rnicsim_suite_next(rnicsim_suite* suite, rnicsim_call* call);
/* Ends a call, with its results. */
int rnicsim_suite_answer(rnicsim_suite* suite, const rnicsim_call* call);
/* Ends a call that the design could not carry out, which fails the case. */
int rnicsim_suite_refuse(rnicsim_suite* suite, const char* cause);
/* The bytes of a call for the memory, until its end. */
uint8_t* rnicsim_suite_data(rnicsim_suite* suite);
/* The same bytes, for a language without pointers. */
int rnicsim_suite_get_byte(rnicsim_suite* suite, uint32_t index);
int rnicsim_suite_set_byte(rnicsim_suite* suite, uint32_t index, uint8_t value);

/* How many cases have had this verdict so far. */
int rnicsim_suite_count(rnicsim_suite* suite, int verdict);
/* Returns 1, or 0 if there are no more than `index` results. */
int rnicsim_suite_result(rnicsim_suite* suite, uint32_t index, rnicsim_result* result);
/* The table of results, and the frames behind each failure. Empty, not NULL, if the call fails. */
const char* rnicsim_suite_report(rnicsim_suite* suite);

#ifdef __cplusplus
}
#endif

#endif
