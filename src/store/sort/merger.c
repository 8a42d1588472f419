/*
 * merger.c
 *	  A heap of streams, ordered by the next row of each.
 *
 * A batch of results points into the streams' batches, so it ends where one of those does.  That
 * stream is read again only at the next request, which is also when core would read it.  A batch
 * that comes before all other rows is passed on as it is.
 */
#include "postgres.h"

#include "store/sort/batch_order.h"
#include "store/sort/merger.h"

typedef struct Stream
{
	HwcComparedRows rows;
	const uint64 *words; /* of the first key */
	int next;
} Stream;

/* The heap has each stream's next word at hand. */
typedef struct Head
{
	uint64 word;
	Stream *stream;
} Head;

struct HwcMerger
{
	HwcMergeInput input;
	HwcBatchOrder order;
	Stream *streams;

	bool is_started;
	bool has_words; /* has every batch so far had some? */
	Head *heap;
	int nheads;

	HwcBatch batch;
	const HwcColumn *sources[HWC_BATCH_ROWS];
	HwcRowNumber rows[HWC_BATCH_ROWS];
	HwcScratch scratch;
};

static const uint64 no_words[HWC_BATCH_ROWS + 1];

HwcMerger *
hwc_merger_create(const HwcSortClause *clauses, int nclauses, HwcMergeInput input)
{
	HwcMerger *merger = palloc(sizeof(HwcMerger));

	merger->input = input;
	hwc_batch_order_init(&merger->order, clauses, nclauses, input.types, input.ncolumns);

	/* Only the ends of such batches are compared, so it does not pay to visit every string. */
	for (HwcSortKey *key = merger->order.keys.keys; key < merger->order.keys.keys + nclauses; key++)
		if (input.is_disjoint && hwc_sort_key_is_string(key))
			key->kind = HWC_KIND_OPAQUE;

	merger->streams = palloc(sizeof(Stream) * input.nstreams);
	for (int s = 0; s < input.nstreams; s++)
		hwc_compared_rows_init(&merger->streams[s].rows, &merger->order);
	merger->heap = palloc(sizeof(Head) * input.nstreams);
	merger->batch = (HwcBatch){.columns = palloc0(sizeof(HwcColumn) * input.ncolumns)};
	hwc_scratch_init(&merger->scratch);
	hwc_merger_reset(merger);
	return merger;
}

void
hwc_merger_reset(HwcMerger *merger)
{
	merger->is_started = false;
	merger->has_words = true;
	merger->nheads = 0;
}

static bool
fetch(HwcMerger *merger, Stream *stream, bool eager)
{
	const HwcBatch *batch =
		merger->input.fetch(merger->input.owner, (int) (stream - merger->streams), eager);

	if (batch == NULL)
		return false;
	hwc_compared_rows_set(&stream->rows, &merger->order, batch->columns, batch->nrows);
	stream->words = stream->rows.words[0] ? stream->rows.words[0] : no_words;
	stream->next = 0;
	merger->has_words &= stream->words != no_words;
	return true;
}

static inline bool
comes_after(HwcMerger *merger, Head a, Head b)
{
	if (likely(a.word != b.word && merger->has_words))
		return a.word > b.word;
	return hwc_compare_batch_rows(&merger->order, &a.stream->rows, a.stream->next, &b.stream->rows,
								  b.stream->next) > 0;
}

static inline Head
head_of(Stream *stream)
{
	return (Head){.word = stream->words[stream->next], .stream = stream};
}

/* Puts a head at this place of the heap, or further down. */
static inline void
sift_down(HwcMerger *merger, int place, Head head)
{
	Head *heap = merger->heap;

	for (int child; (child = 2 * place + 1) < merger->nheads; place = child)
	{
		child += child + 1 < merger->nheads && comes_after(merger, heap[child], heap[child + 1]);
		if (!comes_after(merger, head, heap[child]))
			break;
		heap[place] = heap[child];
	}
	heap[place] = head;
}

static void
start(HwcMerger *merger, bool eager)
{
	for (int s = 0; s < merger->input.nstreams; s++)
		if (fetch(merger, &merger->streams[s], eager))
			merger->heap[merger->nheads++] = head_of(&merger->streams[s]);
	for (int place = merger->nheads / 2 - 1; place >= 0; place--)
		sift_down(merger, place, merger->heap[place]);
	merger->is_started = true;
}

static inline bool
is_used_up(const Stream *stream)
{
	return stream->next == stream->rows.nrows;
}

/* Only the stream at the top of the heap can have used up its batch. */
static void
refill(HwcMerger *merger, bool eager)
{
	Stream *first = merger->heap[0].stream;

	if (!is_used_up(first))
		return;
	if (fetch(merger, first, eager))
		sift_down(merger, 0, head_of(first));
	else if (--merger->nheads > 0)
		sift_down(merger, 0, merger->heap[merger->nheads]);
}

/* Does the rest of the first stream's batch come before all other rows? */
static bool
first_runs_to_end(HwcMerger *merger)
{
	HwcComparedRows *first = &merger->heap[0].stream->rows;

	for (int child = 1; child <= 2 && child < merger->nheads; child++)
	{
		Stream *other = merger->heap[child].stream;

		if (hwc_compare_batch_rows(&merger->order, first, first->nrows - 1, &other->rows,
								   other->next) > 0)
			return false;
	}
	return true;
}

static void
pass_on_first(HwcMerger *merger)
{
	Stream *first = merger->heap[0].stream;
	int n = first->rows.nrows - first->next;

	for (int c = -1; (c = bms_next_member(merger->input.returned, c)) >= 0;)
		merger->batch.columns[c] = hwc_column_gather(
			&first->rows.columns[c], hwc_all_rows + first->next, n, &merger->scratch);
	merger->batch.nrows = n;
	first->next += n;
}

/* These two fill in "sources" and "rows", and return how many. */
static int
pick_from_heap(HwcMerger *merger)
{
	int n = 0;

	while (n < HWC_BATCH_ROWS)
	{
		Stream *first = merger->heap[0].stream;

		merger->sources[n] = first->rows.columns;
		merger->rows[n++] = (HwcRowNumber) first->next++;
		if (is_used_up(first))
			break;
		sift_down(merger, 0, head_of(first));
	}
	return n;
}

static inline uint64
choose(uint64 condition, uint64 if_true, uint64 if_false)
{
	return if_false ^ ((if_true ^ if_false) & -condition);
}

/* Which of two streams has the next row is anybody's guess, so this does not branch on it. */
static int
pick_from_two(HwcMerger *merger)
{
	Stream *a = merger->heap[0].stream;
	Stream *b = merger->heap[1].stream;
	const HwcColumn *sources[2] = {a->rows.columns, b->rows.columns};
	const uint64 *a_words = merger->has_words ? a->words : no_words;
	const uint64 *b_words = merger->has_words ? b->words : no_words;
	bool may_tie =
		!merger->has_words || !hwc_first_words_decide(&merger->order, &a->rows, &b->rows);
	Size i = a->next;
	Size j = b->next;
	Size a_end = a->rows.nrows;
	Size b_end = b->rows.nrows;
	uint64 a_word = a_words[i];
	uint64 b_word = b_words[j];
	int n = 0;

	while (n < HWC_BATCH_ROWS && i < a_end && j < b_end)
	{
		/* The words after these are loaded before it is known which of them is needed. */
		uint64 a_following = a_words[i + 1];
		uint64 b_following = b_words[j + 1];
		Size takes_b = a_word > b_word;

		if (may_tie && a_word == b_word)
			takes_b =
				hwc_compare_batch_rows(&merger->order, &a->rows, (int) i, &b->rows, (int) j) > 0;
		merger->sources[n] = sources[takes_b];
		merger->rows[n++] = (HwcRowNumber) choose(takes_b, j, i);
		a_word = choose(takes_b, a_word, a_following);
		b_word = choose(takes_b, b_following, b_word);
		i += 1 - takes_b;
		j += takes_b;
	}
	a->next = (int) i;
	b->next = (int) j;

	if (is_used_up(b))
	{
		merger->heap[0].stream = b;
		merger->heap[1] = head_of(a);
		return n;
	}
	merger->heap[1] = head_of(b);
	if (!is_used_up(a))
		sift_down(merger, 0, head_of(a));
	return n;
}

static bool
any_has_nulls(const HwcMerger *merger, int c)
{
	for (int h = 0; h < merger->nheads; h++)
		if (merger->heap[h].stream->rows.columns[c].nulls != NULL)
			return true;
	return false;
}

/* The scale of a column that all streams have as narrow decimals alone, or else -1. */
static int
common_scale(const HwcMerger *merger, int c)
{
	int scale = -1;

	for (int h = 0; h < merger->nheads; h++)
	{
		const HwcColumn *column = &merger->heap[h].stream->rows.columns[c];

		if (column->values != NULL || column->decimals == NULL ||
			column->decimals->narrow == NULL || (h > 0 && column->decimals->scale != scale))
			return -1;
		scale = column->decimals->scale;
	}
	return scale;
}

static HwcColumn
gather_decimals(HwcMerger *merger, int c, int n, int scale)
{
	HwcDecimals *decimals = hwc_scratch_array(&merger->scratch, HwcDecimals, 1);
	int64 *narrow = hwc_scratch_array(&merger->scratch, int64, n);

	for (int i = 0; i < n; i++)
		narrow[i] = merger->sources[i][c].decimals->narrow[merger->rows[i]];
	*decimals = (HwcDecimals){.narrow = narrow, .scale = scale};
	return (HwcColumn){.decimals = decimals};
}

static HwcColumn
gather_values(HwcMerger *merger, int c, int n)
{
	Datum *values = hwc_scratch_array(&merger->scratch, Datum, n);

	for (int h = 0; h < merger->nheads; h++)
	{
		HwcComparedRows *rows = &merger->heap[h].stream->rows;

		hwc_column_flatten(&rows->columns[c], rows->nrows, &rows->scratch);
	}
	for (int i = 0; i < n; i++)
		values[i] = merger->sources[i][c].values[merger->rows[i]];
	return (HwcColumn){.values = values};
}

static HwcColumn
gather(HwcMerger *merger, int c, int n)
{
	int scale = common_scale(merger, c);
	HwcColumn column =
		scale >= 0 ? gather_decimals(merger, c, n, scale) : gather_values(merger, c, n);

	if (any_has_nulls(merger, c))
		column.nulls = hwc_scratch_array(&merger->scratch, bool, n);
	for (int i = 0; column.nulls && i < n; i++)
		column.nulls[i] = hwc_is_null(&merger->sources[i][c], merger->rows[i]);
	return column;
}

static void
interleave(HwcMerger *merger)
{
	int n = merger->nheads == 2 ? pick_from_two(merger) : pick_from_heap(merger);

	for (int c = -1; (c = bms_next_member(merger->input.returned, c)) >= 0;)
		merger->batch.columns[c] = gather(merger, c, n);
	merger->batch.nrows = n;
}

HwcBatch *
hwc_merger_next(HwcMerger *merger, bool eager)
{
	if (!merger->is_started)
		start(merger, eager);
	else if (merger->nheads > 0)
		refill(merger, eager);
	if (merger->nheads == 0)
		return NULL;

	hwc_scratch_reset(&merger->scratch);
	if (first_runs_to_end(merger))
		pass_on_first(merger);
	else
		interleave(merger);
	return &merger->batch;
}
