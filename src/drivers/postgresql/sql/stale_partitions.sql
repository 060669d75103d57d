-- The partitions that the gaps since some LSN have not left alone, by the notes of keep_partitions.sql; the condition that
-- the rows of all others meet; and whether rows may have gone. There is a row for each partitioning column, and none if no
-- partition was left alone.
WITH given (log, root, since) AS (
    SELECT %S::text, %l::oid, %S::pg_lsn
), noted AS (
    SELECT note -> 'kept' AS kept, coalesce((note ->> 'went')::pg_lsn >= since, false) AS went
    FROM given JOIN %C USING (log), LATERAL (SELECT partition_changes -> root::text) AS stored (note)
    WHERE table_name = '' AND (note ->> 'at')::pg_lsn >= since
), tree AS (
    SELECT relid::oid AS id, isleaf FROM given, pg_catalog.pg_partition_tree(root)
), leaf AS (
    -- A default partition takes over the bounds of a sibling that went.
    SELECT id, NOT EXISTS (
        SELECT FROM given, noted, pg_catalog.pg_partition_ancestors(id) JOIN pg_catalog.pg_class c ON c.oid = relid
        WHERE c.oid <> root AND (((kept ->> c.oid::text)::pg_lsn <= since) IS NOT TRUE
                                 OR (went AND pg_catalog.pg_get_expr(relpartbound, 0) = 'DEFAULT'))) AS is_kept
    FROM tree WHERE isleaf
), summary AS MATERIALIZED (
    SELECT coalesce(array_agg(id) FILTER (WHERE NOT is_kept), '{}') AS stale,
           string_agg('(' || pg_catalog.pg_get_partition_constraintdef(id) || ')', ' OR ') FILTER (WHERE is_kept) AS others
    FROM leaf
)
SELECT stale, others, went, attname
FROM noted, summary, (
    -- A partitioned table depends so on each column that its key or its key's expressions use.
    SELECT DISTINCT attname FROM tree
    JOIN pg_catalog.pg_depend ON classid = 'pg_catalog.pg_class'::regclass AND refclassid = classid AND objid = id AND refobjid = id
    JOIN pg_catalog.pg_attribute ON attrelid = id AND attnum = objsubid
    WHERE deptype = 'i') partitioning
WHERE others IS NOT NULL
