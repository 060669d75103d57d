-- A part of an index that is only a prefix of its column counts as no column.
SELECT * FROM (
    SELECT 'unique' AS kind, CONVERT(table_name USING utf8mb4) COLLATE utf8mb4_bin AS owner,
           CONVERT(index_name USING utf8mb4) COLLATE utf8mb4_bin AS name,
           CONVERT(CASE WHEN sub_part IS NULL THEN column_name END USING utf8mb4) AS part, seq_in_index AS number
    FROM information_schema.statistics WHERE table_schema = database() AND non_unique = 0
    UNION ALL
    SELECT 'trigger', CONVERT(event_object_table USING utf8mb4), CONVERT(trigger_name USING utf8mb4), NULL, 0
    FROM information_schema.triggers WHERE event_object_schema = database()
    UNION ALL
    SELECT 'columns', CONVERT(table_name USING utf8mb4) COLLATE utf8mb4_bin, '', NULL,
           sum(crc32(concat_ws(' ', hex(column_name), hex(column_type), hex(collation_name), hex(extra))))
    FROM information_schema.columns WHERE table_schema = database() GROUP BY 2
) facts ORDER BY kind, owner, name, number
