/*
 * library_pq.c
 *	  The functions of libpq that pipe.c calls.  See library.h.
 */
#include "postgres.h"

#ifdef HWC_WITH_LIBPQ

#include <dlfcn.h>

#include "libpq-fe.h"

#include "remote/transport/library.h"

#define LIBPQ "libpq.so.5"

const char *
hwc_libpq_problem(void)
{
	void *library = dlopen(LIBPQ, RTLD_NOW | RTLD_LOCAL);

	if (library == NULL)
		return psprintf("libpq cannot be loaded: %s", dlerror());
	return dlsym(library, "PQenterPipelineMode") ? NULL : "libpq is older than version 14";
}

/* clang-format off */
HWC_FORWARD(LIBPQ, void, PQclear, (PGresult *res), (res))
HWC_FORWARD(LIBPQ, char *, PQcmdTuples, (PGresult *res), (res))
HWC_FORWARD(LIBPQ, PostgresPollingStatusType, PQconnectPoll, (PGconn *conn), (conn))
HWC_FORWARD(LIBPQ, PGconn *, PQconnectStartParams,
			(const char *const *keywords, const char *const *values, int expand_dbname),
			(keywords, values, expand_dbname))
HWC_FORWARD(LIBPQ, int, PQconnectionUsedPassword, (const PGconn *conn), (conn))
HWC_FORWARD(LIBPQ, int, PQconsumeInput, (PGconn *conn), (conn))
HWC_FORWARD(LIBPQ, char *, PQdb, (const PGconn *conn), (conn))
HWC_FORWARD(LIBPQ, int, PQenterPipelineMode, (PGconn *conn), (conn))
HWC_FORWARD(LIBPQ, char *, PQerrorMessage, (const PGconn *conn), (conn))
HWC_FORWARD(LIBPQ, int, PQexitPipelineMode, (PGconn *conn), (conn))
HWC_FORWARD(LIBPQ, int, PQfformat, (const PGresult *res, int field_num), (res, field_num))
HWC_FORWARD(LIBPQ, void, PQfinish, (PGconn *conn), (conn))
HWC_FORWARD(LIBPQ, int, PQflush, (PGconn *conn), (conn))
HWC_FORWARD(LIBPQ, int, PQfmod, (const PGresult *res, int field_num), (res, field_num))
HWC_FORWARD(LIBPQ, void, PQfreemem, (void *ptr), (ptr))
HWC_FORWARD(LIBPQ, Oid, PQftype, (const PGresult *res, int field_num), (res, field_num))
HWC_FORWARD(LIBPQ, int, PQgetCopyData, (PGconn *conn, char **buffer, int async),
			(conn, buffer, async))
HWC_FORWARD(LIBPQ, PGresult *, PQgetResult, (PGconn *conn), (conn))
HWC_FORWARD(LIBPQ, int, PQgetisnull, (const PGresult *res, int tup_num, int field_num),
			(res, tup_num, field_num))
HWC_FORWARD(LIBPQ, int, PQgetlength, (const PGresult *res, int tup_num, int field_num),
			(res, tup_num, field_num))
HWC_FORWARD(LIBPQ, char *, PQgetvalue, (const PGresult *res, int tup_num, int field_num),
			(res, tup_num, field_num))
HWC_FORWARD(LIBPQ, int, PQgssEncInUse, (PGconn *conn), (conn))
HWC_FORWARD(LIBPQ, char *, PQhost, (const PGconn *conn), (conn))
HWC_FORWARD(LIBPQ, char *, PQhostaddr, (const PGconn *conn), (conn))
HWC_FORWARD(LIBPQ, int, PQisBusy, (PGconn *conn), (conn))
HWC_FORWARD(LIBPQ, int, PQnfields, (const PGresult *res), (res))
HWC_FORWARD(LIBPQ, int, PQntuples, (const PGresult *res), (res))
HWC_FORWARD(LIBPQ, const char *, PQparameterStatus, (const PGconn *conn, const char *paramName),
			(conn, paramName))
HWC_FORWARD(LIBPQ, int, PQpipelineSync, (PGconn *conn), (conn))
HWC_FORWARD(LIBPQ, char *, PQport, (const PGconn *conn), (conn))
HWC_FORWARD(LIBPQ, char *, PQresultErrorField, (const PGresult *res, int fieldcode),
			(res, fieldcode))
HWC_FORWARD(LIBPQ, char *, PQresultErrorMessage, (const PGresult *res), (res))
HWC_FORWARD(LIBPQ, ExecStatusType, PQresultStatus, (const PGresult *res), (res))
HWC_FORWARD(LIBPQ, int, PQsendQueryParams,
			(PGconn *conn, const char *command, int nParams, const Oid *paramTypes,
			 const char *const *paramValues, const int *paramLengths, const int *paramFormats,
			 int resultFormat),
			(conn, command, nParams, paramTypes, paramValues, paramLengths, paramFormats,
			 resultFormat))
HWC_FORWARD(LIBPQ, int, PQserverVersion, (const PGconn *conn), (conn))
HWC_FORWARD(LIBPQ, int, PQsetnonblocking, (PGconn *conn, int arg), (conn, arg))
HWC_FORWARD(LIBPQ, int, PQsocket, (const PGconn *conn), (conn))
HWC_FORWARD(LIBPQ, int, PQsslInUse, (PGconn *conn), (conn))
HWC_FORWARD(LIBPQ, ConnStatusType, PQstatus, (const PGconn *conn), (conn))
/* clang-format on */

#endif
