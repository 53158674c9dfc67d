-- One JSON object for each table in the publication $1, as `upstream::Table` reads it.
SELECT json_build_object(
  'oid', c.oid::int8,
  'schema', n.nspname,
  'name', c.relname,
  'is_partitioned', c.relkind = 'p',
  'filter', to_jsonb(t) ->> 'rowfilter',
  'logs_whole_rows', c.relreplident = 'f',
  'key', ARRAY(
    SELECT a.attname FROM pg_index i
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1])
    WHERE i.indrelid = c.oid AND i.indimmediate
      AND CASE c.relreplident WHEN 'i' THEN i.indisreplident WHEN 'n' THEN false ELSE i.indisprimary END
    ORDER BY array_position(i.indkey::int2[], a.attnum)),
  'columns', coalesce(published.columns, '[]'),
  'generated', ARRAY(
    SELECT attname FROM pg_attribute
    WHERE attrelid = c.oid AND attgenerated <> '' AND NOT attisdropped AND attname <> ALL (published.names)
    ORDER BY attnum),
  'columns_ever', c.relnatts,
  'is_in_place', coalesce(to_regclass(format('%I.%I', n.nspname, c.relname))::oid = c.oid AND files.are_latest, false),
  'fingerprint', md5(concat_ws(' ', c.oid, p.xmin, files.ids, published.labels, $2,
    (SELECT string_agg(xmin::text, ',' ORDER BY refobjid) FROM pg_depend
     WHERE classid = 'pg_class'::regclass AND objid = c.oid AND refclassid = 'pg_namespace'::regclass),
    (SELECT string_agg(oid::text, ',' ORDER BY oid) FROM pg_publication_rel
     WHERE prpubid = p.oid AND (prrelid = c.oid OR prrelid IN (SELECT pg_partition_ancestors(c.oid)))))))
FROM pg_publication_tables t
JOIN pg_publication p ON p.pubname = t.pubname
JOIN pg_namespace n ON n.nspname = t.schemaname
JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = t.tablename,
LATERAL (
  SELECT string_agg(relfilenode::text, ',' ORDER BY oid) AS ids,
         bool_and(relfilenode = coalesce(pg_relation_filenode(oid), 0)) AS are_latest
  FROM pg_class WHERE oid = ANY (c.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid) WHERE c.relkind = 'p'))
) files,
LATERAL (
  SELECT json_agg(json_build_object(
           'name', a.attname, 'declared', a.atttypid::int8, 'base', base.id::int8, 'modifier', base.modifier,
           'is_array', base.is_array,
           'is_prefilled', a.atthasmissing OR (c.relkind = 'p' AND a.atthasdef)) ORDER BY a.attnum) AS columns,
         coalesce(array_agg(a.attname), '{}') AS names,
         string_agg((SELECT string_agg(enumlabel, ',' ORDER BY oid) FROM pg_enum WHERE enumtypid = base.id), ' '
                    ORDER BY a.attnum) AS labels
  FROM pg_attribute a,
  LATERAL (
    -- Looks through domains, and through one array.
    WITH RECURSIVE step (id, modifier, is_array, depth) AS (
      SELECT a.atttypid, a.atttypmod, false, 0
      UNION ALL
      SELECT CASE y.typtype WHEN 'd' THEN y.typbasetype ELSE y.typelem END,
             CASE y.typtype WHEN 'd' THEN y.typtypmod ELSE modifier END, is_array OR y.typtype <> 'd', depth + 1
      FROM step JOIN pg_type y ON y.oid = id
      WHERE y.typtype = 'd' OR (y.typinput = 'array_in'::regproc AND y.typdelim = ',' AND a.attndims < 2 AND NOT is_array))
    SELECT * FROM step ORDER BY depth DESC LIMIT 1
  ) base
  WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    -- Version 15 lists generated columns in `attnames`, but does not send them.
    AND (a.attgenerated = '' OR current_setting('server_version_num')::int >= 180000)
    AND coalesce(to_jsonb(t) -> 'attnames' ? a.attname::text, true)
) published
WHERE t.pubname = $1
