/*
 * assignment.c
 *	  Assigns partitions so that the participants get equally many rows, and few have to move.
 *
 * Partitions are so fine that a heavy key has one nearly to itself, so nobody has to look for the
 * keys themselves.  The rows of a heavy partition stay where they are on the join's larger side,
 * and those of the other side are copied to everybody.  The other partitions are handed out from
 * the largest down, each to the participant that has most of it among those that still have room.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "remote/exchange/assignment.h"

/* A partition is heavy from this part of a participant's fair share on, and from so many rows. */
#define HEAVY_SHARE 0.125
#define MIN_HEAVY_ROWS 256

/* By how much a participant may exceed its fair share in order to keep rows where they are */
#define TOLERANCE 0.01

typedef struct Partition
{
	int number;
	double rows;
} Partition;

typedef struct Balance
{
	HwcAssignment *assignment;
	double *loads; /* by participant */
	double fair_share;
} Balance;

static double
rows_in(const HwcAssignedInput *input, int partition)
{
	return (double) input->total[partition].rows * input->kept_share;
}

static double
rows_at(const HwcAssignedInput *input, int partition, int participant)
{
	return (double) input->histograms[participant][partition].rows * input->kept_share;
}

static int
larger_first(const void *left, const void *right)
{
	const Partition *a = left;
	const Partition *b = right;

	return a->rows != b->rows ? (a->rows < b->rows ? 1 : -1) : a->number - b->number;
}

/* Would the rows overload a participant if they stayed where they are? */
static bool
is_lopsided(const Balance *balance, const HwcAssignedInput *input, int partition)
{
	for (int p = 0; p < balance->assignment->nparticipants; p++)
		if (balance->loads[p] + rows_at(input, partition, p) >
			balance->fair_share * (1 + TOLERANCE))
			return true;
	return false;
}

/* Returns false if the partition has to go to one participant after all. */
static bool
divide_if_heavy(Balance *balance, Partition partition)
{
	HwcAssignment *assignment = balance->assignment;
	HwcAssignedInput *inputs = assignment->inputs;
	int number = partition.number;
	HwcAssignedInput *large;
	HwcAssignedInput *small;
	bool spreads;

	if (assignment->ninputs < 2 || assignment->nparticipants < 2 ||
		partition.rows < Max(balance->fair_share * HEAVY_SHARE, MIN_HEAVY_ROWS))
		return false;
	large = &inputs[rows_in(&inputs[1], number) > rows_in(&inputs[0], number)];
	small = &inputs[large == &inputs[0]];

	/* Copies must cost less than they save, unless the partition is too much for anybody. */
	if (!small->may_copy ||
		(rows_in(small, number) * (assignment->nparticipants - 1) > rows_in(large, number) &&
		 partition.rows <= balance->fair_share))
		return false;

	spreads = is_lopsided(balance, large, number);
	large->routes[number] = spreads ? HWC_ROUTE_SPREAD : HWC_ROUTE_STAY;
	small->routes[number] = HWC_ROUTE_COPY;
	for (int p = 0; p < assignment->nparticipants; p++)
		balance->loads[p] +=
			rows_in(small, number) + (spreads ? rows_in(large, number) / assignment->nparticipants
											  : rows_at(large, number, p));
	balance->fair_share += rows_in(small, number) * (1 - 1.0 / assignment->nparticipants);
	assignment->heavy_partitions++;
	return true;
}

static int
choose_participant(const Balance *balance, Partition partition)
{
	const HwcAssignment *assignment = balance->assignment;
	int least_loaded = 0;
	int best = -1;
	double most = 0;

	for (int p = 0; p < assignment->nparticipants; p++)
	{
		double own = 0;

		if (balance->loads[p] < balance->loads[least_loaded])
			least_loaded = p;
		for (int i = 0; i < assignment->ninputs; i++)
			own += rows_at(&assignment->inputs[i], partition.number, p);
		if (own > most &&
			balance->loads[p] + partition.rows <= balance->fair_share * (1 + TOLERANCE))
		{
			most = own;
			best = p;
		}
	}
	return best >= 0 ? best : least_loaded;
}

void
hwc_assign_partitions(HwcAssignment *assignment)
{
	int npartitions = 1 << assignment->partition_bits;
	Partition *partitions = palloc0(sizeof(Partition) * npartitions);
	Balance balance = {.assignment = assignment,
					   .loads = palloc0(sizeof(double) * assignment->nparticipants)};
	int nwhole = 0;

	for (int i = 0; i < assignment->ninputs; i++)
		assignment->inputs[i].routes = palloc(sizeof(uint16) * npartitions);
	for (int p = 0; p < npartitions; p++)
	{
		partitions[p].number = p;
		for (int i = 0; i < assignment->ninputs; i++)
			partitions[p].rows += rows_in(&assignment->inputs[i], p);
		balance.fair_share += partitions[p].rows / assignment->nparticipants;
	}
	qsort(partitions, npartitions, sizeof(Partition), larger_first);

	for (int p = 0; p < npartitions; p++)
		if (!divide_if_heavy(&balance, partitions[p]))
			partitions[nwhole++] = partitions[p];
	for (int p = 0; p < nwhole; p++)
	{
		int participant = choose_participant(&balance, partitions[p]);

		CHECK_FOR_INTERRUPTS();
		balance.loads[participant] += partitions[p].rows;
		for (int i = 0; i < assignment->ninputs; i++)
			assignment->inputs[i].routes[partitions[p].number] = participant;
	}
}

double
hwc_assigned_keys(const HwcAssignment *assignment, int input, int participant)
{
	const HwcAssignedInput *assigned = &assignment->inputs[input];
	HwcBucket *buckets = hwc_histogram_create(assignment->partition_bits);
	double keys;
	int n = 0;

	for (int p = 0; p < 1 << assignment->partition_bits; p++)
		if (assigned->routes[p] == participant || assigned->routes[p] >= HWC_ROUTE_STAY)
			buckets[n++] = assigned->total[p];
	keys = hwc_buckets_distinct(buckets, n);
	pfree(buckets);
	return keys;
}
