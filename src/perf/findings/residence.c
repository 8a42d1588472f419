/*
 * residence.c
 *	  Asks the kernel what is in memory, without reading any of it.  Raises no error if it cannot.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "access/tableam.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "node/operator.h"
#include "perf/findings/residence.h"

#define SAMPLED_PAGES 32

static double
cold_share_of_file(int file)
{
	Size page = sysconf(_SC_PAGESIZE);
	off_t bytes = lseek(file, 0, SEEK_END);
	char *mapped = bytes > 0 ? mmap(NULL, bytes, PROT_READ, MAP_SHARED, file, 0) : MAP_FAILED;
	double cold = 0;

	if (mapped == MAP_FAILED)
		return 0;
	for (Size p = 0; p < SAMPLED_PAGES; p++)
	{
		unsigned char state;

		if (mincore(mapped + bytes / page * p / SAMPLED_PAGES * page, 1, &state) == 0)
			cold += (state & 1) == 0;
	}
	munmap(mapped, bytes);
	return cold / SAMPLED_PAGES;
}

/* The first segment stands for the whole table, and for its indexes. */
static double
cold_share_of(Relation table)
{
	Datum path = DirectFunctionCall1(pg_relation_filepath, ObjectIdGetDatum(table->rd_id));
	int file = OpenTransientFile(TextDatumGetCString(path), O_RDONLY);
	double share;

	if (file < 0)
		return 0;
	share = cold_share_of_file(file);
	CloseTransientFile(file);
	return share;
}

static Relation
scanned_table(const PlanState *state)
{
	bool scans = IsA(state, SeqScanState) || IsA(state, IndexScanState) ||
				 IsA(state, IndexOnlyScanState) || IsA(state, BitmapHeapScanState) ||
				 hwc_is_batched(state->plan);
	Relation table = scans ? ((const ScanState *) state)->ss_currentRelation : NULL;

	return table && table->rd_tableam == GetHeapamTableAmRoutine() ? table : NULL;
}

static bool
look_at_tables(PlanState *state, double *shares)
{
	Relation table = scanned_table(state);

	CHECK_FOR_INTERRUPTS();
	if (table != NULL)
		shares[state->plan->plan_node_id] = cold_share_of(table);
	return planstate_tree_walker(state, look_at_tables, shares);
}

double *
hwc_find_cold_shares(PlanState *root, int nnodes)
{
	double *shares = palloc0(sizeof(double) * nnodes);

	look_at_tables(root, shares);
	return shares;
}

/* The file has the pages of the address space, those in memory, and those of them that are shared.
 */
double
hwc_mapped_pages(void)
{
	FILE *file = AllocateFile("/proc/self/statm", "r");
	char line[128] = "";
	char *rest = line;
	double pages = 0;

	if (file == NULL)
		return 0;
	if (fgets(line, sizeof(line), file))
		for (int field = 0; field < 3; field++)
			pages = strtod(rest, &rest);
	FreeFile(file);
	return pages;
}
