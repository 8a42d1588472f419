/*
 * percentile.c
 *	  percentile_cont and percentile_disc.
 *
 * Each needs a group's values at one or two ranks.  Integers and floats are kept as
 * ordered words while they fit in memory, brought together by group, and the ranks found
 * by selection.  Other values go through the sorter, where the ranks are counted off.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "expr/functions/functions.h"
#include "kernel/select.h"
#include "machine/buffer.h"
#include "ops/agg/ordered.h"
#include "store/sort/items.h"

#define MAX_FRACTIONS 128

typedef struct HwcPercentile
{
	bool interpolates;
	const ArrayType *array; /* of the fractions, or NULL if one stands alone */
	int nfractions;
	const double *fractions;
	Oid type; /* of one value */
	char align;
} HwcPercentile;

typedef struct Sample
{
	int64 word;
	uint32 group;
} pg_attribute_packed() Sample;

typedef struct HwcSelection
{
	HwcKind kind;
	int64 flip;
	Size count;
	HwcBuffer *samples; /* as they came */
	HwcBuffer *words;	/* by group */
	Size next;			/* the first word of the next group to return */
} HwcSelection;

/* A rank within a group, from 0, and where its value is wanted. */
typedef struct Pick
{
	int64 rank;
	Datum *value;
} Pick;

static bool
describe(const Aggref *aggref, HwcPercentile *percentile)
{
	Oid function = aggref->aggfnoid;
	bool interpolates =
		function == F_PERCENTILE_CONT_FLOAT8_FLOAT8 || function == F_PERCENTILE_CONT__FLOAT8_FLOAT8;
	const Const *given;
	const ArrayType *array;

	if (interpolates ? HWC_CORE_MAY_FUSE
					 : function != F_PERCENTILE_DISC_FLOAT8_ANYELEMENT &&
						   function != F_PERCENTILE_DISC__FLOAT8_ANYELEMENT)
		return false;
	given = linitial(aggref->aggdirectargs);
	if (!IsA(given, Const) || given->constisnull)
		return false;
	*percentile = (HwcPercentile){interpolates, NULL, 1, (const double *) &given->constvalue};
	if (given->consttype == FLOAT8OID)
		return true;

	percentile->array = array = DatumGetArrayTypeP(given->constvalue);
	percentile->nfractions = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	percentile->fractions = (const double *) ARR_DATA_PTR(array);
	return !ARR_HASNULL(array) && percentile->nfractions > 0 &&
		   percentile->nfractions <= MAX_FRACTIONS;
}

bool
hwc_percentile_is_supported(const Aggref *aggref)
{
	HwcPercentile percentile;

	if (!describe(aggref, &percentile))
		return false;
	for (int f = 0; f < percentile.nfractions; f++)
		if (!(percentile.fractions[f] >= 0 && percentile.fractions[f] <= 1))
			return false;
	return true;
}

HwcPercentile *
hwc_percentile_create(const Aggref *aggref)
{
	HwcPercentile *percentile = palloc(sizeof(HwcPercentile));
	int16 length;
	bool by_value;

	hwc_function_check_rights(aggref->aggfnoid, GetUserId());
	describe(aggref, percentile);
	percentile->type = exprType((Node *) linitial_node(TargetEntry, aggref->args)->expr);
	get_typlenbyvalalign(percentile->type, &length, &by_value, &percentile->align);
	return percentile;
}

HwcSelection *
hwc_selection_create(const HwcSortKey *key)
{
	HwcSelection *selection;

	if (key->kind != HWC_KIND_SIGNED &&
		!(key->kind == HWC_KIND_FLOAT && key->type.length == sizeof(float8)))
		return NULL;
	selection = palloc(sizeof(HwcSelection));
	*selection =
		(HwcSelection){key->kind, (int64) key->flip, 0, hwc_buffer_create(), hwc_buffer_create()};
	return selection;
}

void
hwc_selection_reset(HwcSelection *selection)
{
	selection->count = selection->next = 0;
	hwc_buffer_release(selection->samples);
	hwc_buffer_release(selection->words);
}

/* Turns a float's bits into a word in its order, and back.  Minus zero stays what it is. */
static inline int64
reorder(const HwcSelection *selection, int64 bits)
{
	return selection->kind == HWC_KIND_FLOAT && bits < 0 ? bits ^ PG_INT64_MAX : bits;
}

static inline int64
word_of(const HwcSelection *selection, Datum value)
{
	if (selection->kind == HWC_KIND_FLOAT && unlikely(isnan(DatumGetFloat8(value))))
		return PG_INT64_MAX ^ selection->flip;
	return reorder(selection, (int64) value) ^ selection->flip;
}

static inline Datum
value_of(const HwcSelection *selection, int64 word)
{
	if (selection->kind == HWC_KIND_FLOAT && unlikely((word ^ selection->flip) == PG_INT64_MAX))
		return Float8GetDatum(get_float8_nan());
	return (Datum) reorder(selection, word ^ selection->flip);
}

/* The samples take up to 60% of the limit, so they give way as the sorter fills. */
static void
hand_to_sorter(HwcOrdered *ordered)
{
	HwcSelection *selection = ordered->selection;
	const Sample *samples = (const Sample *) selection->samples->data;
	Datum groups[HWC_BATCH_ROWS];
	Datum values[HWC_BATCH_ROWS];
	HwcColumn columns[] = {{groups}, {values}};

	for (Size first = 0; first < selection->count; first += HWC_BATCH_ROWS)
	{
		int n = (int) Min(selection->count - first, HWC_BATCH_ROWS);

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < n; i++)
		{
			groups[i] = samples[first + i].group;
			values[i] = value_of(selection, samples[first + i].word);
		}
		if (first % 65536 == 0)
			hwc_buffer_discard(selection->samples, first * sizeof(Sample));
		hwc_ordered_sort(ordered, columns, n);
	}
	hwc_selection_reset(selection);
}

bool
hwc_selection_add(HwcOrdered *ordered, const HwcColumn *columns, int n)
{
	HwcSelection *selection = ordered->selection;
	Size most = ordered->limit / (sizeof(Sample) + sizeof(int64));
	Size count = selection->count + n;
	Sample *samples;

	if (count > most)
	{
		hand_to_sorter(ordered);
		return false;
	}
	if (count * sizeof(Sample) > selection->samples->size)
		hwc_buffer_reserve(selection->samples, Min(2 * count, most) * sizeof(Sample));
	samples = (Sample *) selection->samples->data + selection->count;
	for (int i = 0; i < n; i++)
		samples[i] = (Sample){word_of(selection, columns[1].values[i]), columns[0].values[i]};
	selection->count = count;
	return true;
}

void
hwc_selection_finish(HwcOrdered *ordered, const HwcAggRows *groups)
{
	HwcSelection *selection = ordered->selection;
	const Sample *samples = (const Sample *) selection->samples->data;
	int64 *words;
	int64 start = 0;

	hwc_buffer_reserve(selection->words, selection->count * sizeof(int64));
	hwc_buffer_touch(selection->words, selection->count * sizeof(int64), 0);
	words = (int64 *) selection->words->data;

	/* During the next loop, each group's count is the place of its next word. */
	for (uint32 g = 0; g < groups->ngroups; g++)
	{
		int64 count = *hwc_ordered_count(ordered, groups, g);

		*hwc_ordered_count(ordered, groups, g) = start;
		start += count;
	}
	for (Size i = 0; i < selection->count; i++)
	{
		if (i % 65536 == 0)
			CHECK_FOR_INTERRUPTS();
		words[(*hwc_ordered_count(ordered, groups, samples[i].group))++] = samples[i].word;
	}
	for (uint32 g = groups->ngroups; g > 1; g--)
		*hwc_ordered_count(ordered, groups, g - 1) -= *hwc_ordered_count(ordered, groups, g - 2);

	ordered->peak_memory =
		Max(ordered->peak_memory, selection->count * (sizeof(Sample) + sizeof(int64)));
	hwc_buffer_release(selection->samples);
}

static void
add_pick(Pick *picks, int *npicks, double rank, Datum *value)
{
	int at = (*npicks)++;

	for (; at > 0 && picks[at - 1].rank > (int64) rank; at--)
		picks[at] = picks[at - 1];
	picks[at] = (Pick){(int64) rank, value};
}

/* Two values for each fraction, of which the second is needed only to interpolate. */
static int
list_picks(const HwcOrdered *ordered, int64 count, Datum *values, Pick *picks)
{
	int npicks = 0;
	ListCell *cell;

	foreach(cell, ordered->results)
	{
		const HwcPercentile *percentile = lfirst(cell);

		for (int f = 0; f < percentile->nfractions; f++, values += 2)
		{
			double fraction = percentile->fractions[f];

			if (!percentile->interpolates)
			{
				add_pick(picks, &npicks, Max(ceil(fraction * (double) count), 1) - 1, values);
				continue;
			}
			add_pick(picks, &npicks, floor(fraction * (double) (count - 1)), values);
			add_pick(picks, &npicks, ceil(fraction * (double) (count - 1)), values + 1);
		}
	}
	return npicks;
}

static void
pick_by_selection(HwcSelection *selection, int64 count, const Pick *picks, int npicks)
{
	int64 *words = (int64 *) selection->words->data + selection->next;
	int64 settled = 0;

	for (int p = 0; p < npicks; p++)
	{
		CHECK_FOR_INTERRUPTS();
		if (picks[p].rank >= settled)
			hwc_select_rank(words + settled, count - settled, picks[p].rank - settled,
							hwc_sort_poll);
		settled = picks[p].rank + 1;
		*picks[p].value = value_of(selection, words[picks[p].rank]);
	}
	selection->next += count;
}

static void
skip_sorted(HwcOrdered *ordered, int64 rows)
{
	while (rows > 0 && hwc_ordered_hold(ordered))
	{
		int n = (int) Min(rows, ordered->held.nrows - ordered->next);

		ordered->next += n;
		rows -= n;
	}
}

static void
pick_from_sorted(HwcOrdered *ordered, int64 count, const Pick *picks, int npicks,
				 HwcScratch *scratch)
{
	HwcStorage type = hwc_sorter_keys(ordered->sorter)->keys[1].type;
	int64 rank = 0;

	for (int p = 0; p < npicks; rank = picks[p++].rank)
	{
		skip_sorted(ordered, picks[p].rank - rank);
		if (!hwc_ordered_hold(ordered))
			elog(ERROR, "a percentile's row is missing");
		*picks[p].value =
			hwc_value_import(ordered->held.columns[1].values[ordered->next], type, scratch);
	}
	skip_sorted(ordered, count - rank);
}

static Datum
make_result(const HwcPercentile *percentile, HwcStorage type, int64 count, const Datum *values)
{
	const ArrayType *array = percentile->array;
	Datum elements[MAX_FRACTIONS];

	for (int f = 0; f < percentile->nfractions; f++, values += 2)
	{
		double rank = percentile->fractions[f] * (double) (count - 1);
		double low = DatumGetFloat8(values[0]);

		elements[f] =
			percentile->interpolates && rank != floor(rank)
				? Float8GetDatum(low + (rank - floor(rank)) * (DatumGetFloat8(values[1]) - low))
				: values[0];
	}
	if (array == NULL)
		return elements[0]; /* NOLINT(clang-analyzer-core.uninitialized.*): there is one */
	return PointerGetDatum(construct_md_array(elements, NULL, ARR_NDIM(array), ARR_DIMS(array),
											  ARR_LBOUND(array), percentile->type, type.length,
											  type.by_value, percentile->align));
}

void
hwc_percentile_results(HwcOrdered *ordered, const HwcAggRows *groups, uint32 first, int n,
					   HwcColumn *results, HwcScratch *scratch)
{
	HwcStorage type = hwc_sorter_keys(ordered->sorter)->keys[1].type;
	bool *nulls = hwc_scratch_array(scratch, bool, n);
	Size nvalues = 0;
	ListCell *result;
	ListCell *position;
	Datum *values;
	Pick *picks;

	forboth(result, ordered->results, position, ordered->positions)
	{
		nvalues += (Size) 2 * ((const HwcPercentile *) lfirst(result))->nfractions;
		results[lfirst_int(position)] = hwc_column_repeat((Datum) 0, false, n, scratch);
		results[lfirst_int(position)].nulls = nulls;
	}
	values = hwc_scratch_array(scratch, Datum, nvalues);
	picks = hwc_scratch_array(scratch, Pick, nvalues);

	for (int i = 0; i < n; i++)
	{
		int64 count = *hwc_ordered_count(ordered, groups, first + i);
		const Datum *next = values;
		MemoryContext caller;
		int npicks;

		if ((nulls[i] = count == 0))
			continue;
		npicks = list_picks(ordered, count, values, picks);
		if (ordered->sorting)
			pick_from_sorted(ordered, count, picks, npicks, scratch);
		else
			pick_by_selection(ordered->selection, count, picks, npicks);

		caller = MemoryContextSwitchTo(scratch->context);
		forboth(result, ordered->results, position, ordered->positions)
		{
			const HwcPercentile *percentile = lfirst(result);

			results[lfirst_int(position)].values[i] = make_result(percentile, type, count, next);
			next += (Size) 2 * percentile->nfractions;
		}
		MemoryContextSwitchTo(caller);
	}
}
