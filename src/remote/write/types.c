/*
 * types.c
 *	  Asks a server for the types of columns, and remembers its answers.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "codec/layout.h"
#include "remote/fdw/declared.h"
#include "remote/fdw/table.h"
#include "remote/options.h"
#include "remote/write/types.h"

#define MAX_ANSWERS 256

typedef struct Answer
{
	Oid mapping;
	List *tables;
	HwcReply *reply;
	bool stale;
	bool in_doubt;

	/* Where it was last confirmed.  The table stays locked until that ends. */
	TimestampTz transaction;
	SubTransactionId subtransaction;
	char question[FLEXIBLE_ARRAY_MEMBER];
} Answer;

static List *answers = NIL; /* in TopMemoryContext, the oldest first */

/* A foreign table is usually altered because its remote table was. */
static void
on_catalog_change(Datum argument, Oid table)
{
	ListCell *cell;

	foreach(cell, answers)
	{
		Answer *answer = lfirst(cell);

		answer->stale |= !OidIsValid(table) || list_member_oid(answer->tables, table);
	}
}

static Answer *
recall(Oid mapping, const char *question)
{
	ListCell *cell;

	foreach(cell, answers)
	{
		Answer *answer = lfirst(cell);

		if (answer->mapping == mapping && strcmp(answer->question, question) == 0)
			return answer;
	}
	return NULL;
}

static bool
is_confirmed(const Answer *answer, const HwcConnection *connection)
{
	return answer->transaction == connection->began &&
		   answer->subtransaction == GetCurrentSubTransactionId();
}

static void
note_confirmed(Answer *answer, const HwcConnection *connection)
{
	answer->in_doubt = false;
	answer->transaction = connection->began;
	answer->subtransaction = GetCurrentSubTransactionId();
}

static void
forget(Answer *answer)
{
	answers = list_delete_ptr(answers, answer);
	hwc_reply_free(answer->reply);
	list_free(answer->tables);
	pfree(answer);
}

static Answer *
ask(HwcConnection *connection, const char *question, const HwcDirect *direct)
{
	static bool registered = false;
	HwcReply *reply = hwc_connection_ask(connection, question);
	MemoryContext caller;
	Answer *answer;

	hwc_reply_check(reply, connection->server_name, question);
	if (!registered)
		CacheRegisterRelcacheCallback(on_catalog_change, 0);
	registered = true;
	if (list_length(answers) == MAX_ANSWERS)
		forget(linitial(answers));
	caller = MemoryContextSwitchTo(TopMemoryContext);
	answer = palloc0(sizeof(Answer) + strlen(question) + 1);
	answer->mapping = connection->mapping;
	answer->tables = lappend_oid(list_copy(direct->query.tables), direct->table);
	answer->reply = reply;
	memcpy(answer->question, question, strlen(question) + 1);
	answers = lappend(answers, answer);
	MemoryContextSwitchTo(caller);

	/* The reader would free the reply at its next request. */
	connection->own.current = NULL;
	return answer;
}

/* Unlike the column itself, this takes no right to read it, and no planning. */
static char *
null_of_column(Oid table, AttrNumber attribute)
{
	return psprintf("(NULL::%s).%s", hwc_remote_name_of(table),
					quote_identifier(hwc_remote_column_name(table, attribute)));
}

/* The fields that hwc_declared_otherwise() reads */
static List *
declared_fields(const HwcRemoteQuery *query)
{
	List *fields = NIL;
	ListCell *cell;

	foreach(cell, hwc_declared_columns(query))
	{
		const Var *column = lfirst(cell);
		char *value = null_of_column(hwc_query_table(query, column->varno), column->varattno);

		fields = lappend(fields, value);
		if (OidIsValid(column->varcollid))
			fields = lappend(fields, psprintf("pg_collation_for(%s::text)", value));
	}
	return fields;
}

/* Returns the position of a field, which is added if it is new. */
static int
add_field(List **fields, char *field)
{
	ListCell *cell;

	foreach(cell, *fields)
		if (strcmp(lfirst(cell), field) == 0)
			return foreach_current_index(cell);
	*fields = lappend(*fields, field);
	return list_length(*fields) - 1;
}

/* A reply has a domain's base type, so the cast neither cuts a string nor skips a check. */
static char *
cast_for(HwcConnection *connection, Oid declared, Oid remote)
{
	const HwcReply *reply;
	const char *name;
	char *sql;

	if (hwc_type_fits_in((HwcColumnType){.type = declared, .typmod = -1},
						 (HwcColumnType){.type = remote, .typmod = -1}))
		return NULL;
	sql = psprintf("SELECT format_type(%u, -1)", remote);
	reply = hwc_connection_ask(connection, sql);
	hwc_reply_check(reply, connection->server_name, sql);
	name = hwc_reply_value(reply, 0);
	return name ? pstrdup(name) : NULL;
}

static bool
may_guard(const HwcDirect *direct, const HwcConnection *connection)
{
	return connection->peer == HWC_PEER_FULL && list_length(direct->query.varnos) == 1 &&
		   (Index) linitial_int(direct->query.varnos) == direct->varno;
}

HwcRemoteTypes
hwc_types_find(const HwcDirect *direct, HwcConnection *connection)
{
	HwcRemoteQuery query = direct->query;
	HwcRemoteTypes types = {NIL};
	List *fields;
	List *assigned = NIL; /* the position of each among the fields */
	StringInfoData question;
	Answer *answer;
	ListCell *cell;

	/* A column that is copied to another is not converted on arrival, any more than a group key. */
	query.ngroup_keys = list_length(query.outputs);

	fields = declared_fields(&query);
	foreach(cell, direct->assigned)
		assigned = lappend_int(
			assigned,
			add_field(&fields, null_of_column(direct->table, (AttrNumber) lfirst_int(cell))));

	if (fields != NIL && may_guard(direct, connection))
		fields = lappend(fields, psprintf("%s.hwc_remote_shape(%s)", connection->schema,
										  quote_literal_cstr(hwc_remote_name_of(direct->table))));

	/* This is never run, but locks the table, and gives the usual error if that is missing. */
	initStringInfo(&question);
	appendStringInfo(&question, "WITH t AS (SELECT FROM %s)", hwc_remote_name_of(direct->table));
	foreach(cell, fields)
		appendStringInfo(&question, "%s%s", types.nfields++ > 0 ? ", " : " SELECT ",
						 (char *) lfirst(cell));
	if (types.nfields == 0)
		return types;

	types.question = question.data;
	answer = recall(connection->mapping, question.data);
	if (answer && !answer->stale && !answer->in_doubt &&
		list_member_oid(answer->tables, direct->table))
		types.needs_confirming = !is_confirmed(answer, connection);
	else
	{
		if (answer)
			forget(answer);
		answer = ask(connection, question.data, direct);
	}

	/* An answer that leads to an error may be out of date. */
	PG_TRY();
	{
		types.converted = hwc_declared_otherwise(&query, answer->reply, connection);
	}
	PG_CATCH();
	{
		forget(answer);
		PG_RE_THROW();
	}
	PG_END_TRY();

	foreach(cell, direct->assigned)
	{
		int field = list_nth_int(assigned, foreach_current_index(cell));
		int32 typmod;

		types.casts =
			lappend(types.casts,
					cast_for(connection, get_atttype(direct->table, (AttrNumber) lfirst_int(cell)),
							 hwc_reply_type(answer->reply, field, &typmod)));
	}

	if (types.needs_confirming && types.converted == NIL && may_guard(direct, connection))
	{
		const char *shape = hwc_reply_value(answer->reply, types.nfields - 1);

		types.guard = psprintf("%s = " INT64_FORMAT, (char *) llast(fields),
							   shape ? (int64) strtoi64(shape, NULL, 10) : 0);
		types.needs_confirming = false;

		/* If the statement fails, a change of the types may be why. */
		answer->in_doubt = true;
	}
	return types;
}

bool
hwc_types_guard_held(const HwcRemoteTypes *types, HwcConnection *connection, int64 changed)
{
	Answer *answer;

	if (changed == 0)
	{
		const char *sql = psprintf("SELECT WHERE %s", types->guard);
		const HwcReply *reply = hwc_connection_ask(connection, sql);

		hwc_reply_check(reply, connection->server_name, sql);
		if (hwc_reply_count_rows(reply) == 0)
			return false;
	}
	if ((answer = recall(connection->mapping, types->question)) != NULL)
		note_confirmed(answer, connection);
	return true;
}

static bool
is_same_text(const char *a, const char *b)
{
	return a == b || (a && b && strcmp(a, b) == 0);
}

static bool
is_same_field(const HwcReply *a, const HwcReply *b, int field)
{
	int32 typmods[2];

	return hwc_reply_type(a, field, &typmods[0]) == hwc_reply_type(b, field, &typmods[1]) &&
		   typmods[0] == typmods[1] &&
		   is_same_text(hwc_reply_value(a, field), hwc_reply_value(b, field));
}

static bool
has_same_casts(const HwcRemoteTypes *a, const HwcRemoteTypes *b)
{
	ListCell *ours;
	ListCell *theirs;

	forboth(ours, a->casts, theirs, b->casts)
		if (!is_same_text(lfirst(ours), lfirst(theirs)))
			return false;
	return true;
}

void
hwc_types_confirm(const HwcRemoteTypes *types, const HwcDirect *direct, HwcWriteStream *stream)
{
	const HwcReply *reply = hwc_stream_receive(stream);
	HwcConnection *connection = stream->reader.connection;
	Answer *answer = recall(connection->mapping, types->question);
	HwcRemoteTypes now;
	int field = 0;

	while (answer && field < types->nfields && is_same_field(reply, answer->reply, field))
		field++;
	if (answer && field == types->nfields)
	{
		note_confirmed(answer, connection);
		return;
	}

	if (answer)
		forget(answer);
	now = hwc_types_find(direct, connection);
	if (!equal(now.converted, types->converted) || !has_same_casts(&now, types))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the type of a column on server \"%s\" has changed", connection->server_name),
			errhint("Run the statement again."));
}
