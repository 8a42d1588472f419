/*
 * library_pq_list.h
 *	  The functions of libpq that hwc_fdw calls.
 *
 * Define PQ_FUNCTION(type, name, parameters, arguments) before including this.
 */

/* clang-format off */
PQ_FUNCTION(void, PQclear, (PGresult *res), (res))
PQ_FUNCTION(PostgresPollingStatusType, PQconnectPoll, (PGconn *conn), (conn))
PQ_FUNCTION(PGconn *, PQconnectStartParams, (const char *const *keywords, const
			char *const *values, int expand_dbname), (keywords, values, expand_dbname))
PQ_FUNCTION(int, PQconnectionUsedPassword, (const PGconn *conn), (conn))
PQ_FUNCTION(int, PQconsumeInput, (PGconn *conn), (conn))
PQ_FUNCTION(char *, PQdb, (const PGconn *conn), (conn))
PQ_FUNCTION(int, PQenterPipelineMode, (PGconn *conn), (conn))
PQ_FUNCTION(char *, PQerrorMessage, (const PGconn *conn), (conn))
PQ_FUNCTION(int, PQfformat, (const PGresult *res, int field_num), (res, field_num))
PQ_FUNCTION(void, PQfinish, (PGconn *conn), (conn))
PQ_FUNCTION(int, PQflush, (PGconn *conn), (conn))
PQ_FUNCTION(int, PQfmod, (const PGresult *res, int field_num), (res, field_num))
PQ_FUNCTION(Oid, PQftype, (const PGresult *res, int field_num), (res, field_num))
PQ_FUNCTION(PGresult *, PQgetResult, (PGconn *conn), (conn))
PQ_FUNCTION(int, PQgetisnull, (const PGresult *res, int tup_num, int field_num),
			(res, tup_num, field_num))
PQ_FUNCTION(int, PQgetlength, (const PGresult *res, int tup_num, int field_num),
			(res, tup_num, field_num))
PQ_FUNCTION(char *, PQgetvalue, (const PGresult *res, int tup_num, int
			field_num), (res, tup_num, field_num))
PQ_FUNCTION(int, PQgssEncInUse, (PGconn *conn), (conn))
PQ_FUNCTION(char *, PQhost, (const PGconn *conn), (conn))
PQ_FUNCTION(char *, PQhostaddr, (const PGconn *conn), (conn))
PQ_FUNCTION(int, PQisBusy, (PGconn *conn), (conn))
PQ_FUNCTION(int, PQnfields, (const PGresult *res), (res))
PQ_FUNCTION(int, PQntuples, (const PGresult *res), (res))
PQ_FUNCTION(const char *, PQparameterStatus, (const PGconn *conn, const char
			*paramName), (conn, paramName))
PQ_FUNCTION(int, PQpipelineSync, (PGconn *conn), (conn))
PQ_FUNCTION(char *, PQport, (const PGconn *conn), (conn))
PQ_FUNCTION(char *, PQresultErrorField, (const PGresult *res, int fieldcode),
			(res, fieldcode))
PQ_FUNCTION(char *, PQresultErrorMessage, (const PGresult *res), (res))
PQ_FUNCTION(ExecStatusType, PQresultStatus, (const PGresult *res), (res))
PQ_FUNCTION(int, PQsendQueryParams, (PGconn *conn, const char *command, int
			nParams, const Oid *paramTypes, const char *const *paramValues, const int *paramLengths,
			const int *paramFormats, int resultFormat), (conn, command, nParams, paramTypes,
			paramValues, paramLengths, paramFormats, resultFormat))
PQ_FUNCTION(int, PQserverVersion, (const PGconn *conn), (conn))
PQ_FUNCTION(int, PQsetnonblocking, (PGconn *conn, int arg), (conn, arg))
PQ_FUNCTION(int, PQsocket, (const PGconn *conn), (conn))
PQ_FUNCTION(int, PQsslInUse, (PGconn *conn), (conn))
PQ_FUNCTION(ConnStatusType, PQstatus, (const PGconn *conn), (conn))

#undef PQ_FUNCTION
