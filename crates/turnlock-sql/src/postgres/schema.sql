-- Claims are unlogged: a crash or a promotion empties these two tables, which starts a grace.
CREATE UNLOGGED TABLE IF NOT EXISTS turnlock_markers (
    namespace text COLLATE "C" PRIMARY KEY,
    era       bigint NOT NULL,
    run       bigint NOT NULL,
    floor     bigint NOT NULL,
    quiet_at  bigint NOT NULL,
    latest    bigint NOT NULL,
    state     bytea NOT NULL
) WITH (vacuum_truncate = off);

CREATE UNLOGGED TABLE IF NOT EXISTS turnlock_queues (
    namespace    text COLLATE "C",
    name         bytea,
    version      bigint NOT NULL,
    wanted_since bigint NOT NULL DEFAULT 0,
    wanted_until bigint NOT NULL DEFAULT 0,
    ends_at      bigint NOT NULL,
    state        bytea NOT NULL,
    PRIMARY KEY (namespace, name)
) WITH (fillfactor = 50, toast_tuple_target = 8160, vacuum_truncate = off);

-- Logged copies of the queues that started a cooldown.
CREATE TABLE IF NOT EXISTS turnlock_cooldowns (LIKE turnlock_queues INCLUDING DEFAULTS, PRIMARY KEY (namespace, name));

CREATE OR REPLACE FUNCTION turnlock_clock() RETURNS bigint LANGUAGE sql AS
$$ SELECT (date_part('epoch', clock_timestamp()) * 1000000)::bigint $$;

-- Changes when the server restarts, and when the tables are restored from a dump.
CREATE OR REPLACE FUNCTION turnlock_run() RETURNS bigint LANGUAGE sql STABLE AS
$$ SELECT (date_part('epoch', pg_postmaster_start_time()) * 1000000)::bigint + 'turnlock_markers'::regclass::oid::bigint $$;

-- A wake-up. Its owner fetches a queue that does not fit.
CREATE OR REPLACE FUNCTION turnlock_tell(client bigint, era bigint, version bigint, name bytea, state bytea)
RETURNS void LANGUAGE sql AS $$
SELECT pg_notify('turnlock_' || to_hex(client), era || ' ' || version || ' ' || encode(name, 'hex') || ' '
    || CASE WHEN length(state) < 6800 AND octet_length(encode(state, 'escape')) < 6800 THEN encode(state, 'escape') ELSE '' END)
$$;

-- Stores each queue whose version was guessed right. Returns the clock, negated unless all were.
CREATE OR REPLACE FUNCTION turnlock_write(
    ns text, my_era bigint, opens bigint, closes bigint, new_quiet_at bigint, new_latest bigint,
    names bytea[], guesses bigint[], versions bigint[], ends bigint[], states bytea[],
    cooling bigint[], tell_about bigint[], tell_whom bigint[]
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    clock bigint := turnlock_clock();
    missed bigint[] := '{}';
    i integer;
BEGIN
    IF new_quiet_at > 0 THEN
        UPDATE turnlock_markers SET quiet_at = greatest(quiet_at, new_quiet_at), latest = greatest(latest, new_latest)
        WHERE namespace = ns AND era = my_era;
    END IF;
    PERFORM FROM turnlock_markers WHERE namespace = ns AND era = my_era AND run = turnlock_run();
    IF NOT FOUND OR clock NOT BETWEEN opens AND closes THEN
        RETURN -clock;
    END IF;
    FOR i IN 1 .. cardinality(names) LOOP
        UPDATE turnlock_queues SET version = versions[i], ends_at = ends[i], state = states[i], wanted_until = 0
        WHERE namespace = ns AND name = names[i] AND version BETWEEN guesses[i] AND greatest(guesses[i], 0);
        CONTINUE WHEN FOUND;
        IF guesses[i] <= 0 THEN
            INSERT INTO turnlock_queues (namespace, name, version, ends_at, state)
            VALUES (ns, names[i], versions[i], ends[i], states[i]) ON CONFLICT DO NOTHING;
            IF FOUND THEN
                -- Only a floor that is read after the insert is sure to cover a row that was just swept.
                PERFORM FROM turnlock_markers WHERE namespace = ns AND floor <= -guesses[i];
                CONTINUE WHEN FOUND;
                DELETE FROM turnlock_queues WHERE namespace = ns AND name = names[i];
            END IF;
        END IF;
        missed := missed || i::bigint;
    END LOOP;
    FOREACH i IN ARRAY cooling LOOP
        CONTINUE WHEN i = ANY (missed);
        INSERT INTO turnlock_cooldowns (namespace, name, version, ends_at, state)
        VALUES (ns, names[i], versions[i], ends[i], states[i])
        ON CONFLICT (namespace, name) DO UPDATE SET version = versions[i], ends_at = ends[i], state = states[i];
    END LOOP;
    FOR n IN 1 .. cardinality(tell_whom) LOOP
        i := tell_about[n];
        CONTINUE WHEN i = ANY (missed);
        PERFORM turnlock_tell(tell_whom[n], my_era, versions[i], names[i], states[i]);
    END LOOP;
    RETURN CASE WHEN cardinality(missed) = 0 THEN clock ELSE -clock END;
END $$;

-- Starts a new era, unless the marker has changed, and brings back the cooldowns.
CREATE OR REPLACE FUNCTION turnlock_reset(
    ns text, old_era bigint, old_quiet_at bigint, opens bigint, closes bigint,
    new_era bigint, new_floor bigint, new_quiet_at bigint, new_state bytea
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO turnlock_markers AS m
    SELECT ns, new_era, turnlock_run(), new_floor, new_quiet_at, 0, new_state WHERE turnlock_clock() BETWEEN opens AND closes
    ON CONFLICT (namespace) DO UPDATE
    SET era = new_era, run = excluded.run, floor = new_floor, quiet_at = new_quiet_at, state = new_state
    WHERE m.era = old_era AND m.quiet_at = old_quiet_at AND m.floor <= new_floor;
    IF FOUND THEN
        INSERT INTO turnlock_queues SELECT * FROM turnlock_cooldowns WHERE namespace = ns ORDER BY name ON CONFLICT DO NOTHING;
    END IF;
END $$;

-- Asks other writers to let a slow one through.
CREATE OR REPLACE FUNCTION turnlock_reserve(ns text, names bytea[], new_version bigint, since bigint, clock bigint, until bigint)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1 .. cardinality(names) LOOP
        UPDATE turnlock_queues SET version = new_version, wanted_since = since, wanted_until = until
        WHERE namespace = ns AND name = names[i] AND (wanted_until <= clock OR wanted_since >= since);
    END LOOP;
END $$;

-- Deletes queues that have ended, and has the floor stand in for their tokens.
CREATE OR REPLACE FUNCTION turnlock_sweep(ns text, my_era bigint, new_floor bigint, names bytea[], versions bigint[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE turnlock_markers SET floor = greatest(floor, new_floor) WHERE namespace = ns AND era = my_era;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    FOR i IN 1 .. cardinality(names) LOOP
        DELETE FROM turnlock_queues WHERE namespace = ns AND name = names[i] AND version = versions[i];
        CONTINUE WHEN NOT FOUND;
        DELETE FROM turnlock_cooldowns WHERE namespace = ns AND name = names[i];
    END LOOP;
END $$;

CREATE OR REPLACE VIEW turnlock_locks AS
SELECT CASE WHEN position(decode('00', 'hex') IN q.name) = 0 THEN convert_from(q.name, 'UTF8') ELSE encode(q.name, 'escape') END AS name,
       CASE WHEN c ->> 'revoked' = 'true' THEN 'revoked' WHEN c -> 'vote' IS NULL THEN 'waiting' ELSE 'held' END AS status,
       concat((c #>> '{terms,label}') || ' on ', c #>> '{process,host}', ':', c #>> '{process,pid}') AS holder,
       to_timestamp(expires / 1e6) AS expires_at,
       coalesce(c ->> 'token', c #>> '{vote,number}')::bigint AS token,
       q.namespace
FROM turnlock_queues AS q JOIN turnlock_markers AS m ON m.namespace = q.namespace AND m.run = turnlock_run(),
     -- PostgreSQL's JSON has no room for a NUL.
     CAST(regexp_replace(convert_from(q.state, 'UTF8'), E'(?<!\\\\)((?:\\\\\\\\)*)\\\\u0000', E'\\1 ', 'g') AS jsonb) AS queue,
     jsonb_array_elements(queue -> 'claims') AS c,
     LATERAL (SELECT (c ->> 'renewed')::bigint + (c #>> '{terms,lease}')::bigint AS expires) AS lease
WHERE queue -> 'epoch' = convert_from(m.state, 'UTF8')::jsonb -> 'epoch' AND expires > turnlock_clock();

CREATE TABLE IF NOT EXISTS turnlock_schema (version bigint PRIMARY KEY);
INSERT INTO turnlock_schema SELECT 1 WHERE NOT EXISTS (SELECT FROM turnlock_schema);
