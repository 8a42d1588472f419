/*
 * at_time_zone.c
 *	  The kernel for AT TIME ZONE, whose zone may differ from row to row.
 *
 * The rows are sorted by their zone, so that each zone is looked up once for a batch.
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "expr/functions/datetime.h"
#include "expr/functions/text.h"
#include "kernel/hash.h"

#define MAX_ZONES 250

/* Besides the numbers of zones, for the rows that are NULL and those that are left to core */
#define NULL_ROW MAX_ZONES
#define CORE_ROW (MAX_ZONES + 1)
#define NUM_CLASSES (MAX_ZONES + 2)

/* Looking a zone up for a batch takes as long as core does for a few rows. */
#define MIN_ZONE_ROWS 3

#define SLOT_BITS 9
#define NUM_SLOTS (1 << SLOT_BITS)

/* The distinct names in a batch */
typedef struct Zones
{
	int count;
	HwcText names[MAX_ZONES];
	uint8 slots[NUM_SLOTS]; /* by a name's hash: its number plus one */

	/* Rows from one row of a join's table, or from one dictionary entry, share an address. */
	Datum addresses[NUM_SLOTS];
	uint8 number_at[NUM_SLOTS];
} Zones;

static int
number_of_name(Zones *zones, const HwcCall *call, int row)
{
	HwcText name;
	Size slot;

	if (!hwc_arg_text(call, 0, row, &name) || name.size > TZ_STRLEN_MAX)
		return CORE_ROW;
	for (slot = hwc_hash_bytes_seeded(name.data, name.size, 0) % NUM_SLOTS; zones->slots[slot] != 0;
		 slot = (slot + 1) % NUM_SLOTS)
	{
		HwcText known = zones->names[zones->slots[slot] - 1];

		if (known.size == name.size && hwc_bytes_equal(known.data, name.data, name.size))
			return zones->slots[slot] - 1;
	}
	if (zones->count == MAX_ZONES)
		return CORE_ROW;
	zones->names[zones->count++] = name;
	zones->slots[slot] = zones->count;
	return zones->count - 1;
}

static inline int
class_of_row(Zones *zones, const HwcCall *call, int row)
{
	Datum address = call->args[0]->values[row];
	Size slot = address * HWC_MIX_A >> (64 - SLOT_BITS);

	if (hwc_is_null(call->result, row))
		return NULL_ROW;
	if (zones->addresses[slot] != address)
	{
		zones->addresses[slot] = address;
		zones->number_at[slot] = number_of_name(zones, call, row);
	}
	return zones->number_at[slot];
}

/* The variant is true for a timestamptz. */
static bool
convert(const HwcCall *call, HwcText name, int64 *times, int n)
{
	pg_tz *zone = hwc_zone_named(name.data, name.size);

	return zone && (call->variant ? hwc_zone_to_local : hwc_zone_to_instants)(zone, times, n);
}

static bool
convert_rows(const HwcCall *call, HwcText name, const HwcRowNumber *rows, int n)
{
	int64 *times = hwc_result_ints(call);
	int64 in_zone[HWC_BATCH_ROWS];

	for (int i = 0; i < n; i++)
		in_zone[i] = times[rows[i]];
	if (!convert(call, name, in_zone, n))
		return false;
	for (int i = 0; i < n; i++)
		times[rows[i]] = in_zone[i];
	return true;
}

static void
convert_by_zone(HwcCall *call)
{
	Zones zones = {0};
	uint8 classes[HWC_BATCH_ROWS];
	HwcRowNumber sorted[HWC_BATCH_ROWS];
	int ends[NUM_CLASSES + 1] = {0};
	bool is_done[NUM_CLASSES] = {[NULL_ROW] = true};
	int ndone = 0;
	int n = call->n;

	for (int i = 0; i < n; i++)
		ends[(classes[i] = class_of_row(&zones, call, i)) + 1]++;
	for (int c = 1; c < NUM_CLASSES; c++)
		ends[c] += ends[c - 1];
	for (int i = 0; i < n; i++)
		sorted[ends[classes[i]]++] = i;

	for (int z = 0, start = 0; z < zones.count; start = ends[z++])
	{
		int count = ends[z] - start;

		is_done[z] =
			count >= MIN_ZONE_ROWS && convert_rows(call, zones.names[z], sorted + start, count);
		ndone += is_done[z] ? count : 0;
	}
	for (int i = 0; ndone < n && i < n; i++)
		if (!is_done[classes[i]])
			hwc_leave_to_core(call, i);
}

static bool
at_time_zone(HwcCall *call)
{
	int64 *times = hwc_arg_timestamps(call, 1);
	HwcText name;

	if (times == NULL)
		return false;
	call->result->values = (Datum *) times;
	if (call->constant[0])
		return hwc_constant_text(call, 0, &name) && convert(call, name, times, call->n);
	if (call->n < MIN_ZONE_ROWS)
		return false;
	convert_by_zone(call);
	return true;
}

const HwcFunction hwc_time_zone_functions[] = {
	{F_TIMEZONE_TEXT_TIMESTAMP, at_time_zone, false, HWC_OFTEN_DECLINES},
	{F_TIMEZONE_TEXT_TIMESTAMPTZ, at_time_zone, true, HWC_OFTEN_DECLINES},
	{InvalidOid},
};
