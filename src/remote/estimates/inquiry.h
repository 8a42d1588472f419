/*
 * inquiry.h
 *	  Questions to a server that the planner can do without.
 */
#ifndef HWC_REMOTE_ESTIMATES_INQUIRY_H
#define HWC_REMOTE_ESTIMATES_INQUIRY_H

#include "remote/client/connection.h"

typedef struct HwcInquiry
{
	Oid server;
	Oid user;

	/* Returns a statement with at most one row, or NULL if this server cannot be asked that. */
	char *(*write)(const HwcConnection *connection, void *argument);

	/* It may raise an error, which ends the inquiry with what it has noted so far.  May be NULL. */
	void (*read)(const HwcReply *reply, void *argument);
	void *argument;
} HwcInquiry;

/*
 * Returns false if the server is down, slow or busy with a scan, and so may answer another time.
 * A refusal counts as an answer, but is not read.  Only a cancel or a conflict raises an error.
 */
extern bool hwc_inquire(const HwcInquiry *inquiry);

/* As hwc_connection_peek(), but NULL if the server does not let us log in soon. */
extern const HwcConnection *hwc_reach_server(Oid server, Oid user);

/* Does the server answer right now?  This takes a round trip. */
extern bool hwc_server_answers(Oid server, Oid user);

/* Lets the next inquiry try its server, even if that has just failed to answer. */
extern void hwc_forget_silent_servers(void);

#endif
