/*
 * link.h
 *	  Access to some columns of an image on another server, by whichever transport.
 */
#ifndef HWC_REMOTE_PUBLISHED_LINK_H
#define HWC_REMOTE_PUBLISHED_LINK_H

#include "remote/client/connection.h"
#include "remote/published/image.h"

typedef struct HwcImageLink
{
	HwcReader reader;
	MemoryContext context;
	MemoryContextCallback on_reset;
	char *table;   /* quoted */
	char *columns; /* their names, as SQL */
	int ncolumns;

	/* Known from the first opening on */
	HwcImage *image; /* its header, with only these columns */
	const char *transport_reason;
	int message_size;
	int queue_depth;

	HwcRdmaKey *keys;
	bool one_sided;
	int requested; /* replies that are still to be received */
	char *buffer;  /* of the last one-sided read */
	Size buffer_size;

	int64 bytes;
	bool used_rdma;
} HwcImageLink;

/* Lives in the current memory context, and gives up its scan when that goes. */
extern void hwc_image_link_init(HwcImageLink *link, const char *table, List *column_names);

/*
 * Has the server check our rights and the image.  The first call takes the image with this id,
 * or the transaction's if that is 0.  Later calls take the same again.
 */
extern void hwc_image_link_open(HwcImageLink *link, HwcConnection *connection, uint64 id);

/* Could hwc_image_link_request() start on more, without waiting for anybody? */
extern bool hwc_image_link_may_request(const HwcImageLink *link);

/*
 * Each request is followed by a receive of the same extents, in the same order.  That returns
 * their bytes, which are valid until the next call.
 */
extern void hwc_image_link_request(HwcImageLink *link, const HwcRdmaExtent *extents, int n);
extern const char *hwc_image_link_receive(HwcImageLink *link, const HwcRdmaExtent *extents, int n);

/* Drops the requests that are under way. */
extern void hwc_image_link_forget(HwcImageLink *link);

/* Has the server revoke the keys.  Does not wait for that. */
extern void hwc_image_link_close(HwcImageLink *link);

static inline bool
hwc_image_link_is_open(const HwcImageLink *link)
{
	return link->reader.connection != NULL;
}

#endif
