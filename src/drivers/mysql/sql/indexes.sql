SELECT table_name, index_name, seq_in_index, column_name, non_unique
FROM information_schema.statistics
WHERE table_schema = database() AND index_type IN ('BTREE', 'HASH') AND table_name NOT LIKE 'spillway\_%%'
ORDER BY CAST(table_name AS BINARY), CAST(index_name AS BINARY), seq_in_index
