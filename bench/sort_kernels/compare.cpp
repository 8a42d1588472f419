/*
 * compare.cpp
 *	  Times hwc's sort kernel beside vqsort, pdqsort and std::sort.
 *
 * compare BITS KEYS RUNS SHAPE[,SHAPE...] SORTER[,SORTER...]
 *
 * Prints a row of a Markdown table for each shape: the median nanoseconds per
 * key of each sorter.  Runs are interleaved and every result is checked.  The
 * sorter "none" only generates and checks, as a baseline for cachegrind.
 */
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include <hwy/contrib/sort/vqsort.h>
#include <pdqsort.h>

extern "C"
{
#include "kernel/sort.h"
}

namespace
{

uint64_t
mix(uint64_t x)
{
	x = (x + 1) * 0x9e3779b97f4a7c15;
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
	x = (x ^ x >> 27) * 0x94d049bb133111eb;
	return x ^ x >> 31;
}

/* Key i of n.  Skewed keys repeat by Zipf's law; clustered ones crowd towards zero. */
const std::map<std::string, uint64_t (*)(uint64_t, uint64_t)> shapes = {
	{"uniform", [](uint64_t i, uint64_t) { return mix(i); }},
	{"skewed",
	 [](uint64_t i, uint64_t n) { return mix(std::pow(n, std::ldexp(mix(i) >> 11, -53))); }},
	{"clustered", [](uint64_t i, uint64_t) { return mix(i) >> mix(~i) % 64; }},
	{"sorted", [](uint64_t i, uint64_t) { return i; }},
	{"reversed", [](uint64_t i, uint64_t n) { return n - i; }},
	{"few", [](uint64_t i, uint64_t) { return mix(mix(i) % 16); }},
};

template <typename Key>
void
sort_with_hwc(Key *keys, size_t n, HwcSimd simd)
{
	static std::vector<Key> scratch(HWC_SORT_MAX_SCRATCH / sizeof(Key));

	hwc_simd = simd;
	if constexpr (sizeof(Key) == 4)
		hwc_sort_u32(keys, n, scratch.data(), nullptr);
	else
		hwc_sort_u64(keys, n, scratch.data(), nullptr);
}

template <typename Key>
const std::map<std::string, void (*)(Key *, size_t)> sorters = {
	{"hwc", [](Key *keys, size_t n) { sort_with_hwc(keys, n, hwc_simd_best()); }},
	{"hwc-portable", [](Key *keys, size_t n) { sort_with_hwc(keys, n, HWC_SIMD_PORTABLE); }},
	{"vqsort",
	 [](Key *keys, size_t n)
	 {
		 static const hwy::Sorter sorter;

		 sorter(keys, n, hwy::SortAscending());
	 }},
	{"pdqsort", [](Key *keys, size_t n) { pdqsort_branchless(keys, keys + n); }},
	{"std::sort", [](Key *keys, size_t n) { std::sort(keys, keys + n); }},
	{"none", [](Key *, size_t) {}},
};

template <typename Map>
auto
look_up(const Map &map, const std::string &name)
{
	auto found = map.find(name);

	if (found == map.end())
		throw std::invalid_argument("unknown shape or sorter: " + name);
	return found->second;
}

std::vector<std::string>
split(const std::string &list)
{
	std::vector<std::string> names;
	std::istringstream stream(list);

	for (std::string name; std::getline(stream, name, ',');)
		names.push_back(name);
	return names;
}

/* Nanoseconds per key.  Short inputs are sorted many at a time, each with its own keys. */
template <typename Key>
double
time_once(Key *keys, size_t n, size_t total, const std::string &shape, const std::string &sorter)
{
	auto generate = look_up(shapes, shape);
	auto sort = look_up(sorters<Key>, sorter);
	uint64_t checksum = 0;
	size_t descents = 0;

	for (size_t i = 0; i < total; i++)
		checksum += mix(keys[i] = generate(i, total));

	auto start = std::chrono::steady_clock::now();
	for (size_t from = 0; from < total; from += n)
		sort(keys + from, n);
	std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;

	for (size_t from = 0; from < total; from += n)
		for (size_t i = from + 1; i < from + n; i++)
			descents += keys[i] < keys[i - 1];
	for (size_t i = 0; i < total; i++)
		checksum -= mix(keys[i]);
	if (checksum != 0 || (descents != 0 && sorter != "none"))
		throw std::runtime_error(sorter + " gave a wrong result on " + shape + " keys");
	return time.count() / total;
}

template <typename Key>
void
compare(size_t n, size_t runs, const std::string &shape_list, const std::string &sorter_list)
{
	size_t total = std::max<size_t>(1000000 / n, 1) * n;
	size_t bytes = total * sizeof(Key);
	void *memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	auto names = split(sorter_list);

	if (memory == MAP_FAILED)
		throw std::runtime_error("out of memory");
	madvise(memory, bytes, MADV_HUGEPAGE);
	for (const auto &shape : split(shape_list))
	{
		std::vector<std::vector<double>> times(names.size());

		for (size_t run = 0; run < runs; run++)
			for (size_t s = 0; s < names.size(); s++)
				times[s].push_back(
					time_once(static_cast<Key *>(memory), n, total, shape, names[s]));
		std::printf("| %zu | %zu | %s |", sizeof(Key) * 8, n, shape.c_str());
		for (auto &sorter_times : times)
		{
			std::sort(sorter_times.begin(), sorter_times.end());
			std::printf(" %.1f |", sorter_times[runs / 2]);
		}
		std::printf("\n");
	}
	munmap(memory, bytes);
}

size_t
parse_count(const std::string &text)
{
	if (text.empty() || text.size() > 12 || text.find_first_not_of("0123456789") != text.npos ||
		std::stoull(text) == 0)
		throw std::invalid_argument("not a count from 1 to 999999999999: " + text);
	return std::stoull(text);
}

} // namespace

int
main(int argc, char **argv)
{
	std::vector<std::string> args(argv + 1, argv + argc);

	try
	{
		if (args.size() != 5 || (args[0] != "32" && args[0] != "64"))
			throw std::invalid_argument("usage: compare 32|64 KEYS RUNS SHAPE,... SORTER,...");
		(args[0] == "32" ? compare<uint32_t> : compare<uint64_t>) (parse_count(args[1]),
																   parse_count(args[2]), args[3],
																   args[4]);
	}
	catch (const std::exception &error)
	{
		std::fprintf(stderr, "%s\n", error.what());
		return 1;
	}
	return 0;
}
