/*
 * ordered.c
 *	  Sorts the values of ordered aggregates, and feeds them to their transitions.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "expr/functions/functions.h"
#include "ops/agg/ordered.h"

/* What an aggregate is taken to keep for each row, besides the bytes of its varlenas */
#define ROW_BYTES 16

/* In HwcOrderedGroup.seen.  The codes have the lower ones. */
#define NULL_BIT 31

static bool
is_ordered_set(const HwcOrdered *ordered)
{
	return ordered->aggref->aggkind != AGGKIND_NORMAL;
}

static void
create_sorter(HwcOrdered *ordered)
{
	const Aggref *aggref = ordered->aggref;
	List *order = aggref->aggdistinct ? aggref->aggdistinct : aggref->aggorder;
	HwcSortClause *clauses = palloc(sizeof(HwcSortClause) * (1 + list_length(order)));
	HwcStorage *types = palloc(sizeof(HwcStorage) * (1 + ordered->nargs));
	ListCell *cell;

	types[0] = hwc_storage_of(INT4OID);
	clauses[0] = (HwcSortClause){0, Int4LessOperator};
	foreach(cell, aggref->args)
		types[1 + foreach_current_index(cell)] =
			hwc_storage_of(exprType((Node *) lfirst_node(TargetEntry, cell)->expr));
	foreach(cell, order)
	{
		SortGroupClause *clause = lfirst(cell);
		const TargetEntry *entry = get_sortgroupclause_tle(clause, aggref->args);

		clauses[1 + foreach_current_index(cell)] = (HwcSortClause){
			entry->resno, clause->sortop, exprCollation((Node *) entry->expr), clause->nulls_first};
	}
	ordered->sorter = hwc_sorter_create(clauses, 1 + list_length(order), types, 1 + ordered->nargs);
}

/* There has to be a clause for each argument. */
static void
init_changes(HwcOrdered *ordered, List *clauses)
{
	ListCell *cell;

	ordered->changes = palloc(sizeof(HwcChanges) * (1 + ordered->nargs));
	hwc_changes_init(&ordered->changes[0], Int4EqualOperator, InvalidOid, INT4OID);
	foreach(cell, clauses)
	{
		SortGroupClause *clause = lfirst(cell);
		const TargetEntry *entry = get_sortgroupclause_tle(clause, ordered->aggref->args);

		hwc_changes_init(&ordered->changes[entry->resno], clause->eqop,
						 exprCollation((Node *) entry->expr), exprType((Node *) entry->expr));
	}
}

HwcOrdered *
hwc_ordered_create(Aggref *aggref, EState *estate)
{
	HwcOrdered *ordered = palloc(sizeof(HwcOrdered));
	HwcTransition *transition = &ordered->transition;
	int nargs = list_length(aggref->args);

	*ordered =
		(HwcOrdered){aggref, .args = palloc(sizeof(int) * nargs), .filter = -1, .nargs = nargs};
	ordered->columns = palloc(sizeof(HwcColumn) * (1 + nargs));
	ordered->held.columns = palloc(sizeof(HwcColumn) * (1 + nargs));
	hwc_scratch_init(&ordered->scratch);
	create_sorter(ordered);
	if (hwc_is_mode(aggref))
	{
		init_changes(ordered, aggref->aggorder);
		ordered->run_starts = palloc(sizeof(bool) * HWC_BATCH_ROWS);
		return ordered;
	}
	if (is_ordered_set(ordered))
	{
		ordered->selection = hwc_selection_create(&hwc_sorter_keys(ordered->sorter)->keys[1]);
		return ordered;
	}

	hwc_transition_init(transition, aggref, hwc_agg_context_create(estate));
	transition->args = palloc(sizeof(int) * nargs);
	for (; transition->nargs < list_length(aggref->aggargtypes); transition->nargs++)
		transition->args[transition->nargs] = 1 + transition->nargs;
	if (aggref->aggdistinct)
		init_changes(ordered, aggref->aggdistinct);
	return ordered;
}

bool
hwc_ordered_serves(const HwcOrdered *ordered, const Aggref *aggref)
{
	if (is_ordered_set(ordered))
		return ordered->aggref->aggtransno == aggref->aggtransno &&
			   hwc_is_mode(ordered->aggref) == hwc_is_mode(aggref);
	return hwc_transition_serves(&ordered->transition, aggref);
}

void
hwc_ordered_add_result(HwcOrdered *ordered, Aggref *aggref, int position)
{
	void *result = NULL;

	if (hwc_is_mode(aggref))
		hwc_function_check_rights(aggref->aggfnoid, GetUserId());
	else if (is_ordered_set(ordered))
		result = hwc_percentile_create(aggref);
	else
	{
		hwc_agg_result_init(result = palloc(sizeof(HwcAggResult)), aggref, &ordered->transition);
		((HwcAggResult *) result)->states_outlast = true;
	}
	ordered->results = lappend(ordered->results, result);
	ordered->positions = lappend_int(ordered->positions, position);
}

static bool
may_drop_repeats(const HwcOrdered *ordered, const HwcAggRows *rows)
{
	const HwcDictionary *dictionary;

	if (ordered->aggref->aggdistinct == NIL)
		return false;
	dictionary = rows->columns[ordered->args[0]].dictionary;
	for (int a = 1; a < ordered->nargs; a++)
		if (!IsA(list_nth_node(TargetEntry, ordered->aggref->args, a)->expr, Const))
			return false;
	return dictionary != NULL && dictionary->count <= NULL_BIT && ordered->epoch < PG_UINT32_MAX;
}

/* Spares the sorter the rows whose group has had their code. */
static int
select_unseen(HwcOrdered *ordered, const HwcAggRows *rows, HwcRowNumber *selected)
{
	const HwcColumn *column = &rows->columns[ordered->args[0]];
	int n = 0;

	ordered->epoch += ordered->dictionary != column->dictionary->id;
	ordered->dictionary = column->dictionary->id;
	for (int i = 0; i < rows->n; i++)
	{
		HwcOrderedGroup *group = (HwcOrderedGroup *) hwc_ordered_count(
			ordered, rows, rows->groups ? rows->groups[i] : 0);
		uint32 bit = (uint32) 1 << (hwc_is_null(column, i) ? NULL_BIT : column->codes[i]);
		uint32 seen = group->epoch == ordered->epoch ? group->seen : 0;

		selected[n] = i;
		n += !(seen & bit);
		group->seen = seen | bit;
		group->epoch = ordered->epoch;
	}
	return n;
}

/* An ordered set has no NULLs, which is what a FILTER has made of the rows that it rejects. */
static int
select_rows(HwcOrdered *ordered, const HwcAggRows *rows, HwcRowNumber *selected)
{
	HwcColumn *filter = ordered->filter >= 0 ? &rows->columns[ordered->filter] : NULL;
	const bool *nulls = is_ordered_set(ordered) ? rows->columns[ordered->args[0]].nulls : NULL;
	int n = 0;

	if (ordered->filter < 0 && may_drop_repeats(ordered, rows))
		return select_unseen(ordered, rows, selected);
	if (filter == NULL && nulls == NULL)
		return rows->n;
	if (filter)
		hwc_column_flatten(filter, rows->n, rows->scratch);
	for (int i = 0; i < rows->n; i++)
	{
		selected[n] = i;
		n += nulls ? !nulls[i] : !hwc_is_null(filter, i) && DatumGetBool(filter->values[i]);
	}
	return n;
}

/* Adds the expanded sizes of the aggregate's arguments to their groups' counts. */
static void
count_varlena_bytes(HwcOrdered *ordered, const HwcAggRows *rows, int n)
{
	const HwcRowField *fields = hwc_sorter_keys(ordered->sorter)->layout.fields;
	const Datum *groups = ordered->columns[0].values;

	for (int c = 1; c <= ordered->transition.nargs; c++)
	{
		const HwcColumn *column = &ordered->columns[c];

		/* Scaled numerics are short. */
		if (fields[c].type.length != -1 || (column->values == NULL && column->dictionary == NULL))
			continue;
		for (int i = 0; i < n; i++)
		{
			Datum value = column->dictionary ? column->dictionary->entries[column->codes[i]]
											 : column->values[i];

			if (!hwc_is_null(column, i))
				*hwc_ordered_count(ordered, rows, groups[i]) +=
					(int64) (hwc_is_toasted(value) ? toast_raw_datum_size(value)
												   : VARSIZE_ANY(DatumGetPointer(value)));
		}
	}
}

void
hwc_ordered_add(HwcOrdered *ordered, const HwcAggRows *rows)
{
	HwcRowNumber selected[HWC_BATCH_ROWS];
	int n = select_rows(ordered, rows, selected);
	const HwcRowNumber *selection = n < rows->n ? selected : hwc_all_rows;
	Datum *groups = hwc_scratch_array(rows->scratch, Datum, n);
	int weight = is_ordered_set(ordered) ? 1 : ROW_BYTES;

	if (n == 0)
		return;
	for (int i = 0; i < n; i++)
	{
		groups[i] = rows->groups ? rows->groups[selection[i]] : 0;
		*hwc_ordered_count(ordered, rows, groups[i]) += weight;
	}
	ordered->columns[0] = (HwcColumn){groups};
	for (int a = 0; a < ordered->nargs; a++)
	{
		HwcColumn *column = &rows->columns[ordered->args[a]];

		if (ordered->selection)
			hwc_column_flatten(column, rows->n, rows->scratch);
		ordered->columns[1 + a] = hwc_column_gather(column, selection, n, rows->scratch);
	}
	count_varlena_bytes(ordered, rows, n);
	if (ordered->sorting || ordered->selection == NULL ||
		!hwc_selection_add(ordered, ordered->columns, n))
		hwc_ordered_sort(ordered, ordered->columns, n);
}

void
hwc_ordered_finish(HwcOrdered *ordered, const HwcAggRows *groups)
{
	HwcSortReport report;

	if (!ordered->sorting)
	{
		if (ordered->selection)
			hwc_selection_finish(ordered, groups);
		return;
	}
	hwc_sorter_finish(ordered->sorter);
	report = hwc_sorter_report(ordered->sorter);
	ordered->peak_memory = Max(ordered->peak_memory, report.peak_memory);
	ordered->stats->spills += report.runs > 0;
	ordered->stats->disk_bytes += report.disk_bytes;
}

Size
hwc_ordered_memory(const HwcOrdered *ordered)
{
	const AggState *context = ordered->transition.context;

	return ordered->peak_memory + (context ? hwc_agg_state_bytes(context) : 0);
}

void
hwc_ordered_reset(HwcOrdered *ordered)
{
	if (ordered->sorting)
		hwc_sorter_release(ordered->sorter);
	if (ordered->selection)
		hwc_selection_reset(ordered->selection);
	if (ordered->changes)
		ordered->changes[0].last.isnull = true;
	if (ordered->transition.context)
		ReScanExprContext(ordered->transition.context->curaggcontext);
	ordered->sorting = false;
	ordered->held.nrows = ordered->next = 0;
}

int
hwc_ordered_batch_size(const HwcOrdered *ordered, const HwcAggRows *groups, uint32 first, int most)
{
	Size bytes = 0;
	int n = 0;

	/* A state or a result may hold all of its group's values. */
	while (n < most && (bytes < HWC_AGG_PORTION_BYTES || is_ordered_set(ordered)))
		bytes += *hwc_ordered_count(ordered, groups, first + n++);
	return n;
}

/* Feeds the held rows that belong to groups before "end".  False if there are none. */
static bool
feed_groups(HwcOrdered *ordered, HwcAggRows rows, uint32 first, uint32 end)
{
	const Datum *numbers = ordered->held.columns[0].values + ordered->next;
	uint32 groups[HWC_BATCH_ROWS];

	for (rows.n = 0; rows.n < ordered->held.nrows - ordered->next && numbers[rows.n] < end;
		 rows.n++)
		groups[rows.n] = numbers[rows.n] - first;
	if (rows.n == 0)
		return false;
	for (int c = 0; c <= ordered->nargs; c++)
		ordered->columns[c] = hwc_column_from(ordered->held.columns[c], ordered->next);
	rows.groups = groups;
	ordered->transition.kernel->update(&ordered->transition, &rows);
	ordered->next += rows.n;
	return true;
}

void
hwc_ordered_results(HwcOrdered *ordered, const HwcAggRows *groups, uint32 first, int n,
					HwcColumn *results, HwcScratch *scratch)
{
	HwcAggRows rows = {ordered->columns, .ngroups = n, .scratch = &ordered->scratch};
	ListCell *result;
	ListCell *position;

	if (hwc_is_mode(ordered->aggref))
	{
		HwcColumn modes = hwc_mode_results(ordered, groups, first, n, scratch);

		foreach(position, ordered->positions)
			results[lfirst_int(position)] = modes;
		return;
	}
	if (is_ordered_set(ordered))
	{
		hwc_percentile_results(ordered, groups, first, n, results, scratch);
		return;
	}
	ReScanExprContext(ordered->transition.context->curaggcontext);
	rows.stride = MAXALIGN(ordered->transition.kernel->state_size);
	rows.states = memset(hwc_scratch_alloc(scratch, n * rows.stride), 0, n * rows.stride);
	while (hwc_ordered_hold(ordered) && feed_groups(ordered, rows, first, first + n))
		continue;
	forboth(result, ordered->results, position, ordered->positions)
		results[lfirst_int(position)] =
			hwc_agg_results(lfirst(result), rows.states, rows.stride, n, scratch);
}
