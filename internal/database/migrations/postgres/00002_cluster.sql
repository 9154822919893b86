-- From here on the row is a recent reading of both clocks, not only their difference.
UPDATE clock SET steady = now + steady - wall, wall = now
FROM (SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint AS now) AS server;

-- A row for each config that a node runs, or ran within the last day.
CREATE TABLE config_runs (
    id     BIGINT PRIMARY KEY,
    digest BYTEA NOT NULL,  -- of what the config declares
    since  BIGINT NOT NULL, -- steady; when the config came to the cluster
    seen   BIGINT NOT NULL, -- steady; the node's last heartbeat
    state  TEXT NOT NULL    -- running, stopped or replaced
);
