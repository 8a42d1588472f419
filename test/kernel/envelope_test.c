/*
 * envelope_test.c
 *	  The report's formulas on given counts, and the cycles that calibration walks.
 */
#include <math.h>

#include "kernel/envelope.h"
#include "kernel/timing_loops.h"
#include "testing.h"

static bool
near(double value, double expected)
{
	return fabs(value - expected) <= 1e-9 * (1 + fabs(expected));
}

/* An instruction, a misprediction, L2, the last level, memory, the TLB and a page fault */
static const double each_ns[HWC_NUM_CPU_CAUSES] = {0.1, 5, 4, 15, 100, 30, 1000};
static const double no_model[HWC_NUM_CPU_CAUSES];

static void
test_counted_events(void)
{
	HwcEventCounts counts = {100000, 1000, 700, 300, 100, 50, 2};
	double ns[HWC_NUM_CPU_CAUSES];

	/* The stalls come to 5000 + 1600 + 3000 + 10000 + 1500 + 2000 = 23100. */
	CHECK(hwc_divide_time(50000, &counts, each_ns, no_model, ns) == (1U << HWC_NUM_CPU_CAUSES) - 1);
	CHECK(near(ns[HWC_CAUSE_MISPREDICTION], 5000));
	CHECK(near(ns[HWC_CAUSE_L2], 1600));
	CHECK(near(ns[HWC_CAUSE_LLC], 3000));
	CHECK(near(ns[HWC_CAUSE_MEMORY], 10000));
	CHECK(near(ns[HWC_CAUSE_TLB], 1500));
	CHECK(near(ns[HWC_CAUSE_PAGE_FAULTS], 2000));
	CHECK(near(ns[HWC_CAUSE_EXECUTING], 26900));

	/* With room for half of them, they must have overlapped. */
	hwc_divide_time(10000 + 11550, &counts, each_ns, no_model, ns);
	CHECK(near(ns[HWC_CAUSE_EXECUTING], 10000));
	CHECK(near(ns[HWC_CAUSE_MEMORY], 5000));
}

static void
test_modelled_causes(void)
{
	HwcEventCounts counts = {-1, -1, -1, -1, -1, -1, 0};
	double model[HWC_NUM_CPU_CAUSES] = {
		[HWC_CAUSE_EXECUTING] = 30, [HWC_CAUSE_MEMORY] = 10, [HWC_CAUSE_PAGE_FAULTS] = 500};
	double ns[HWC_NUM_CPU_CAUSES];

	CHECK(hwc_divide_time(1000, &counts, each_ns, model, ns) == 1U << HWC_CAUSE_PAGE_FAULTS);
	CHECK(near(ns[HWC_CAUSE_EXECUTING], 750));
	CHECK(near(ns[HWC_CAUSE_MEMORY], 250));
	CHECK(ns[HWC_CAUSE_PAGE_FAULTS] == 0);
}

static double
random_count(void)
{
	return test_random_below(3) == 0 ? -1
									 : (double) (test_random() >> (30 + test_random_below(34)));
}

static void
test_shares_add_up(void)
{
	for (int round = 0; round < 100000; round++)
	{
		HwcEventCounts counts = {random_count(), random_count(), random_count(), random_count(),
								 random_count(), random_count(), random_count()};
		double cpu_ns = fmax(random_count(), 0);
		double model[HWC_NUM_CPU_CAUSES];
		double ns[HWC_NUM_CPU_CAUSES];
		double sum = 0;

		for (int cause = 0; cause < HWC_NUM_CPU_CAUSES; cause++)
			model[cause] = fmax(random_count(), 0);
		hwc_divide_time(cpu_ns, &counts, each_ns, model, ns);
		for (int cause = 0; cause < HWC_NUM_CPU_CAUSES; cause++)
		{
			CHECK(ns[cause] >= 0);
			sum += ns[cause];
		}
		CHECK(near(sum, cpu_ns));
	}
}

static void
test_roofline_and_scaling(void)
{
	HwcRoofline streaming = hwc_roofline(100, 400, 80, 12, 10);
	HwcRoofline cached = hwc_roofline(600, 0, 200, 12, 10);

	CHECK(streaming.memory_bound && near(streaming.intensity, 0.25));
	CHECK(near(streaming.balance, 1.2) && near(streaming.attained, 0.5));
	CHECK(!cached.memory_bound && isinf(cached.intensity) && near(cached.attained, 0.25));

	CHECK(near(hwc_amdahl(0.1, 9), 5));
	CHECK(near(hwc_gustafson(0.1, 9), 8.2));
	CHECK(near(hwc_amdahl(1, 9), 1) && near(hwc_gustafson(0, 9), 9));
}

/* A shorter cycle would stay in the cache, and make memory look fast. */
static void
test_lines_form_one_cycle(void)
{
	for (size_t count = 1; count <= 4096; count *= 2)
		for (size_t stride = HWC_CACHE_LINE; stride <= 4096; stride *= 8)
		{
			char *memory = test_alloc(count, stride);
			void *start = hwc_link_lines(memory, count, stride);
			size_t steps = 1;

			for (void *at = hwc_loop_dependent_loads(start, 1); at != start && steps <= count;
				 steps++)
				at = hwc_loop_dependent_loads(at, 1);
			CHECK(steps == count);
			free(memory);
		}
}

int
main(void)
{
	test_counted_events();
	test_modelled_causes();
	test_shares_add_up();
	test_roofline_and_scaling();
	test_lines_form_one_cycle();
	return 0;
}
