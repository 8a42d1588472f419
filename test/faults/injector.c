/*
 * injector.c
 *	  A library for tests, which makes one thing go wrong at a chosen point of a statement.
 *
 * It redirects the calls that the server and hwc make to allocate memory and to use
 * files, by rewriting their tables of imports, so hwc must be loaded first.  A call is
 * a "point" if its stack is seen for the 1st, 16th, 256th... time while planning or
 * running the statement.  Trying the points in turn thus meets every phase of an operator,
 * early and late, without a run for every call.
 *
 *	 injector.fault		what goes wrong
 *	 injector.point		where; 0 only reports the number of points, in a notice
 *	 injector.in_worker	in the first parallel worker, instead of the leader
 */
#include "postgres.h"

#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "access/parallel.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/planner.h"
#include "port/pg_bitutils.h"
#include "utils/guc.h"
#include "utils/timeout.h"

#include "compat.h"

PG_MODULE_MAGIC;

#define STACK_DEPTH 8
#define STACK_SLOTS (1 << 16)

typedef enum Fault
{
	NO_FAULT,
	NO_MEMORY,
	NO_SPACE,
	READ_ERROR,
	/* These are signals, which can come at any call. */
	CANCEL,
	TIMEOUT,
	TERMINATE
} Fault;

static const struct config_enum_entry fault_names[] = {
	{"none", NO_FAULT}, {"memory", NO_MEMORY}, {"disk", NO_SPACE},		 {"read", READ_ERROR},
	{"cancel", CANCEL}, {"timeout", TIMEOUT},  {"terminate", TERMINATE}, {NULL}};

static int fault;
static int chosen_point;
static bool in_worker;

static bool armed;
static int points;
static uint32 calls_by_stack[STACK_SLOTS];

static planner_hook_type previous_planner;
static ExecutorStart_hook_type previous_start;
static ExecutorRun_hook_type previous_run;

static bool
is_point(void)
{
	void *stack[STACK_DEPTH];
	int size = backtrace(stack, STACK_DEPTH) * (int) sizeof(void *);
	uint32 calls = ++calls_by_stack[hash_bytes((unsigned char *) stack, size) % STACK_SLOTS];

	return pg_popcount32(calls) == 1 && pg_rightmost_one_pos32(calls) % 4 == 0;
}

/* Core blocks signals around posix_fallocate(), and handles them right after it. */
static bool
alarm_is_held_back(void)
{
	sigset_t pending;

	return sigpending(&pending) == 0 && sigismember(&pending, SIGALRM);
}

/* Is this call, which is prone to the given fault, to fail? */
static bool
fails(Fault prone_to)
{
	if (!armed || (fault != prone_to && fault < CANCEL) || !is_point() || ++points != chosen_point)
		return false;
	if (fault == TIMEOUT)
	{
		enable_timeout_after(STATEMENT_TIMEOUT, 0);
		while (!get_timeout_indicator(STATEMENT_TIMEOUT, false) && !alarm_is_held_back())
			pg_usleep(100);
	}
	else if (fault >= CANCEL)
		(void) raise(fault == CANCEL ? SIGINT : SIGTERM);
	errno = fault == NO_MEMORY ? ENOMEM : (fault == NO_SPACE ? ENOSPC : EIO);
	return fault < CANCEL;
}

static void *
out_of_memory(void)
{
	ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
}

/* clang-format off */
#define SYSTEM_CALLS(X) \
	X(void *, malloc, NO_MEMORY, NULL, (size_t size), (size)) \
	X(void *, realloc, NO_MEMORY, NULL, (void *old, size_t size), (old, size)) \
	X(void *, mmap, NO_MEMORY, MAP_FAILED, \
	  (void *at, size_t size, int access, int flags, int fd, off_t offset), \
	  (at, size, access, flags, fd, offset)) \
	X(void *, mremap, NO_MEMORY, MAP_FAILED, \
	  (void *old, size_t old_size, size_t size, int flags, void *at), \
	  (old, old_size, size, flags, at)) \
	X(int, posix_fallocate, NO_SPACE, ENOSPC, (int fd, off_t at, off_t size), (fd, at, size)) \
	X(ssize_t, pwrite, NO_SPACE, -1, \
	  (int fd, const void *data, size_t size, off_t at), (fd, data, size, at)) \
	X(ssize_t, pread, READ_ERROR, -1, \
	  (int fd, void *data, size_t size, off_t at), (fd, data, size, at))

/* Few of these reach malloc() in a given run, but any of them could. */
#define SERVER_CALLS(X) \
	X(void *, palloc, NO_MEMORY, out_of_memory(), (Size size), (size)) \
	X(void *, palloc0, NO_MEMORY, out_of_memory(), (Size size), (size)) \
	X(void *, repalloc, NO_MEMORY, out_of_memory(), (void *old, Size size), (old, size)) \
	X(void *, MemoryContextAlloc, NO_MEMORY, out_of_memory(), \
	  (MemoryContext context, Size size), (context, size)) \
	X(void *, MemoryContextAllocZero, NO_MEMORY, out_of_memory(), \
	  (MemoryContext context, Size size), (context, size))

#define DEFINE_SUBSTITUTE(type, name, prone_to, failure, parameters, arguments) \
	static type failing_##name parameters { return fails(prone_to) ? (failure) : name arguments; }
#define LIST_SUBSTITUTE(type, name, ...) {#name, failing_##name},

SYSTEM_CALLS(DEFINE_SUBSTITUTE)
SERVER_CALLS(DEFINE_SUBSTITUTE)

static const struct
{
	const char *name;
	void *function;
} substitutes[] = {SYSTEM_CALLS(LIST_SUBSTITUTE) SERVER_CALLS(LIST_SUBSTITUTE)};
/* clang-format on */

static uintptr_t
dynamic_entry(const struct link_map *object, int tag)
{
	for (const Elf64_Dyn *entry = object->l_ld; entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

static void
redirect(const struct link_map *object, int table_tag, int size_tag)
{
	const Elf64_Sym *symbols = (Elf64_Sym *) dynamic_entry(object, DT_SYMTAB);
	const char *names = (char *) dynamic_entry(object, DT_STRTAB);
	const Elf64_Rela *imports = (Elf64_Rela *) dynamic_entry(object, table_tag);
	Size page = sysconf(_SC_PAGESIZE);

	if (symbols == NULL || names == NULL || imports == NULL)
		return;
	for (Size i = 0; i < dynamic_entry(object, size_tag) / sizeof(Elf64_Rela); i++)
	{
		const char *name = names + symbols[ELF64_R_SYM(imports[i].r_info)].st_name;
		void **slot = (void **) (object->l_addr + imports[i].r_offset);

		for (int s = 0; s < lengthof(substitutes); s++)
		{
			if (strcmp(name, substitutes[s].name) != 0)
				continue;
			if (mprotect((void *) TYPEALIGN_DOWN(page, slot), page, PROT_READ | PROT_WRITE) != 0)
				elog(ERROR, "could not redirect %s: %m", name);
			*slot = substitutes[s].function;
		}
	}
}

/* A signal that is still pending afterwards must not meet the next statement. */
#define WHILE_ARMED(call)                                                                          \
	do                                                                                             \
	{                                                                                              \
		bool was_armed = armed;                                                                    \
                                                                                                   \
		armed = fault != NO_FAULT && ParallelWorkerNumber == (in_worker ? 0 : -1);                 \
		PG_TRY();                                                                                  \
		call;                                                                                      \
		PG_FINALLY();                                                                              \
		armed = was_armed;                                                                         \
		PG_END_TRY();                                                                              \
		CHECK_FOR_INTERRUPTS();                                                                    \
	} while (0)

static PlannedStmt *
plan(Query *query, const char *text, int options, ParamListInfo parameters)
{
	PlannedStmt *volatile statement = NULL;

	WHILE_ARMED(statement = previous_planner(query, text, options, parameters));
	return statement;
}

static void
start(QueryDesc *query, int flags)
{
	WHILE_ARMED(previous_start(query, flags));
}

static void
run(HWC_EXECUTOR_RUN_PARAMS)
{
	WHILE_ARMED(previous_run(HWC_EXECUTOR_RUN_ARGS));
	if (points > 0 && chosen_point == 0)
		ereport(NOTICE, errmsg("%d points", points));
}

static void
start_counting(int point, void *extra)
{
	points = 0;
	memset(calls_by_stack, 0, sizeof(calls_by_stack));
}

PG_FUNCTION_INFO_V1(malloc_usage);

/* What malloc() has handed out, or with a true argument, what it has taken from the system. */
Datum
malloc_usage(PG_FUNCTION_ARGS)
{
	struct mallinfo2 usage = mallinfo2();

	PG_RETURN_INT64((PG_GETARG_BOOL(0) ? usage.arena : usage.uordblks) + usage.hblkhd);
}

void
_PG_init(void)
{
	DefineCustomEnumVariable("injector.fault", "", NULL, &fault, NO_FAULT, fault_names, PGC_SUSET,
							 0, NULL, NULL, NULL);
	DefineCustomIntVariable("injector.point", "", NULL, &chosen_point, 0, 0, PG_INT32_MAX,
							PGC_SUSET, 0, NULL, start_counting, NULL);
	DefineCustomBoolVariable("injector.in_worker", "", NULL, &in_worker, false, PGC_SUSET, 0, NULL,
							 NULL, NULL);

	/* The program comes first. */
	for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next)
		if (object->l_prev == NULL || strstr(object->l_name, "/hwc.so"))
		{
			redirect(object, DT_JMPREL, DT_PLTRELSZ);
			redirect(object, DT_RELA, DT_RELASZ);
		}

	previous_planner = planner_hook ? planner_hook : standard_planner;
	previous_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	previous_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	planner_hook = plan;
	ExecutorStart_hook = start;
	ExecutorRun_hook = run;
}
