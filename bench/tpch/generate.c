/*
 * generate.c
 *	  Streams one TPC-H-style table to standard output: generate TABLE SCALE SEED
 *
 * Fields are separated by "|" and need no quoting.  Every row draws from a random stream of its
 * own, derived from the seed and its key, so tables made by separate runs agree with each other:
 * an order's status and total follow from its line items.
 *
 * All memory is static and does not grow with the scale.
 */
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "words.h"

#define lengthof(array) ((int) (sizeof(array) / sizeof((array)[0])))
#define PICK(random, array) ((array)[uniform(random, 0, lengthof(array) - 1)])

#define MIN_SCALE 0.001
#define MAX_SCALE 10000.0 /* part keys must fit a four-byte integer */

#define SUPPLIERS_PER_PART 4
#define MAX_LINES_PER_ORDER 7

/* Dates are days since 1992-01-01. */
#define FIRST_DAY_UNIX 8035
#define CURRENT_DAY 1263 /* 1995-06-17 */
#define LAST_DAY 2556	 /* 1998-12-31 */
#define LAST_ORDER_DAY (LAST_DAY - 151)
#define DATE_LENGTH 10

#define PROSE_SIZE (16 << 20)
#define OUTPUT_SIZE (1 << 16)
#define MAX_ROW_SIZE 1024

typedef enum Stream
{
	STREAM_PROSE,
	STREAM_REGION,
	STREAM_NATION,
	STREAM_SUPPLIER,
	STREAM_REVIEW,
	STREAM_CUSTOMER,
	STREAM_PART,
	STREAM_PARTSUPP,
	STREAM_ORDER,
} Stream;

typedef struct Random
{
	uint64_t state;
} Random;

typedef struct Line
{
	int64_t part;
	int64_t supplier;
	int64_t quantity;
	int64_t price;	  /* cents */
	int64_t discount; /* percent */
	int64_t tax;	  /* percent */
	int64_t ship_day;
	int64_t commit_day;
	int64_t receipt_day;
} Line;

typedef struct Order
{
	int64_t key;
	int64_t day;
	int nlines;
	Line lines[MAX_LINES_PER_ORDER];
	Random random; /* for the fields that the other table does not depend on */
} Order;

static uint64_t seed;
static int64_t nsuppliers;
static int64_t ncustomers;
static int64_t nparts;
static int64_t norders;
static int64_t nclerks;

static char prose[PROSE_SIZE];
static char dates[LAST_DAY + 1][DATE_LENGTH + 1];
static char output[OUTPUT_SIZE + MAX_ROW_SIZE];
static size_t output_length;

/* SplitMix64 */
static uint64_t
next_random(Random *random)
{
	uint64_t z = random->state += 0x9e3779b97f4a7c15;

	z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
	z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
	return z ^ (z >> 31);
}

static Random
random_for_row(Stream stream, int64_t key)
{
	Random random = {seed};

	random.state = next_random(&random) ^ ((uint64_t) stream << 56) ^ (uint64_t) key;
	random.state = next_random(&random);
	return random;
}

/* Both bounds are included. */
static int64_t
uniform(Random *random, int64_t low, int64_t high)
{
	return low + (int64_t) (((unsigned __int128) next_random(random) * (high - low + 1)) >> 64);
}

static void
flush_output(void)
{
	if (fwrite(output, 1, output_length, stdout) != output_length || fflush(stdout) != 0)
	{
		perror("generate: could not write");
		exit(1);
	}
	output_length = 0;
}

/* append_* add to the current field; put_* also end it. */
static void
append_bytes(const char *bytes, size_t length)
{
	memcpy(output + output_length, bytes, length);
	output_length += length;
}

static void
append_char(char c)
{
	output[output_length++] = c;
}

static void
append_string(const char *string)
{
	append_bytes(string, strlen(string));
}

static void
append_digits(int64_t value, int min_digits)
{
	char digits[20];
	int start = lengthof(digits);

	for (; value > 0 || min_digits > 0; value /= 10, min_digits--)
		digits[--start] = (char) ('0' + value % 10);
	append_bytes(digits + start, lengthof(digits) - start);
}

static void
end_field(void)
{
	append_char('|');
}

static void
end_row(void)
{
	output[output_length - 1] = '\n';
	if (output_length >= OUTPUT_SIZE)
		flush_output();
}

static void
put_string(const char *string)
{
	append_string(string);
	end_field();
}

static void
put_integer(int64_t value)
{
	append_digits(value, 1);
	end_field();
}

static void
put_hundredths(int64_t value)
{
	if (value < 0)
		append_char('-');
	append_digits(llabs(value) / 100, 1);
	append_char('.');
	append_digits(llabs(value) % 100, 2);
	end_field();
}

static void
put_numbered(const char *prefix, int64_t number, int min_digits)
{
	append_string(prefix);
	append_digits(number, min_digits);
	end_field();
}

static void
put_date(int64_t day)
{
	append_bytes(dates[day], DATE_LENGTH);
	end_field();
}

static void
put_comment(Random *random, int min_length, int max_length)
{
	int64_t length = uniform(random, min_length, max_length);

	append_bytes(prose + uniform(random, 0, PROSE_SIZE - length), length);
	end_field();
}

/* The columns that suppliers and customers share, from the key to the balance. */
static void
put_account(Random *random, const char *name_prefix, int64_t key)
{
	static const char alphabet[] =
		"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ, ";
	int64_t nation = uniform(random, 0, lengthof(nations) - 1);

	put_integer(key);
	put_numbered(name_prefix, key, 9);
	for (int64_t left = uniform(random, 10, 40); left > 0; left--)
		append_char(alphabet[uniform(random, 0, lengthof(alphabet) - 2)]);
	end_field();
	put_integer(nation);

	append_digits(nation + 10, 2);
	for (int group = 0; group < 2; group++)
	{
		append_char('-');
		append_digits(uniform(random, 100, 999), 3);
	}
	put_numbered("-", uniform(random, 1000, 9999), 4);

	put_hundredths(uniform(random, -99999, 999999));
}

static int64_t
retail_price(int64_t part)
{
	return 90000 + (part / 10) % 20001 + 100 * (part % 1000);
}

static int64_t
supplier_of_part(int64_t part, int64_t which)
{
	int64_t step = nsuppliers / SUPPLIERS_PER_PART + (part - 1) / nsuppliers;

	/* Below about 230 suppliers the specification's step can name one of them twice. */
	while (2 * step % nsuppliers == 0 || 3 * step % nsuppliers == 0)
		step++;
	return (part + which * step) % nsuppliers + 1;
}

static void
make_order(int64_t number, Order *order)
{
	Random *random = &order->random;

	*random = random_for_row(STREAM_ORDER, number);
	order->key = number / 8 * 32 + number % 8; /* 8 of every 32 keys are in use */
	order->day = uniform(random, 0, LAST_ORDER_DAY);
	order->nlines = (int) uniform(random, 1, MAX_LINES_PER_ORDER);
	for (int i = 0; i < order->nlines; i++)
	{
		Line *line = &order->lines[i];

		line->part = uniform(random, 1, nparts);
		line->supplier = supplier_of_part(line->part, uniform(random, 0, SUPPLIERS_PER_PART - 1));
		line->quantity = uniform(random, 1, 50);
		line->price = line->quantity * retail_price(line->part);
		line->discount = uniform(random, 0, 10);
		line->tax = uniform(random, 0, 8);
		line->ship_day = order->day + uniform(random, 1, 121);
		line->commit_day = order->day + uniform(random, 30, 90);
		line->receipt_day = line->ship_day + uniform(random, 1, 30);
	}
}

static void
write_region(void)
{
	for (int key = 0; key < lengthof(regions); key++)
	{
		Random random = random_for_row(STREAM_REGION, key);

		put_integer(key);
		put_string(regions[key]);
		put_comment(&random, 31, 115);
		end_row();
	}
}

static void
write_nation(void)
{
	for (int key = 0; key < lengthof(nations); key++)
	{
		Random random = random_for_row(STREAM_NATION, key);

		put_integer(key);
		put_string(nations[key].name);
		put_integer(nations[key].region);
		put_comment(&random, 31, 114);
		end_row();
	}
}

/* Of every 2000 suppliers, customers complain about one and recommend another. */
static const char *
review_of_supplier(int64_t key)
{
	const int64_t block = 2000;
	Random random = random_for_row(STREAM_REVIEW, (key - 1) / block);
	int64_t complaint = uniform(&random, 0, block - 1);
	int64_t praise = (complaint + uniform(&random, 1, block - 1)) % block;

	if ((key - 1) % block == complaint)
		return "Complaints";
	return (key - 1) % block == praise ? "Recommends" : NULL;
}

static void
write_supplier(void)
{
	for (int64_t key = 1; key <= nsuppliers; key++)
	{
		Random random = random_for_row(STREAM_SUPPLIER, key);
		const char *review = review_of_supplier(key);

		put_account(&random, "Supplier#", key);
		if (review)
		{
			append_string("Customer ");
			append_bytes(prose + key % 1000, uniform(&random, 0, 40));
			append_string(review);
			put_comment(&random, 6, 41);
		}
		else
			put_comment(&random, 25, 100);
		end_row();
	}
}

static void
write_customer(void)
{
	for (int64_t key = 1; key <= ncustomers; key++)
	{
		Random random = random_for_row(STREAM_CUSTOMER, key);

		put_account(&random, "Customer#", key);
		put_string(PICK(&random, segments));
		put_comment(&random, 29, 116);
		end_row();
	}
}

/* Five different colours. */
static void
put_part_name(Random *random)
{
	bool used[lengthof(colours)] = {false};

	for (int nwords = 0; nwords < 5;)
	{
		int64_t colour = uniform(random, 0, lengthof(colours) - 1);

		if (used[colour])
			continue;
		used[colour] = true;
		if (nwords++ > 0)
			append_char(' ');
		append_string(colours[colour]);
	}
	end_field();
}

static void
write_part(void)
{
	for (int64_t key = 1; key <= nparts; key++)
	{
		Random random = random_for_row(STREAM_PART, key);
		int64_t manufacturer = uniform(&random, 1, 5);

		put_integer(key);
		put_part_name(&random);
		put_numbered("Manufacturer#", manufacturer, 1);
		put_numbered("Brand#", manufacturer * 10 + uniform(&random, 1, 5), 2);
		append_string(PICK(&random, type_grades));
		append_char(' ');
		append_string(PICK(&random, type_finishes));
		append_char(' ');
		put_string(PICK(&random, type_metals));
		put_integer(uniform(&random, 1, 50));
		append_string(PICK(&random, container_sizes));
		append_char(' ');
		put_string(PICK(&random, container_kinds));
		put_hundredths(retail_price(key));
		put_comment(&random, 5, 22);
		end_row();
	}
}

static void
write_partsupp(void)
{
	for (int64_t part = 1; part <= nparts; part++)
	{
		Random random = random_for_row(STREAM_PARTSUPP, part);

		for (int which = 0; which < SUPPLIERS_PER_PART; which++)
		{
			put_integer(part);
			put_integer(supplier_of_part(part, which));
			put_integer(uniform(&random, 1, 9999));
			put_hundredths(uniform(&random, 100, 100000));
			put_comment(&random, 49, 198);
			end_row();
		}
	}
}

/* Every third customer has no orders. */
static int64_t
ordering_customer(Random *random)
{
	int64_t rank = uniform(random, 0, ncustomers - ncustomers / 3 - 1);

	return rank + rank / 2 + 1;
}

static void
write_orders(void)
{
	for (int64_t number = 1; number <= norders; number++)
	{
		Order order;
		int64_t total = 0;
		int nopen = 0;

		make_order(number, &order);
		for (int i = 0; i < order.nlines; i++)
		{
			const Line *line = &order.lines[i];

			total += line->price * (100 - line->discount) / 100 * (100 + line->tax) / 100;
			nopen += line->ship_day > CURRENT_DAY;
		}

		put_integer(order.key);
		put_integer(ordering_customer(&order.random));
		put_string(nopen == 0 ? "F" : nopen == order.nlines ? "O" : "P");
		put_hundredths(total);
		put_date(order.day);
		put_string(PICK(&order.random, priorities));
		put_numbered("Clerk#", uniform(&order.random, 1, nclerks), 9);
		put_integer(0);
		put_comment(&order.random, 19, 78);
		end_row();
	}
}

static void
write_lineitem(void)
{
	static const char *const return_flags[] = {"R", "A"};

	for (int64_t number = 1; number <= norders; number++)
	{
		Order order;

		make_order(number, &order);
		/* Part from the stream that write_orders() goes on with. */
		order.random.state = next_random(&order.random);
		for (int i = 0; i < order.nlines; i++)
		{
			const Line *line = &order.lines[i];

			put_integer(order.key);
			put_integer(line->part);
			put_integer(line->supplier);
			put_integer(i + 1);
			put_integer(line->quantity);
			put_hundredths(line->price);
			put_hundredths(line->discount);
			put_hundredths(line->tax);
			put_string(line->receipt_day <= CURRENT_DAY ? PICK(&order.random, return_flags) : "N");
			put_string(line->ship_day > CURRENT_DAY ? "O" : "F");
			put_date(line->ship_day);
			put_date(line->commit_day);
			put_date(line->receipt_day);
			put_string(PICK(&order.random, instructions));
			put_string(PICK(&order.random, ship_modes));
			put_comment(&order.random, 10, 43);
			end_row();
		}
	}
}

static size_t
add_prose(size_t length, const char *text)
{
	while (*text && length < PROSE_SIZE)
		prose[length++] = *text++;
	return length;
}

/* Comments are slices of one long text, as the specification has it. */
static void
prepare_prose(void)
{
	Random random = random_for_row(STREAM_PROSE, 0);

	for (size_t length = 0; length < PROSE_SIZE;)
	{
		length = add_prose(length, PICK(&random, adjectives));
		length = add_prose(length, PICK(&random, nouns));
		length = add_prose(length, PICK(&random, verbs));
		length = add_prose(length, PICK(&random, endings));
	}
}

static void
prepare_dates(void)
{
	for (int day = 0; day <= LAST_DAY; day++)
	{
		time_t midnight = (time_t) (FIRST_DAY_UNIX + day) * 24 * 60 * 60;

		(void) strftime(dates[day], sizeof(dates[day]), "%Y-%m-%d", gmtime(&midnight));
	}
}

static int64_t
scaled(int64_t rows_at_scale_1, double scale)
{
	return (int64_t) ((double) rows_at_scale_1 * scale + 0.5);
}

static _Noreturn void
refuse(const char *problem, const char *argument)
{
	(void) fprintf(stderr, "generate: %s: \"%s\"\n", problem, argument);
	exit(2);
}

int
main(int argc, char **argv)
{
	static const struct
	{
		const char *name;
		void (*write)(void);
	} tables[] = {
		{"region", write_region},	  {"nation", write_nation},		{"supplier", write_supplier},
		{"customer", write_customer}, {"part", write_part},			{"partsupp", write_partsupp},
		{"orders", write_orders},	  {"lineitem", write_lineitem},
	};
	char *end;
	double scale;

	if (argc != 4)
		refuse("expected three arguments", "TABLE SCALE SEED");
	scale = strtod(argv[2], &end);
	if (*end != '\0' || !(scale >= MIN_SCALE && scale <= MAX_SCALE))
		refuse("the scale must be between 0.001 and 10000", argv[2]);
	errno = 0;
	seed = strtoull(argv[3], &end, 10);
	if (errno != 0 || *end != '\0' || end == argv[3])
		refuse("the seed must be a 64-bit integer", argv[3]);

	nsuppliers = scaled(10000, scale);
	ncustomers = scaled(150000, scale);
	nparts = scaled(200000, scale);
	norders = 10 * ncustomers;
	nclerks = scaled(1000, scale > 1 ? scale : 1);

	for (int i = 0; i < lengthof(tables); i++)
	{
		if (strcmp(argv[1], tables[i].name) != 0)
			continue;
		prepare_prose();
		prepare_dates();
		tables[i].write();
		flush_output();
		return 0;
	}
	refuse("no such table", argv[1]);
}
