/*
 * exec.c
 *	  HwcMergeAppend: a heap of members, ordered by the next row of each.
 *
 * A batch of results points into the members' batches, so it ends where one of those does.  That
 * member is read again only at the next request, which is also when core would read it.
 */
#include "postgres.h"

#include "executor/execPartition.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"

#include "node/explain.h"
#include "node/input.h"
#include "ops/merge_append/merge_append.h"
#include "ops/sort/sort.h"

typedef struct Member
{
	HwcInput input;
	const HwcColumn *columns; /* flat */
	int nrows;
	int next;
	int64 *words; /* for each row; they order it as far as they differ */
} Member;

/* The heap has each member's next word at hand. */
typedef struct Head
{
	int64 word;
	Member *member;
} Head;

typedef struct MergeNode
{
	HwcNode node;
	int nkeys;
	SortSupportData *keys;
	HwcOrdering first_key;
	int nmembers;
	Member *members;
	Bitmapset *used; /* the columns that the node returns, from 0 */

	bool is_started;
	Head *heap;
	int nheads;

	HwcBatch batch;
	const HwcColumn *sources[HWC_BATCH_ROWS];
	HwcRowNumber rows[HWC_BATCH_ROWS];
	HwcScratch scratch;
} MergeNode;

static HwcSortClause
clause_of(const HwcNode *node, int k)
{
	const HwcMergeAppendPlan *plan = node->data;

	return (HwcSortClause){.column = list_nth_int(plan->columns, k) - 1,
						   .ordering_op = list_nth_oid(plan->operators, k),
						   .collation = list_nth_oid(plan->collations, k),
						   .nulls_first = list_nth_int(plan->nulls_first, k)};
}

static void
begin(HwcNode *node, int eflags)
{
	MergeNode *merge = (MergeNode *) node;
	const HwcMergeAppendPlan *plan = node->data;
	AppendState *append =
		castNode(AppendState, hwc_input_init_child(node, outerPlan(hwc_node_plan(node)), eflags));
	HwcProgram *program = hwc_node_program(node, ExecGetResultType(&append->ps), NULL);
	List *outputs = NIL;
	Bitmapset *read;
	ListCell *cell;

	outerPlanState(node) = &append->ps;
	hwc_node_init_output(node, program, NULL);
	merge->used = hwc_stage_columns(&node->output);
	read = bms_copy(merge->used);

	merge->nkeys = list_length(plan->columns);
	merge->keys = palloc0(sizeof(SortSupportData) * merge->nkeys);
	for (int k = 0; k < merge->nkeys; k++)
	{
		HwcSortClause clause = clause_of(node, k);

		merge->keys[k] = (SortSupportData){.ssup_cxt = CurrentMemoryContext,
										   .ssup_collation = clause.collation,
										   .ssup_nulls_first = clause.nulls_first,
										   .ssup_attno = (AttrNumber) clause.column};
		PrepareSortSupportFromOrderingOp(clause.ordering_op, &merge->keys[k]);
		read = bms_add_member(read, clause.column);
	}
	merge->first_key =
		hwc_ordering(get_opcode(linitial_oid(plan->operators)), linitial_oid(plan->collations));

	foreach(cell, append->ps.plan->targetlist)
		outputs = lappend(outputs, bms_is_member(foreach_current_index(cell), read)
									   ? makeVarFromTargetEntry(OUTER_VAR, lfirst(cell))
									   : NULL);
	merge->nmembers = append->as_nplans;
	merge->members = palloc0(sizeof(Member) * merge->nmembers);
	merge->heap = palloc(sizeof(Head) * merge->nmembers);
	for (int m = 0; m < merge->nmembers; m++)
	{
		hwc_input_init(&merge->members[m].input, node, append->appendplans[m], NIL, outputs);
		merge->members[m].input.harmless = plan->harmless;
		merge->members[m].words = palloc(sizeof(int64) * HWC_BATCH_ROWS);
	}
	merge->batch.columns = palloc0(sizeof(HwcColumn) * list_length(outputs));
	hwc_scratch_init(&merge->scratch);
}

/* Only an integer has words that tell anything.  NULL shares one with an extreme value. */
static void
make_words(const MergeNode *merge, Member *member)
{
	const HwcColumn *key = &member->columns[merge->keys[0].ssup_attno];
	int64 flip = hwc_kind_bias(merge->first_key.kind) ^ (merge->first_key.descending ? -1 : 0);
	int64 null_word = merge->keys[0].ssup_nulls_first ? PG_INT64_MIN : PG_INT64_MAX;
	int64 *words = member->words;
	int n = member->nrows;

	if (!hwc_kind_is_integer(merge->first_key.kind))
	{
		memset(words, 0, sizeof(int64) * n);
		return;
	}
	for (int i = 0; i < n; i++)
		words[i] = (int64) key->values[i] ^ flip;
	for (int i = 0; key->nulls && i < n; i++)
		words[i] = key->nulls[i] ? null_word : words[i];
}

/* The Append counts the rows and the time as if it had passed them on. */
static bool
fetch(MergeNode *merge, Member *member, bool eager)
{
	Instrumentation *instrument = outerPlanState(merge)->instrument;
	const HwcBatch *batch;

	if (instrument)
		InstrStartNode(instrument);
	batch = hwc_input_next(&member->input, eager);
	if (instrument)
		InstrStopNode(instrument, batch ? batch->nrows : 0);
	if (batch == NULL)
		return false;
	member->columns = batch->columns;
	member->nrows = batch->nrows;
	member->next = 0;
	make_words(merge, member);
	return true;
}

static pg_noinline int
compare_rows(MergeNode *merge, const Member *a, int row, const Member *b)
{
	int order = 0;

	CHECK_FOR_INTERRUPTS();
	for (int k = 0; k < merge->nkeys && order == 0; k++)
	{
		const HwcColumn *left = &a->columns[merge->keys[k].ssup_attno];
		const HwcColumn *right = &b->columns[merge->keys[k].ssup_attno];

		order =
			ApplySortComparator(left->values[row], hwc_is_null(left, row), right->values[b->next],
								hwc_is_null(right, b->next), &merge->keys[k]);
	}
	return order;
}

static inline bool
comes_after(MergeNode *merge, Head a, Head b)
{
	if (likely(a.word != b.word))
		return a.word > b.word;
	return compare_rows(merge, a.member, a.member->next, b.member) > 0;
}

static inline Head
head_of(Member *member)
{
	return (Head){.word = member->words[member->next], .member = member};
}

/* Puts a head at this place of the heap, or further down. */
static inline void
sift_down(MergeNode *merge, int place, Head head)
{
	Head *heap = merge->heap;

	for (int child; (child = 2 * place + 1) < merge->nheads; place = child)
	{
		child += child + 1 < merge->nheads && comes_after(merge, heap[child], heap[child + 1]);
		if (!comes_after(merge, head, heap[child]))
			break;
		heap[place] = heap[child];
	}
	heap[place] = head;
}

static void
start(MergeNode *merge, bool eager)
{
	PartitionPruneState *pruning = ((AppendState *) outerPlanState(merge))->as_prune_state;
	bool prunes = merge->nmembers > 0 && pruning != NULL && pruning->do_exec_prune;
	Bitmapset *matching = prunes ? hwc_matching_subplans(pruning) : NULL;

	merge->nheads = 0;
	for (int m = 0; m < merge->nmembers; m++)
		if ((!prunes || bms_is_member(m, matching)) && fetch(merge, &merge->members[m], eager))
			merge->heap[merge->nheads++] = head_of(&merge->members[m]);
	for (int place = merge->nheads / 2 - 1; place >= 0; place--)
		sift_down(merge, place, merge->heap[place]);
	bms_free(matching);
	merge->is_started = true;
}

/* Only the member at the top of the heap can have used up its batch. */
static void
refill(MergeNode *merge, bool eager)
{
	Member *first = merge->heap[0].member;

	if (first->next < first->nrows)
		return;
	if (fetch(merge, first, eager))
		sift_down(merge, 0, head_of(first));
	else if (--merge->nheads > 0)
		sift_down(merge, 0, merge->heap[merge->nheads]);
}

/* Does the rest of the first member's batch come before all other rows? */
static bool
first_runs_to_end(MergeNode *merge)
{
	const Member *first = merge->heap[0].member;
	int last = first->nrows - 1;

	for (int child = 1; child <= 2 && child < merge->nheads; child++)
	{
		Head other = merge->heap[child];

		if (first->words[last] != other.word ? first->words[last] > other.word
											 : compare_rows(merge, first, last, other.member) > 0)
			return false;
	}
	return true;
}

static void
pass_on_first(MergeNode *merge)
{
	Member *first = merge->heap[0].member;

	for (int c = -1; (c = bms_next_member(merge->used, c)) >= 0;)
		merge->batch.columns[c] = hwc_column_from(first->columns[c], first->next);
	merge->batch.nrows = first->nrows - first->next;
	first->next = first->nrows;
}

static bool
any_has_nulls(const MergeNode *merge, int c)
{
	for (int h = 0; h < merge->nheads; h++)
		if (merge->heap[h].member->columns[c].nulls != NULL)
			return true;
	return false;
}

static HwcColumn
gather(MergeNode *merge, int c, int n)
{
	HwcColumn column = {.values = hwc_scratch_array(&merge->scratch, Datum, n)};

	for (int i = 0; i < n; i++)
		column.values[i] = merge->sources[i][c].values[merge->rows[i]];
	if (any_has_nulls(merge, c))
		column.nulls = hwc_scratch_array(&merge->scratch, bool, n);
	for (int i = 0; column.nulls && i < n; i++)
		column.nulls[i] = hwc_is_null(&merge->sources[i][c], merge->rows[i]);
	return column;
}

static void
interleave(MergeNode *merge)
{
	int n = 0;

	while (n < HWC_BATCH_ROWS)
	{
		Member *first = merge->heap[0].member;

		merge->sources[n] = first->columns;
		merge->rows[n++] = (HwcRowNumber) first->next++;
		if (first->next == first->nrows)
			break;
		sift_down(merge, 0, head_of(first));
	}
	hwc_scratch_reset(&merge->scratch);
	for (int c = -1; (c = bms_next_member(merge->used, c)) >= 0;)
		merge->batch.columns[c] = gather(merge, c, n);
	merge->batch.nrows = n;
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	MergeNode *merge = (MergeNode *) node;

	if (merge->is_started)
		refill(merge, eager);
	else
		start(merge, eager);
	if (merge->nheads == 0)
		return NULL;
	if (first_runs_to_end(merge))
		pass_on_first(merge);
	else
		interleave(merge);
	return &merge->batch;
}

static bool
pass_filter_on(HwcNode *node, struct HwcKeyFilter *filter, List *keys)
{
	MergeNode *merge = (MergeNode *) node;

	for (int m = 0; m < merge->nmembers; m++)
		hwc_input_pass_filter(&merge->members[m].input, filter, keys);
	return true;
}

static void
rescan(HwcNode *node)
{
	MergeNode *merge = (MergeNode *) node;

	/* This hands the changed parameters to the members. */
	ExecReScan(outerPlanState(node));
	for (int m = 0; m < merge->nmembers; m++)
		hwc_input_forget(&merge->members[m].input);
	merge->is_started = false;
}

static void
explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	List *keys = NIL;

	for (int k = 0; k < ((MergeNode *) node)->nkeys; k++)
		keys = lappend(keys, hwc_explain_sort_key(node, clause_of(node, k), ancestors, es));
	ExplainPropertyList("Sort Key", keys, es);
}

const HwcNodeMethods hwc_merge_append_methods = {
	.size = sizeof(MergeNode),
	.begin = begin,
	.produce = produce,
	.pass_filter_on = pass_filter_on,
	.rescan = rescan,
	.explain_plan = explain_plan,
};
