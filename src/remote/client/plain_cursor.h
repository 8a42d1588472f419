/*
 * plain_cursor.h
 *	  The part of a cursor that reads from a server without hwc.  Only cursor.c calls it.
 */
#ifndef HWC_REMOTE_CLIENT_PLAIN_CURSOR_H
#define HWC_REMOTE_CLIENT_PLAIN_CURSOR_H

#include "remote/client/cursor.h"

/* Sends the question, if there is one, and then cursor->sql. */
extern void hwc_plain_cursor_open(HwcCursor *cursor, HwcConnection *connection,
								  const char *question);

/* These do what cursor.h says of their namesakes. */
extern bool hwc_plain_cursor_poll(HwcCursor *cursor);
extern void hwc_plain_cursor_await(HwcCursor *cursor);
extern HwcBatch *hwc_plain_cursor_next(HwcCursor *cursor);
extern void hwc_plain_cursor_close(HwcCursor *cursor);

#endif
