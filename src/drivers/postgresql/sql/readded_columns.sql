-- The columns that table `id` had by `known_facts`, and whose name, type and place in the order another has taken since.
-- The log does not tell the two apart. See struct rewrite for the form of the result.
SELECT DISTINCT -gone.attnum AS number, 'dropped and added again' AS type
FROM unnest(known_facts) fact
CROSS JOIN regexp_match(fact, '^k (\d{1,4}) (.*) (\d+) -?\d+ .?$') AS part
JOIN pg_catalog.pg_attribute gone ON gone.attrelid = id AND gone.attnum = part[1]::int AND gone.attisdropped
JOIN pg_catalog.pg_attribute later ON later.attrelid = id AND later.attname = part[2] AND later.atttypid = part[3]::oid
WHERE later.attnum > gone.attnum AND NOT EXISTS (
    SELECT FROM pg_catalog.pg_attribute other WHERE other.attrelid = id AND NOT other.attisdropped AND other.attgenerated = ''
                                                AND other.attnum > gone.attnum AND other.attnum < later.attnum)
