/*
 * words.h
 *	  The values of generate.c's text columns.
 */
#ifndef HWC_BENCH_WORDS_H
#define HWC_BENCH_WORDS_H

/* The specification's domains, which the queries' constants refer to. */
static const char *const regions[] = {"AFRICA", "AMERICA", "ASIA", "EUROPE", "MIDDLE EAST"};

static const struct
{
	const char *name;
	int region;
} nations[] = {
	{"ALGERIA", 0},		  {"ARGENTINA", 1}, {"BRAZIL", 1}, {"CANADA", 1},
	{"EGYPT", 4},		  {"ETHIOPIA", 0},	{"FRANCE", 3}, {"GERMANY", 3},
	{"INDIA", 2},		  {"INDONESIA", 2}, {"IRAN", 4},   {"IRAQ", 4},
	{"JAPAN", 2},		  {"JORDAN", 4},	{"KENYA", 0},  {"MOROCCO", 0},
	{"MOZAMBIQUE", 0},	  {"PERU", 1},		{"CHINA", 2},  {"ROMANIA", 3},
	{"SAUDI ARABIA", 4},  {"VIETNAM", 2},	{"RUSSIA", 3}, {"UNITED KINGDOM", 3},
	{"UNITED STATES", 1},
};

static const char *const colours[] = {
	"almond",	"antique",	 "aquamarine", "azure",		 "beige",	  "bisque",	   "black",
	"blanched", "blue",		 "blush",	   "brown",		 "burlywood", "burnished", "chartreuse",
	"chiffon",	"chocolate", "coral",	   "cornflower", "cornsilk",  "cream",	   "cyan",
	"dark",		"deep",		 "dim",		   "dodger",	 "drab",	  "firebrick", "floral",
	"forest",	"frosted",	 "gainsboro",  "ghost",		 "goldenrod", "green",	   "grey",
	"honeydew", "hot",		 "indian",	   "ivory",		 "khaki",	  "lace",	   "lavender",
	"lawn",		"lemon",	 "light",	   "lime",		 "linen",	  "magenta",   "maroon",
	"medium",	"metallic",	 "midnight",   "mint",		 "misty",	  "moccasin",  "navajo",
	"navy",		"olive",	 "orange",	   "orchid",	 "pale",	  "papaya",	   "peach",
	"peru",		"pink",		 "plum",	   "powder",	 "puff",	  "purple",	   "red",
	"rose",		"rosy",		 "royal",	   "saddle",	 "salmon",	  "sandy",	   "seashell",
	"sienna",	"sky",		 "slate",	   "smoke",		 "snow",	  "spring",	   "steel",
	"tan",		"thistle",	 "tomato",	   "turquoise",	 "violet",	  "wheat",	   "white",
	"yellow"};

static const char *const type_grades[] = {"STANDARD", "SMALL",	 "MEDIUM",
										  "LARGE",	  "ECONOMY", "PROMO"};
static const char *const type_finishes[] = {"ANODIZED", "BURNISHED", "PLATED", "POLISHED",
											"BRUSHED"};
static const char *const type_metals[] = {"TIN", "NICKEL", "BRASS", "STEEL", "COPPER"};
static const char *const container_sizes[] = {"SM", "LG", "MED", "JUMBO", "WRAP"};
static const char *const container_kinds[] = {"CASE", "BOX",  "BAG", "JAR",
											  "PKG",  "PACK", "CAN", "DRUM"};
static const char *const segments[] = {"AUTOMOBILE", "BUILDING", "FURNITURE", "MACHINERY",
									   "HOUSEHOLD"};
static const char *const priorities[] = {"1-URGENT", "2-HIGH", "3-MEDIUM", "4-NOT SPECIFIED",
										 "5-LOW"};
static const char *const instructions[] = {"DELIVER IN PERSON", "COLLECT COD", "NONE",
										   "TAKE BACK RETURN"};
static const char *const ship_modes[] = {"REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB"};

/*
 * Comments are sentences of one word from each list.  The lengths of the first two make about 1%
 * of order comments match query 13's '%special%requests%', as in the official data.
 */
static const char *const adjectives[] = {"special ", "pending ", "unusual ", "express ", "regular ",
										 "late ",	 "fragile ", "bulky ",	 "sealed "};
static const char *const nouns[] = {"requests ", "packages ", "accounts ", "deposits ",
									"pallets ",	 "invoices ", "crates ",   "samples ",
									"returns ",	 "quotes ",	  "parcels "};
static const char *const verbs[] = {"arrive ", "wait ",	  "ship ",	 "clear ", "move ",	 "stall ",
									"leave ",  "settle ", "travel ", "queue ", "stack ", "return ",
									"sell ",   "linger ", "load ",	 "pass "};
static const char *const endings[] = {
	"today. ",	  "at the dock. ", "by noon; ",	   "again. ",		  "slowly, ",	 "in bulk. ",
	"on time! ",  "overnight. ",   "for review: ", "early. ",		  "as agreed. ", "next week? ",
	"unopened. ", "at cost, ",	   "twice. ",	   "without notice. "};

#endif
