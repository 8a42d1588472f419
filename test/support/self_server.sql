-- Opens a case of hwc_fdw: the foreign server "self" leads back to this database, without a password.
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS hwc;
DO $$ BEGIN
  EXECUTE format('CREATE SERVER self FOREIGN DATA WRAPPER hwc_fdw OPTIONS (host %L, port %L, dbname %L)', current_setting('unix_socket_directories'), current_setting('port'), current_database());
END $$;
CREATE USER MAPPING FOR CURRENT_USER SERVER self;
