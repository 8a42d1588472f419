/*
 * definition.h
 *	  A shard's definition of another, as hwc_mesh() makes it.
 */
#ifndef HWC_REMOTE_EXCHANGE_DEFINITION_H
#define HWC_REMOTE_EXCHANGE_DEFINITION_H

#include "remote/client/connection.h"

/* Equal for two connections that lead to the same role and database of one running server. */
extern char *hwc_destination_of(HwcConnection *connection);

#endif
