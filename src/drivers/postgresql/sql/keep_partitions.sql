-- Notes which of a table's partitions a CHANGE_RANGE_GAP without bounds leaves alone. The log's own row has, for each table:
--   kept  for each partition that the last such gap left alone, the first of an unbroken run of gaps that all did
--   at    that last gap
--   went  the last gap at which rows may have gone
WITH given (log, root, at, suspect) AS (
    SELECT %S::text, %l::text, %S::pg_lsn, %l::bigint
), watched AS (
    SELECT w.* FROM given JOIN %C w USING (log) WHERE 'x ' || root = ANY (facts)
), reported AS (
    SELECT change.* FROM watched, jsonb_to_recordset(partition_changes) AS change (root bigint, lsn pg_lsn, went boolean, kept bigint[])
    WHERE %R
), present (id) AS (
    SELECT split_part(fact, ' ', 2)::bigint FROM watched, unnest(facts) fact WHERE fact ~ '^[xk] \d+ \d+ \d+$'
), message AS (
    SELECT max(kept) AS kept FROM reported GROUP BY lsn
), kept AS (
    -- The rows of a suspect that is gone may lie within the bounds of any other partition.
    SELECT id FROM present, given
    WHERE id <> suspect AND (suspect = 0 OR suspect IN (SELECT id FROM present))
      AND NOT EXISTS (SELECT FROM message WHERE (id = ANY (kept)) IS NOT TRUE)
)
UPDATE %C w SET partition_changes = coalesce(partition_changes, '{}') || (
    SELECT jsonb_build_object(root, jsonb_build_object(
        'kept', (SELECT jsonb_object_agg(id, since)
                 FROM kept, coalesce((former -> 'kept' ->> id::text)::pg_lsn,
                                     CASE WHEN ((former ->> 'at')::pg_lsn >= at) IS NOT TRUE THEN at END) AS since
                 WHERE since IS NOT NULL),
        'at', greatest(at, (former ->> 'at')::pg_lsn),
        'went', greatest(CASE WHEN suspect <> 0 OR EXISTS (SELECT FROM reported WHERE went) THEN at END,
                         (former ->> 'went')::pg_lsn)))
    FROM (SELECT partition_changes -> root) AS stored (former))
FROM given WHERE (w.log, table_schema, table_name) = (given.log, '', '')
