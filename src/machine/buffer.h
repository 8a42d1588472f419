/*
 * buffer.h
 *	  One contiguous, growable piece of memory, on huge pages once it is large.
 */
#ifndef HWC_MACHINE_BUFFER_H
#define HWC_MACHINE_BUFFER_H

#define HWC_HUGE_PAGE ((Size) 2 << 20)

typedef struct HwcBuffer
{
	char *data; /* MAXALIGNed; NULL while size is 0 */
	Size size;
	bool mapped; /* a mapping of its own, whose unwritten bytes are zero */
	MemoryContext context;
	MemoryContextCallback callback;
} HwcBuffer;

/* An empty buffer that lives as long as the current memory context. */
extern HwcBuffer *hwc_buffer_create(void);

/* Grows it to size bytes, if it is smaller.  The contents are kept but may move. */
extern void hwc_buffer_reserve(HwcBuffer *buffer, Size size);

/*
 * Takes the page faults of the first "size" bytes now, checking for interrupts between them.  The
 * kernel clears a huge page at its first write, so one batch of scattered writes to a new buffer
 * could otherwise delay a cancel for too long.  This writes a zero into every huge page, or every
 * "stride" bytes if those are further apart, so call it before filling the buffer.
 */
extern void hwc_buffer_touch(HwcBuffer *buffer, Size size, Size stride);

/* Returns the whole huge pages in the first "size" bytes to the system.  Their contents go. */
extern void hwc_buffer_discard(HwcBuffer *buffer, Size size);

/* Gives the memory back.  The buffer can be used again. */
extern void hwc_buffer_release(HwcBuffer *buffer);

/* A private mapping with mmap()'s "access", which starts where a huge page can; or NULL. */
extern char *hwc_map_aligned(Size size, int access);

#endif
