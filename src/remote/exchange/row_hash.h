/*
 * row_hash.h
 *	  Hash values of keys that are the same on every server.
 */
#ifndef HWC_REMOTE_EXCHANGE_ROW_HASH_H
#define HWC_REMOTE_EXCHANGE_ROW_HASH_H

#include "remote/exchange/protocol.h"
#include "vector/keys.h"

typedef struct HwcRowHasher HwcRowHasher;

/* How the keys of a base type are hashed, or HWC_KIND_OPAQUE if they cannot be. */
extern HwcKind hwc_row_hash_kind(Oid type);

/* Lives in the current memory context. */
extern HwcRowHasher *hwc_row_hasher_create(const HwcShuffleSetup *setup, int input);

/*
 * Takes columns in any form.  Sets *rows to the rows that count, which are all unless the input
 * drops NULL keys, and *hashes to one value for each of those.  Returns how many there are.  Both
 * arrays last until the next call.
 */
extern int hwc_row_hash(HwcRowHasher *hasher, const HwcBatch *batch, const HwcRowNumber **rows,
						const uint32 **hashes);

#endif
