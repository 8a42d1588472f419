/*
 * exec.c
 *	  HwcShare: claims a share of the hash values, and selects the child's rows that are in it.
 *
 * Nobody waits for anybody.  A process that has finished its share takes all that are still free,
 * since their workers have not come.  So none reads the child more than twice.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "port/atomics.h"

#include "kernel/hash.h"
#include "node/explain.h"
#include "node/input.h"
#include "ops/share/share.h"
#include "vector/keys.h"

typedef struct ShareNode
{
	HwcNode node;
	HwcInput input;
	HwcKey key;
	HwcEntryMemo memo;
	HwcScratch scratch;

	pg_atomic_uint32 *next_share; /* in shared memory; NULL without workers */
	int passes;					  /* that this process has begun */
	bool is_reading;
	uint64 first_hash; /* of the shares that it has claimed */
	uint64 nhashes;

	HwcBatch batch;
	HwcRowNumber selection[HWC_BATCH_ROWS];
} ShareNode;

static void
begin(HwcNode *node, int eflags)
{
	ShareNode *self = (ShareNode *) node;
	const HwcSharePlan *plan = hwc_share_plan(node);
	List *read = lappend(hwc_node_output_exprs(node), plan->key);
	HwcProgram *program;

	outerPlanState(node) = hwc_input_init_child(node, outerPlan(hwc_node_plan(node)), eflags);
	program = hwc_node_program(node, ExecGetResultType(outerPlanState(node)), NULL);
	hwc_input_init_columns(&self->input, node, hwc_program_columns(program, (Node *) read));
	hwc_stage_keep_forms(&self->input.stage, NULL);
	hwc_node_init_output(node, program, NULL);

	hwc_key_init(&self->key, plan->equality, plan->collation, plan->key->vartype, false);
	self->memo = hwc_entry_memo(sizeof(uint64));
	hwc_scratch_init(&self->scratch);
}

/* False if no share is left. */
static bool
begin_pass(ShareNode *self)
{
	uint32 nshares = hwc_share_plan(&self->node)->nshares;
	bool is_first = self->passes == 0;
	uint64 first = is_first ? pg_atomic_fetch_add_u32(self->next_share, 1)
							: pg_atomic_exchange_u32(self->next_share, nshares);
	uint64 end = is_first ? first + 1 : nshares;

	if (first >= nshares)
		return false;
	if (self->passes++ > 0)
		hwc_input_rescan(&self->input);
	self->first_hash = (first << 32) / nshares;
	self->nhashes = (end << 32) / nshares - self->first_hash;
	return self->is_reading = true;
}

static const uint64 *
key_codes(ShareNode *self, const HwcBatch *rows)
{
	HwcColumn column = rows->columns[hwc_share_plan(&self->node)->key->varattno - 1];
	bool exact = true;

	hwc_scratch_reset(&self->scratch);
	if (hwc_kind_is_string(self->key.kind) && hwc_entry_memo_suits(&column))
		return hwc_key_codes_by_entry(&self->key, &self->memo, &column, rows->nrows, &exact,
									  &self->scratch);
	hwc_column_flatten(&column, rows->nrows, &self->scratch);
	return hwc_key_codes(&self->key, &column, rows->nrows, &exact, &self->scratch);
}

/* The hash is not a table's, or the rows of a share would fill only a part of that. */
static int
select_rows(ShareNode *self, const HwcBatch *rows)
{
	const uint64 *codes = key_codes(self, rows);
	uint64 first_hash = self->first_hash;
	uint64 nhashes = self->nhashes;
	Size nrows = rows->nrows;
	Size n = 0;

#pragma GCC unroll 4
	for (Size i = 0; i < nrows; i++)
	{
		self->selection[n] = i;
		n += (codes[i] * HWC_MIX_A >> 32) - first_hash < nhashes;
	}
	return (int) n;
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	ShareNode *self = (ShareNode *) node;

	if (self->next_share == NULL || node->runs_alone)
		return hwc_input_next(&self->input, eager);
	while (self->is_reading || begin_pass(self))
	{
		const HwcBatch *rows = hwc_input_next(&self->input, eager);
		int n = rows ? select_rows(self, rows) : 0;

		CHECK_FOR_INTERRUPTS();
		self->is_reading = rows != NULL;
		if (n > 0)
		{
			self->batch = (HwcBatch){.nrows = n,
									 .columns = rows->columns,
									 .selection = n < rows->nrows ? self->selection : NULL};
			return &self->batch;
		}
	}
	return NULL;
}

/* The child is this process's own, so any filter may go there. */
static bool
pass_filter_on(HwcNode *node, struct HwcKeyFilter *filter, List *keys)
{
	hwc_input_pass_filter(&((ShareNode *) node)->input, filter, keys);
	return true;
}

static void
rescan(HwcNode *node)
{
	ShareNode *self = (ShareNode *) node;

	self->passes = 0;
	self->is_reading = false;
	hwc_input_rescan(&self->input);
}

static Size
shared_size(HwcNode *node, int nworkers)
{
	return sizeof(pg_atomic_uint32);
}

static void
shared_attach(HwcNode *node, void *shared)
{
	((ShareNode *) node)->next_share = shared;
}

static void
shared_init(HwcNode *node, void *shared, dsm_segment *segment, int nworkers)
{
	pg_atomic_init_u32(shared, 0);
	shared_attach(node, shared);
}

static void
shared_reset(HwcNode *node, void *shared)
{
	pg_atomic_write_u32(shared, 0);
}

static void
shared_detach(HwcNode *node)
{
	shared_attach(node, NULL);
}

static void
explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	ExplainPropertyText(
		"Share Key", hwc_explain_deparse(node, (Node *) hwc_share_plan(node)->key, ancestors, es),
		es);
}

const HwcNodeMethods hwc_share_methods = {
	.size = sizeof(ShareNode),
	.begin = begin,
	.produce = produce,
	.pass_filter_on = pass_filter_on,
	.rescan = rescan,
	.explain_plan = explain_plan,
	.shared_size = shared_size,
	.shared_init = shared_init,
	.shared_reset = shared_reset,
	.shared_attach = shared_attach,
	.shared_detach = shared_detach,
};
