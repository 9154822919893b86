-- Has a row once "caddy webhooks migrate" has handed the data to PostgreSQL.
CREATE TABLE moved (
    id        INTEGER PRIMARY KEY,
    confirmed BOOLEAN NOT NULL -- false while PostgreSQL may or may not have committed the copy
);
