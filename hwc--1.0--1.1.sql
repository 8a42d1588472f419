\echo Use "ALTER EXTENSION hwc UPDATE TO '1.1'" to load this file. \quit

COMMENT ON VIEW hwc_published IS 'the published tables of this database that you may read';
