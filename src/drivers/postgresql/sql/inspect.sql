-- Each table has a list of facts, whose first letter tells inspect_verdict.sql what a difference from the stored one means:
--   x  it must neither come nor go: the table, its key and publication, a partition that was attached
--   k  it may come but not go: a partition that began empty. Columns have rules of their own
--   s  its storage, and
--   a  the version of a column: either may change alone, but together they reveal ALTER TYPE ... USING
--   d  a column's default. ALTER TYPE makes it anew, so a column that keeps it has not been converted
--   p  the storage of its key's index, which stays if the key is only made again for a column's new type
--   b  a partition, its table, and the column and bounds of its topmost ancestor, if ranges can stand for them
--   n  the highest number that a column has had
--   t  a label or an attribute of a type, which Apply follows. Release 0.1.0 stored these without the t
-- A list is stored with the LSN at which it was first seen, and with an earlier list that no unread change precedes.
WITH RECURSIVE given (log, publication, names) AS (
    SELECT %S::text, %S::name, ARRAY[%R]::text[]
), wanted AS (
    SELECT place, names[place][1] AS table_schema, names[place][2] AS table_name,
           coalesce((SELECT oid FROM pg_catalog.pg_class WHERE oid = names[place][3]::oid),
                    (SELECT c.oid FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
                     WHERE nspname = names[place][1]::name AND relname = names[place][2]::name
                       -- Another of these tables may have taken a dropped one's name, and must not count twice.
                       AND c.oid::text <> ALL (names[:][3:3]))) AS id
    -- With a constant count the planner knows how many rows to expect, and so how large to make its hash tables.
    FROM given, pg_catalog.generate_series(1, %l) AS place
), part (root, id, link, bounds) AS (
    SELECT id, id, NULL::xid, NULL::text COLLATE "C" FROM wanted
    UNION ALL
    -- Given a table, pg_get_expr would wait for its lock.
    SELECT root, inhrelid, i.xmin, coalesce(bounds, pg_catalog.pg_get_expr(relpartbound, 0))
    FROM part JOIN pg_catalog.pg_inherits i ON inhparent = id
    JOIN pg_catalog.pg_class c ON c.oid = inhrelid AND relispartition
), attribute AS (
    SELECT id, a.xmin AS version, a.* FROM wanted JOIN pg_catalog.pg_attribute a ON attrelid = id
    WHERE attnum > 0 AND NOT attisdropped
), used_type (id, type_id) AS (
    SELECT id, atttypid FROM attribute WHERE atttypid >= 16384
    UNION
    SELECT id, inner_type
    FROM used_type JOIN pg_catalog.pg_type t ON t.oid = type_id,
         LATERAL (VALUES (typelem), (typbasetype) UNION ALL
                  SELECT atttypid FROM pg_catalog.pg_attribute WHERE attrelid = typrelid) AS parts (inner_type)
    WHERE inner_type >= 16384
), fact (id, fact) AS (
    SELECT id, 'x ' || id::text FROM wanted
    UNION ALL
    SELECT id, concat_ws(' ', 'k', attnum, attname, atttypid, atttypmod, attgenerated) FROM attribute
    UNION ALL
    SELECT id, concat_ws(' ', 'a', attnum, version) FROM attribute
    UNION ALL
    SELECT id, concat_ws(' ', 'd', adnum, d.oid) FROM wanted JOIN pg_catalog.pg_attrdef d ON adrelid = id
    UNION ALL
    SELECT id, 'n ' || relnatts::text FROM wanted JOIN pg_catalog.pg_class ON oid = id
    UNION ALL
    SELECT id, 'x ' || k.oid::text FROM wanted JOIN pg_catalog.pg_constraint k ON conrelid = id AND contype = 'p'
    UNION ALL
    SELECT id, 'p ' || relfilenode::text
    FROM wanted JOIN pg_catalog.pg_index ON indrelid = id AND indisprimary JOIN pg_catalog.pg_class ON oid = indexrelid
    WHERE relfilenode <> 0
    UNION ALL
    SELECT prrelid, concat_ws(' ', 'x', r.oid, p.xmin)
    FROM given JOIN pg_catalog.pg_publication p ON pubname = publication
    JOIN pg_catalog.pg_publication_rel r ON prpubid = p.oid
    UNION ALL
    SELECT id, concat_ws(' ', 'tk', e.oid, e.xmin) FROM used_type JOIN pg_catalog.pg_enum e ON enumtypid = type_id
    UNION ALL
    SELECT id, concat_ws(' ', 'tx', attrelid, attnum, atttypid)
    FROM used_type JOIN pg_catalog.pg_type t ON t.oid = type_id
    JOIN pg_catalog.pg_attribute ON attrelid = typrelid AND attnum > 0 AND NOT attisdropped
    UNION ALL
    -- A partition began empty if it has its first file, and ATTACH has not touched its columns since its creation.
    SELECT root, concat_ws(' ', CASE
               WHEN root = id THEN 's'
               WHEN relfilenode IN (0, id) AND EXISTS (
                   SELECT FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_type t ON t.oid = reltype
                   WHERE attrelid = id AND attnum > 0 AND a.xmin = t.xmin AND a.cmin = t.cmin) THEN 'k'
               ELSE 'x' END, id, link, relfilenode)
    FROM part JOIN pg_catalog.pg_class c ON c.oid = id
    UNION ALL
    -- Bounds must be integers, or dates and times in whole seconds. A list may also have text or an enum's labels, and
    -- must not have NULL. partition_ranges.sql works out the default partition's values from its siblings' bounds.
    SELECT root, concat_ws(' ', 'b', id, root, attnum, bounds)
    FROM part JOIN pg_catalog.pg_partitioned_table ON partrelid = root AND partnatts = 1 AND partclass[0] < 16384
    JOIN pg_catalog.pg_attribute ON attrelid = root AND attnum = partattrs[0]
    JOIN pg_catalog.pg_type t ON t.oid = atttypid
    WHERE (attnotnull OR bounds !~ '^(FOR VALUES FROM \(MINVALUE|DEFAULT)') AND CASE
        WHEN bounds = 'DEFAULT'
        THEN CASE partstrat WHEN 'r' THEN atttypid IN (20, 21, 23, 1082, 1114, 1184) ELSE atttypid IN (20, 21, 23) OR typtype = 'e' END
        WHEN atttypid IN (20, 21, 23, 1082, 1114, 1184)
        THEN bounds ~ '^FOR VALUES ((FROM|TO|IN) \(((\d+|''-?\d+''|''\d{4}-\d\d-\d\d( [\d:]{8}(\+00)?)?''|M..VALUE)(, )?)+\) ?)+$'
        WHEN atttypid IN (25, 1043) OR typtype = 'e'
        THEN bounds ~ '^FOR VALUES IN \((''([^'']|'''')*''(, )?)+\)$'
             AND NOT EXISTS (SELECT FROM pg_catalog.pg_collation
                             WHERE oid IN (attcollation, partcollation[0]) AND NOT collisdeterministic) END
), compared AS (
    SELECT wanted.*, present.facts, stored.facts AS stored_facts, stored.earlier_facts, stored.observed_at, stored.gap,
           stored.gap_cause AS stored_cause, stored.initial_values, stored.rewrites, stored.partition_changes,
           stored.table_schema AS stored_schema, stored.table_name AS stored_name,
           -- A dropped table keeps its last facts, for its last changes.
           id IS NOT NULL AND (stored.facts, stored.table_schema, stored.table_name)
               IS DISTINCT FROM (present.facts, wanted.table_schema, wanted.table_name) AS differs
    FROM wanted CROSS JOIN given
    LEFT JOIN (SELECT id, array_agg(fact ORDER BY fact COLLATE "C") AS facts FROM fact GROUP BY id) found USING (id)
    CROSS JOIN LATERAL (SELECT coalesce(found.facts, '{}') AS facts) present
    -- A table that was renamed has its row under the old name.
    LEFT JOIN LATERAL (
        SELECT * FROM %C w
        WHERE (w.log, w.table_schema, w.table_name) = (given.log, wanted.table_schema, wanted.table_name)
        UNION ALL
        SELECT * FROM %C w WHERE w.log = given.log AND 'x ' || id::text = ANY (w.facts)
        LIMIT 1) stored ON true
), %R
SELECT latest_gap,
       concat(' ', ids, ' ',
              (SELECT string_agg(concat(part, ':', link, ' '), '')
               FROM jsonb_to_recordset(latest_partition_changes) AS change (part bigint, link bigint)),
              (SELECT string_agg(regexp_replace(fact, '^. (\d+) (\d+) .*', '\1:\2 '), '')
               FROM unnest(CASE WHEN id IS NULL THEN stored_facts END) fact WHERE fact ~ '^[xk] \d+ \d+ \d+$')),
       latest_partition_changes -> -1 ->> 'lsn',
       CASE WHEN unread_facts IS NOT NULL THEN latest_change END,
       (SELECT concat(nspname, ' ', relname, columns)
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace WHERE c.oid = id),
       latest_cause, differs
FROM judged
LEFT JOIN (SELECT id, string_agg(concat(' ', attnum, ' ', attname, ' ', pg_catalog.format_type(atttypid, atttypmod)), ''
                                 ORDER BY attnum) AS columns
           FROM attribute GROUP BY id) described USING (id)
LEFT JOIN (SELECT root AS id, string_agg(concat(id, ':', link), ' ') AS ids FROM part WHERE id <> root GROUP BY root) parts USING (id)
ORDER BY place
