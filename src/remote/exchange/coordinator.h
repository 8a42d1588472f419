/*
 * coordinator.h
 *	  Has the shards move rows among themselves, so that rows with equal keys meet on one server.
 *
 * A shuffle has one input for a grouping, and two for a join.  Afterwards each participant has its
 * share of each input as a relation, which queries on the same connection can name.  The input of
 * one shuffle may read the result of another.
 */
#ifndef HWC_REMOTE_EXCHANGE_COORDINATOR_H
#define HWC_REMOTE_EXCHANGE_COORDINATOR_H

#include "access/tupdesc.h"
#include "commands/explain.h"
#include "nodes/pg_list.h"

#include "vector/batch.h"

typedef struct HwcShuffle HwcShuffle;

/* A query that makes part of an input.  A participant may have any number, or none. */
typedef struct HwcShuffleSource
{
	int participant;
	char *sql;
} HwcShuffleSource;

typedef struct HwcShuffleInput
{
	TupleDesc desc;
	List *sources; /* HwcShuffleSources */

	/* Instead of sources: rows of the coordinator's own.  NULL ends them.  Only for a broadcast. */
	HwcBatch *(*next_local)(void *argument);
	void *argument;

	/* Every participant gets all rows.  Otherwise the keys choose one participant for each. */
	bool is_broadcast;
	List *keys; /* IntList: columns, from 0.  The inputs of a join agree in their types. */

	/*
	 * May rows of a heavy key go to several participants?  Not if unmatched ones are returned, nor
	 * if a semi join returns them.
	 */
	bool may_copy;

	/* May rows be dropped that have no match in the other input? */
	bool may_filter;
	double rows; /* estimated */
} HwcShuffleInput;

typedef struct HwcShardFigures
{
	const char *server;
	int64 rows;		  /* in its shares */
	int64 disk_bytes; /* of rows that waited to be sent or read, and did not fit its memory */
	int64 spills;	  /* of the joins and groupings that read them */
	int64 *bytes_to;  /* by participant */
} HwcShardFigures;

/* Over all runs */
typedef struct HwcShuffleFigures
{
	int64 runs;
	double histogram_ns; /* this and the next: elapsed on the coordinator */
	double network_ns;
	double local_ns; /* this and the next: CPU time of the busiest shard */
	double build_probe_ns;

	int64 tcp_bytes; /* this and the next two: rows on their way from one shard to another */
	int64 rdma_bytes;
	int64 relayed_bytes;
	int64 coordinator_bytes;  /* all that it has sent and received, apart from the query's result */
	const char *relay_reason; /* or NULL */

	int64 heavy_partitions;
	int64 filtered_rows;
	int nshards;
	HwcShardFigures *shards;
} HwcShuffleFigures;

/* Can values of this type, compared by this operator and collation, be a key on all servers? */
extern bool hwc_shuffle_takes_key(Oid type, Oid equality, Oid collation);

/*
 * Sends nothing yet.  "servers" is an OidList of the participants.  The shuffle lasts as long as
 * the current memory context.
 */
extern HwcShuffle *hwc_shuffle_create(List *servers, Oid user);

/*
 * Returns when all rows have arrived, and replaces those of an earlier run.  If the shards turn out
 * not to reach each other, the rows go through the coordinator.  Strings can move only if all
 * participants have the coordinator's encoding.
 */
extern void hwc_shuffle_run(HwcShuffle *shuffle, const HwcShuffleInput *inputs, int ninputs);

/*
 * An item for a FROM clause, under this alias and with the columns c1, c2 and so on, that reads a
 * participant's share of an input.  It is of use only after the run, but can be shown before.
 */
extern char *hwc_shuffle_relation(const HwcShuffle *shuffle, int participant, int input,
								  TupleDesc desc, const char *alias);

/* Lets the shards free the rows.  Never waits. */
extern void hwc_shuffle_end(HwcShuffle *shuffle);

/* For EXPLAIN ANALYZE: the phases, and the bytes between each pair of servers. */
extern void hwc_shuffle_explain(HwcShuffle *shuffle, ExplainState *es);

/* The same for a report.  It asks the shards, so their transactions must not have ended. */
extern const HwcShuffleFigures *hwc_shuffle_figures(HwcShuffle *shuffle);

/* What carried the rows, such as "rdma" or "tcp, coordinator". */
extern const char *hwc_shuffle_transport(const HwcShuffleFigures *figures);

#endif
