/*
 * explain.c
 *	  EXPLAIN lines that several operators print.  Core's equivalents are static.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "utils/ruleutils.h"

#include "compat.h"
#include "node/explain.h"

char *
hwc_explain_deparse(HwcNode *node, Node *expr, List *ancestors, ExplainState *es)
{
	CustomScan *plan = hwc_node_plan(node);
	List *context = set_deparse_context_plan(es->deparse_cxt, &plan->scan.plan, ancestors);
	bool qualify = es->verbose || (plan->scan.scanrelid == 0 && HWC_EXPLAIN_RELATIONS(es) > 1);

	return deparse_expression(expr, context, qualify, false);
}

void
hwc_explain_conditions(HwcNode *node, const char *label, List *conditions, List *ancestors,
					   ExplainState *es)
{
	if (conditions != NIL)
		ExplainPropertyText(
			label,
			hwc_explain_deparse(node, (Node *) make_ands_explicit(conditions), ancestors, es), es);
}

void
hwc_explain_removed(HwcNode *node, const char *label, double rows, ExplainState *es)
{
	const NodeInstrumentation *instrument = node->css.ss.ps.instrument;

	if (es->analyze && instrument && (rows > 0 || es->format != EXPLAIN_FORMAT_TEXT))
		ExplainPropertyFloat(label, NULL, instrument->nloops > 0 ? rows / instrument->nloops : 0, 0,
							 es);
}

void
hwc_explain_resources(const HwcNodeStats *stats, ExplainState *es)
{
	ExplainPropertyInteger("Peak Memory Usage", "kB", (stats->peak_memory + 1023) / 1024, es);
	ExplainPropertyInteger("Spills", NULL, stats->spills, es);
	if (stats->spills > 0 || es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyInteger("Disk Usage", "kB", (stats->disk_bytes + 1023) / 1024, es);
}

char *
hwc_explain_count(int64 count, const char *noun)
{
	return psprintf("%lld %s%s", (long long) count, noun, count == 1 ? "" : "s");
}

static const char *
join_type_name(JoinType type)
{
	switch (type)
	{
		case JOIN_INNER:
			return "Inner";
		case JOIN_LEFT:
			return "Left";
		case JOIN_RIGHT:
			return "Right";
		case JOIN_FULL:
			return "Full";
		case JOIN_SEMI:
			return "Semi";
		case JOIN_ANTI:
			return "Anti";
		default:
			return HWC_IS_RIGHT_SEMI(type) ? "Right Semi" : "Right Anti";
	}
}

void
hwc_explain_join_type(JoinType type, ExplainState *es)
{
	ExplainPropertyText("Join Type", join_type_name(type), es);
}
