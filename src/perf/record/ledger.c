/*
 * ledger.c
 *	  Keeps a timeline of any length in memory that is allocated once.
 *
 * When there are too many slices or entries, slices double in width and their entries are merged.
 * One slice has at most an entry per site, and there is room for more than that, so enough doubling
 * always makes room.  The memory belongs to the context of hwc_ledger_init().
 */
#include "postgres.h"

#include "perf/record/ledger.h"

#define FIRST_SLICE_NS 1000000
#define MAX_SLICES 64
#define SPARE_ENTRIES 2048

void
hwc_ledger_init(HwcLedger *ledger, int nsites)
{
	*ledger = (HwcLedger){.slice_ns = FIRST_SLICE_NS,
						  .nsites = nsites,
						  .latest = palloc(sizeof(int) * nsites),
						  .capacity = nsites + SPARE_ENTRIES};
	ledger->entries = palloc(sizeof(HwcEntry) * ledger->capacity);
	memset(ledger->latest, -1, sizeof(int) * nsites);
}

/* NULL if the entry is new and there is no room for it. */
static HwcEntry *
find_entry(HwcLedger *ledger, int site, int slice)
{
	int *latest = &ledger->latest[site];

	if (*latest < 0 || ledger->entries[*latest].slice != slice)
	{
		if (ledger->nentries == ledger->capacity)
			return NULL;
		*latest = ledger->nentries++;
		ledger->entries[*latest] = (HwcEntry){.slice = slice, .site = site};
	}
	return &ledger->entries[*latest];
}

static void
widen_slices(HwcLedger *ledger)
{
	int nentries = ledger->nentries;

	ledger->slice_ns *= 2;
	ledger->nentries = 0;
	memset(ledger->latest, -1, sizeof(int) * ledger->nsites);
	for (int e = 0; e < nentries; e++)
	{
		HwcEntry old = ledger->entries[e];

		hwc_add_amounts(&find_entry(ledger, old.site, old.slice / 2)->amounts, &old.amounts);
	}
}

HwcAmounts *
hwc_ledger_at(HwcLedger *ledger, int site, int64 elapsed_ns)
{
	for (;; widen_slices(ledger))
	{
		int64 slice = elapsed_ns / ledger->slice_ns;
		HwcEntry *entry = slice < MAX_SLICES ? find_entry(ledger, site, (int) slice) : NULL;

		if (entry)
			return &entry->amounts;
	}
}
