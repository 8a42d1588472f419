/*
 * pinning.h
 *	  Keeps a session's settings from changing the text of values.
 */
#ifndef HWC_CODEC_PINNING_H
#define HWC_CODEC_PINNING_H

/* Makes output functions write text that any server reads alike.  Returns a GUC nest level. */
extern int hwc_pin_output_settings(void);

/* Changes one setting until the current nest level ends. */
extern void hwc_pin_setting(const char *name, const char *value);

#endif
