/*
 * choice.c
 *	  Counts the index's entries until they are known to cost more than a pass.
 *
 * Counting takes a few percent of the time that fetching them would.  The cache is looked at only
 * once there are so many that a cached pass would win.
 *
 * Only a pass fills the cache.  So from a query's second run on, one also runs if it is slower than
 * the index for now, as long as it is faster than stock's index scan.  It may spend the difference
 * on filling, and leaves the rest of that to later runs.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "executor/nodeIndexscan.h"
#include "miscadmin.h"
#include "utils/array.h"

#include "cache/arena.h"
#include "cache/history.h"
#include "cache/proof.h"
#include "model/walk.h"
#include "ops/adaptive_scan/adaptive_scan.h"
#include "ops/scan/pass_price.h"
#include "ops/scan/scan.h"

/* Stock's scan by an index takes at least this many times as long as hwc's. */
#define STOCK_RATIO 1.75

/* Filling should make a pass this many times as fast as the index. */
#define FILLED_GAIN 2

/* Filling a page takes so many times as long as reading it from the heap: usually, and at most. */
#define FILLING_RATIO 2
#define MOST_FILLING_RATIO 4

/* A pass that runs only to fill must have the time for this share of the table. */
#define MIN_FILLED 0.1

/* With a longer list of keys, the descents are most of a search, and counting would double it. */
#define MAX_LISTED_KEYS 16

typedef struct Search
{
	Relation index;
	ScanKey keys;
	int nkeys;
	IndexRuntimeKeyInfo *runtime_keys;
	int nruntime_keys;
} Search;

struct HwcScanChooser
{
	HwcNode *node;
	int nsearches;
	Search searches[FLEXIBLE_ARRAY_MEMBER];
};

/* What one choice has found out so far */
typedef struct Weighing
{
	HwcNode *pass;
	HwcAdaptivePrices prices;
	HwcEntryCount count;
	double least_ns; /* of a pass, from the cache */
	double heap_ns;	 /* and without it */

	HwcOutlook *outlook; /* NULL until the next two are needed */
	double pass_ns;		 /* as the cache is */
	double filled_ns;	 /* and once passes have filled it */

	bool is_worth_filling;
	HwcScanChoice choice;
} Weighing;

HwcScanChooser *
hwc_scan_chooser_create(HwcNode *node)
{
	const HwcAdaptiveScanPlan *plan = hwc_adaptive_scan_plan(node);
	PlanState *state = &node->css.ss.ps;
	LOCKMODE lock = exec_rt_fetch(hwc_node_plan(node)->scan.scanrelid, state->state)->rellockmode;
	HwcScanChooser *chooser =
		palloc0(sizeof(HwcScanChooser) + sizeof(Search) * list_length(plan->indexes));
	ListCell *index;
	ListCell *keys;

	chooser->node = node;
	forboth(index, plan->indexes, keys, plan->keys)
	{
		Search *search = &chooser->searches[chooser->nsearches++];

		search->index = index_open(lfirst_oid(index), lock);
		ExecIndexBuildScanKeys(state, search->index, lfirst(keys), false, &search->keys,
							   &search->nkeys, &search->runtime_keys, &search->nruntime_keys, NULL,
							   NULL);
	}
	return chooser;
}

void
hwc_scan_chooser_end(HwcScanChooser *chooser)
{
	for (int s = 0; s < chooser->nsearches; s++)
		index_close(chooser->searches[s].index, NoLock);
}

static double
price_pass(const Weighing *weighing, HwcCacheMoment moment)
{
	HwcCacheView cache = {.outlook = weighing->outlook,
						  .moment = moment,
						  .fill_limit_ns = HWC_MAX_ROWS,
						  .announces_fill = moment == HWC_CACHE_FILLING};

	return hwc_adaptive_pass_ns(
		&weighing->prices,
		hwc_adaptive_cached_share(&weighing->prices, weighing->pass->css.ss.ps.plan, cache));
}

static void
look_at_cache(Weighing *weighing)
{
	HwcRelationSize *table = &weighing->prices.table;
	const HwcTableOutlook *sampled;

	/* The catalog does not know of the changes since the last VACUUM. */
	weighing->outlook = hwc_outlook_create();
	if ((sampled = hwc_outlook_table(weighing->outlook, table->id)) != NULL)
		table->all_visible = sampled->all_visible;
	weighing->pass_ns = price_pass(weighing, HWC_CACHE_AS_IT_IS);
	weighing->filled_ns = price_pass(weighing, HWC_CACHE_FILLED);
}

/* With an expression that it meets for the first time, a pass would cache the argument instead. */
static bool
may_fill(const Weighing *weighing)
{
	return weighing->prices.plan->has_run_before && hwc_scan_new_expressions(weighing->pass) == NIL;
}

/* Has this pass fill its columns, or else the next one its expressions. */
static void
prepare_filling(const Weighing *weighing)
{
	ListCell *cell;

	if (may_fill(weighing))
		price_pass(weighing, HWC_CACHE_FILLING);
	foreach(cell, hwc_arena_create() ? hwc_scan_new_expressions(weighing->pass) : NIL)
		hwc_history_add(lfirst(cell), 1, 0, 0);
}

/* Weighs the entries so far.  Returns true if further ones would change nothing that matters. */
static bool
is_decided(Weighing *weighing)
{
	const HwcAdaptiveScanPlan *plan = weighing->prices.plan;
	double pages = weighing->prices.table.pages;
	double index_ns = hwc_adaptive_index_ns(&weighing->prices, weighing->count);
	double spare_ns;

	if (index_ns <= weighing->least_ns)
		return false;

	/* The planner knew of about so many rows, and has weighed more than this node can. */
	if (plan->planned_rows > 0 && 2 * weighing->count.entries >= plan->planned_rows)
	{
		weighing->choice = (HwcScanChoice){.is_pass = true};
		return true;
	}

	if (weighing->outlook == NULL)
		look_at_cache(weighing);
	spare_ns =
		STOCK_RATIO * index_ns + weighing->count.entries * plan->filter_gain_ns - weighing->pass_ns;
	weighing->is_worth_filling =
		FILLED_GAIN * weighing->filled_ns < index_ns &&
		spare_ns >= FILLING_RATIO * weighing->heap_ns * Max(HWC_RANGE_PAGES / pages, MIN_FILLED);

	/* Without the cache a pass gains little, and the planner has preferred the index. */
	weighing->choice =
		(HwcScanChoice){.is_pass = weighing->pass_ns < Min(index_ns, weighing->heap_ns) ||
								   (weighing->is_worth_filling && may_fill(weighing)),
						.fill_page_ns = spare_ns / pages};
	return weighing->choice.is_pass &&
		   spare_ns >= MOST_FILLING_RATIO * (weighing->pass_ns - weighing->filled_ns);
}

static bool
has_long_list(const Search *search)
{
	for (const ScanKeyData *key = search->keys; key < search->keys + search->nkeys; key++)
		if ((key->sk_flags & (SK_SEARCHARRAY | SK_ISNULL)) == SK_SEARCHARRAY)
		{
			ArrayType *list = DatumGetArrayTypeP(key->sk_argument);

			if (ArrayGetNItems(ARR_NDIM(list), ARR_DIMS(list)) > MAX_LISTED_KEYS)
				return true;
		}
	return false;
}

/* Adds the entries of one search.  Returns true as soon as the choice is made. */
static bool
count_entries(ScanState *state, const Search *search, Weighing *weighing)
{
	IndexScanDesc scan;
	bool is_done = false;

	ExecIndexEvalRuntimeKeys(state->ps.ps_ExprContext, search->runtime_keys, search->nruntime_keys);
	if (has_long_list(search))
		return weighing->choice.is_pass |= weighing->prices.plan->expects_pass;

	scan = hwc_index_beginscan(state->ss_currentRelation, search->index,
							   state->ps.state->es_snapshot, search->nkeys);
	index_rescan(scan, search->keys, search->nkeys, NULL, 0);
	while (!is_done && hwc_btree_count_leaf(scan, &weighing->count))
	{
		CHECK_FOR_INTERRUPTS();
		is_done = is_decided(weighing);
	}
	index_endscan(scan);
	return is_done;
}

static HwcScanChoice
weigh(HwcScanChooser *chooser)
{
	HwcNode *node = chooser->node;
	const HwcAdaptiveScanPlan *plan = hwc_adaptive_scan_plan(node);
	Weighing weighing = {
		.pass = hwc_node_of(innerPlanState(node)),
		.prices = hwc_adaptive_prices(plan, hwc_current_size(node->css.ss.ss_currentRelation))};

	weighing.least_ns = hwc_adaptive_pass_ns(&weighing.prices, 1);
	weighing.heap_ns = hwc_adaptive_pass_ns(&weighing.prices, 0);
	for (int s = 0; s < chooser->nsearches; s++)
	{
		if (count_entries(&node->css.ss, &chooser->searches[s], &weighing))
			break;

		/* Core would not go on to evaluate the next keys. */
		if (plan->use == HWC_USE_INTERSECTION && weighing.count.entries == 0)
			break;
	}
	if (weighing.is_worth_filling)
		prepare_filling(&weighing);
	weighing.choice.entries = (int64) weighing.count.entries;
	return weighing.choice;
}

HwcScanChoice
hwc_scan_chooser_choose(HwcScanChooser *chooser)
{
	ExprContext *context = chooser->node->css.ss.ps.ps_ExprContext;
	MemoryContext caller;
	HwcScanChoice choice;

	/* Each way takes other predicate locks, and stock's are those of the planned one. */
	if (IsolationIsSerializable())
		return (HwcScanChoice){.is_pass = hwc_adaptive_scan_plan(chooser->node)->planned_rows > 0};

	caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	choice = weigh(chooser);
	MemoryContextSwitchTo(caller);
	ResetExprContext(context);
	return choice;
}
