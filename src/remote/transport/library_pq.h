/*
 * library_pq.h
 *	  libpq's header, or enough in its place for hwc_fdw to compile.
 *
 * A build without libpq never makes a connection, so the values here do not matter.
 */
#ifndef HWC_REMOTE_TRANSPORT_LIBRARY_PQ_H
#define HWC_REMOTE_TRANSPORT_LIBRARY_PQ_H

#ifdef HWC_WITH_LIBPQ
#include "libpq-fe.h"
#else

typedef struct pg_conn PGconn;
typedef struct pg_result PGresult;

typedef enum
{
	CONNECTION_OK,
	CONNECTION_BAD
} ConnStatusType;

typedef enum
{
	PGRES_POLLING_READING,
	PGRES_POLLING_WRITING,
	PGRES_POLLING_OK
} PostgresPollingStatusType;

typedef enum
{
	PGRES_EMPTY_QUERY,
	PGRES_COMMAND_OK,
	PGRES_TUPLES_OK,
	PGRES_FATAL_ERROR,
	PGRES_PIPELINE_SYNC
} ExecStatusType;

#define PQ_FUNCTION(type, name, parameters, arguments) extern type name parameters;
#include "remote/transport/library_pq_list.h"

#endif

#endif
