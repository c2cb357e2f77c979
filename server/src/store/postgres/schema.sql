-- Format 1 of Tenure's schema. The first broker runs this file as one transaction, with the schema on its search path.
--
-- Every procedure commits before it returns. So no lock is ever held while the server waits for a broker, however that
-- broker freezes.

-- One row. Whoever changes nodes or entries locks it first, which puts all changes into one order.
CREATE TABLE cluster (
    -- Without a key, the row could not be updated in a database that publishes all its tables.
    format int PRIMARY KEY,
    -- The cluster's record, in JSON.
    record text NOT NULL,
    -- The number of the last change, and of the last change that is known to be on disk.
    position bigint NOT NULL DEFAULT 0,
    durable bigint NOT NULL DEFAULT 0,
    -- The server, timeline and table in which this data was written. Any other holds a copy, which may be behind.
    lineage text NOT NULL DEFAULT '',
    -- Rises whenever the store starts over after a loss of data.
    generation bigint NOT NULL DEFAULT 0,
    -- Any role can notify any channel. This name is secret, so that no other role can announce a change.
    channel text NOT NULL DEFAULT 'tenure_' || replace(gen_random_uuid()::text, '-', '')
) WITH (fillfactor = 10);

-- No heartbeat changes an indexed column, so the server reuses the room of old versions without a vacuum.
CREATE TABLE owners (
    name bigint PRIMARY KEY,
    horizon_ms int NOT NULL,
    longest_horizon_ms int NOT NULL,
    registered bigint NOT NULL,
    stamp bigint NOT NULL,
    fenced boolean NOT NULL DEFAULT false,
    -- Counts the owner's connections. Only the latest may write.
    link bigint NOT NULL
) WITH (fillfactor = 10);

CREATE SEQUENCE stamps CACHE 1;

-- A path is q/GROUP/NAME for a node and n/GROUP/NAME for a note. The group is percent-encoded.
CREATE TABLE nodes (
    owner bigint NOT NULL,
    created bigint NOT NULL,
    horizon_ms int NOT NULL,
    path text COLLATE "C" PRIMARY KEY,
    data bytea NOT NULL
);

-- The next sequence number of each directory that has had an append since it was last empty.
CREATE TABLE queues (
    next bigint NOT NULL,
    dir text COLLATE "C" PRIMARY KEY
);

-- A path is COLLECTION/NAME, with the name percent-encoded.
--
-- Long values go to a TOAST table, here and in the feed. By default autovacuum waits for 50 dead rows there, and a crash
-- or a promotion resets that count, so the room of rare long values might never be won back.
CREATE TABLE entries (
    version bigint NOT NULL,
    path text COLLATE "C" PRIMARY KEY,
    data bytea NOT NULL
) WITH (toast.autovacuum_vacuum_threshold = 0);

-- The transactions of the last seconds. The first line of a message is "SINCE UNTIL DURABLE", in positions. Each
-- further line is a change: +PATH, -PATH or =RECORD.
CREATE TABLE feed (
    since bigint PRIMARY KEY,
    made timestamptz NOT NULL DEFAULT now(),
    message text NOT NULL
) WITH (toast.autovacuum_vacuum_threshold = 0);
ALTER TABLE feed ALTER message SET STORAGE EXTERNAL;

-- Takes the lock on the cluster's row, and uses up this many positions.
CREATE FUNCTION advance(amount int) RETURNS cluster LANGUAGE plpgsql AS $$
DECLARE head cluster;
BEGIN
    UPDATE cluster SET position = position + amount, durable = position + amount RETURNING * INTO STRICT head;
    RETURN head;
END $$;

-- Call this under the lock on the cluster's row. A write on a connection that its broker has given up then fails.
CREATE FUNCTION check_link(me bigint, my_link bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM owners WHERE name = me AND link = my_link AND NOT fenced;
    IF NOT FOUND THEN
        RAISE 'this broker has been fenced, or has connected again';
    END IF;
END $$;

-- Tells all brokers of a transaction. If the message is too long for a notification, they are sent its first line only,
-- and read the rest from the feed.
CREATE FUNCTION publish(head cluster, amount int, changes text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    heading text := concat_ws(' ', head.position - amount, head.position, head.durable);
    message text := heading || E'\n' || coalesce(changes, '');
BEGIN
    PERFORM pg_notify(head.channel, CASE WHEN octet_length(message) < 7900 THEN message ELSE heading END);
    BEGIN
        INSERT INTO feed (since, message) VALUES (head.position - amount, message);
    EXCEPTION WHEN disk_full THEN
        -- Deletes must work on a full disk. A broker that misses this message reads all nodes again.
        NULL;
    END;
END $$;

-- Forgets the counters of those directories of these paths that are empty.
CREATE FUNCTION tidy(paths text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM queues
    WHERE dir = ANY (ARRAY(SELECT 'q/' || split_part(gone, '/', 2) FROM unnest(paths) gone))
      AND (SELECT true FROM nodes WHERE path > dir || '/' AND path < dir || '0' LIMIT 1) IS NULL;
END $$;

-- Applies a batch of writes, each of them whole or not at all. The arrays have one element for each step, and no two
-- steps have the same path. A step's kind is c (create), a (append), d (delete) or r (reset). An append's rank counts
-- the earlier appends to its directory in this batch. Write number N gets the position SINCE + N.
CREATE PROCEDURE write(
    me bigint, my_link bigint, amount int, token_offset bigint,
    writes int[], kinds "char"[], paths text[], contents bytea[], horizons int[], ranks int[],
    OUT since bigint, OUT failed int[], OUT sequences int[]
) LANGUAGE plpgsql AS $$
DECLARE
    head cluster := advance(amount);
    has_offset boolean := (head.record::json ->> 'token_offset')::bigint = token_offset;
    changes text;
    deleted text[];
BEGIN
    PERFORM check_link(me, my_link);
    since := head.position - amount;
    failed := ARRAY(
        SELECT DISTINCT step.write FROM unnest(writes, kinds, paths) step (write, kind, path)
        WHERE CASE step.kind
            WHEN 'a' THEN NOT has_offset
            WHEN 'r' THEN
                (SELECT true FROM nodes n WHERE n.path > step.path || '/' AND n.path < step.path || '0' LIMIT 1)
            ELSE (step.kind = 'd') = ((SELECT true FROM nodes n WHERE n.path = step.path) IS NULL)
        END);
    WITH numbered AS MATERIALIZED (
        SELECT step.*, CASE step.kind WHEN 'a' THEN
            least(coalesce((SELECT next FROM queues WHERE dir = step.dir), 0) + step.rank, 2147483647)::int
        END AS sequence
        FROM (
            SELECT *, left(path, 2) || split_part(path, '/', 2) COLLATE "C" AS dir
            FROM unnest(writes, kinds, paths, contents, horizons, ranks)
                WITH ORDINALITY step (write, kind, path, data, horizon_ms, rank, number)
            WHERE write <> ALL (failed) AND kind <> 'r'
        ) step
    ), named AS NOT MATERIALIZED (
        SELECT *, path || coalesce(lpad(sequence::text, 10, '0'), '') AS whole_path FROM numbered
    ), counted AS (
        INSERT INTO queues (dir, next) SELECT dir, max(sequence) + 1::bigint FROM numbered WHERE kind = 'a' GROUP BY dir
        ON CONFLICT (dir) DO UPDATE SET next = excluded.next
    ), made AS (
        INSERT INTO nodes (owner, created, horizon_ms, path, data)
        SELECT me, since + write, horizon_ms, whole_path, data FROM named WHERE kind <> 'd'
    )
    SELECT string_agg(CASE kind WHEN 'd' THEN '-' ELSE '+' END || whole_path, E'\n' ORDER BY number),
           coalesce(array_agg(sequence ORDER BY number) FILTER (WHERE kind = 'a'), '{}'),
           array_agg(path) FILTER (WHERE kind = 'd')
    INTO changes, sequences, deleted FROM named;
    IF deleted IS NOT NULL THEN
        DELETE FROM nodes WHERE path = ANY (deleted);
        PERFORM tidy(deleted);
    END IF;
    PERFORM publish(head, amount, changes);
    COMMIT;
END $$;

-- Deletes nodes whose clients have stopped, or nothing if any of them is missing or another broker's. The other brokers
-- hear of it before it is on disk, and the caller only afterwards. So if a crash brings the nodes back, their owner
-- still knows that it must delete them.
CREATE PROCEDURE release(me bigint, my_link bigint, paths text[], OUT until bigint) LANGUAGE plpgsql AS $$
DECLARE
    message text;
    bell text;
    deleted int;
BEGIN
    UPDATE cluster SET position = position + 1
    RETURNING position, channel,
        concat_ws(' ', position - 1, position, durable) || E'\n-' || array_to_string(paths, E'\n-')
    INTO until, bell, message;
    DELETE FROM nodes WHERE path = ANY (paths) AND owner = (SELECT name FROM owners WHERE name = me AND link = my_link);
    GET DIAGNOSTICS deleted = ROW_COUNT;
    IF deleted <> cardinality(paths) THEN
        until := NULL;
        ROLLBACK;
        RETURN;
    END IF;
    INSERT INTO feed (since, message) VALUES (until - 1, message);
    bell := pg_notify(bell, CASE WHEN octet_length(message) < 7900 THEN message ELSE split_part(message, E'\n', 1) END);
    bell := set_config('synchronous_commit', 'off', true);
    COMMIT;
    PERFORM advance(0);
    PERFORM tidy(paths);
    COMMIT;
END $$;

-- Puts all changes so far on disk.
CREATE PROCEDURE flush() LANGUAGE plpgsql AS $$
BEGIN
    UPDATE cluster SET durable = position WHERE durable < position;
    COMMIT;
END $$;

-- Applies a batch of commits, each of them whole or not at all. Commit number N needs the node anchors[N], if that is
-- not null. The other arrays have one element for each change, and no two changes have the same path. A change deletes
-- if its content is null. It needs the entry to be at the expected version, where 0 means absent and null means
-- present.
CREATE PROCEDURE save(
    me bigint, my_link bigint, anchors text[],
    commits int[], paths text[], contents bytea[], expected bigint[], announcements text[],
    OUT until bigint, OUT unanchored int[], OUT conflicting int[]
) LANGUAGE plpgsql AS $$
DECLARE
    head cluster := advance(1);
    changes text;
    deleted text[];
BEGIN
    PERFORM check_link(me, my_link);
    until := head.position;
    unanchored := ARRAY(
        SELECT number FROM unnest(anchors) WITH ORDINALITY anchor (path, number)
        WHERE anchor.path IS NOT NULL AND (SELECT true FROM nodes n WHERE n.path = anchor.path) IS NULL);
    conflicting := ARRAY(
        SELECT number FROM unnest(commits, paths, expected) change (number, path, version)
        WHERE coalesce((SELECT coalesce(change.version, e.version) <> e.version FROM entries e WHERE e.path = change.path),
                       change.version IS DISTINCT FROM 0));
    WITH change AS (
        SELECT * FROM unnest(commits, paths, contents, announcements) change (number, path, data, announcement)
        WHERE number <> ALL (unanchored || conflicting)
    ), put AS (
        INSERT INTO entries (version, path, data) SELECT until, path, data FROM change WHERE data IS NOT NULL
        ON CONFLICT (path) DO UPDATE SET version = excluded.version, data = excluded.data
    )
    SELECT string_agg(announcement, E'\n'), array_agg(path) FILTER (WHERE data IS NULL)
    INTO changes, deleted FROM change;
    DELETE FROM entries WHERE path = ANY (deleted);
    PERFORM publish(head, 1, changes);
    COMMIT;
END $$;

-- Replaces the cluster's record, if it is still the old one.
CREATE PROCEDURE amend(old_record text, new_record text, OUT is_done boolean) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE cluster SET record = new_record WHERE record = old_record;
    is_done := FOUND;
    IF is_done THEN
        PERFORM publish(advance(1), 1, '=' || new_record);
    END IF;
    COMMIT;
END $$;

-- After a loss of data, removes all nodes and owners, and writes a record that makes every broker wait. It does nothing
-- if the record is no longer the old one. It publishes no changes, so all brokers connect again.
CREATE PROCEDURE start_over(old_record text, new_record text, new_lineage text, new_generation bigint)
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE cluster SET record = new_record, lineage = new_lineage, generation = new_generation, channel = DEFAULT,
        position = position + 1, durable = position + 1
    WHERE record = old_record;
    IF FOUND THEN
        DELETE FROM owners;
        DELETE FROM nodes;
        DELETE FROM queues;
        DELETE FROM feed;
    END IF;
    COMMIT;
END $$;

-- Makes this connection the only one on which the owner can write, and registers the owner if its link is the first. It
-- also deletes the released nodes that a crash has brought back, which were all made by the position MADE_BY.
CREATE PROCEDURE attach(
    me bigint, my_link bigint, my_generation bigint, horizon int, longest_horizon int, released text[], made_by bigint,
    OUT my_stamp bigint
) LANGUAGE plpgsql AS $$
DECLARE
    head cluster := advance(1);
    deleted text[];
BEGIN
    IF head.generation <> my_generation THEN
        RAISE 'the store has just started over';
    END IF;
    IF my_link = 1 THEN
        my_stamp := nextval('stamps');
        INSERT INTO owners VALUES (me, horizon, longest_horizon, my_stamp, my_stamp, false, my_link);
    ELSE
        UPDATE owners SET link = my_link WHERE name = me AND link < my_link AND NOT fenced RETURNING stamp INTO my_stamp;
    END IF;
    WITH gone AS (DELETE FROM nodes WHERE path = ANY (released) AND created <= made_by RETURNING path)
    SELECT array_agg(path ORDER BY path DESC) INTO deleted FROM gone;
    PERFORM tidy(deleted);
    PERFORM publish(head, 1, '-' || array_to_string(deleted, E'\n-'));
    COMMIT;
END $$;

-- Fences an owner whose record still has this stamp, and deletes some of its nodes whose horizon is UP_TO at most. The
-- lock on the cluster's row keeps the owner from making a node meanwhile. SHORTEST is the shortest horizon among its
-- remaining nodes. If none remains and its base horizon has passed, the record is deleted.
CREATE PROCEDURE clear(ward bigint, last_stamp bigint, up_to int, OUT is_alive boolean, OUT shortest int)
LANGUAGE plpgsql AS $$
DECLARE
    head cluster := advance(1);
    deleted text[];
BEGIN
    UPDATE owners SET fenced = true WHERE name = ward AND stamp = last_stamp;
    is_alive := NOT FOUND AND EXISTS (SELECT FROM owners WHERE name = ward);
    IF NOT is_alive THEN
        -- Nodes go before notes, so that no leader is seen without its value.
        deleted := ARRAY(
            SELECT path FROM nodes WHERE owner = ward AND horizon_ms <= up_to ORDER BY path DESC LIMIT 5000);
        DELETE FROM nodes WHERE path = ANY (deleted);
        PERFORM tidy(deleted);
        shortest := coalesce((SELECT min(horizon_ms) FROM nodes WHERE owner = ward),
                             (SELECT horizon_ms FROM owners WHERE name = ward AND horizon_ms > up_to));
        DELETE FROM owners WHERE name = ward AND shortest IS NULL;
    END IF;
    PERFORM publish(head, 1, '-' || nullif(array_to_string(deleted, E'\n-'), ''));
    COMMIT;
END $$;

-- Only a broker that is connected reads the feed, and one that finds a gap reads all nodes again. So neither the
-- server's clock nor the loss of this transaction can do harm.
CREATE PROCEDURE prune() LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    DELETE FROM feed WHERE since = ANY (ARRAY(
        SELECT since FROM feed WHERE made NOT BETWEEN now() - interval '10 seconds' AND now() + interval '10 seconds'
        FOR UPDATE SKIP LOCKED));
    COMMIT;
END $$;
