-- The part of inspect.sql that finds the gaps among the differences, and stores the new facts.
difference AS (
    SELECT place, fact, went, left(fact, 1) AS kind, is_of_partition, (
        SELECT regexp_replace(other, '^b \d+ \d+ ', '') || CASE WHEN other NOT LIKE '%% DEFAULT' THEN '' ELSE (
            -- The default partition gets the bounds that its siblings had all along. Without any it has none.
            SELECT string_agg(DISTINCT regexp_replace(sibling, '^b \d+ \d+ \d+', ''), '')
            FROM (SELECT unnest(stored_facts) INTERSECT SELECT unnest(facts)) AS kept (sibling)
            WHERE sibling ~ '^b \d+ \d+ \d+ FOR ') END
        FROM unnest(CASE WHEN is_of_partition THEN CASE WHEN went THEN stored_facts ELSE facts END END) other
        WHERE starts_with(other, concat('b ', split_part(fact, ' ', 2), ' '))) AS bounds
    FROM compared,
         LATERAL ((SELECT unnest(stored_facts), true EXCEPT SELECT ltrim(unnest(facts), 't'), true) UNION ALL
                  (SELECT unnest(facts), false EXCEPT SELECT unnest(stored_facts), false)) AS found (fact, went),
         -- Release 0.1.0 stored a composite type's attributes in the same form.
         LATERAL (SELECT CASE WHEN fact ~ '^[xk] \d+ \d+ \d+$' THEN NOT EXISTS (
             SELECT FROM unnest(facts) other WHERE starts_with(other, concat('tx ', split_part(fact, ' ', 2), ' ')))
             AND (SELECT relkind = 'p' FROM pg_catalog.pg_class c WHERE c.oid = id) ELSE false END) AS partition (is_of_partition)
    WHERE differs AND stored_facts IS NOT NULL
), repartitioned AS MATERIALIZED (
    -- The last item lists the partitions that have stayed as they were.
    SELECT place, changes || jsonb_build_object('root', id::bigint, 'kept', ARRAY(
               SELECT split_part(fact, ' ', 2)::bigint
               FROM (SELECT unnest(stored_facts) INTERSECT SELECT unnest(facts)) AS kept (fact)
               WHERE fact ~ '^[xk] \d+ \d+ \d+$')) AS changes,
           pg_catalog.pg_logical_emit_message(true, 'spillway partitions', '') AS message
    FROM (SELECT place, jsonb_agg(jsonb_build_object('root', id::bigint, 'part', split_part(fact, ' ', 2)::bigint, 'went', went,
                                                     'link', split_part(fact, ' ', 3)::bigint, 'bounds', bounds)) AS changes
          FROM difference JOIN wanted USING (place) WHERE is_of_partition AND (went OR kind = 'x') GROUP BY place) changed
    JOIN compared USING (place)
), confirmed (lsn) AS (
    SELECT confirmed_flush_lsn FROM given, pg_catalog.pg_replication_slots WHERE slot_name = publication
), retyped AS (
    -- Only what keeps the values readable may happen to a column. A wider number needs a rewrite, and excuses it.
    SELECT place,
           bool_or(is_widened) AS is_widened,
           jsonb_object_agg(number, pg_catalog.format_type(a.atttypid, a.atttypmod)) FILTER (WHERE is_widened) AS new_types,
           min('column ' || name || CASE
               -- The log does not tell a column from one that took its name, its type and its place in the order.
               WHEN a.attnum IS NULL THEN (
                   SELECT ' was dropped and added again' FROM pg_catalog.pg_attribute later
                   WHERE attrelid = id AND attname = name AND atttypid = type_id
                     AND NOT EXISTS (SELECT FROM attribute other WHERE other.id = later.attrelid AND other.attgenerated = ''
                                     AND other.attnum > number AND other.attnum < later.attnum)
                     AND NOT EXISTS (SELECT FROM unnest(stored_facts) fact WHERE starts_with(fact, concat('a ', attnum, ' '))))
               WHEN a.attgenerated::text <> generated
                    OR NOT (a.atttypid = type_id OR is_widened OR ARRAY[type_id, a.atttypid] <@ '{25, 1043}')
               THEN ' was given another type or definition' END) AS column_cause
    FROM compared
    CROSS JOIN LATERAL (
        SELECT part[1]::int, part[2], part[3]::oid, part[4]::int, part[5]
        FROM unnest(stored_facts) fact, regexp_match(fact, '^k (\d{1,4}) (.*) (\d+) (-?\d+) (.?)$') AS part
        WHERE part IS NOT NULL) former (number, name, type_id, modifier, generated)
    LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = id AND a.attnum = number AND NOT a.attisdropped
    CROSS JOIN LATERAL (
        SELECT (type_id, a.atttypid) IN ((21, 23), (21, 20), (23, 20))
            OR (type_id = 1700 AND a.atttypid = 1700 AND modifier > 0
                AND (a.atttypmod & 65535) - (modifier & 65535) BETWEEN 1 AND (a.atttypmod >> 16) - (modifier >> 16))
    ) AS widening (is_widened)
    WHERE differs
    GROUP BY place
), judged AS MATERIALIZED (
    SELECT compared.*, CASE WHEN gap_cause IS NOT NULL THEN lsn ELSE gap END AS latest_gap,
           coalesce(gap_cause, stored_cause) AS latest_cause,
           CASE WHEN differs THEN lsn ELSE observed_at END AS latest_change,
           CASE WHEN NOT differs THEN earlier_facts
                WHEN gap_cause IS NOT NULL THEN NULL
                WHEN observed_at > (SELECT lsn FROM confirmed) THEN coalesce(earlier_facts, stored_facts)
                ELSE stored_facts END AS unread_facts,
           -- The last message before the slot's position stays, since its commit may lie after that.
           (WITH stored AS (SELECT change, (change ->> 'lsn')::pg_lsn AS lsn FROM jsonb_array_elements(partition_changes) change)
            SELECT jsonb_agg(change ORDER BY kept.lsn)
            FROM (SELECT * FROM stored
                  WHERE NOT EXISTS (SELECT FROM stored later, confirmed WHERE later.lsn > stored.lsn AND later.lsn <= confirmed.lsn)
                  UNION ALL
                  SELECT change || jsonb_build_object('lsn', message), message FROM jsonb_array_elements(changes) change) kept
           ) AS latest_partition_changes
    FROM compared LEFT JOIN retyped USING (place) LEFT JOIN repartitioned USING (place)
    CROSS JOIN LATERAL (SELECT pg_catalog.pg_current_wal_insert_lsn() AS lsn, CASE WHEN differs AND stored_facts IS NOT NULL THEN (
        SELECT coalesce(
            CASE WHEN bool_or(fact = 'x ' || id::text) THEN 'the table was replaced by another' END,
            column_cause,
            CASE WHEN bool_or(fact ~ '^x [0-9]+$') AND is_widened IS NOT TRUE
                      AND (bool_or(kind = 'p') OR NOT EXISTS (SELECT FROM unnest(facts) kept WHERE kept LIKE 'p %%'))
                 THEN 'the primary key was changed' END,
            min(CASE WHEN fact ~ '^x [0-9]+$' OR is_of_partition THEN NULL
                     WHEN fact ~ '^x [0-9]+ [0-9]+$' THEN 'the table''s publication was altered'
                     WHEN went AND fact ~ '^k [0-9]+ [0-9]+$' THEN 'an enum that the table uses was altered'
                     WHEN kind = 'x' THEN 'a composite type that the table uses was altered'
                END),
            -- Any rewrite gives a new version to a column that was once added with a constant default.
            CASE WHEN bool_or(kind = 's') AND is_widened IS NOT TRUE AND bool_or(kind = 'a' AND NOT went AND NOT EXISTS (
                     SELECT FROM unnest(facts) kept
                     WHERE starts_with(kept, concat('d ', split_part(fact, ' ', 2), ' ')) AND kept = ANY (stored_facts)))
                 THEN 'the table was rewritten and a column was added or altered, which may have changed its values '
                      '(ALTER COLUMN ... TYPE, a volatile default) or not (VACUUM FULL, CLUSTER, TRUNCATE)' END)
        FROM difference WHERE difference.place = compared.place
    ) END AS gap_cause) verdict
), saved AS (
    INSERT INTO %C AS stored (log, table_schema, table_name, facts, gap, gap_cause, observed_at, earlier_facts,
                              partition_changes, initial_values, rewrites)
    SELECT log, table_schema, table_name, facts, latest_gap, latest_cause, latest_change, unread_facts,
           latest_partition_changes,
           coalesce(CASE WHEN is_same_table THEN initial_values END, '{}') || coalesce(unknown, '{}') || coalesce(missing, '{}'),
           coalesce(CASE WHEN is_same_table THEN rewrites END, '{}') || coalesce(new_rewrites, '{}')
    FROM judged CROSS JOIN given
    CROSS JOIN LATERAL (SELECT 'x ' || id::text = ANY (stored_facts)) AS identity (is_same_table)
    -- An excused rewrite may have filled these columns. A member to which they are new never sees the widening.
    -- Nor does one that next looks when the widened column is gone, so `rewrites` keeps that column's new type.
    LEFT JOIN (SELECT place, jsonb_object_agg(split_part(fact, ' ', 2), NULL::text) AS unknown,
                      CASE WHEN count(*) FILTER (WHERE NOT went) > 1 THEN new_types END AS new_rewrites
               FROM difference JOIN retyped USING (place) WHERE is_widened AND kind = 'a' GROUP BY place, new_types) u USING (place)
    LEFT JOIN (SELECT id, jsonb_object_agg(attnum, value) AS missing FROM (%R) m GROUP BY id) m USING (id)
    WHERE differs
    ON CONFLICT (log, table_schema, table_name)
        DO UPDATE SET facts = excluded.facts, gap = greatest(stored.gap, excluded.gap), observed_at = excluded.observed_at,
                      earlier_facts = excluded.earlier_facts, partition_changes = excluded.partition_changes,
                      initial_values = excluded.initial_values, rewrites = excluded.rewrites,
                      gap_cause = CASE WHEN stored.gap > coalesce(excluded.gap, '0/0') THEN stored.gap_cause ELSE excluded.gap_cause END
), moved AS (
    DELETE FROM %C w USING judged, given
    WHERE differs AND (w.log, w.table_schema, w.table_name) = (given.log, stored_schema, stored_name)
      AND (stored_schema, stored_name) NOT IN (SELECT table_schema, table_name FROM wanted)
      AND NOT EXISTS (SELECT FROM pg_catalog.pg_class JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
                      WHERE nspname = stored_schema::name AND relname = stored_name::name)
)
