/*
 * explain.c
 *	  Shows the shuffles of a plan, for EXPLAIN and for reports.
 */
#include "postgres.h"

#include "compat.h"
#include "machine/clock.h"
#include "remote/spread/spread.h"
#include "remote/spread/steps.h"

/* Sources often differ only in their server, or in the sizes of shares.  Those are shown once. */
static void
explain_sources(const HwcStepInput *input, ExplainState *es)
{
	List *distinct = NIL;
	List *texts = NIL;
	ListCell *cell;

	foreach(cell, input->sources)
		if (distinct == NIL || input->step == NULL)
			distinct = list_append_unique(
				distinct, makeString(hwc_step_source_sql(input, lfirst(cell), NULL)));
	foreach(cell, distinct)
		texts = lappend(texts, strVal(lfirst(cell)));
	if (texts == NIL)
		ExplainPropertyText("Source", "local", es);
	else if (es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyList("Source SQL", texts, es);
	else
		foreach(cell, texts)
			ExplainPropertyText("Source SQL", lfirst(cell), es);
}

static void
explain_input(const HwcStepInput *input, ExplainState *es)
{
	List *keys = NIL;
	ListCell *cell;

	ExplainOpenGroup("Input", NULL, true, es);
	foreach(cell, input->plan.keys)
		keys = lappend(keys, psprintf("c%d", lfirst_int(cell) + 1));
	if (keys != NIL)
		ExplainPropertyList("Exchange Key", keys, es);
	explain_sources(input, es);
	ExplainCloseGroup("Input", NULL, true, es);
}

static void
explain_step(const HwcSpread *spread, const HwcSpreadStep *step, ExplainState *es)
{
	bool exchanges = step->inputs[0].plan.movement == HWC_ROWS_EXCHANGED;

	ExplainOpenGroup("Shuffle", NULL, true, es);
	ExplainPropertyText("Shuffle", exchanges ? "exchange" : "broadcast", es);
	es->indent += es->format == EXPLAIN_FORMAT_TEXT;
	ExplainOpenGroup("Inputs", "Inputs", false, es);
	for (int i = 0; i < step->ninputs; i++)
		if (step->inputs[i].plan.movement != HWC_ROWS_STAY)
			explain_input(&step->inputs[i], es);
	ExplainCloseGroup("Inputs", "Inputs", false, es);
	if (es->analyze && spread->has_run)
		hwc_shuffle_explain(step->shuffle, es);
	es->indent -= es->format == EXPLAIN_FORMAT_TEXT;
	ExplainCloseGroup("Shuffle", NULL, true, es);
}

/* The terms of the formula in cost/network.h, from which a program can work out other clusters */
static void
explain_model(const HwcRemoteQuery *query, ExplainState *es)
{
	HwcSpreadPlan plan = hwc_spread_plan_of(query);
	HwcShuffleTerms terms = hwc_shuffle_terms(&plan.network, hwc_figures()->values);

	ExplainOpenGroup("Shuffle Model", "Shuffle Model", true, es);
	ExplainPropertyFloat("Fixed Time", "ms", terms.fixed_ns / HWC_NS_PER_MS, 3, es);
	ExplainPropertyFloat("Round Trips", NULL, terms.round_trips, 0, es);
	ExplainPropertyFloat("Time Per Machine", "ms", terms.each_machine_ns / HWC_NS_PER_MS, 3, es);
	ExplainPropertyFloat("Divided Time", "ms", terms.divided_ns / HWC_NS_PER_MS, 3, es);
	ExplainPropertyFloat("Exchanged Bytes", NULL, plan.network.exchanged_bytes, 0, es);
	ExplainPropertyFloat("Broadcast Bytes", NULL, plan.network.broadcast_bytes, 0, es);
	ExplainPropertyFloat("Coordinator Bytes", NULL, plan.network.coordinator_bytes, 0, es);
	ExplainCloseGroup("Shuffle Model", "Shuffle Model", true, es);
}

void
hwc_spread_explain(ForeignScanState *state, ExplainState *es)
{
	HwcRemoteScan *scan = state->fdw_state;
	const HwcSpread *spread = scan->spread;
	ListCell *cell;

	spread->plain.ExplainForeignScan(state, es);
	if (scan != linitial(spread->members))
		return;
	ExplainOpenGroup("Shuffles", "Shuffles", false, es);
	foreach(cell, spread->steps)
		explain_step(spread, lfirst(cell), es);
	ExplainCloseGroup("Shuffles", "Shuffles", false, es);
	if (es->format != EXPLAIN_FORMAT_TEXT)
		explain_model(&scan->query, es);
}

List *
hwc_spread_figures(const PlanState *state)
{
	const HwcRemoteScan *scan = hwc_remote_scan_of(state);
	const HwcSpread *spread = scan ? scan->spread : NULL;
	List *figures = NIL;
	ListCell *cell;

	if (spread == NULL || !spread->has_run || scan != linitial(spread->members))
		return NIL;
	foreach(cell, spread->steps)
		figures = lappend(figures,
						  (void *) hwc_shuffle_figures(((HwcSpreadStep *) lfirst(cell))->shuffle));
	return figures;
}
