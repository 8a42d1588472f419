/*
 * pass.c
 *	  Keeps the inner rows that an HwcScan returns, and finds the candidates for outer rows.
 *
 * Most joins never need the scan, so it is no child of theirs: it is set up here when it is first
 * wanted, and EXPLAIN does not show it.  It depends on no parameter, so its rows outlast a rescan.
 * Everything lives in the query's memory context.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "inspect/inspect.h"
#include "ops/index_join/index_join.h"
#include "ops/index_join/pass.h"

/* An outer row that is still without a match gets so many times as many candidates as before. */
#define MORE_TRIES 8

static List *
search_terms(List *conditions, int kept_side, const int *field_of)
{
	int probe_side = kept_side == INNER_VAR ? OUTER_VAR : INNER_VAR;
	List *terms = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		const OpExpr *condition = lfirst(cell);
		int kept_column = hwc_term_column(condition, kept_side)->varattno - 1;
		HwcSearchTerm *term = palloc(sizeof(HwcSearchTerm));

		*term = (HwcSearchTerm){
			.opno = condition->opno,
			.collation = condition->inputcollid,
			.kept_column = field_of ? field_of[kept_column] : kept_column,
			.probe_column = hwc_term_column(condition, probe_side)->varattno - 1,
			.probe_is_left = hwc_operand_column(linitial(condition->args))->varno == probe_side};
		terms = lappend(terms, term);
	}
	return terms;
}

HwcSearch *
hwc_pass_search(const HwcPassPlan *plan, int kept_side, const int *field_of)
{
	List *arms = NIL;
	ListCell *cell;

	foreach(cell, plan->arms ? plan->arms : list_make1(NIL))
		arms = lappend(
			arms, search_terms(list_concat_copy(lfirst(cell), plan->terms), kept_side, field_of));
	return hwc_search_create(arms, HWC_SEARCH_ANY_ORDER);
}

static void
set_up(void *argument)
{
	HwcInnerPass *pass = argument;
	HwcNode *join = pass->join;
	const HwcPassPlan *plan = &hwc_index_join_plan(join)->pass;
	TupleDesc inner = ExecGetResultType(innerPlanState(join));
	Bitmapset *attributes = hwc_attributes_of(
		(Node *) list_make2(hwc_node_output_exprs(join), plan->conditions), INNER_VAR);
	Bitmapset *used = NULL;

	for (int a = -1; (a = bms_next_member(attributes, a)) >= 0;)
		used = bms_add_member(used, a - 1);
	pass->scan = hwc_node_of(ExecInitNode(plan->scan, join->css.ss.ps.state, 0));
	hwc_stage_keep_forms(&pass->scan->output, NULL);
	pass->keys = hwc_outer_keys_create(plan->terms, pass->scan);
	if (pass->keys == NULL && plan->arms != NIL)
		pass->arm_filters = hwc_arm_filters_create(plan->arms);
	hwc_side_store_init(&pass->store, inner, used);
	pass->search = hwc_pass_search(plan, INNER_VAR, pass->store.field_of);
	hwc_stage_init(&pass->condition,
				   hwc_node_program(join, hwc_index_join_outer_columns(join), inner),
				   plan->conditions, NIL);
}

HwcInnerPass *
hwc_inner_pass_create(HwcNode *join, Oid role)
{
	HwcInnerPass *pass = palloc0(sizeof(HwcInnerPass));

	pass->join = join;
	hwc_compile_as(role, set_up, pass);
	return pass;
}

void
hwc_inner_pass_end(HwcInnerPass *pass)
{
	ExecEndNode(&pass->scan->css.ss.ps);
}

Size
hwc_inner_pass_memory(const HwcInnerPass *pass)
{
	return hwc_kept_memory(&pass->store.rows) +
		   hwc_search_memory(pass->search, pass->store.rows.count);
}

void
hwc_inner_pass_clear(HwcInnerPass *pass)
{
	hwc_search_clear(pass->search);
	hwc_side_store_clear(&pass->store);
}

void
hwc_inner_pass_rewind(HwcInnerPass *pass)
{
	if (pass->has_scanned)
		ExecReScan(&pass->scan->css.ss.ps);
	pass->has_scanned = true;
}

static void
keep_rows(HwcInnerPass *pass, HwcBatch *batch)
{
	HwcRowNumber kept[HWC_BATCH_ROWS];
	int n;

	if (pass->arm_filters == NULL)
		hwc_side_store_append(&pass->store, batch, hwc_all_rows, batch->nrows);
	else if ((n = hwc_arm_filters_select(pass->arm_filters, batch, kept)) > 0)
		hwc_side_store_append(&pass->store, batch, kept, n);
}

bool
hwc_inner_pass_run(HwcInnerPass *pass, Size memory, double most_rows)
{
	HwcBatch *batch;

	hwc_inner_pass_rewind(pass);
	most_rows = Min(most_rows, HWC_MAX_KEPT_ROWS);
	while ((batch = hwc_node_next_batch(pass->scan, true)) != NULL)
	{
		keep_rows(pass, batch);
		if (pass->store.rows.count > most_rows || hwc_inner_pass_memory(pass) > memory)
		{
			/* This makes the scan let go of its pages. */
			ExecReScan(&pass->scan->css.ss.ps);
			pass->has_scanned = false;
			hwc_inner_pass_clear(pass);
			return false;
		}
	}
	hwc_search_build(pass->search, &pass->store.rows);
	return true;
}

void
hwc_inner_pass_probe(HwcInnerPass *pass, const HwcBatch *outer, int first, const bool *matched)
{
	pass->matched = matched;
	pass->nwaiting = outer->nrows - first;
	pass->most_tries = matched ? 1 : PG_UINT32_MAX;
	memcpy(pass->waiting, hwc_all_rows + first, sizeof(HwcRowNumber) * pass->nwaiting);
	if (matched)
		memset(pass->tried, 0, sizeof(uint32) * outer->nrows);
	hwc_search_probe(pass->search, outer->columns, outer->nrows);
	hwc_search_restart(pass->search, pass->waiting, pass->nwaiting, pass->most_tries);
}

/* Starts over for the rows that have used all their tries in vain.  Are there any? */
static bool
start_round(HwcInnerPass *pass)
{
	int n = 0;

	for (int i = 0; i < pass->nwaiting; i++)
	{
		HwcRowNumber row = pass->waiting[i];

		pass->waiting[n] = row;
		n += !pass->matched[row] && pass->tried[row] == pass->most_tries;
		pass->tried[row] = 0;
	}
	pass->nwaiting = n;
	pass->most_tries = (uint32) Min((uint64) pass->most_tries * MORE_TRIES, PG_UINT32_MAX);
	hwc_search_restart(pass->search, pass->waiting, n, pass->most_tries);
	return n > 0;
}

int
hwc_inner_pass_next(HwcInnerPass *pass, HwcRowNumber *owners, uint32 *rows)
{
	int n;

	do
		n = hwc_search_next(pass->search, HWC_BATCH_ROWS, owners, rows);
	while (n == 0 && pass->matched && start_round(pass));
	for (int i = 0; pass->matched && i < n; i++)
		pass->tried[owners[i]]++;
	return n;
}
