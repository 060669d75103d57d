SELECT table_name, constraint_name, column_name, CAST(referenced_table_schema AS BINARY) = CAST(table_schema AS BINARY),
       referenced_table_name, referenced_column_name
FROM information_schema.key_column_usage
WHERE table_schema = database() AND referenced_table_name IS NOT NULL
ORDER BY ordinal_position
