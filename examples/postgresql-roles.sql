-- Run once with psql 15 or later, as a superuser, with OWNER_PASSWORD and DATABASE_PASSWORD in the environment.
-- `cholewise_owner` runs `migrate` and `restore`. Everything else runs as `cholewise`, which can read and write rows
-- but cannot drop or disable the trigger that protects the audit trail.
\getenv owner_password OWNER_PASSWORD
\getenv database_password DATABASE_PASSWORD

CREATE ROLE cholewise_owner LOGIN PASSWORD :'owner_password';
CREATE ROLE cholewise LOGIN PASSWORD :'database_password';

CREATE DATABASE cholewise OWNER cholewise_owner TEMPLATE template0 ENCODING 'UTF8';
REVOKE ALL ON DATABASE cholewise FROM PUBLIC;
GRANT CONNECT ON DATABASE cholewise TO cholewise;

-- By default the log of a failed statement quotes its row, which is patient data.
ALTER DATABASE cholewise SET log_error_verbosity = terse;
ALTER DATABASE cholewise SET log_min_error_statement = panic;

\connect cholewise
ALTER DEFAULT PRIVILEGES FOR ROLE cholewise_owner GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO cholewise;
ALTER DEFAULT PRIVILEGES FOR ROLE cholewise_owner GRANT USAGE, SELECT ON SEQUENCES TO cholewise;
