/*
 * rounds.c
 *	  Picks the timing that other processes have disturbed least.
 *
 * Calibration reads CPU time, which leaves out the time in which others had the processor.  They
 * can still empty its caches or share its core, but that only ever makes a round longer.  So each
 * piece of work is short, is timed in many rounds that are spread over the whole calibration, and
 * counts with nearly its shortest time.  The very shortest is left out, because a virtual machine
 * sometimes charges a process too little.
 */
#include "postgres.h"

#include "machine/clock.h"
#include "perf/calibrate/rounds.h"

#define MIN_ROUNDS 2

void
hwc_note_round(HwcRounds *rounds, double ns)
{
	if (rounds->count == 0 || ns < rounds->least)
	{
		rounds->second_least = rounds->least;
		rounds->least = ns;
	}
	else if (rounds->count == 1 || ns < rounds->second_least)
		rounds->second_least = ns;
	rounds->count++;
}

double
hwc_undisturbed_ns(const HwcRounds *rounds)
{
	return rounds->count > MIN_ROUNDS ? rounds->second_least : rounds->least;
}

bool
hwc_has_time_for_round(int round, int wanted, int64 deadline)
{
	return round < MIN_ROUNDS || (round < wanted && hwc_now() < deadline);
}
