-- For real data that is not part of the project: US domestic flights, January to June 2001 (Bureau
-- of Transportation Statistics) and US airports (FAA), as distributed by vega-datasets 3.3.1.
create table flights (departed timestamp, delay int, distance int, origin text, destination text);
create table airports (iata text primary key, name text, city text, state text, country text,
                       latitude float8, longitude float8);
