/*
 * rounds.h
 *	  Repeated timings of one piece of work, and the one of them that was not disturbed.
 */
#ifndef HWC_PERF_CALIBRATE_ROUNDS_H
#define HWC_PERF_CALIBRATE_ROUNDS_H

/* Starts zeroed. */
typedef struct HwcRounds
{
	int count;
	double least;
	double second_least;
} HwcRounds;

extern void hwc_note_round(HwcRounds *rounds, double ns);

/* 0 if there was no round. */
extern double hwc_undisturbed_ns(const HwcRounds *rounds);

/* Should round number "round", from 0, start?  The first few do so even after the deadline. */
extern bool hwc_has_time_for_round(int round, int wanted, int64 deadline);

#endif
