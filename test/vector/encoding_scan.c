/*
 * encoding_scan.c
 *	  Makes HwcScan return dictionaries and scaled integers, for forms_test.py.
 *
 * Each column of each batch gets a form at random, so the operators above see every mixture.  Their
 * own batches are watched too: forms_seen() tells which forms each kind of node has produced.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/pg_prng.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "node/node.h"

PG_MODULE_MAGIC;

/* How many of a dictionary's latest entries are searched for a value */
#define SEARCHED_ENTRIES 32

#define MAX_DIGITS 36

typedef struct Watch
{
	HwcNodeMethods methods; /* first, so that the node leads here */
	const HwcNodeMethods *original;
	const char *name;
	TupleDesc encoded; /* the table's columns, for a scan */
	MemoryContext memory;
	HwcBatch *source;
	HwcBatch batch;
} Watch;

static ExecutorStart_hook_type previous_hook;
static pg_prng_state randomness;
static StringInfoData seen;
static int flat_percent = 20;

/* Far from the ids that hwc itself gives out. */
static uint64 last_id = UINT64CONST(1) << 62;

static HwcColumn
as_dictionary(HwcColumn flat, Form_pg_attribute attribute, const HwcRowNumber *rows, int n)
{
	HwcDictionary *dictionary = palloc(sizeof(HwcDictionary));
	Datum *entries = palloc(sizeof(Datum) * n);
	HwcCode *codes = palloc0(sizeof(HwcCode) * HWC_BATCH_ROWS);
	int count = 0;

	for (int i = 0; i < n; i++)
	{
		Datum value = flat.values[rows[i]];
		int code = Max(count - SEARCHED_ENTRIES, 0);

		if (hwc_is_null(&flat, rows[i]))
			continue;
		while (code < count &&
			   !datumIsEqual(entries[code], value, attribute->attbyval, attribute->attlen))
			code++;
		if (code == count)
			entries[count++] = value;
		codes[rows[i]] = code;
	}
	if (count == 0)
		return flat;
	*dictionary = (HwcDictionary){.id = ++last_id, .count = count, .entries = entries};
	return (HwcColumn){.nulls = flat.nulls, .dictionary = dictionary, .codes = codes};
}

static bool
parse_decimal(const char *text, int128 *value, uint8 *scale)
{
	const char *point = strchr(text, '.');

	if (strlen(text) > MAX_DIGITS || strspn(text, "-.0123456789") < strlen(text))
		return false;
	for (const char *digit = text; *digit; digit++)
		if (isdigit((unsigned char) *digit))
			*value = *value * 10 + (*text == '-' ? '0' - *digit : *digit - '0');
	*scale = point ? strlen(point + 1) : 0;
	return true;
}

static HwcColumn
as_scaled(HwcColumn flat, const HwcRowNumber *rows, int n)
{
	HwcDecimals *decimals = palloc(sizeof(HwcDecimals));
	char *unaligned = palloc0(sizeof(int128) * (HWC_BATCH_ROWS + 1));
	int128 *wide = (int128 *) (unaligned + (-(uintptr_t) unaligned % sizeof(int128)));
	uint8 *scales = palloc0(HWC_BATCH_ROWS);
	int64 *narrow = palloc0(sizeof(int64) * HWC_BATCH_ROWS);
	bool is_narrow = true;
	int scale = -1;

	for (int i = 0; i < n; i++)
	{
		int row = rows[i];

		if (hwc_is_null(&flat, row))
			continue;
		if (!parse_decimal(DatumGetCString(DirectFunctionCall1(numeric_out, flat.values[row])),
						   &wide[row], &scales[row]))
			return flat;
		narrow[row] = (int64) wide[row];
		is_narrow &= narrow[row] == wide[row] && (scale < 0 || scale == scales[row]);
		scale = scales[row];
	}
	if (is_narrow)
		*decimals = (HwcDecimals){.narrow = narrow, .scale = Max(scale, 0)};
	else
		*decimals = (HwcDecimals){.wide = wide, .scales = scales};
	return (HwcColumn){.nulls = flat.nulls, .decimals = decimals};
}

static HwcColumn
encode(HwcColumn flat, Form_pg_attribute attribute, const HwcRowNumber *rows, int n)
{
	if (flat.values == NULL || (int) pg_prng_uint64_range(&randomness, 0, 99) < flat_percent)
		return flat;
	if (attribute->atttypid == NUMERICOID && (flat_percent == 0 || pg_prng_bool(&randomness)))
		return as_scaled(flat, rows, n);
	return as_dictionary(flat, attribute, rows, n);
}

static void
note_form(const Watch *watch, const HwcColumn *column)
{
	char note[NAMEDATALEN];

	if (column->values != NULL || !hwc_column_is_set(column))
		return;
	snprintf(note, sizeof(note), "%s %s,", watch->name, column->dictionary ? "codes" : "scaled");
	if (strstr(seen.data, note) == NULL)
		appendStringInfoString(&seen, note);
}

static void
load(HwcBatch *batch, int c, const HwcRowNumber *rows, int n)
{
	Watch *watch = (Watch *) ((char *) batch - offsetof(Watch, batch));
	MemoryContext caller;

	if (watch->source->load)
		watch->source->load(watch->source, c, rows, n);
	batch->columns[c] = watch->source->columns[c];

	caller = MemoryContextSwitchTo(watch->memory);
	if (watch->encoded)
		batch->columns[c] = encode(batch->columns[c], TupleDescAttr(watch->encoded, c), rows, n);
	MemoryContextSwitchTo(caller);
	note_form(watch, &batch->columns[c]);
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	Watch *watch = (Watch *) node->methods;
	const HwcProgram *program;

	if ((watch->source = watch->original->produce(node, eager)) == NULL)
		return NULL;
	program = node->output.program;
	MemoryContextReset(watch->memory);
	watch->batch = *watch->source;
	watch->batch.load = load;
	watch->batch.peek = NULL;
	watch->batch.columns = MemoryContextAllocZero(
		watch->memory, sizeof(HwcColumn) *
						   (program->first_columns + (program->inner ? program->inner->natts : 0)));
	return &watch->batch;
}

static bool
watch_nodes(PlanState *state, void *context)
{
	HwcNode *node = (HwcNode *) state;

	if (IsA(state, CustomScanState) && strcmp(node->css.methods->CustomName, "hwc") == 0 &&
		node->methods->produce != produce)
	{
		Watch *watch = palloc0(sizeof(Watch));

		watch->methods = *(watch->original = node->methods);
		watch->methods.produce = produce;
		watch->name = ((CustomScan *) state->plan)->methods->CustomName;
		if (strcmp(watch->name, "HwcScan") == 0)
			watch->encoded = RelationGetDescr(node->css.ss.ss_currentRelation);
		watch->memory =
			AllocSetContextCreate(CurrentMemoryContext, "encoded", ALLOCSET_DEFAULT_SIZES);
		node->methods = &watch->methods;
	}
	return planstate_tree_walker(state, watch_nodes, context);
}

static void
start_executor(QueryDesc *query, int eflags)
{
	MemoryContext caller;

	(previous_hook ? previous_hook : standard_ExecutorStart)(query, eflags);
	caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	watch_nodes(query->planstate, NULL);
	MemoryContextSwitchTo(caller);
}

PG_FUNCTION_INFO_V1(forms_seen);

/* Since the last call, and in this process. */
Datum
forms_seen(PG_FUNCTION_ARGS)
{
	text *result = cstring_to_text(seen.data);

	resetStringInfo(&seen);
	PG_RETURN_TEXT_P(result);
}

void
_PG_init(void)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	initStringInfo(&seen);
	MemoryContextSwitchTo(caller);
	pg_prng_seed(&randomness, 1);
	DefineCustomIntVariable("encoding_scan.flat_percent", "How often a column stays flat.", NULL,
							&flat_percent, flat_percent, 0, 100, PGC_USERSET, 0, NULL, NULL, NULL);
	previous_hook = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
}
