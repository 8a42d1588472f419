/*
 * connection.h
 *	  A connection to a remote server, and the readers that take turns on it.
 *
 * pool.c owns connections, and handshake.c opens them.
 */
#ifndef HWC_REMOTE_CLIENT_CONNECTION_H
#define HWC_REMOTE_CLIENT_CONNECTION_H

#include "foreign/foreign.h"

#include "remote/options.h"
#include "remote/transport/pipe.h"

/* What a request or a transaction does on a server, in ascending order */
typedef enum HwcIntent
{
	HWC_INTENT_READ,
	HWC_INTENT_LOCK, /* it locks rows */
	HWC_INTENT_WRITE
} HwcIntent;

/* A scan, or anything else that sends requests and reads their replies.  It starts as zeros. */
typedef struct HwcReader
{
	dlist_node node;
	struct HwcConnection *connection; /* NULL once it has left, or the transaction has ended */
	int number;						  /* the server knows its cursor by this */
	dlist_head replies;				  /* that have arrived, and are not yet returned */
	HwcReply *current;				  /* the one last returned */
	bool protected;					  /* its remote cursor is older than the latest savepoint */
	HwcIntent intent;				  /* of all its requests, from the first that was announced */
	double wait_ns;

	/* Is offered each piece of its COPY.  If it returns true, the piece is not put on the list. */
	bool (*set_aside)(struct HwcReader *reader, const HwcReply *piece);
} HwcReader;

/* What a server can do for us, in ascending order */
typedef enum HwcPeer
{
	HWC_PEER_PLAIN, /* it has no hwc */
	HWC_PEER_READS, /* hwc 1.0 sends frames */
	HWC_PEER_FULL	/* later versions take them too */
} HwcPeer;

/* The state of a remote transaction, which savepoints.c explains.  It starts as zeros. */
typedef struct HwcRemoteTransaction
{
	HwcIntent intent;		 /* the most that it has done, and not rolled back */
	List *savepoints;		 /* those that local subtransactions still need */
	int depth;				 /* how many of them the server has */
	int undo;				 /* the one that the server has yet to roll back to, or 0 */
	bool guarded;			 /* the readers' savepoint is set */
	bool read_failed;		 /* and an error has aborted it */
	const char *write_error; /* the message of an error outside it */
	int write_sqlstate;
	List *owed;			/* statements that hwc_reader_leave_with() could not send yet */
	int lock_timeout;	/* as we have set it, in ms; 0 for the session's own, -1 if unknown */
	int max_lock_wait;	/* in ms, if the local lock_timeout sets no limit; 0 for none */
	bool is_committing; /* COMMIT has been sent */
} HwcRemoteTransaction;

typedef struct HwcConnection
{
	dlist_node node;
	MemoryContext context;
	Oid server;
	Oid mapping;
	Oid user;			/* the last who wrote through it */
	uint32 server_hash; /* these two identify its catalog rows in invalidations */
	uint32 mapping_hash;
	char *server_name;
	HwcRemoteOptions options;
	bool only_sends;  /* see hwc_connection_get_for_sending() */
	bool cannot_push; /* the RDMA link for packets could not be made */
	HwcPipe pipe;
	int login_timeout; /* in ms, for each step until it is identified; 0 leaves it to the options */
	bool identified;   /* the handshake has found the backend, and hwc */
	bool ready;		   /* the handshake is over */
	bool stale;		   /* to be closed after this transaction */
	bool in_transaction;
	HwcRemoteTransaction transaction;
	uint64 writes;		 /* how many requests that write it has sent */
	int nprepared;		 /* statements that it may have there; a failed command leaves its own */
	HwcIntent announced; /* for the next request */

	/* What the handshake found */
	HwcPeer peer;
	const char *plain_reason; /* why the peer counts as HWC_PEER_PLAIN */
	char *schema;			  /* hwc's, quoted */
	char *identity;			  /* the FROM and WHERE clauses that find the backend */
	int encoding;
	bool same_locale;
	bool same_major;
	Bitmapset *functions; /* its built-in ones; NULL until fdw/versions.c has asked */
	bool can_prepare;
	double own_lock_timeout; /* the remote session's, in ms */
	char *transport_reason;
	int queue_depth;

	TimestampTz began;		 /* when its latest transaction did */
	double round_trip_ns;	 /* the shortest seen */
	double bytes_per_second; /* 0 until remote/measure.c has measured it */

	/* The names of the servers that it can send rows to, as exchange/mesh.c last heard them */
	List *neighbours;
	TimestampTz neighbours_heard;

	/*
	 * The requests that await a reply are always "ncommands" commands, whose replies nobody
	 * reads, followed by requests of the reader whose turn it is.
	 */
	dlist_head readers;
	int ncommands;
	HwcReader *turn; /* NULL if that reader has left */
	List *portals;	 /* see plain_cursor.c */
	HwcReader own;	 /* for hwc_connection_ask() */
} HwcConnection;

/* Could a new reader send without waiting for another's replies? */
static inline bool
hwc_connection_is_idle(const HwcConnection *connection)
{
	return hwc_pipe_pending(&connection->pipe) == connection->ncommands;
}

/* Does its address lead to this machine? */
extern bool hwc_connection_is_local(const HwcConnection *connection);

/* Gives the reader a number that no other has, without sending anything. */
extern void hwc_reader_join(HwcReader *reader, HwcConnection *connection);

/* Frees its replies.  Neither waits nor raises an error, so it is safe during clean-up. */
extern void hwc_reader_leave(HwcReader *reader);

/* Could it take its turn without waiting for another reader's replies? */
extern bool hwc_reader_may_send(const HwcReader *reader);

/* The number under which the server may send the next packet over RDMA, or 0.  Takes the turn. */
extern uint64 hwc_reader_next_request(HwcReader *reader);

/* Takes the turn, which may mean waiting for another reader's replies, and sends a request. */
extern void hwc_reader_send(HwcReader *reader, const char *sql, const HwcArgument *arguments,
							int narguments, bool for_packet);

/*
 * The same, for a request that carries a packet to the server.  "sql" passes $1 and $2 on to
 * hwc_packet_receive().  The caller keeps no more than queue_depth of them unanswered.
 */
extern void hwc_reader_send_packet(HwcReader *reader, const char *sql, const char *packet,
								   int size);

/* The same with up to two more parameters, from $3 on. */
extern void hwc_reader_send_packet_with(HwcReader *reader, const char *sql, const char *packet,
										int size, const HwcArgument *more, int nmore);

/* Makes the RDMA link for packets now.  Returns NULL, or why there is none. */
extern const char *hwc_reader_prepare_pushing(HwcReader *reader);

/* The next reply, which may be an error.  It is valid until the next call. */
extern HwcReply *hwc_reader_receive(HwcReader *reader);

/*
 * Waits until each reader has a reply, and returns -1.  If a reply is an error or a connection is
 * lost, it returns that reader's index at once.
 */
extern int hwc_readers_await(HwcReader **readers, int nreaders);

/* Leaves with a last statement, whose reply nobody reads.  It goes later if that spares a wait. */
extern void hwc_reader_leave_with(HwcReader *reader, const char *sql);

/* Raises the error in a reply, if there is one.  Without "sql", it does not name the server. */
extern void hwc_reply_check(const HwcReply *reply, const char *server, const char *sql);

/* One request and its reply. */
extern HwcReply *hwc_connection_ask(HwcConnection *connection, const char *sql);

extern void hwc_connection_dismiss_readers(HwcConnection *connection);

/* Dismisses the readers and waits for their requests.  Raises an error if a write has failed. */
extern void hwc_connection_settle(HwcConnection *connection);

/*
 * The same, and then sends a statement that belongs to the transaction as a whole, such as COMMIT.
 * Its reply goes to the connection's own reader.
 */
extern void hwc_connection_send_final(HwcConnection *connection, const char *sql);

/* Sends a statement that has no reason to fail.  If it does, the connection is lost. */
extern void hwc_connection_command(HwcConnection *connection, const char *sql);

/* Waits for one more reply, which stays with its reader.  False if the connection is lost. */
extern bool hwc_connection_await(HwcConnection *connection);

/* Waits for all replies.  Returns false if the connection is lost. */
extern bool hwc_connection_drain(HwcConnection *connection);

/* The same, but gives up once that takes longer than a new connection would. */
extern bool hwc_connection_drain_briefly(HwcConnection *connection);

/* The same for one of several servers, whose time has all been running since "start". */
extern bool hwc_connection_drain_briefly_since(HwcConnection *connection, TimestampTz start);

/* The same, but gives up at the deadline. */
extern bool hwc_connection_drain_until(HwcConnection *connection, TimestampTz deadline);

/* The same, but takes only those that have arrived. */
extern bool hwc_connection_poll(HwcConnection *connection);

/* Raises an error if the connection is lost. */
extern void hwc_connection_check(HwcConnection *connection);

/* Drains the connection, and times a command's round trip.  False if the connection is lost. */
extern bool hwc_connection_ping(HwcConnection *connection, const char *sql);

#endif
