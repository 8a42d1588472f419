/*
 * build.h
 *	  Makes the image of a table.
 */
#ifndef HWC_REMOTE_PUBLISHED_BUILD_H
#define HWC_REMOTE_PUBLISHED_BUILD_H

#include "utils/relcache.h"

/* Reads the table as SELECT would, and hands the image to the registry. */
extern void hwc_image_build(Relation table);

#endif
