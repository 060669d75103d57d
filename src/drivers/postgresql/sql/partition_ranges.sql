-- The ranges of a log's present partitions, which have no LSN, and of those that have changed. A list gives a range for
-- each of its values. The default partition has what the bounds after the word DEFAULT leave over. If no range can
-- stand for a partition, or the column has outdated its bounds, as by a renamed label, the last column says so.
WITH watched AS (
    SELECT * FROM %C WHERE log = %S AND table_name <> ''
), known (root, part, lsn, went, bounds) AS (
    -- SHARED marks the bounds that earlier versions stored for the first of several columns.
    SELECT root, part, lsn, went, CASE WHEN bounds !~ ' SHARED$' THEN bounds END
    FROM watched, jsonb_to_recordset(partition_changes)
        AS change (root bigint, part bigint, lsn pg_lsn, went boolean, bounds text)
    WHERE part IS NOT NULL
    UNION ALL
    SELECT field[2]::bigint, field[1]::bigint, NULL, false, field[3]
    FROM watched, unnest(facts) fact, regexp_match(fact, '^b (\d+) (\d+) (\d+ FOR .*)') AS field WHERE field IS NOT NULL
), chosen AS (
    SELECT row_number() OVER (ORDER BY bounds) AS id, grouped.*, bounds ~ '^\d+ DEFAULT' AS is_default, attnotnull,
           (SELECT array_agg(enumlabel::text) FROM pg_catalog.pg_enum WHERE enumtypid = atttypid) AS labels
    FROM (SELECT root, split_part(bounds, ' ', 1)::int AS number, bounds, bool_or(went) AS went
          FROM known WHERE %R GROUP BY root, bounds) grouped
    LEFT JOIN pg_catalog.pg_attribute ON attrelid = root::oid AND attnum = number
), literal AS (
    SELECT id, place, token[1] AS word, coalesce(replace(token[2], $$''$$, $$'$$), token[3]) COLLATE "C" AS value
    FROM chosen, regexp_matches(bounds, '(FROM|TO|IN|,) \(?(?:''((?:[^'']|'''')*)''|(\d+)|M..VALUE)', 'g')
                     WITH ORDINALITY AS found (token, place)
), listed AS (
    SELECT id, value AS lower, CASE word WHEN 'FROM' THEN next ELSE value END AS upper, word <> 'FROM' AS is_single
    FROM (SELECT *, lead(value) OVER (PARTITION BY id ORDER BY place) AS next FROM literal) paired WHERE word <> 'TO'
), taken AS (
    -- What the default partition's siblings hold, in order. Dates and times sort as their text does.
    SELECT id, lower, row_number() OVER (PARTITION BY id ORDER BY CASE WHEN lower ~ '^-?\d+$' THEN lower::numeric END NULLS FIRST,
                                                                  lower NULLS FIRST) AS place,
           -- The largest integer of a type has no successor, so it stays in the range that follows.
           CASE WHEN is_single AND upper NOT IN ('32767', '2147483647', '9223372036854775807')
                THEN (upper::numeric + 1)::text ELSE upper END AS upper
    FROM listed JOIN chosen USING (id) WHERE is_default AND attnotnull AND labels IS NULL
), span (id, lower, upper) AS (
    SELECT id, lower, upper FROM listed JOIN chosen USING (id) WHERE NOT is_default
    UNION ALL
    SELECT id, earlier.upper, later.lower
    FROM (SELECT id, place + 1 AS place, upper FROM taken) earlier FULL JOIN taken later USING (id, place)
    WHERE earlier.upper IS DISTINCT FROM later.lower
    UNION ALL
    (SELECT id, label, label FROM chosen, unnest(labels) label WHERE is_default EXCEPT SELECT id, lower, upper FROM listed)
)
SELECT root, number, lower, upper, went,
       bounds IS NULL OR (is_default AND attnotnull IS NOT TRUE) OR lower <> ALL (labels)
FROM chosen LEFT JOIN span USING (id) WHERE span.id IS NOT NULL OR attnotnull IS NOT TRUE
ORDER BY id, lower
