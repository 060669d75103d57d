SELECT indrelid, c.relname, indisprimary, NOT indimmediate, attname, indisunique
FROM pg_index
JOIN pg_class c ON c.oid = indexrelid
JOIN pg_class t ON t.oid = indrelid AND t.relkind IN ('r', 'p')
JOIN pg_am am ON am.oid = c.relam
CROSS JOIN unnest(indkey::int2[]) WITH ORDINALITY AS part (number, place)
JOIN pg_attribute ON attrelid = indrelid AND attnum = number
WHERE indrelid >= 16384 AND amname = 'btree' AND indisvalid AND indexprs IS NULL AND indpred IS NULL
  AND place <= indnkeyatts
ORDER BY indrelid, indexrelid, place
