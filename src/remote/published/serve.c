/*
 * serve.c
 *	  The functions through which another server's hwc_fdw reads a published table.
 *
 * Any user may call them with any arguments.  Opening checks the caller's rights to some
 * columns, and only their areas can then be read: by asking, or with the RDMA keys.  A scan
 * ends when it is closed, or else with the transaction or savepoint that opened it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/varlena.h"

#include "compat.h"
#include "kernel/bytes.h"
#include "remote/published/catalog.h"
#include "remote/server/listener.h"
#include "remote/server/serve.h"

typedef struct Area
{
	const char *data;
	uint64 size;
} Area;

typedef struct ImageScan
{
	dlist_node node;
	MemoryContextCallback on_end;
	int number;
	Oid user;
	int nareas;
	Area areas[FLEXIBLE_ARRAY_MEMBER];
} ImageScan;

static dlist_head scans = DLIST_STATIC_INIT(scans);

PG_FUNCTION_INFO_V1(hwc_remote_image_open);
PG_FUNCTION_INFO_V1(hwc_remote_image_read);
PG_FUNCTION_INFO_V1(hwc_remote_image_close);

/* The image stays mapped for longer: it goes with the top transaction's own context. */
static void
end_scan(void *scan)
{
	hwc_listener_revoke(scan);
	dlist_delete(&((ImageScan *) scan)->node);
}

static ImageScan *
find_scan(int number)
{
	dlist_iter iter;

	dlist_foreach(iter, &scans)
		if (dlist_container(ImageScan, node, iter.cur)->number == number)
			return dlist_container(ImageScan, node, iter.cur);
	return NULL;
}

static void
close_scan(int number)
{
	ImageScan *scan = find_scan(number);

	if (scan)
		MemoryContextDelete(GetMemoryChunkContext(scan));
}

static ImageScan *
create_scan(int number, const HwcImage *image, const int *positions, int n)
{
	MemoryContext context =
		AllocSetContextCreate(CurTransactionContext, "hwc image scan", ALLOCSET_SMALL_SIZES);
	ImageScan *scan = MemoryContextAlloc(context, offsetof(ImageScan, areas) + sizeof(Area) * n);

	*scan = (ImageScan){.on_end = {.func = end_scan, .arg = scan},
						.number = number,
						.user = GetUserId(),
						.nareas = n};
	for (int c = 0; c < n; c++)
	{
		const HwcImageColumn *column = &image->columns[positions[c]];

		scan->areas[c] = (Area){.data = (const char *) image + column->start, .size = column->size};
	}
	dlist_push_head(&scans, &scan->node);
	MemoryContextRegisterResetCallback(context, &scan->on_end);
	return scan;
}

static List *
names_in(ArrayType *array)
{
	List *names = NIL;
	Datum *elements;
	int n;

	deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, &elements, NULL, &n);
	if (n > MaxHeapAttributeNumber)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("a scan can have at most %d columns", MaxHeapAttributeNumber));
	for (int i = 0; i < n; i++)
		names = lappend(names, TextDatumGetCString(elements[i]));
	return names;
}

/* The image's header, as if it had no other columns. */
static void
append_header(StringInfo reply, const HwcImage *image, const int *positions, int n)
{
	HwcImage header = *image;

	header.ncolumns = n;
	appendBinaryStringInfo(reply, (char *) &header, offsetof(HwcImage, columns));
	for (int c = 0; c < n; c++)
	{
		HwcImageColumn column = image->columns[positions[c]];

		column.start = 0;
		appendBinaryStringInfo(reply, (char *) &column, sizeof(column));
	}
	appendBinaryStringInfo(reply, (char *) hwc_image_block_rows(image),
						   (int) (sizeof(uint16) * image->nblocks));
}

/* A zero byte and a key for each area, or else the reason why there are none. */
static void
append_keys(StringInfo reply, const ImageScan *scan)
{
	int start = reply->len;

	appendStringInfoChar(reply, '\0');
	for (int c = 0; c < scan->nareas; c++)
	{
		HwcRdmaKey key;
		const char *problem =
			hwc_listener_grant(scan, scan->areas[c].data, scan->areas[c].size, &key);

		if (problem)
		{
			hwc_listener_revoke(scan);
			reply->len = start;
			appendStringInfoString(reply, problem);
			return;
		}
		appendBinaryStringInfo(reply, (char *) &key, sizeof(key));
	}
}

/*
 * hwc_remote_image_open(scan, version, table, columns, image, keys) replaces any scan of that
 * number.  For "image", see hwc_registry_attach().
 */
Datum
hwc_remote_image_open(PG_FUNCTION_ARGS)
{
	int number = PG_GETARG_INT32(0);
	RangeVar *table = makeRangeVarFromNameList(textToQualifiedNameList(PG_GETARG_TEXT_PP(2)));
	List *columns = names_in(PG_GETARG_ARRAYTYPE_P(3));
	int *positions = palloc(sizeof(int) * list_length(columns));
	StringInfoData reply = hwc_packet_create(BLCKSZ);
	const HwcImage *image;
	const ImageScan *scan;

	close_scan(number);
	if (PG_GETARG_INT32(1) != HWC_IMAGE_VERSION)
		ereport(
			ERROR, errcode(ERRCODE_FDW_UNABLE_TO_ESTABLISH_CONNECTION),
			errmsg("published tables have version %d on the publishing server, and version "
				   "%d on the reader",
				   HWC_IMAGE_VERSION, PG_GETARG_INT32(1)),
			errhint(
				"Install the same version of hwc on both servers, and publish the table again."));
	image = hwc_image_open(table, (uint64) PG_GETARG_INT64(4), columns, positions);
	scan = create_scan(number, image, positions, list_length(columns));

	append_header(&reply, image, positions, scan->nareas);
	if (PG_GETARG_BOOL(5))
		append_keys(&reply, scan);
	PG_RETURN_BYTEA_P(hwc_packet_send(&reply, 0));
}

static void
refuse_extents(void)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("the request is not for parts of the scan's columns, or is too large"));
}

/* hwc_remote_image_read(scan, extents, request) returns their bytes, one after the other. */
Datum
hwc_remote_image_read(PG_FUNCTION_ARGS)
{
	const ImageScan *scan = find_scan(PG_GETARG_INT32(0));
	const bytea *argument = PG_GETARG_BYTEA_PP(1);
	const char *first = VARDATA_ANY(argument);
	const char *end = first + VARSIZE_ANY_EXHDR(argument);
	StringInfoData packet;
	uint64 size = 0;

	if (scan == NULL || scan->user != GetUserId())
		ereport(ERROR, errcode(ERRCODE_INVALID_CURSOR_NAME),
				errmsg("image scan %d is not open", PG_GETARG_INT32(0)));
	if ((end - first) % sizeof(HwcRdmaExtent) != 0)
		refuse_extents();
	for (const char *at = first; at < end; at += sizeof(HwcRdmaExtent))
	{
		HwcRdmaExtent extent = HWC_LOAD_AS(HwcRdmaExtent, at);

		if (extent.area >= (uint32) scan->nareas || extent.offset > scan->areas[extent.area].size ||
			extent.size > scan->areas[extent.area].size - extent.offset ||
			(size += extent.size) > HWC_MAX_EXTENT_BYTES)
			refuse_extents();
	}

	packet = hwc_packet_create((int) size);
	for (const char *at = first; at < end; at += sizeof(HwcRdmaExtent))
	{
		HwcRdmaExtent extent = HWC_LOAD_AS(HwcRdmaExtent, at);

		CHECK_FOR_INTERRUPTS();
		appendBinaryStringInfo(&packet, scan->areas[extent.area].data + extent.offset,
							   (int) extent.size);
	}
	PG_RETURN_BYTEA_P(hwc_packet_send(&packet, (uint64) PG_GETARG_INT64(2)));
}

Datum
hwc_remote_image_close(PG_FUNCTION_ARGS)
{
	close_scan(PG_GETARG_INT32(0));
	PG_RETURN_VOID();
}
