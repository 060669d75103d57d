-- For rules_take. A parent's columns that are not named are its primary key. The last to be declared is listed first.
SELECT seq + 1, 'reference', 'main', %S, NULL, "from", NULL, NULL, 'main', "table",
       coalesce("to", (SELECT name FROM pragma_table_info("table") WHERE pk = seq + 1), ''), on_delete, on_update
FROM pragma_foreign_key_list(%S)
ORDER BY id DESC, seq
