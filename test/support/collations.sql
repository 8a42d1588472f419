-- ICU's collations.  On a server built without ICU, one of the C library's stands in for each.
CREATE COLLATION libc_order (provider = libc, locale = 'C.utf8');
SELECT EXISTS (SELECT FROM pg_collation WHERE collprovider = 'i' AND collname = 'en-US-x-icu') AS has_icu \gset
\if :has_icu
CREATE COLLATION icu_order (provider = icu, locale = 'en-US');
CREATE COLLATION icu_no_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE COLLATION icu_numbers (provider = icu, locale = 'cs-u-ka-shifted-kn');
CREATE COLLATION icu_turkish (provider = icu, locale = 'tr');
\else
CREATE COLLATION icu_order FROM libc_order;
CREATE COLLATION icu_no_case FROM libc_order;
CREATE COLLATION icu_numbers FROM libc_order;
CREATE COLLATION icu_turkish FROM libc_order;
\endif
