-- Replaces transactions.sql's choice of other warehouses, for two shards with half of them each.
-- The setting tpcc.crossing is the share of new orders and payments that write to both.

CREATE OR REPLACE FUNCTION other_warehouse(home integer) RETURNS integer
LANGUAGE sql RETURN uniform(1, :warehouses / 2) + :warehouses / 2 * (home <= :warehouses / 2)::integer;

CREATE OR REPLACE FUNCTION pays_elsewhere() RETURNS boolean
LANGUAGE sql RETURN random() < current_setting('tpcc.crossing')::float8;

CREATE OR REPLACE FUNCTION is_supplied_elsewhere(line integer) RETURNS boolean
LANGUAGE sql RETURN line = 2 AND pays_elsewhere();
