/*
 * rollback.h
 *	  Takes hwc out of service in connections that are already open, and puts it back.
 */
#ifndef HWC_ADMIN_ROLLBACK_H
#define HWC_ADMIN_ROLLBACK_H

/* When this transaction commits, the role's open connections stop or resume.  InvalidOid: all. */
extern void hwc_order_stop(Oid role);
extern void hwc_order_resumption(Oid role);

/* When it commits, all connections look at the stored settings again. */
extern void hwc_announce_new_defaults(void);

/* Looks for changes that nobody has announced, and drops the cached plans if hwc stops. */
extern void hwc_poll_for_rollback(void);

/* Why hwc is out of service in this connection, as a string constant; or NULL. */
extern const char *hwc_rollback_reason(void);

/* While this is false, there is no such reason. */
extern bool hwc_may_be_rolled_back;

extern void hwc_rollback_init(void);

#endif
