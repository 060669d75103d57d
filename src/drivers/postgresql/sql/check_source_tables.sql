SELECT place - 1, id::regclass, relowner::regrole, quote_ident(current_user), pg_has_role(relowner, 'USAGE'),
       has_table_privilege(id, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE'), row_security_active(id),
       EXISTS (SELECT FROM pg_catalog.pg_publication_rel r JOIN pg_catalog.pg_publication p ON p.oid = prpubid
               WHERE prrelid = id AND to_jsonb(r) ->> 'prattrs' IS NOT NULL AND (pubupdate OR pubdelete)),
       EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = id AND attgenerated = 'v')
FROM unnest(%R) WITH ORDINALITY AS tap (id, place) JOIN pg_catalog.pg_class c ON c.oid = id
ORDER BY place
