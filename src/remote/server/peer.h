/*
 * peer.h
 *	  What a reader asks about the server at the other end, apart from rows.
 */
#ifndef HWC_REMOTE_SERVER_PEER_H
#define HWC_REMOTE_SERVER_PEER_H

/* Equal for two databases whose default collations agree. */
extern char *hwc_database_locale(void);

#endif
