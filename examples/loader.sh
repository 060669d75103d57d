#!/usr/bin/env bash
# For `spillway apply --loader`: copies a table between two PostgreSQL databases with psql.
# The URLs have no passwords, so psql takes those from ~/.pgpass. The tables' names are quoted already.
set -euo pipefail
source=$1 source_table=$2 target=$3 target_table=$4

# Status 98 leaves the table to Apply.
[[ $source == postgres*://* && $target == postgres*://* ]] || exit 98

# By name, since the target may have its columns in another order.
columns=$(psql -X -At -v ON_ERROR_STOP=1 -v table="$source_table" "$source" <<'SQL'
SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
WHERE attrelid = :'table'::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
SQL
)
psql -X -q -c "COPY (SELECT $columns FROM $source_table) TO STDOUT" "$source" |
    psql -X -q -c "COPY $target_table ($columns) FROM STDIN" "$target"
