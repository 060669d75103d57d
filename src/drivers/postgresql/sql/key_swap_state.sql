-- Whether a table has the check of this name, and the name of its primary key.
SELECT EXISTS (SELECT FROM pg_constraint WHERE conrelid = t.oid AND conname = %S)::int,
       (SELECT conname FROM pg_constraint WHERE conrelid = t.oid AND contype = 'p')
FROM pg_class t WHERE oid = %l
