ALTER TABLE items CREATE INDEX i USING btree (name, id) WITH (zone_size = 4, num_segments = 2, train = true)
ALTER TABLE items CREATE INDEX i USING btree (id) WITH (build_mode = 'range', rows_per_range = 9)
CREATE INDEX ON items USING bloomfilter (lower(name)) WITH (number_of_items = 4, probability = 0.01)
CREATE INDEX i ON items USING fts (body) WITH (base_tokenizer = 'ngram', min_ngram_length = 2, language = 'German')
CREATE INDEX i ON items USING ivf_sq (vector) WITH (metric = 'inner_product', num_partitions = 3)
CREATE INDEX i ON items USING ivf_rq (vector) WITH (num_bits = 2)
CREATE INDEX i ON items USING rtree (st_point(y, x)) WITH (page_size = 2)
ALTER TABLE items REFRESH INDEX by_zone WITH (rows_per_zone = 2)
ALTER TABLE items OPTIMIZE INDEX by_name WITH (num_indices_to_merge = 2)
ALTER TABLE items DROP INDEX by_name; DROP INDEX by_id
SHOW INDEXES FROM items; SHOW TBLPROPERTIES items; SHOW TABLES; DESCRIBE TABLE items
CALL sys.create_global_index(table => 'shop.orders', index_column => 'cents', index_type => 'bitmap', partitions => 'day=mon;day=tue', options => 'sorted-index.records-per-range=2')
CALL sys.drop_global_index(table => 'shop.orders', index_column => 'item', index_type => 'btree', partitions => 'day=mon', dry_run => true)
CREATE TABLE t (a INT NOT NULL, b STRING, c FLOAT[2], d DECIMAL(9, 2)[]) PARTITIONED BY (b) TBLPROPERTIES ('k' = 'v')
INSERT OVERWRITE shop.orders VALUES ('thu', 4, 123456789012345678)
UPDATE items SET name = 'x', tags = array(1, 2) WHERE (id, x) IN ((1, 1.0), (2, 2.5))
DELETE FROM shop.orders WHERE item IN (SELECT id FROM items WHERE name LIKE 'name 1%')
MERGE INTO shop.orders o USING (SELECT 1 AS item) s ON o.item = s.item WHEN MATCHED THEN UPDATE SET cents = 0 WHEN NOT MATCHED THEN INSERT (item) VALUES (s.item)
ALTER TABLE items ADD COLUMNS (a INT, b STRING); ALTER TABLE items RENAME COLUMN a TO c; ALTER TABLE items DROP COLUMN c
ALTER TABLE items ADD COLUMNS a FROM (SELECT _rowid, id + 1 AS a FROM items)
ALTER TABLE items UPDATE COLUMNS remark FROM (SELECT _rowaddr, name AS remark FROM items)
ALTER TABLE items ADD COLUMN c AS (info.size + tags[1]); REFRESH COLUMN c ON TABLE items WHERE id < 4
ALTER TABLE items ALTER COLUMN twice SET EXPRESSION id + id; ALTER TABLE items REFRESH COLUMN twice
ALTER TABLE items SET TBLPROPERTIES ('scalar-index.search-mode' = 'fast', 'global-index.build.max-shard' = '2')
OPTIMIZE items WITH (target_rows_per_fragment = 20, materialize_deletions_threshold = 0.01, max_bytes_per_file = 9000)
VACUUM items WITH (before_version = 9, delete_unverified = true, dry_run = false)
ALTER TABLE items CREATE TAG g VERSION AS OF 3; ALTER TABLE items DROP TAG g; RESTORE TABLE items TO VERSION AS OF 'first'
SELECT count(*) FROM items VERSION AS OF 3, items TIMESTAMP AS OF '2999-01-01 00:00:00' AS b
SELECT * FROM table_changes('shop.orders', 2, 3); SELECT * FROM `items$table_indexes`
SELECT id, _score FROM full_text_search('items', 'body', 'red fox', 3, filter => 'id > 2')
SELECT id FROM vector_search('items', 'vector', [1, 0, 1, 0], 3, 'nprobes=1;refine_factor=2')
SELECT id FROM hybrid_search('items', array(named_struct('field', 'vector', 'query_vector', [1, 0, 1, 0], 'weight', 2)), array(named_struct('column', 'body', 'query', 'red', 'limit', 4)), 3, 'weighted_score')
SELECT id FROM items WHERE lance_match_phrase(body, 'red foxes', 1) OR st_dwithin(st_point(x, y), st_geomfromtext('POINT (1 2)'), 3)
CREATE OR REPLACE VIEW v (a) AS SELECT id FROM items; CREATE DEFAULT INDEX ON v; EXPLAIN SELECT * FROM v WHERE a = 1; DROP VIEW v CASCADE
CREATE MATERIALIZED VIEW m AS SELECT name, count(*) AS n FROM items GROUP BY name; DROP MATERIALIZED VIEW m
REFRESH MATERIALIZED VIEW totals WITH (full = false)
CREATE CLUSTER c; SET CLUSTER = c; EXPLAIN CREATE INDEX i IN CLUSTER c ON dear USING arrangement (cents + 1)
SET 'global-index.enabled' = 'false'; SET memory_limit = '64MiB'; RESET memory_limit
BEGIN ISOLATION LEVEL SERIALIZABLE; DELETE FROM items WHERE id = 1; SAVEPOINT s; UPDATE items SET x = x + 1; ROLLBACK TO s; COMMIT
CREATE TABLE t (id SERIAL PRIMARY KEY, c VARCHAR(3) UNIQUE, n INT DEFAULT 7 CHECK (n > 0)); INSERT INTO t (c) VALUES ('a'), ('b') RETURNING *
CREATE TABLE t (k TEXT PRIMARY KEY, n INT); INSERT INTO t VALUES ('a', 1); INSERT INTO t VALUES ('a', 2) ON CONFLICT (k) DO UPDATE SET n = t.n + excluded.n
ALTER TABLE items ADD CONSTRAINT c UNIQUE (id); ALTER TABLE items DROP CONSTRAINT c; ALTER TABLE items ALTER COLUMN remark SET DEFAULT 'x'
ALTER TABLE items ALTER COLUMN remark TYPE INT USING length(remark); ALTER TABLE items ADD COLUMN info.depth INT; ALTER TABLE items RENAME TO things
INSERT OVERWRITE shop.orders PARTITION (day = 'mon') VALUES (1, 2); INSERT INTO shop.orders REPLACE WHERE item = 2 VALUES ('x', 2, 2); ALTER TABLE shop.orders DROP PARTITION (day = 'x')
WITH gone AS (SELECT 1 AS id) DELETE FROM items USING gone WHERE items.id = gone.id RETURNING name; TRUNCATE types
PREPARE p (INT, TEXT) AS SELECT id FROM items WHERE id > $1 AND name <> $2 LIMIT $1; EXECUTE p (2, 'a'); DEALLOCATE p
CREATE NAMESPACE n; USE n; CREATE TEMPORARY TABLE t AS SELECT 1 AS a; SHOW CREATE TABLE db.items; DROP NAMESPACE n CASCADE
DROP TABLE types; SHOW DROPPED TABLES; UNDROP TABLE types AS u; VACUUM u WITH (purge = true); DROP TABLE u PURGE
SET TIME ZONE 'Europe/Oslo'; SELECT date_trunc('day', TIMESTAMPTZ '2025-03-30 01:30:00+00') + INTERVAL '1 day', CAST(now() AS DATE) - 1, 1.5f * 7.25
SELECT j -> 'a' ->> -1, json_contains(j, '2'), json_keys(j), json_extract(j, '$.a[0]') FROM (SELECT CAST('{"a": [1, 2]}' AS JSON) AS j)
SELECT name, tag, n FROM items TABLESAMPLE (9 ROWS) REPEATABLE (1), unnest(tags) WITH ORDINALITY AS u(tag, n) NATURAL JOIN dear
SELECT a.id, (SELECT max(cents) FROM dear WHERE item = a.id) FROM items a ASOF JOIN items b MATCH_CONDITION (a.x > b.x) ON a.name = b.name
CREATE MATERIALIZED VIEW m AS SELECT item, rank() OVER (PARTITION BY day ORDER BY cents) AS r FROM shop.orders FULL JOIN items ON id = item; DELETE FROM shop.orders WHERE item = 2; REFRESH MATERIALIZED VIEW m
CREATE MATERIALIZED VIEW m AS SELECT day, min(cents) AS c, count(DISTINCT item) AS n FROM shop.orders WHERE item NOT IN (SELECT id FROM items WHERE x > 2) AND mz_now() > cents GROUP BY ROLLUP (day); UPDATE items SET x = 0; REFRESH MATERIALIZED VIEW m
CREATE INDEX ON items USING fm (body) WITH ('fm-index.sa-sample-rate' = 4); SELECT highlight(body, 'red fox', 'max_length=9') FROM items WHERE body LIKE '%x%'
SELECT q.id, s.id FROM items q, LATERAL vector_search('items', 'vector', q.vector, 2, 'max_distance=9', offset => 1) s WHERE q.id < 3
