/*
 * options.h
 *	  The options of hwc_fdw's servers, user mappings, tables and columns.
 */
#ifndef HWC_REMOTE_OPTIONS_H
#define HWC_REMOTE_OPTIONS_H

#include "nodes/primnodes.h"

#define HWC_MAX_MESSAGE_SIZE (16 << 20)
#define HWC_MAX_QUEUE_PAIRS 8

typedef enum HwcTransport
{
	HWC_TRANSPORT_AUTO,
	HWC_TRANSPORT_RDMA,
	HWC_TRANSPORT_TCP
} HwcTransport;

typedef struct HwcRemoteOptions
{
	List *libpq; /* DefElems */
	HwcTransport transport;
	int message_size;
	int queue_depth; /* 0 leaves it to the transport */
	int queue_pairs;
	int probe_timeout; /* ms; 0 for none */
	int fetch_size;
	double startup_cost;
	double tuple_cost;
	bool keep_connections;
	bool two_phase_commit;
	int distributed_lock_timeout; /* ms; 0 for none */
	bool use_remote_hwc;
	bool password_required;
	int batch_size; /* the most rows that one request writes */
	bool updatable;
	bool truncatable;
	bool published; /* read the image that hwc_publish() made, not the table */
} HwcRemoteOptions;

/* Of two options with the same name, the later counts. */
extern HwcRemoteOptions hwc_remote_options(List *options);

/* Those of a foreign table and its server. */
extern HwcRemoteOptions hwc_table_options(Oid table);

/* The remote table's name: in its two parts, and qualified and quoted. */
extern RangeVar *hwc_remote_relation_of(Oid table);
extern char *hwc_remote_name_of(Oid table);

/* The remote column's name, not quoted. */
extern const char *hwc_remote_column_name(Oid table, AttrNumber attribute);

extern const char *hwc_option_value(List *options, const char *name, const char *otherwise);

#endif
