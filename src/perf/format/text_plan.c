/*
 * text_plan.c
 *	  The plan of a text report: a row of figures for each node, and notes below it.
 *
 * A short plan has a number of lines to spend.  It starts with every node folded, and then opens
 * them, slowest first, for as long as they fit.  Neighbours that stay folded share one line.
 */
#include "postgres.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>

#include "perf/format/lines.h"
#include "perf/format/text_plan.h"
#include "perf/report/commentary.h"
#include "perf/report/counts.h"
#include "perf/report/parts.h"

#define LABEL_WIDTH 44
#define BAR_WIDTH 16

/* Deeper nodes are indented no further. */
#define MAX_DEPTH 12

/* A node with less than this share of the slowest node's time is unimportant. */
#define IMPORTANT_SHARE 0.05

/* In a short plan, no note is longer. */
#define SHORT_NOTE_LINES 2

typedef enum Detail
{
	FOLDED,
	FIGURES,
	CONDITIONS,
	REMARKS, /* what hwc did there, or why it did nothing */
	EVERYTHING
} Detail;

typedef struct Layout
{
	const HwcReport *report;
	double longest_ns;
	Detail *details; /* in the order of the nodes */
} Layout;

static char *
draw_bar(const double *causes, double full_ns, int width)
{
	char *bar = palloc0(width + 1);
	double sum = 0;

	for (int cause = 0; cause < HWC_NUM_CAUSES; cause++)
	{
		sum += causes[cause];
		for (int i = (int) strlen(bar); i < (int) rint(Min(sum / Max(full_ns, 1), 1) * width); i++)
			bar[i] = hwc_causes[cause].symbol;
	}
	return bar;
}

static List *
add_row(List *lines, const char *indent, const char *label, const char *figures)
{
	int room = LABEL_WIDTH - (int) strlen(indent) - hwc_width_of(label);

	if (room < 0)
	{
		lines = hwc_add_paragraph(lines, indent, label);
		return lappend(lines, psprintf("%*s%s", LABEL_WIDTH, "", figures));
	}
	return lappend(lines, psprintf("%s%s%*s%s", indent, label, room, "", figures));
}

static char *
format_figures(const char *rows, const char *planned, const char *time, const char *predicted,
			   const char *bar)
{
	return psprintf(" %7s %7s %9s %9s%s%s", rows, planned, time, predicted, bar[0] ? " " : "", bar);
}

static const char *
time_of(const HwcReport *report, const HwcNodeReport *node)
{
	if (!report->ran)
		return "-";
	if (node->spent.of[HWC_WALL] > 0)
		return hwc_say_time(node->spent.of[HWC_WALL]);
	return node->actual.loops > 0 ? "unsampled" : "never ran";
}

static bool
is_important(const Layout *layout, const HwcNodeReport *node)
{
	return hwc_self_ns(layout->report, node) >= layout->longest_ns * IMPORTANT_SHARE;
}

static int
indent_of(const HwcNodeReport *node)
{
	return 2 * Min(node->depth, MAX_DEPTH);
}

static List *
add_note(List *lines, const HwcNodeReport *node, Detail detail, const char *topic, const char *text)
{
	return hwc_add_short_paragraph(lines, psprintf("%*s%s: ", indent_of(node) + 6, "", topic), text,
								   detail == EVERYTHING ? INT_MAX : SHORT_NOTE_LINES);
}

static List *
add_formula(List *lines, const HwcNodeReport *node, const HwcFormula *formula)
{
	return hwc_add_paragraph(lines, psprintf("%*s= ", indent_of(node) + 6, ""),
							 hwc_formula_text(formula));
}

static List *
add_workings(List *lines, const Layout *layout, const HwcNodeReport *node)
{
	const HwcReport *report = layout->report;

	lines = add_formula(lines, node, &node->prediction.formula);
	if (report->ran)
		lines = add_note(lines, node, EVERYTHING, "predicted from the planned rows",
						 hwc_say_time(hwc_formula_ns(&node->estimate.formula)));
	if (!is_important(layout, node))
		return lines;
	lines = add_note(lines, node, EVERYTHING, "phases", hwc_say_parts(hwc_phases_of(node)));
	lines = add_note(lines, node, EVERYTHING, "processes",
					 hwc_say_parts(hwc_processes_of(report, node)));
	lines = add_note(lines, node, EVERYTHING, "measured", hwc_say_counts(report, &node->spent));
	return add_note(lines, node, EVERYTHING, "roofline", hwc_say_roofline(report, node));
}

/* Has the parent's entry already said why the node was left to core? */
static bool
repeats_parent(const Layout *layout, const HwcNodeReport *node)
{
	const HwcNodeReport *parent = node->parent;

	return parent && layout->details[parent->number - 1] >= REMARKS && parent->refusal &&
		   node->refusal && strcmp(parent->refusal, node->refusal) == 0;
}

static List *
add_node(List *lines, const Layout *layout, const HwcNodeReport *node, Detail detail)
{
	const HwcReport *report = layout->report;
	ListCell *cell;

	lines = add_row(
		lines, psprintf("%3d %*s", node->number, indent_of(node), ""), hwc_printable(node->label),
		format_figures(report->ran ? hwc_format_count(rint(node->actual.rows)) : "-",
					   hwc_format_count(rint(node->estimate.rows)), time_of(report, node),
					   hwc_say_time(hwc_formula_ns(&node->prediction.formula)),
					   draw_bar(node->causes, layout->longest_ns, BAR_WIDTH)));
	if (detail < CONDITIONS)
		return lines;
	foreach(cell, node->conditions)
	{
		const HwcCondition *condition = lfirst(cell);

		lines = add_note(lines, node, detail, condition->name, condition->text);
	}
	lines = add_note(lines, node, detail, "rows removed", hwc_say_removed(node));
	lines = add_note(lines, node, detail, "loops", hwc_say_loops(report, node));
	if (detail < REMARKS)
		return lines;
	if (detail == EVERYTHING)
		lines = add_workings(lines, layout, node);
	if (is_important(layout, node))
		lines = add_note(lines, node, detail, "top-down", hwc_say_top_down(report, &node->spent));
	lines = add_note(lines, node, detail, "run-time choice", node->choice);
	lines = add_note(lines, node, detail, "shuffles", node->shuffles);
	lines = add_note(lines, node, detail, "column cache", hwc_say_cache(node));
	if (!report->hwc_enabled || (detail < EVERYTHING && repeats_parent(layout, node)))
		return lines;
	return add_note(lines, node, detail, "left to core", node->refusal);
}

/* Adds one line for the nodes from index "first" to just before "end". */
static List *
add_fold(List *lines, const Layout *layout, int first, int end)
{
	const HwcReport *report = layout->report;
	int indent = INT_MAX;
	double spent_ns = 0;
	double predicted_ns = 0;

	for (int n = first; n < end; n++)
	{
		const HwcNodeReport *node = list_nth(report->nodes, n);

		indent = Min(indent, indent_of(node));
		spent_ns += node->spent.of[HWC_WALL];
		predicted_ns += hwc_formula_ns(&node->prediction.formula);
	}
	return add_row(lines, psprintf("... %*s", indent, ""),
				   psprintf("nodes %d to %d", first + 1, end),
				   format_figures("", "", spent_ns > 0 ? hwc_say_time(spent_ns) : "-",
								  hwc_say_time(predicted_ns), ""));
}

static List *
draw_plan(const Layout *layout)
{
	List *nodes = layout->report->nodes;
	List *lines = add_row(NIL, "    ", "node",
						  format_figures("rows", "planned", "own time", "predicted", "breakdown"));
	int end;

	for (int first = 0; first < list_length(nodes); first = end)
	{
		end = first + 1;
		while (layout->details[first] == FOLDED && end < list_length(nodes) &&
			   layout->details[end] == FOLDED)
			end++;
		lines = end - first > 1
					? add_fold(lines, layout, first, end)
					: add_node(lines, layout, list_nth(nodes, first), layout->details[first]);
	}
	return lines;
}

static Layout
uniform_layout(const HwcReport *report, Detail detail)
{
	Layout layout = {.report = report,
					 .details = palloc(sizeof(Detail) * list_length(report->nodes))};
	ListCell *cell;

	foreach(cell, report->nodes)
	{
		layout.longest_ns = Max(layout.longest_ns, hwc_self_ns(report, lfirst(cell)));
		layout.details[foreach_current_index(cell)] = detail;
	}
	return layout;
}

List *
hwc_whole_plan(const HwcReport *report)
{
	Layout layout = uniform_layout(report, EVERYTHING);

	return draw_plan(&layout);
}

static bool
is_mentioned(const HwcNodeReport *node, const char *verdict)
{
	const char *mention = psprintf("ode %d", node->number); /* "Node" or "node" */

	for (; (verdict = strstr(verdict, mention)) != NULL; verdict++)
		if (!isdigit((unsigned char) verdict[strlen(mention)]))
			return true;
	return false;
}

static int
slower_first(const void *a, const void *b, void *report)
{
	const HwcNodeReport *first = ((const ListCell *) a)->ptr_value;
	const HwcNodeReport *second = ((const ListCell *) b)->ptr_value;
	double lead_ns = hwc_self_ns(report, first) - hwc_self_ns(report, second);

	return lead_ns == 0 ? first->number - second->number : lead_ns > 0 ? -1 : 1;
}

/* Shows more of each node in turn, until the plan would grow beyond "room". */
static void
open_nodes(Layout *layout, List *nodes, Detail detail, int room)
{
	ListCell *cell;

	foreach(cell, nodes)
	{
		Detail *current = &layout->details[((const HwcNodeReport *) lfirst(cell))->number - 1];
		Detail before = *current;

		*current = Max(before, detail);
		if (list_length(draw_plan(layout)) > room)
		{
			*current = before;
			return;
		}
	}
}

List *
hwc_short_plan(const HwcReport *report, const char *verdict, int room)
{
	Layout layout = uniform_layout(report, FOLDED);
	List *nodes = list_copy(report->nodes);
	List *mentioned = NIL;
	List *important = NIL;
	ListCell *cell;

	qsort_arg(nodes->elements, list_length(nodes), sizeof(ListCell), slower_first, (void *) report);
	foreach(cell, nodes)
	{
		const HwcNodeReport *node = lfirst(cell);

		if (is_mentioned(node, verdict))
		{
			layout.details[node->number - 1] = CONDITIONS;
			mentioned = lappend(mentioned, lfirst(cell));
		}
		if (is_important(&layout, node))
			important = lappend(important, lfirst(cell));
	}
	open_nodes(&layout, mentioned, REMARKS, room);
	open_nodes(&layout, important, CONDITIONS, room);
	open_nodes(&layout, nodes, FIGURES, room);
	open_nodes(&layout, nodes, CONDITIONS, room);
	open_nodes(&layout, important, REMARKS, room);
	return draw_plan(&layout);
}
