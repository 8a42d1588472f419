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

/* Gives the memory back.  The buffer can be used again. */
extern void hwc_buffer_release(HwcBuffer *buffer);

#endif
