-- A table that was rewritten after the snapshot would look empty. pg_class is read as of the snapshot, whereas the
-- functions see the present.
WITH given (present_id, described_id) AS (SELECT %S::regclass::oid, %l::oid)
SELECT bool_and(present_id = described_id AND relfilenode IS NOT DISTINCT FROM coalesce(pg_relation_filenode(id), 0))
FROM given
CROSS JOIN LATERAL (SELECT present_id UNION SELECT relid FROM pg_catalog.pg_partition_tree(present_id)) AS part (id)
LEFT JOIN pg_catalog.pg_class ON oid = id
