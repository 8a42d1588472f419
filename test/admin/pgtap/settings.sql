-- The settings' names, defaults and accepted values, and the shape of hwc_stats().
\set ON_ERROR_STOP on
BEGIN;
CREATE EXTENSION pgtap;
CREATE EXTENSION hwc;
SELECT plan(7);

SELECT set_has($$SELECT name, boot_val FROM pg_settings WHERE context = 'user'$$,
    $$VALUES ('hwc.enable', 'on'), ('hwc.enable_scan', 'on'), ('hwc.enable_join', 'on'),
             ('hwc.enable_sort', 'on'), ('hwc.enable_agg', 'on'), ('hwc.force', 'off'),
             ('hwc.simd', 'auto'), ('hwc.join_strategy', 'auto'), ('hwc.join_radix_bits', '0')$$,
    'any user may change the settings, and these are their defaults');
SELECT throws_ok('SET hwc.simd = fastest', '22023');
SELECT throws_ok('SET hwc.simd = avx2; SET hwc.simd = neon', '22023', NULL, 'no processor has both');
SELECT throws_ok('SET hwc.join_strategy = direct', '22023');
SELECT throws_ok('SET hwc.enabel = off', '42602', NULL, 'a misspelt name is refused');
SELECT lives_ok('SET hwc.simd = portable; SET hwc.join_strategy = radix');

SELECT results_eq('SELECT operator FROM hwc_stats()',
    ARRAY['scan', 'join', 'sort', 'agg', 'remote', 'window', 'exchange'], 'hwc_stats() has a row for each operator');

SELECT * FROM finish();
ROLLBACK;
