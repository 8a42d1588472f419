/*
 * choice.c
 *	  When HwcIndexJoin goes over from look-ups to a pass.
 *
 * A join starts with look-ups, and prices them from what they have really read.  Once they have
 * cost as much as keeping all inner rows would, it does that, and so takes at most twice as long
 * as the better way.
 *
 * If its consumer reads everything, it can do better.  Early on it reads outer rows ahead into a
 * "backlog", until they end or fill their memory.  Their number tells what looking them up would
 * cost, and their keys let a pass keep just the inner rows that they match.  That needs little
 * memory, so a large outer side is joined with a large table one backlog after the other.  Where
 * the keys repeat, the pass's scan may look each up once, which is what core's Memoize achieves.
 *
 * A few outer rows may each match a long range, so that their inner rows would not fit.  If the
 * order of the pairs does not matter, the table is then read past those outer rows, in a "sweep".
 *
 * The backlog and the inner rows share work_mem times hash_mem_multiplier.  Nothing spills: if the
 * inner rows do not fit, the look-ups go on.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/float.h"

#include "node/explain.h"
#include "ops/index_join/choice.h"
#include "ops/index_join/index_join.h"
#include "ops/index_scan/index_scan.h"
#include "ops/scan/scan.h"

/* Setting a pass up takes about this long, so nothing is considered before. */
#define SETUP_NS 100000.0

/* Look-ups start a backlog once they have cost this share of a pass. */
#define READ_AHEAD_SHARE 0.0625

/* Sweeps may cost so many times as much as the look-ups, which are all that speaks for them. */
#define SWEEPS_PER_LOOK_UPS 16

/* After a backlog that was looked up in the end, they must cost so many times as much again. */
#define READ_AHEAD_BACKOFF 4

/* One look-up may take as long as a pass, so a step is at most so many times those before. */
#define STEP_GROWTH 16

/* Shares of the memory limit */
#define BACKLOG_SHARE 0.5
#define PLANNED_SHARE 0.8
#define FILTER_SHARE 0.0625

/* What a kept inner row takes beside its values: its address, its header and its index entry. */
#define KEPT_ROW_OVERHEAD 40

static const HwcPassPlan *
plan_of(const HwcJoinChoice *choice)
{
	return &hwc_index_join_plan(choice->join)->pass;
}

static HwcNode *
index_scan_of(const HwcJoinChoice *choice)
{
	return (HwcNode *) innerPlanState(choice->join);
}

void
hwc_join_choice_init(HwcJoinChoice *choice, HwcNode *join, HwcInput *input,
					 Bitmapset *outer_columns)
{
	*choice = (HwcJoinChoice){
		.join = join, .input = input, .outer_columns = outer_columns, .role = GetUserId()};
}

static bool
has_backlog(const HwcJoinChoice *choice)
{
	return choice->backlog && choice->backlog->rows.count > 0;
}

static void
drop_backlog(HwcJoinChoice *choice)
{
	if (!has_backlog(choice))
		return;
	hwc_side_store_clear(choice->backlog);
	choice->next = 0;
	if (choice->kept != HWC_KEPT_FOR_BACKLOG)
		return;
	hwc_inner_pass_clear(choice->pass);
	choice->kept = HWC_KEPT_NONE;
	choice->due_ns = 0;
}

const HwcBatch *
hwc_join_choice_next_outer(HwcJoinChoice *choice, bool eager)
{
	const HwcBatch *batch;

	if (!has_backlog(choice) || choice->next == choice->backlog->rows.count)
	{
		drop_backlog(choice);
		return hwc_input_next(choice->input, eager);
	}
	batch = hwc_side_store_read(choice->backlog, choice->next);
	choice->next += batch->nrows;
	return batch;
}

static double
look_ups_made(const HwcJoinChoice *choice)
{
	return (double) choice->join->stats.sums[HWC_INDEX_JOIN_STAT_LOOK_UPS];
}

static double
matches_per_row(const HwcJoinChoice *choice)
{
	const HwcNodeStats *stats = &choice->join->stats;

	return (double) stats->produced / (double) stats->sums[HWC_INDEX_JOIN_STAT_OUTER_ROWS];
}

/* Prices the look-ups so far, of which there must be some. */
static void
take_stock(HwcJoinChoice *choice)
{
	HwcNode *scan = index_scan_of(choice);
	double filter_ns = (double) scan->stats.produced * plan_of(choice)->filter_ns;
	double each_ns = (hwc_index_scan_spent_ns(scan) + filter_ns) / look_ups_made(choice);

	choice->row_ns = Max(each_ns - hwc_price_probe(matches_per_row(choice)), 1);
	choice->spent_ns = choice->row_ns * look_ups_made(choice) + choice->passes_ns;
}

static double
memory_limit(void)
{
	return (double) Min(get_hash_memory_limit(), MaxAllocHugeSize);
}

static Size
backlog_memory(const HwcJoinChoice *choice)
{
	return has_backlog(choice) ? hwc_kept_memory(&choice->backlog->rows) : 0;
}

/* The rows of a whole pass, by the share of the looked-up ones that have passed the filter. */
static double
inner_rows(const HwcJoinChoice *choice)
{
	const HwcNodeStats *scan = &index_scan_of(choice)->stats;

	return choice->pass_price.size.tuples * ((double) scan->rows + 1) /
		   ((double) scan->produced + 1);
}

static int
count_arms(const HwcJoinChoice *choice)
{
	return Max(list_length(plan_of(choice)->arms), 1);
}

static double
bytes_to_keep(const HwcJoinChoice *choice, double rows)
{
	return rows * (plan_of(choice)->width + count_arms(choice) * KEPT_ROW_OVERHEAD);
}

/* The inner rows that so many keys have.  A semi or anti join has seen only the first of each. */
static double
rows_of_keys(const HwcJoinChoice *choice, double keys)
{
	JoinType type = hwc_index_join_plan(choice->join)->type;
	double each = type == JOIN_SEMI || type == JOIN_ANTI
					  ? index_scan_of(choice)->css.ss.ps.plan->plan_rows
					  : matches_per_row(choice);

	return Min(keys * Max(each, 1), inner_rows(choice));
}

/* What keeping all inner rows takes beside the pass itself; infinite if they would not fit. */
static double
keeping_all_ns(const HwcJoinChoice *choice)
{
	double bytes = bytes_to_keep(choice, inner_rows(choice));

	if (choice->is_too_large || bytes > memory_limit() - (double) backlog_memory(choice))
		return get_float8_infinity();
	return SETUP_NS + choice->pass_price.size.tuples * plan_of(choice)->filter_ns +
		   hwc_price_keeping(count_arms(choice) * inner_rows(choice), plan_of(choice)->is_sorted);
}

/* Does a pass take no longer than this? */
static bool
pass_is_within(HwcJoinChoice *choice, double ns)
{
	HwcPassPrice *price = &choice->pass_price;

	if (ns >= price->least_ns && ns < price->most_ns)
	{
		Bitmapset *columns = NULL;
		ListCell *cell;

		foreach(cell, plan_of(choice)->tested)
			columns = bms_add_member(columns, lfirst_int(cell));
		hwc_pass_price_settle(price, columns);
	}
	return ns >= price->most_ns;
}

/* Are there so many outer rows that restricting the pass to their keys would gain little? */
static bool
outnumbers_inner(const HwcJoinChoice *choice, double outer_rows)
{
	return 2 * outer_rows >= inner_rows(choice);
}

/* Would the backlog still fit with its keys, and unless those repeat with their inner rows? */
static bool
backlog_has_room(const HwcJoinChoice *choice)
{
	uint32 rows = choice->backlog->rows.count;
	double key_bytes = plan_of(choice)->terms ? HWC_OUTER_KEY_BYTES : 0;
	double bytes = (double) backlog_memory(choice) + key_bytes * rows;
	double inner_bytes =
		plan_of(choice)->keys_repeat ? 0 : bytes_to_keep(choice, rows_of_keys(choice, rows));

	return rows < HWC_MAX_KEPT_ROWS && bytes < BACKLOG_SHARE * memory_limit() &&
		   bytes + inner_bytes < PLANNED_SHARE * memory_limit();
}

static void
read_ahead(HwcJoinChoice *choice, const HwcBatch *outer, int first)
{
	double enough_ns = choice->pass_price.most_ns + keeping_all_ns(choice);
	const HwcKeptRows *rows;

	if (choice->backlog == NULL)
	{
		choice->backlog = palloc(sizeof(HwcSideStore));
		hwc_side_store_init(choice->backlog, hwc_index_join_outer_columns(choice->join),
							choice->outer_columns);
	}
	rows = &choice->backlog->rows;
	hwc_side_store_append(choice->backlog, outer, hwc_all_rows + first, outer->nrows - first);
	while (backlog_has_room(choice) &&
		   !(rows->count * choice->row_ns >= enough_ns && outnumbers_inner(choice, rows->count)) &&
		   (outer = hwc_input_next(choice->input, true)) != NULL)
		hwc_side_store_append(choice->backlog, outer, hwc_all_rows, outer->nrows);
	hwc_node_note_memory(choice->join, backlog_memory(choice));
}

static HwcInnerPass *
pass_of(HwcJoinChoice *choice)
{
	if (choice->pass == NULL)
		choice->pass = hwc_inner_pass_create(choice->join, choice->role);
	return choice->pass;
}

static bool
run_pass(HwcJoinChoice *choice, double most_rows)
{
	HwcInnerPass *pass = pass_of(choice);
	Size used = backlog_memory(choice) + (pass->keys ? hwc_outer_keys_memory(pass->keys) : 0) +
				(pass->arm_filters ? hwc_arm_filters_memory(pass->arm_filters) : 0);
	bool fits = hwc_inner_pass_run(pass, (Size) Max(memory_limit() - (double) used, 0), most_rows);

	hwc_node_note_memory(choice->join, used + hwc_inner_pass_memory(pass));
	choice->join->stats.sums[HWC_INDEX_JOIN_STAT_FAILED_PASSES] += !fits;
	return fits;
}

static void
keep_all(HwcJoinChoice *choice)
{
	choice->is_too_large = !run_pass(choice, get_float8_infinity());
	if (choice->is_too_large)
		return;
	choice->kept = HWC_KEPT_ALL;
	choice->join->stats.sums[HWC_INDEX_JOIN_STAT_WHOLE_PASSES]++;
}

static bool
collect_keys(HwcJoinChoice *choice, HwcOuterKeys *keys)
{
	double room = (1 - FILTER_SHARE) * memory_limit() - (double) backlog_memory(choice);

	for (uint32 row = choice->next; row < choice->backlog->rows.count;)
	{
		const HwcBatch *batch = hwc_side_store_read(choice->backlog, row);

		CHECK_FOR_INTERRUPTS();
		if (!hwc_outer_keys_add(keys, batch, (Size) Max(room, 0)))
			return false;
		row += batch->nrows;
	}
	return true;
}

static void
activate_filters(HwcJoinChoice *choice)
{
	HwcInnerPass *pass = choice->pass;
	Size limit = (Size) (FILTER_SHARE * memory_limit());

	if (pass->keys)
	{
		hwc_outer_keys_activate(pass->keys, limit);
		return;
	}
	hwc_arm_filters_begin(pass->arm_filters, choice->backlog->rows.count - choice->next, limit);
	for (uint32 row = choice->next; row < choice->backlog->rows.count;)
	{
		const HwcBatch *batch = hwc_side_store_read(choice->backlog, row);

		CHECK_FOR_INTERRUPTS();
		hwc_arm_filters_add(pass->arm_filters, batch);
		row += batch->nrows;
	}
}

/* Keeps the inner rows that the rest of the backlog matches, if that takes less than "limit_ns". */
static void
keep_for_backlog(HwcJoinChoice *choice, double limit_ns)
{
	int64 *sums = choice->join->stats.sums;
	HwcInnerPass *pass = pass_of(choice);
	HwcOuterKeys *keys = pass->keys;
	uint32 rows = choice->backlog->rows.count - choice->next;
	double row_price = hwc_price_keeping(1, plan_of(choice)->is_sorted);

	if (keys ? collect_keys(choice, keys) : pass->arm_filters != NULL)
	{
		double distinct = keys ? hwc_outer_keys_count(keys) : rows;
		double reading_ns = choice->pass_price.most_ns;
		double matches = rows_of_keys(choice, distinct);

		if (keys == NULL)
			reading_ns +=
				count_arms(choice) * inner_rows(choice) * hwc_figures()->values[HWC_FIG_BATCH_TEXT];
		else if (plan_of(choice)->keys_repeat)
			reading_ns = Min(reading_ns, distinct * choice->row_ns);
		if (reading_ns + matches * row_price < limit_ns &&
			bytes_to_keep(choice, matches) < memory_limit() - (double) backlog_memory(choice))
		{
			activate_filters(choice);
			if (run_pass(choice, limit_ns / row_price))
				choice->kept = HWC_KEPT_FOR_BACKLOG;
			choice->passes_ns +=
				reading_ns + pass->store.rows.count * row_price + rows * hwc_price_probe(0);
		}
	}
	if (keys)
		hwc_outer_keys_clear(keys);
	if (pass->arm_filters)
		hwc_arm_filters_clear(pass->arm_filters);
	if (choice->kept == HWC_KEPT_NONE)
		return;
	sums[HWC_INDEX_JOIN_STAT_BACKLOG_PASSES]++;
	sums[HWC_INDEX_JOIN_STAT_BACKLOG_ROWS] += rows;
}

/* Chooses for so many outer rows that are known to come, which are all of the backlog's if it has
 * any. */
static void
choose(HwcJoinChoice *choice, double rows)
{
	double ahead_ns = rows * choice->row_ns;
	bool is_last = has_backlog(choice) && choice->input->finished && !choice->was_rescanned;
	double past_ns = is_last ? 0 : choice->spent_ns;
	double keeping_ns = keeping_all_ns(choice);
	bool all_pays = pass_is_within(choice, past_ns + ahead_ns - keeping_ns);
	bool tries_keys = has_backlog(choice) && ahead_ns > SETUP_NS;

	/*
	 * Repeated keys may cost far less than "ahead_ns", so only what has been spent speaks for all.
	 */
	if (plan_of(choice)->keys_repeat)
		tries_keys &= !pass_is_within(choice, past_ns - keeping_ns);
	else if (all_pays)
		tries_keys &= is_last && !outnumbers_inner(choice, rows);
	else
		tries_keys &= pass_is_within(choice, ahead_ns);

	if (tries_keys)
		keep_for_backlog(choice, Min(ahead_ns, choice->pass_price.most_ns + keeping_ns));
	if (choice->kept == HWC_KEPT_NONE && all_pays)
		keep_all(choice);
}

static void
price_pass(HwcJoinChoice *choice)
{
	const HwcScanPlan *scan = hwc_operator_data(plan_of(choice)->scan);

	choice->pass_price =
		hwc_pass_price(index_scan_of(choice)->css.ss.ss_currentRelation, scan->may_use_cache);
	if (!plan_of(choice)->keys_repeat)
		choice->read_ahead_ns = READ_AHEAD_SHARE * choice->pass_price.least_ns;
}

/* The choice is due again when the cost has doubled, or sooner if a pass would pay then. */
static void
set_due(HwcJoinChoice *choice)
{
	double keeping_ns = keeping_all_ns(choice);
	double marks[] = {choice->read_ahead_ns, keeping_ns + choice->pass_price.least_ns,
					  keeping_ns + choice->pass_price.most_ns};

	choice->due_ns = 2 * choice->spent_ns;
	for (int m = 0; m < (int) lengthof(marks); m++)
		if (marks[m] > choice->spent_ns)
			choice->due_ns = Min(choice->due_ns, marks[m]);
}

/* Under SERIALIZABLE, a pass would lock the whole table. */
static bool
may_pass(const HwcJoinChoice *choice, bool eager)
{
	return plan_of(choice)->scan != NULL && (eager || !plan_of(choice)->needs_eager) &&
		   !IsolationIsSerializable();
}

/* What a sweep takes beside the pass itself, and beside the pairs that any way has to make. */
static double
sweeping_ns(const HwcJoinChoice *choice)
{
	return SETUP_NS + choice->pass_price.size.tuples * plan_of(choice)->filter_ns +
		   count_arms(choice) * inner_rows(choice) * hwc_price_sweeping();
}

/* Sweeps end once they have cost as much as keeping all inner rows would. */
static bool
sweep_pays(HwcJoinChoice *choice, int rows)
{
	double look_ups_ns = choice->spent_ns - choice->passes_ns;
	double most_ns =
		Min(rows * choice->row_ns, SWEEPS_PER_LOOK_UPS * look_ups_ns - choice->passes_ns);

	return choice->passes_ns < keeping_all_ns(choice) &&
		   pass_is_within(choice, most_ns - sweeping_ns(choice));
}

HwcInnerSweep *
hwc_join_choice_sweep(HwcJoinChoice *choice, const HwcBatch *outer, int first, bool eager)
{
	MemoryContext caller;
	bool pays;

	if (!eager || !plan_of(choice)->may_sweep || choice->kept != HWC_KEPT_NONE ||
		!may_pass(choice, eager) || look_ups_made(choice) == 0)
		return NULL;
	take_stock(choice);
	if (choice->spent_ns < SETUP_NS)
		return NULL;

	caller = MemoryContextSwitchTo(choice->join->css.ss.ps.state->es_query_cxt);
	if (choice->pass_price.table == NULL)
		price_pass(choice);
	if ((pays = sweep_pays(choice, outer->nrows - first)))
	{
		if (choice->sweep == NULL)
			choice->sweep = hwc_inner_sweep_create(pass_of(choice));
		hwc_inner_sweep_begin(choice->sweep, outer, first);
		choice->passes_ns += choice->pass_price.most_ns + sweeping_ns(choice);
		choice->join->stats.sums[HWC_INDEX_JOIN_STAT_SWEEPS]++;
	}
	MemoryContextSwitchTo(caller);
	return pays ? choice->sweep : NULL;
}

bool
hwc_join_choice_revise(HwcJoinChoice *choice, const HwcBatch *outer, int first, bool eager)
{
	MemoryContext caller;
	bool starts_backlog;

	if (choice->kept != HWC_KEPT_NONE || !may_pass(choice, eager) || look_ups_made(choice) == 0)
		return false;
	take_stock(choice);
	if (choice->spent_ns < Max(choice->due_ns, SETUP_NS))
		return false;

	caller = MemoryContextSwitchTo(choice->join->css.ss.ps.state->es_query_cxt);
	if (choice->pass_price.table == NULL)
		price_pass(choice);
	starts_backlog = eager && !has_backlog(choice) && choice->spent_ns >= choice->read_ahead_ns;
	if (starts_backlog)
		read_ahead(choice, outer, first);
	else if (has_backlog(choice))
		choice->next -= outer->nrows - first;

	choose(choice, has_backlog(choice) ? choice->backlog->rows.count - choice->next
									   : (uint32) (outer->nrows - first));
	if (starts_backlog && choice->kept == HWC_KEPT_NONE)
		choice->read_ahead_ns = READ_AHEAD_BACKOFF * choice->spent_ns;
	set_due(choice);
	MemoryContextSwitchTo(caller);
	return has_backlog(choice);
}

HwcInnerPass *
hwc_join_choice_pass(const HwcJoinChoice *choice, bool eager)
{
	return choice->kept != HWC_KEPT_NONE && may_pass(choice, eager) ? choice->pass : NULL;
}

int
hwc_join_choice_step(const HwcJoinChoice *choice)
{
	double affordable = Max(choice->due_ns - choice->spent_ns, SETUP_NS) / Max(choice->row_ns, 1);

	if (!may_pass(choice, true))
		return HWC_BATCH_ROWS;
	return (int) Min(Min(STEP_GROWTH * look_ups_made(choice), affordable) + 1, HWC_BATCH_ROWS);
}

void
hwc_join_choice_rescan(HwcJoinChoice *choice)
{
	drop_backlog(choice);
	choice->was_rescanned = look_ups_made(choice) > 0;
	if (choice->pass)
		hwc_stage_reset(&choice->pass->condition);
}

void
hwc_join_choice_end(HwcJoinChoice *choice)
{
	if (choice->pass)
		hwc_inner_pass_end(choice->pass);
}

void
hwc_join_choice_explain(const HwcNodeStats *stats, ExplainState *es)
{
	const int64 *sums = stats->sums;
	int64 passes = sums[HWC_INDEX_JOIN_STAT_BACKLOG_PASSES];
	char *look_ups = hwc_explain_count(sums[HWC_INDEX_JOIN_STAT_LOOK_UPS], "look-up");
	const char *sentence;

	if (sums[HWC_INDEX_JOIN_STAT_WHOLE_PASSES] > 0)
		sentence =
			psprintf("one pass after %s, since more of those would have cost as much", look_ups);
	else if (passes > 0)
		sentence = psprintf("%s for the keys of %s, which cost less than going on after %s",
							hwc_explain_count(passes, "scan"),
							hwc_explain_count(sums[HWC_INDEX_JOIN_STAT_BACKLOG_ROWS], "outer row"),
							look_ups);
	else if (sums[HWC_INDEX_JOIN_STAT_SWEEPS] > 0)
		sentence = psprintf("%s past the outer rows, which cost less than going on after %s",
							hwc_explain_count(sums[HWC_INDEX_JOIN_STAT_SWEEPS], "scan"), look_ups);
	else if (sums[HWC_INDEX_JOIN_STAT_FAILED_PASSES] > 0)
		sentence = "look-ups throughout, since a pass found too many rows to keep";
	else
		return;
	ExplainPropertyText("Run-Time Choice", sentence, es);
	hwc_explain_resources(stats, es);
}
