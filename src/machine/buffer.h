/*
 * buffer.h
 *	  One contiguous, growable piece of memory, on huge pages once it is large.
 */
#ifndef HWC_BUFFER_H
#define HWC_BUFFER_H

typedef struct HwcBuffer
{
	char *data; /* MAXALIGNed; NULL while size is 0 */
	Size size;
	bool mapped; /* if so, what has not been written is zero */
	MemoryContext context;
	MemoryContextCallback callback;
} HwcBuffer;

/* An empty buffer that lives as long as the current memory context. */
extern HwcBuffer *hwc_buffer_create(void);

/* Grows it to size bytes, if it is smaller.  The contents are kept but may move. */
extern void hwc_buffer_reserve(HwcBuffer *buffer, Size size);

/*
 * The kernel clears a huge page when it is first written, so one batch of scattered writes can
 * outlast a cancel.  This takes those faults beforehand: it zeroes a byte of every huge page up
 * to "size", or of every "stride" bytes if those are further apart.
 */
extern void hwc_buffer_touch(HwcBuffer *buffer, Size size, Size stride);

/*
 * Lets the system have the whole huge pages among the first "size" bytes, whose contents are lost.
 */
extern void hwc_buffer_discard(HwcBuffer *buffer, Size size);

/* Gives the memory back.  The buffer can be used again. */
extern void hwc_buffer_release(HwcBuffer *buffer);

#endif
