-- For each type: whether it is an enum, its element, whether money is in it, whether one of the reg* types is, and the
-- equality of its default B-tree.
WITH RECURSIVE part (root, id) AS (
    SELECT id, id FROM unnest(ARRAY[%R]::oid[]) AS id
    UNION
    SELECT root, inner_type
    FROM part JOIN pg_type t ON t.oid = id,
         LATERAL (VALUES (typelem), (typbasetype) UNION ALL
                  SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 UNION ALL
                  SELECT rngsubtype FROM pg_range WHERE id IN (rngtypid, rngmultitypid)) AS parts (inner_type)
    WHERE inner_type <> 0
), contents AS (
    SELECT root, bool_or(id = 'money'::regtype::oid) AS has_money,
           bool_or(typnamespace = 'pg_catalog'::regnamespace::oid AND typname ~ '^reg') AS names_objects
    FROM part JOIN pg_type t ON t.oid = id GROUP BY root
)
SELECT root, typtype = 'e', CASE WHEN starts_with(typname, '_') THEN typelem::bigint END, has_money, names_objects,
       coalesce((SELECT format('OPERATOR(%%s.%%s)', oprnamespace::regnamespace, oprname)
                 FROM pg_opclass JOIN pg_am am ON am.oid = opcmethod AND amname = 'btree'
                 JOIN pg_amop ON (amopfamily, amoplefttype, amoprighttype, amopstrategy) = (opcfamily, root, root, 3)
                 JOIN pg_operator o ON o.oid = amopopr
                 WHERE opcintype = root AND opcdefault),
                CASE WHEN root < 16384 OR typtype <> 'b' OR typcategory = 'A' THEN 'OPERATOR(pg_catalog.=)' END)
FROM contents JOIN pg_type t ON t.oid = root
