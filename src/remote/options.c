/*
 * options.c
 *	  Validates and reads hwc_fdw's options.
 *
 * libpq's options are listed here rather than asked of libpq.  A later libpq may add
 * one that lets the owner of a foreign server act with this server's credentials.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_user_mapping.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "remote/options.h"

/* Each name has a space on both sides. */
#define LIBPQ_SERVER_OPTIONS                                                                       \
	" application_name channel_binding connect_timeout dbname gssencmode gsslib host hostaddr "    \
	"keepalives keepalives_count keepalives_idle keepalives_interval krbsrvname "                  \
	"load_balance_hosts options passfile port require_auth requirepeer service "                   \
	"ssl_max_protocol_version ssl_min_protocol_version sslcert sslcertmode sslcompression sslcrl " \
	"sslcrldir sslkey sslmode sslnegotiation sslrootcert sslsni target_session_attrs "             \
	"tcp_user_timeout "
#define LIBPQ_MAPPING_OPTIONS " password sslcert sslkey sslpassword user "

/* Those of postgres_fdw that change no result, so that its definitions can be reused */
#define IDLE_OPTIONS                                                                               \
	" analyze_sampling async_capable extensions parallel_abort parallel_commit "                   \
	"use_remote_estimate "

PG_FUNCTION_INFO_V1(hwc_fdw_validator);

static const char *
options_of(Oid catalog)
{
	switch (catalog)
	{
		case ForeignServerRelationId:
			return " transport message_size queue_depth queue_pairs probe_timeout fetch_size "
				   "batch_size updatable truncatable "
				   "fdw_startup_cost fdw_tuple_cost keep_connections two_phase_commit "
				   "distributed_lock_timeout use_remote_hwc" LIBPQ_SERVER_OPTIONS;
		case UserMappingRelationId:
			return " password_required" LIBPQ_MAPPING_OPTIONS;
		case ForeignTableRelationId:
			return " schema_name table_name fetch_size published batch_size updatable truncatable ";
		case AttributeRelationId:
			return " column_name ";
		default:
			return " ";
	}
}

static bool
is_among(const DefElem *option, const char *names)
{
	return strchr(option->defname, ' ') == NULL &&
		   strstr(names, psprintf(" %s ", option->defname)) != NULL;
}

static void
refuse_value(DefElem *option, const char *hint)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("invalid value for option \"%s\": \"%s\"", option->defname, defGetString(option)),
		errhint("%s", hint));
}

static int
integer_value(DefElem *option, int unit, int min, int max)
{
	const char *unit_name = unit == GUC_UNIT_BYTE ? " bytes" : unit == GUC_UNIT_MS ? " ms" : "";
	int value;

	if (!parse_int(defGetString(option), &value, unit, NULL) || value < min || value > max)
		refuse_value(option, psprintf("It must be from %d to %d%s.", min, max, unit_name));
	return value;
}

static double
cost_value(DefElem *option)
{
	double value;

	if (!parse_real(defGetString(option), &value, 0, NULL) || value < 0 || value > 1e100)
		refuse_value(option, "It must be a finite number that is not negative.");
	return value;
}

/* libpq checks this only when it does the waiting itself.  "1min" would mean a second here. */
static void
check_connect_timeout(DefElem *option)
{
	const char *value = defGetString(option);
	char *end;

	(void) strtol(value, &end, 10);
	if (end == value || end[strspn(end, " ")] != '\0')
		refuse_value(option, "It must be a whole number of seconds, without a unit.");
}

static HwcTransport
transport_value(DefElem *option)
{
	const char *value = defGetString(option);

	if (pg_strcasecmp(value, "rdma") == 0)
		return HWC_TRANSPORT_RDMA;
	if (pg_strcasecmp(value, "tcp") == 0)
		return HWC_TRANSPORT_TCP;
	if (pg_strcasecmp(value, "auto") != 0)
		refuse_value(option, "It must be auto, rdma or tcp.");
	return HWC_TRANSPORT_AUTO;
}

HwcRemoteOptions
hwc_remote_options(List *options)
{
	HwcRemoteOptions result = {.message_size = 256 << 10,
							   .queue_pairs = 1,
							   .probe_timeout = 10000,
							   .fetch_size = 100,
							   .startup_cost = 100,
							   .tuple_cost = 0.01,
							   .batch_size = PG_INT32_MAX,
							   .updatable = true,
							   .truncatable = true,
							   .keep_connections = true,
							   .two_phase_commit = true,
							   .distributed_lock_timeout = 60000,
							   .use_remote_hwc = true,
							   .password_required = true};
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst(cell);
		const char *name = option->defname;

		if (strcmp(name, "transport") == 0)
			result.transport = transport_value(option);
		else if (strcmp(name, "message_size") == 0)
			result.message_size =
				integer_value(option, GUC_UNIT_BYTE, 4 << 10, HWC_MAX_MESSAGE_SIZE);
		else if (strcmp(name, "queue_depth") == 0)
			result.queue_depth = integer_value(option, 0, 1, 64);
		else if (strcmp(name, "queue_pairs") == 0)
			result.queue_pairs = integer_value(option, 0, 1, HWC_MAX_QUEUE_PAIRS);
		else if (strcmp(name, "probe_timeout") == 0)
			result.probe_timeout = integer_value(option, GUC_UNIT_MS, 0, 24 * 3600 * 1000);
		else if (strcmp(name, "fetch_size") == 0)
			result.fetch_size = integer_value(option, 0, 1, PG_INT32_MAX);
		else if (strcmp(name, "fdw_startup_cost") == 0)
			result.startup_cost = cost_value(option);
		else if (strcmp(name, "fdw_tuple_cost") == 0)
			result.tuple_cost = cost_value(option);
		else if (strcmp(name, "keep_connections") == 0)
			result.keep_connections = defGetBoolean(option);
		else if (strcmp(name, "two_phase_commit") == 0)
			result.two_phase_commit = defGetBoolean(option);
		else if (strcmp(name, "distributed_lock_timeout") == 0)
			result.distributed_lock_timeout = integer_value(option, GUC_UNIT_MS, 0, PG_INT32_MAX);
		else if (strcmp(name, "use_remote_hwc") == 0)
			result.use_remote_hwc = defGetBoolean(option);
		else if (strcmp(name, "password_required") == 0)
			result.password_required = defGetBoolean(option);
		else if (strcmp(name, "batch_size") == 0)
			result.batch_size = integer_value(option, 0, 1, PG_INT32_MAX);
		else if (strcmp(name, "updatable") == 0)
			result.updatable = defGetBoolean(option);
		else if (strcmp(name, "truncatable") == 0)
			result.truncatable = defGetBoolean(option);
		else if (strcmp(name, "published") == 0)
			result.published = defGetBoolean(option);
		else if (is_among(option, LIBPQ_SERVER_OPTIONS LIBPQ_MAPPING_OPTIONS))
			result.libpq = lappend(result.libpq, option);
	}
	return result;
}

HwcRemoteOptions
hwc_table_options(Oid table)
{
	const ForeignTable *foreign = GetForeignTable(table);

	return hwc_remote_options(
		list_concat(GetForeignServer(foreign->serverid)->options, foreign->options));
}

const char *
hwc_option_value(List *options, const char *name, const char *otherwise)
{
	ListCell *cell;

	foreach(cell, options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			otherwise = defGetString(lfirst(cell));
	return otherwise;
}

/* These would let a user log in with what this server's account has. */
static bool
needs_superuser(DefElem *option, Oid catalog)
{
	return catalog == UserMappingRelationId &&
		   (is_among(option, " sslcert sslkey ") ||
			(is_among(option, " password_required ") && !defGetBoolean(option)));
}

Datum
hwc_fdw_validator(PG_FUNCTION_ARGS)
{
	List *options = untransformRelOptions(PG_GETARG_DATUM(0));
	Oid catalog = PG_GETARG_OID(1);
	const char *valid = options_of(catalog);
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst(cell);

		if ((catalog == ForeignServerRelationId || catalog == ForeignTableRelationId) &&
			is_among(option, IDLE_OPTIONS))
			ereport(NOTICE, errmsg("option \"%s\" has no effect in hwc_fdw", option->defname));
		else if (!is_among(option, valid))
			ereport(ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
					errmsg("invalid option \"%s\"", option->defname),
					valid[1]
						? errhint("Valid options here are:%.*s.", (int) strlen(valid) - 1, valid)
						: errhint("There are no options here."));
		if (is_among(option, " connect_timeout "))
			check_connect_timeout(option);
		if (needs_superuser(option, catalog) && !superuser())
			ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("only a superuser may create or change a user mapping with this \"%s\"",
						   option->defname));
	}
	hwc_remote_options(options);
	PG_RETURN_VOID();
}

RangeVar *
hwc_remote_relation_of(Oid table)
{
	List *options = GetForeignTable(table)->options;
	const char *schema = get_namespace_name(get_rel_namespace(table));

	return makeRangeVar(pstrdup(hwc_option_value(options, "schema_name", schema)),
						pstrdup(hwc_option_value(options, "table_name", get_rel_name(table))), -1);
}

char *
hwc_remote_name_of(Oid table)
{
	const RangeVar *name = hwc_remote_relation_of(table);

	return quote_qualified_identifier(name->schemaname, name->relname);
}

const char *
hwc_remote_column_name(Oid table, AttrNumber attribute)
{
	if (attribute < 0)
		return get_attname(table, attribute, false);
	return hwc_option_value(GetForeignColumnOptions(table, attribute), "column_name",
							get_attname(table, attribute, false));
}
