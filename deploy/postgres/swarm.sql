-- swarm needs a database that it owns, and no other right.
\getenv password STORE_PASSWORD
CREATE ROLE swarm LOGIN PASSWORD :'password';
CREATE DATABASE swarm OWNER swarm;
REVOKE ALL ON DATABASE swarm FROM PUBLIC;
